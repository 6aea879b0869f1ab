"""The pipeline on realistic tracker input."""

import numpy as np
import pytest
from support.walks import run_straight_track

from traj_predictor.core.errors import InputError, ModelError
from traj_predictor.core.forecast import Source
from traj_predictor.core.grid import Grid
from traj_predictor.core.pose import IDENTITY, Pose
from traj_predictor.pipeline import Pipeline


@pytest.fixture
def pipeline():
    return Pipeline.load()


def compute_final_variance(forecast):
    """Return the mixture variance of the first person's final position."""
    weights, ends = forecast.probabilities[0], forecast.paths[0, :, -1]
    mode_variances = np.trace(forecast.covariances[0, :, -1], axis1=1, axis2=2)
    return weights @ (mode_variances + ((ends - weights @ ends) ** 2).sum(axis=1))


@pytest.mark.parametrize("modes", [1, 2, 5, 12, 20, 100])
def test_straight_track_is_forecast_in_ranked_modes(modes):
    forecast = run_straight_track(Pipeline.load(modes=modes), 4)
    assert forecast.ids == ["a"]
    assert forecast.paths.shape == (1, min(modes, 20), 12, 2)
    np.testing.assert_allclose(forecast.times, np.arange(1, 13) * 0.4)
    np.testing.assert_allclose(forecast.paths[0, 0, 2], (1.2 * 5.2, 0), atol=0.3)
    np.testing.assert_allclose(forecast.probabilities.sum(), 1, rtol=1e-6)
    assert (np.diff(forecast.probabilities) <= 0).all()
    assert (np.linalg.eigvalsh(forecast.covariances) > 0).all()


def test_no_tracks_give_an_empty_forecast(pipeline):
    assert len(pipeline.forecast()) == 0
    assert pipeline.update(0, [], []).paths.shape == (0, 5, 12, 2)


@pytest.mark.parametrize("modes", [1, 5])
def test_noisy_stationary_track_is_forecast_as_stationary(modes):
    pipeline, rng = Pipeline.load(modes=modes), np.random.default_rng(0)
    max_distances = [
        np.linalg.norm(
            pipeline.update(i / 30, ["a"], rng.normal(0, 0.05, (1, 2))).paths[0, 0], axis=1
        ).max()
        for i in range(300)
    ]
    assert max(max_distances[90:]) < 0.3


@pytest.mark.parametrize(
    ("model", "first"), [("general", Source.MODEL), ("magni-mod", Source.FALLBACK)]
)
def test_every_detection_gets_a_forecast_and_variance_decreases(model, first):
    pipeline = Pipeline.load(model)
    forecasts = [pipeline.update(0.4 * step, ["a"], [[0.5 * step, 0]]) for step in range(8)]
    assert all(forecast.ids == ["a"] for forecast in forecasts)
    assert forecasts[0].sources[0] == first
    assert compute_final_variance(forecasts[0]) > compute_final_variance(forecasts[-1])


def test_forecast_is_independent_of_the_input_rate():
    def forecast(rate):
        pipeline, rng = Pipeline.load(modes=1), np.random.default_rng(0)
        stamps = np.arange(0, 5, 1 / rate)
        for stamp in [*(stamps + rng.uniform(0, 0.2 / rate, len(stamps)))[:-1], 5]:
            pipeline.observe(stamp, ["a"], [[10 * np.sin(stamp / 8), 10 * np.cos(stamp / 8)]])
        return pipeline.forecast().paths[0, 0]

    for rate in (2.5, 7, 10):
        assert np.linalg.norm(forecast(rate) - forecast(30), axis=1).mean() < 0.15


def test_occluded_track_coasts_with_growing_variance_and_expires(pipeline):
    visible = run_straight_track(pipeline, 4)
    hidden = pipeline.update(4.6, [], [])
    assert hidden.sources.tolist() == [Source.COASTING]
    np.testing.assert_allclose(hidden.positions[0], (1.2 * 4.6, 0), atol=0.15)
    assert compute_final_variance(hidden) > compute_final_variance(visible)
    assert run_straight_track(pipeline, 0, start=4.7).sources.tolist() == [Source.MODEL]
    assert pipeline.tracks.windows().observed_step_count.tolist() == [8]
    assert len(pipeline.update(9.8, [], [])) == 0


