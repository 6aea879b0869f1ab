"""Forecast evaluation.

batch_inference  runs a predictor over precomputed windows, as published benchmarks do
replayed         scores models by replaying recordings through the pipeline
assessment       one replay with its breakdowns, calibration and report examples
results_json     an assessment as the output of `evaluate --json`, which `report` renders
"""
