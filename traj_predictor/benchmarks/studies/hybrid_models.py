"""Train the shipped hybrid models, and that of the site-memory study, into OUT/hybrid-models."""

from traj_predictor.benchmarks.recipes import HYBRID_RECIPES, make_recipe_study

STUDY = make_recipe_study("hybrid-models", HYBRID_RECIPES)
