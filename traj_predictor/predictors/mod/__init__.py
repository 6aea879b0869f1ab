"""The `mod` predictor: rollouts over a map of dynamics."""
