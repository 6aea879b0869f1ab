"""Base classes and training code shared by several kinds of predictor."""
