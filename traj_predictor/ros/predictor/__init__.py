"""Components of `predictor_node`: input subscriptions, state and diagnostics."""
