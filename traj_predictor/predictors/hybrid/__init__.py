"""The `hybrid` predictor: motion, neighbours, labels and site memory in one network."""
