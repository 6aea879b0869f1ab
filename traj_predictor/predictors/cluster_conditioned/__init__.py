"""The `cluster-conditioned` predictor: one ranked proposal per trajectory cluster."""
