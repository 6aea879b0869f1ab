"""Train the shipped class, action and cluster models again, into OUT/thesis-models."""

from traj_predictor.benchmarks.recipes import Recipe, make_recipe_study
from traj_predictor.benchmarks.sources import ETH_UCY, MAGNI, SIMULATION

_RECIPES = {
    "general-observable-class": Recipe("observable-class", [MAGNI, ETH_UCY], 5000),
    # Only the simulation has true actions.
    "general-action-conditioned": Recipe(
        "action-conditioned", [MAGNI, ETH_UCY, SIMULATION], 8000, {"action_weight": 0.15}
    ),
    "general-cluster-conditioned": Recipe(
        "cluster-conditioned", [MAGNI, ETH_UCY], 6000, {"clusters": 8, "withheld": 0.3}
    ),
    "magni-observable-class": Recipe("observable-class", [MAGNI], 5000, {"position": True}),
    "magni-action-conditioned": Recipe("action-conditioned", [MAGNI], 5000, {"position": True}),
}

STUDY = make_recipe_study("thesis-models", _RECIPES)
