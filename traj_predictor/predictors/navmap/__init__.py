"""The `navmap` predictor: rollouts over a navigation map that can be learned online."""
