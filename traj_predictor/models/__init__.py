"""The predictor interface, registry, ranking, calibration and kinematic baselines."""
