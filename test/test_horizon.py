"""Horizons other than the model's own, and paths beyond the horizon."""

import dataclasses

import numpy as np
import pytest
from support.walks import run_straight_track

from traj_predictor.core.errors import InputError, ModelError
from traj_predictor.core.grid import Grid
from traj_predictor.core.pose import IDENTITY, Pose
from traj_predictor.models.predictor import Predictor, Samples
from traj_predictor.pipeline import Pipeline, PipelineSettings
from traj_predictor.runtime.model_file import Model, ModelCard


class TurningPredictor(Predictor):
    """Walks along x at 1 m/s for 12 steps, then along y for 12 more."""

    min_history = 1

    def __init__(self, model, compute):
        super().__init__(model, compute)
        self.max_horizon = 24

    def predict(self, windows, modes):
        times = np.arange(1, self.horizon + 1) * 0.4
        offsets = np.column_stack([np.minimum(times, 4.8), np.maximum(times - 4.8, 0)])
        return Samples(windows.positions[:, None, None] + offsets, np.ones((len(windows), 1)))


def make_pipeline(**settings):
    """Return a pipeline whose only track is at (4, 0) at time 4."""
    settings = PipelineSettings(**settings)
    pipeline = Pipeline(TurningPredictor(Model(ModelCard("turning")), settings), settings)
    run_straight_track(pipeline, 4, velocity=(1, 0), to_site=IDENTITY)
    return pipeline


def make_wall_map(y):
    cells = np.zeros((400, 400), np.int8)
    cells[round((y + 5) / 0.05) :] = 100
    return Grid(cells, 0.05, Pose(0, -5))


@pytest.mark.parametrize(("seconds", "step_count"), [(0, 12), (2, 5), (4.8, 12), (9.6, 24)])
def test_horizon_seconds_sets_the_step_count(seconds, step_count):
    pipeline = make_pipeline(horizon_seconds=seconds)
    forecast = pipeline.forecast()
    assert forecast.covariances.shape == (1, 1, step_count, 2, 2)
    np.testing.assert_array_equal(forecast.times, pipeline.times)
    np.testing.assert_allclose(forecast.at(6.8)[0][0, 0], [[8.8, 2]], atol=1e-6)


def test_horizon_beyond_the_training_is_rejected():
    with pytest.raises(InputError, match=r"horizon_seconds is 10, .* at most 9\.6 s"):
        make_pipeline(horizon_seconds=10)


def test_kalman_filter_supports_any_horizon():
    forecast = run_straight_track(Pipeline.load("kalman", horizon_seconds=20), 4)
    np.testing.assert_allclose(forecast.paths[0, 0, -1], (1.2 * 24, 0), atol=1e-3)


def test_hidden_person_follows_the_longer_path():
    forecast = make_pipeline().update(6, [], [], to_site=IDENTITY)
    np.testing.assert_allclose(forecast.positions, [[6, 0]], atol=1e-6)
    np.testing.assert_allclose(forecast.paths[0, 0, -1], (8.8, 2), atol=1e-6)
    np.testing.assert_allclose(forecast.take([0]).at(5.8)[0][0, 0], [[8.8, 3]], atol=1e-6)


@pytest.mark.parametrize("y", [1, 7])
def test_paths_beyond_the_horizon_stop_at_walls(y):
    pipeline = make_pipeline()
    pipeline.set_map(make_wall_map(y))
    assert y - 0.3 < pipeline.forecast().at([14, 1e6])[0][..., 1].max() < y
    assert pipeline.update(6, [], [], to_site=IDENTITY).paths[..., 1].max() < y
    pipeline.predictor.trusts_map = False
    assert pipeline.forecast().at(12)[0][0, 0, 0, 1] == pytest.approx(9.2)


def test_replaced_paths_are_extrapolated_linearly():
    forecast = make_pipeline().forecast()
    moved = dataclasses.replace(forecast, paths=forecast.paths + 1)
    np.testing.assert_allclose(moved.at(6.8)[0][0, 0], [[11.8, 1]], atol=1e-6)


def test_model_tied_to_a_site_rejects_another():
    with pytest.raises(ModelError, match="only at the site 'thor-magni', but site is 'elsewhere'"):
        Pipeline.load("magni-hybrid", site="elsewhere")
