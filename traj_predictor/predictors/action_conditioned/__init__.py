"""The `action-conditioned` predictor: a Transformer over motion and per-step actions."""
