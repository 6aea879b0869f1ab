"""Train the shipped SMEMO, DAG-Net and MG-GAN again, into OUT/social-models."""

from traj_predictor.benchmarks.recipes import Recipe, make_recipe_study
from traj_predictor.benchmarks.sources import MAGNI

_RECIPES = {
    "magni-smemo": Recipe(
        "smemo", [MAGNI], 3000, {"position": True, "explainable": True, "learning_rate": 0.01}
    ),
    "magni-dagnet": Recipe(
        "dagnet", [MAGNI], 3000, {"position": True, "samples": 40, "learning_rate": 0.012}
    ),
    "magni-mggan": Recipe("mggan", [MAGNI], 3000, {"position": True}),
}

STUDY = make_recipe_study("social-models", _RECIPES)