def test_forecasts_coast_without_input(pipeline):
    run_straight_track(pipeline, 4)
    assert pipeline.forecast(4.5).sources.tolist() == [Source.COASTING]
    assert len(pipeline.forecast(6)) == 0


def test_expired_id_starts_a_new_track(pipeline):
    run_straight_track(pipeline, 4)
    run_straight_track(pipeline, 0, start=64)
    assert pipeline.tracks.windows().observed_step_count.tolist() == [1]


@pytest.mark.parametrize("seconds", [0, 4])
def test_position_jump_starts_a_new_track(pipeline, seconds):
    run_straight_track(pipeline, seconds)
    forecast = pipeline.update(seconds + 0.1, ["a"], [[1.2 * seconds, 3]])
    assert pipeline.tracks.drops == {"jump": 1}
    assert np.linalg.norm(forecast.paths - forecast.positions, axis=-1).max() < 10


@pytest.mark.parametrize(
    ("name", "position", "reason"),
    [
        ("9", (np.nan, 0), "invalid position"),
        ("9", (0, np.inf), "invalid position"),
        ("9", (1e300, 0), "invalid position"),
        ("", (9, 0), "no id"),
        ("0", (9, 0), "duplicate id"),
    ],
)
def test_only_the_invalid_detection_is_dropped(pipeline, name, position, reason):
    ids = list("012345678")
    for frame in range(3):
        forecast = pipeline.update(
            frame / 10, [*ids, name], [*((x, 0) for x in range(9)), position]
        )
    assert forecast.ids == ids
    assert np.isfinite(forecast.paths).all()
    assert pipeline.tracks.drops == {reason: 3}


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ({"stamp": float("nan")}, "stamp"),
        ({"stamp": "noon"}, "stamp"),
        ({"ids": "ab"}, "ids must be a list"),
        ({"positions": [[1, 2, 3]]}, r"shape \(1, 2\)"),
        ({"positions": [["x", "y"]]}, "must be numbers"),
        ({"labels": ["one", "two"]}, "1 ids but 2 labels"),
        ({"ids": ["é" * 129]}, "256 bytes"),
        ({"ids": range(2001), "positions": np.zeros((2001, 2))}, "2,000"),
        ({"to_site": (0, np.nan, 0)}, "to_site"),
    ],
)
def test_a_malformed_call_names_its_cause_and_changes_nothing(pipeline, call, cause):
    before = run_straight_track(pipeline, 2)
    with pytest.raises(InputError, match=cause):
        pipeline.update(**{"stamp": 2.1, "ids": ["a"], "positions": [[2.5, 0]]} | call)
    np.testing.assert_array_equal(pipeline.forecast().paths, before.paths)


def test_late_and_repeated_stamps_are_counted_and_ignored(pipeline):
    before = run_straight_track(pipeline, 2)
    pipeline.update(1.9, ["a"], [[2, 0.5]])
    after = pipeline.update(2, ["a"], [[2, 0.5]])
    np.testing.assert_array_equal(after.paths, before.paths)
    assert pipeline.tracks.drops == {"out of order": 1, "duplicate stamp": 1}
    assert pipeline.update(2, ["b"], [[9, 9]]).ids == ["a", "b"]


def test_a_recording_played_twice_gives_the_same_forecasts(pipeline):
    first, second = run_straight_track(pipeline, 12), run_straight_track(pipeline, 12)
    np.testing.assert_array_equal(first.paths, second.paths)
    np.testing.assert_array_equal(first.covariances, second.covariances)


def test_a_forklift_gets_its_radius_and_a_kinematic_forecast(pipeline):
    forecast = run_straight_track(pipeline, 4, velocity=(4, 0), labels=["Forklift"])
    assert (forecast.sources[0], forecast.radii[0]) == (Source.FALLBACK, 1.2)
    assert forecast.probabilities[0, 0] == 1
    np.testing.assert_allclose(forecast.paths[0, 0, -1], (4 * 8.8, 0), atol=0.01)


