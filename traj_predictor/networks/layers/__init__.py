"""Layers shared by several predictors."""
