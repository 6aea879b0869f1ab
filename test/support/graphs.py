"""Comparison of an exported ONNX graph with its torch module."""

import dataclasses

import numpy as np

from traj_predictor.models.registry import load_predictor


def assert_graph_matches_torch(model, windows, outlier_fraction=0.0):
    """Up to `outlier_fraction` of the values may use a tolerance 50 times as large."""
    exported, eager = load_predictor(model), load_predictor(dataclasses.replace(model, graph=None))
    assert type(exported.run) is not type(eager.run)
    inputs = exported.inputs(model.card, windows.drop_future(), 5)
    actual, expected = exported.run(inputs), eager.run(inputs)
    assert actual.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(actual[name], expected[name], rtol=0.1, atol=0.1, err_msg=name)
        outliers = ~np.isclose(actual[name], expected[name], rtol=2e-3, atol=2e-3, equal_nan=True)
        assert outliers.mean() <= outlier_fraction, name
