"""The `dagnet` predictor: VRNN, A-VRNN and DAG-Net."""
