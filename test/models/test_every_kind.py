"""Contract tests for every registered predictor kind, after a few training steps."""

import dataclasses

import numpy as np
import pytest
from support.graphs import assert_graph_matches_torch

from traj_predictor.core.windows import WindowSettings
from traj_predictor.models.predictor import NeuralPredictor
from traj_predictor.models.registry import list_kinds, load_predictor, resolve_predictor_class
from traj_predictor.pipeline import Pipeline, PipelineSettings
from traj_predictor.runtime.model_file import read_model, write_model
from traj_predictor.simulation.workshop import WorkshopSettings, simulate
from traj_predictor.tracks.replay import cut_windows, replay
from traj_predictor.training.job import TrainingSettings
from traj_predictor.training.train import finalised, train_model

pytest.importorskip("torch")


@pytest.fixture(scope="module")
def scene():
    return list(simulate(WorkshopSettings(duration=40, rate=5, people=6)))


@pytest.fixture(scope="module", params=list(list_kinds()))
def model(request, scene, tmp_path_factory):
    windows = cut_windows(scene, WindowSettings())
    trained = train_model(request.param, windows, windows, training=TrainingSettings(steps=10))
    path = tmp_path_factory.mktemp("models") / "trained.model"
    write_model(finalised(trained, windows, {}), path)
    return read_model(path)


def make_pipeline(model):
    return Pipeline(load_predictor(model), PipelineSettings())


def test_changing_the_future_cannot_change_a_forecast(model, scene):
    def replay_forecasts(observations):
        pipeline = make_pipeline(model)
        frames = replay(observations, pipeline.tracks, pipeline.take_in, pipeline.forecast, 0.4)
        return [forecast for _, forecast in frames]

    cut = scene[60].stamp
    modified = [
        dataclasses.replace(
            observation,
            positions=observation.positions + 0.3 * (observation.stamp - cut),
            actions=None,
        )
        for observation in scene[61:90]
    ]
    pairs = list(
        zip(replay_forecasts(scene[:90]), replay_forecasts(scene[:61] + modified), strict=True)
    )
    for first, second in pairs:
        fields = ("paths", "probabilities", "covariances")
        same = all(np.array_equal(getattr(first, name), getattr(second, name)) for name in fields)
        assert same == (first.stamp <= cut)


def test_predictor_ignores_the_future_field(model, scene):
    windows = cut_windows(scene[:40], WindowSettings())
    predictor = load_predictor(model)
    expected = predictor.predict(windows.drop_future(), 5)
    np.testing.assert_array_equal(predictor.predict(windows, 5).paths, expected.paths)


@pytest.mark.parametrize("people", [0, 1, 2000])
def test_forecasts_are_valid_for_any_track_count(model, people):
    pipeline = make_pipeline(model)
    ids, positions = (
        list(map(str, range(people))),
        np.random.default_rng(0).uniform(0, 15, (people, 2)),
    )
    for step in range(3):
        forecast = pipeline.update(0.4 * step, ids, positions + 0.3 * step)
        assert forecast.ids == ids
        assert np.isfinite(forecast.paths).all()
        np.testing.assert_allclose(forecast.probabilities.sum(axis=1), 1, atol=1e-5)
        assert (np.diff(forecast.probabilities) <= 0).all()
        assert (np.linalg.eigvalsh(forecast.covariances) > 0).all()


def test_onnx_graph_matches_torch(model, scene):
    kind = resolve_predictor_class(model.card.kind)
    if not issubclass(kind, NeuralPredictor):
        assert model.graph is None
        return
    assert_graph_matches_torch(model, cut_windows(scene[:40], WindowSettings()))
