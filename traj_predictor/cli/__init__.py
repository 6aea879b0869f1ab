"""The `traj-predictor` command-line interface."""
