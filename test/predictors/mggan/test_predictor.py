import dataclasses

import numpy as np
import pytest
from support.graphs import assert_graph_matches_torch
from support.scene_training import get_scene, train_briefly

from traj_predictor.core.grid import Grid
from traj_predictor.core.pose import IDENTITY, Pose
from traj_predictor.core.windows import Windows
from traj_predictor.models.registry import load_predictor, resolve_predictor_class
from traj_predictor.predictors.mggan.map_patches import MapPatches
from traj_predictor.predictors.mggan.predictor import STRATEGIES, sample_generators
from traj_predictor.simulation.junctions import generate_junction_windows, make_junction_map
from traj_predictor.training.job import TrainingSettings
from traj_predictor.training.train import train_model

pytest.importorskip("torch")


@pytest.mark.parametrize(
    ("strategy", "probabilities", "fractions"),
    [
        ("expectation", [0.1, 0.6, 0.3, 0.0], [0.1, 0.6, 0.3, 0.0]),
        ("random", [0.1, 0.6, 0.3, 0.0], [0.1, 0.6, 0.3, 0.0]),
        ("thresholded", [0.1, 0.6, 0.3, 0.0], [0, 0.5, 0.5, 0]),
        ("thresholded", [0.25] * 4, [0.25] * 4),
        ("thresholded-random", [0.1, 0.6, 0.28, 0.02], [1 / 3, 1 / 3, 1 / 3, 0]),
        ("uniform", [0.1, 0.6, 0.3, 0.0], [0.25] * 4),
    ],
)
def test_strategy_allocates_the_expected_sample_fractions(strategy, probabilities, fractions):
    noise = np.random.default_rng(0).normal(size=(500, 2, 20))
    sampled = sample_generators(strategy, np.tile(probabilities, (500, 1)), noise)
    assert np.bincount(sampled.ravel(), minlength=4) / sampled.size == pytest.approx(
        fractions, abs=0.015
    )


def test_expectation_corrects_rounding_in_order_of_probability():
    probabilities = np.array([[0.33, 0.34, 0.33], [0.38, 0.42, 0.2]])
    sampled = sample_generators("expectation", probabilities, np.zeros((2, 2, 4)))
    assert [np.bincount(row).tolist() for row in sampled] == [[1, 2, 1], [2, 1, 1]]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_weights_match_the_path_mode_network_for_every_strategy(strategy):
    from traj_predictor.benchmarks.social import replace_model_settings

    def sum_weights_by_generator(model):
        samples = load_predictor(model).predict(get_scene(), 20)
        return np.bincount(samples.extras["clusters"][0], samples.weights[0], minlength=4)

    probabilities = sum_weights_by_generator(train_briefly("mggan"))
    actual = sum_weights_by_generator(
        replace_model_settings(train_briefly("mggan"), strategy=strategy)
    )
    np.testing.assert_allclose(
        actual, probabilities * (actual > 0) / probabilities[actual > 0].sum()
    )


def test_patch_shows_a_thin_wall_relative_to_the_heading():
    values = np.zeros((400, 400), np.int8)
    values[260] = 100
    patches = MapPatches(Grid(values, 0.05, Pose(-10, -10)), 0.75)
    north = np.arange(-7, 1)[:, None] * [0, 0.5]
    windows = Windows.from_paths(np.stack([north, -north, north + 100]), 8, 0.4)
    ahead, behind, off_map = patches(windows)
    assert set(np.nonzero(ahead[0])[1]) <= {11, 12}
    assert ahead[0].any(axis=1).all()
    assert set(np.nonzero(behind[0])[1]) <= {3, 4}
    assert ahead[1].all()
    assert not off_map.any()


def test_map_is_used_only_with_a_site_transform(tmp_path):
    from traj_predictor.benchmarks.mode_coverage import write_map
    from traj_predictor.training.export import export_graph

    write_map(make_junction_map(), tmp_path / "site.yaml")
    windows = generate_junction_windows(7, 2)
    settings = {"map": str(tmp_path / "site.yaml"), "batch_size": 8}
    model = train_model("mggan", windows, windows, settings, TrainingSettings(steps=2))
    assert model.card.settings["map"] == "site.yaml"
    model = export_graph(model, resolve_predictor_class("mggan"))
    assert_graph_matches_torch(model, windows)

    predictor = load_predictor(model)
    baseline = predictor.predict(windows, 20).paths
    predictor.set_map(make_junction_map())
    for to_site, uses_map in ((IDENTITY, True), (None, False)):
        actual = predictor.predict(dataclasses.replace(windows, to_site=to_site), 20).paths
        assert np.array_equal(actual, baseline) != uses_map
