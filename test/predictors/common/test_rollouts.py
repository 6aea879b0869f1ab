import dataclasses

import numpy as np
import pytest
from support.junction import forecast_bend_approach, make_junction_recording

from traj_predictor.core.errors import ModelError
from traj_predictor.core.forecast import Source
from traj_predictor.core.grid import Grid
from traj_predictor.core.pose import Pose
from traj_predictor.core.windows import WindowSettings
from traj_predictor.models.registry import load_predictor
from traj_predictor.pipeline import Pipeline, PipelineSettings
from traj_predictor.tracks.replay import cut_windows
from traj_predictor.training.train import compute_validation_scores, train_model

FAST_TURN_SETTINGS = {
    "navmap": {"persistence": 1, "turn_gain": 0.8},
    "mod": {"turn_beta": 0.1, "turn_gain": 1},
}

both_kinds = pytest.mark.parametrize("kind", FAST_TURN_SETTINGS)


@pytest.fixture(scope="module")
def windows():
    return cut_windows(make_junction_recording(), WindowSettings())


def build_pipeline(kind, windows, modes=1, **settings):
    model = train_model(kind, windows, windows, FAST_TURN_SETTINGS[kind] | settings)
    return Pipeline(load_predictor(model), PipelineSettings(modes=modes, learn_site=False))


@both_kinds
@pytest.mark.parametrize(("label", "side"), [("porter", 1), ("Guest", -1)])
def test_label_selects_the_turn(kind, windows, label, side):
    assert (
        side * forecast_bend_approach(build_pipeline(kind, windows), label).paths[0, 0, -1, 1] > 2.5
    )


@both_kinds
@pytest.mark.parametrize(("label", "use_class"), [("stranger", True), ("porter", False)])
def test_both_turns_are_ranked_without_a_known_label(kind, windows, label, use_class):
    forecast = forecast_bend_approach(build_pipeline(kind, windows, 4, use_class=use_class), label)
    ends, (probabilities,) = forecast.paths[0, :, -1, 1], forecast.probabilities
    assert min(probabilities[ends > 2].sum(), probabilities[ends < -2].sum()) > 0.1
    assert (np.diff(probabilities) <= 0).all()
    assert (np.linalg.eigvalsh(forecast.covariances) > 0).all()


@both_kinds
def test_off_map_track_uses_the_fallback(kind, windows):
    assert forecast_bend_approach(build_pipeline(kind, windows)).sources.tolist() == [Source.MODEL]
    off_map = forecast_bend_approach(build_pipeline(kind, windows), offset=50)
    assert off_map.sources.tolist() == [Source.FALLBACK]
    assert off_map.paths == pytest.approx(
        forecast_bend_approach(Pipeline.load("kalman"), offset=50).paths
    )


@both_kinds
def test_map_lookup_uses_the_site_frame(kind, windows):
    reference = forecast_bend_approach(build_pipeline(kind, windows), "porter")
    moved = forecast_bend_approach(
        build_pipeline(kind, windows), "porter", offset=64, to_site=Pose(-64, -64)
    )
    assert moved.paths - 64 == pytest.approx(reference.paths, abs=1e-4)


def make_north_wall_map():
    values = np.zeros((100, 300), np.int8)
    values[70] = 100
    return Grid(values, 0.1, Pose(-15, -5))


@both_kinds
def test_wall_removes_the_modes_that_cross_it(kind, windows):
    pipeline = build_pipeline(kind, windows, 5)
    pipeline.set_map(make_north_wall_map())
    forecast = forecast_bend_approach(pipeline)
    assert forecast.paths[..., 1].max() < 2
    assert forecast.probabilities[0, forecast.paths[0, :, -1, 1] < -2].sum() > 0.8


@both_kinds
def test_walls_are_ignored_without_a_site_transform(kind, windows):
    baseline, walled = (build_pipeline(kind, windows, 5) for _ in range(2))
    walled.set_map(make_north_wall_map())
    expected, actual = (
        forecast_bend_approach(pipeline, to_site=None) for pipeline in (baseline, walled)
    )
    np.testing.assert_array_equal(actual.probabilities, expected.probabilities)


@both_kinds
def test_forecast_is_independent_of_the_batch(kind, windows):
    predictor = build_pipeline(kind, windows, samples=10).predictor
    crowd = windows.drop_future().take(np.arange(2000) % len(windows))
    paths = predictor.predict(crowd, 1).paths
    assert np.isfinite(paths).all()
    assert predictor.predict(crowd.take(slice(1500, 1501)), 1).paths == pytest.approx(
        paths[1500:1501], abs=1e-4
    )


@both_kinds
def test_tuning_lowers_the_validation_error(kind, windows):
    validation = windows.take(slice(300))
    baseline, tuned = (train_model(kind, windows, validation, {"tuning_rounds": n}) for n in (0, 1))
    assert (
        compute_validation_scores(tuned, validation)["ade_1"]
        < 0.9 * compute_validation_scores(baseline, validation)["ade_1"]
    )


@both_kinds
def test_truncated_weights_are_rejected(kind, windows):
    model = train_model(kind, windows, windows)
    truncated = {name: values[..., :-1] for name, values in model.weights.items()}
    with pytest.raises(ModelError, match="damaged"):
        load_predictor(dataclasses.replace(model, weights=truncated))
