"""Conversions from forecasts to collision risks, cost grids and velocity commands."""
