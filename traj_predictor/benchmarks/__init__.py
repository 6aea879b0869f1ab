"""The studies behind `traj-predictor benchmark NAME`, and what they share."""
