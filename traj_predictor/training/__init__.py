"""The training loop, datasets, losses and model export shared by all predictors."""