def test_fast_unlabelled_track_gets_the_fallback(pipeline):
    forecast = run_straight_track(pipeline, 4, rate=2.5, velocity=(9, 0))
    assert forecast.sources[0] == Source.FALLBACK
    np.testing.assert_allclose(forecast.paths[0, 0, -1], (9 * 8.8, 0), atol=0.01)


def test_profiles_can_be_changed_and_furniture_is_ignored():
    pipeline = Pipeline.load(label_profiles=["Tugger: radius=0.9, predictor=kalman"])
    forecast = pipeline.update(0, ["a", "b", "c"], np.eye(3, 2), ["tugger", "chair", "yeti"])
    assert (forecast.ids, forecast.radii.tolist()) == (["a", "c"], [0.9, 0.3])
    with pytest.raises(InputError, match="did you mean radius"):
        Pipeline.load(label_profiles=["tugger: radios=1"])


def filter_labels(reported):
    pipeline = Pipeline.load("kalman")
    return [
        pipeline.update(frame / 10, ["a"], [[0, 0]], [label]).labels[0]
        for frame, label in enumerate(reported)
    ]


def test_label_flicker_is_filtered():
    assert set(filter_labels(["cart", "person"] * 30)[1:]) == {""}
    assert set(filter_labels(["cart"] * 20 + ["person"] + ["cart", ""] * 5)) == {"cart"}
    assert filter_labels(["", "", "cart"]) == ["", "", "cart"]
    assert filter_labels(["cart"] * 30 + ["person"] * 40)[-1] == "person"


def test_unknown_label_is_equivalent_to_no_label():
    baseline, unknown = (
        run_straight_track(Pipeline.load(), 3),
        run_straight_track(Pipeline.load(), 3, labels=["yeti"]),
    )
    np.testing.assert_array_equal(baseline.paths, unknown.paths)
    known = run_straight_track(Pipeline.load(), 3, labels=["carrier box"])
    assert not np.allclose(baseline.paths, known.paths)


def test_the_robot_is_a_neighbour_but_is_not_forecast():
    without_robot, with_robot = (
        run_straight_track(Pipeline.load(), 3),
        run_straight_track(Pipeline.load(), 3, robot=Pose(5, 0.1)),
    )
    assert with_robot.ids == ["a"]
    assert not np.allclose(without_robot.paths, with_robot.paths, atol=0.01)


def test_extrapolated_position_is_not_a_detection(pipeline):
    run_straight_track(pipeline, 3)
    forecast = pipeline.update(3.2, ["a"], [[3.8, 0.4]], observed=[False])
    assert forecast.sources.tolist() == [Source.COASTING]


def test_the_forecast_does_not_depend_on_the_frame():
    frame = Pose(6e5, 5e6, 2.0)
    baseline, transformed = Pipeline.load(learn_site=False), Pipeline.load(learn_site=False)
    for stamp in np.arange(0, 3, 0.1):
        positions = np.array([[stamp, 0.1 * stamp**2], [4 - stamp, 1]])
        expected = baseline.update(stamp, ["a", "b"], positions)
        actual = transformed.update(
            stamp, ["a", "b"], frame.apply(positions), to_site=Pose(1, 2, -1)
        )
    np.testing.assert_allclose(frame.apply(expected.paths), actual.paths, atol=2e-3)
    rotated = frame.rotation @ expected.covariances @ frame.rotation.T
    np.testing.assert_allclose(rotated, actual.covariances, atol=2e-3)


@pytest.mark.parametrize("model", ["general", "kalman"])
def test_paths_stay_out_of_walls(model):
    cells = np.zeros((400, 200), np.int8)
    cells[:, 120:123] = 100
    pipeline = Pipeline.load(model)
    assert run_straight_track(pipeline, 3, to_site=IDENTITY).paths[..., 0].max() > 6
    pipeline.set_map(Grid(cells, 0.05, Pose(0, -10)))
    assert pipeline.forecast().paths[..., 0].max() < 6


@pytest.mark.parametrize("method", ["predict", "learn"])
def test_model_errors_propagate_by_default(pipeline, monkeypatch, method):
    def raise_model_error(*_):
        raise ModelError("the graph cannot run")

    monkeypatch.setattr(pipeline.predictor, method, raise_model_error)
    with pytest.raises(ModelError, match="the graph cannot run"):
        pipeline.update(0, ["a"], [[0, 0]])
