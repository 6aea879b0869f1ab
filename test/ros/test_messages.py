import dataclasses
import functools

import numpy as np
import pytest

pytest.importorskip("traj_predictor.msg")

from rclpy.serialization import deserialize_message, serialize_message
from support.live import make_prediction_array
from traj_predictor.msg import Prediction, PredictionArray
from visualization_msgs.msg import Marker

from traj_predictor.core.errors import InputError
from traj_predictor.core.forecast import Forecast, Source
from traj_predictor.core.grid import Grid
from traj_predictor.core.pose import Pose
from traj_predictor.io.messages.markers import MarkerSettings
from traj_predictor.io.messages.occupancy import parse_occupancy_grid
from traj_predictor.io.messages.predictions import forecast_of
from traj_predictor.io.messages.wire import Status
from traj_predictor.ros import messages
from traj_predictor.ros.marker_node import MarkerArrayBuilder


@pytest.fixture
def forecast():
    """Two people; the second has only one mode with nonzero probability."""
    rng = np.random.default_rng(0)
    paths, roots = rng.normal(size=(2, 3, 4, 2)), rng.normal(size=(2, 3, 4, 2, 2))
    paths[1], roots[1] = paths[1, 0], roots[1, 0]
    return Forecast(
        stamp=1_800_000_000.25,
        ids=["a", "Örjan"],
        times=np.arange(1, 5) * 0.4,
        positions=rng.normal(size=(2, 2)).astype(np.float32),
        paths=paths,
        probabilities=np.array([[0.6, 0.38, 0.02], [1, 0, 0]]),
        covariances=roots @ roots.swapaxes(-1, -2),
        sources=np.array([Source.MODEL, Source.FALLBACK], np.uint8),
        labels=["Carrier-Box", ""],
        radii=np.array([0.4, 0.3]),
        existence_probabilities=np.array([0.25, 1]),
        mode_ids=np.array([[7, 0, 3], [5, -1, -1]]),
        extras={
            "clusters": np.array([[2, 0, 1], [-1, -1, -1]]),
            "actions": np.array([["Walk"] * 4, [""] * 4], object),
            "influencers": np.array([["Örjan", "the robot"], ["", ""]], object),
            "influence": np.array([[0.75, 0.25], [0, 0]]),
        },
    )


def serialize_and_deserialize(message):
    return deserialize_message(serialize_message(message), type(message))


@pytest.mark.parametrize("rows", [[0, 1], []])
def test_forecast_serialization_round_trip(forecast, rows):
    sent = forecast.take(np.array(rows, int))
    message = serialize_and_deserialize(make_prediction_array(sent, "odom"))
    actual = forecast_of(message)
    assert [len(person.probabilities) for person in message.predictions] == [3, 1][: len(rows)]
    assert (actual.stamp, actual.ids, actual.labels) == (sent.stamp, sent.ids, sent.labels)
    for name in ("times", "positions", "paths", "probabilities", "covariances", "sources", "radii"):
        np.testing.assert_allclose(getattr(actual, name).ravel(), getattr(sent, name).ravel(), 1e-6)
    for name, values in actual.extras.items():
        np.testing.assert_array_equal(values, sent.extras[name])
    assert len(actual.extras) == (4 if rows else 0)
    assert actual.existence_probabilities.tolist() == sent.existence_probabilities.tolist()
    assert actual.mode_ids.tolist() == sent.mode_ids.tolist()


@pytest.mark.parametrize("origin", [(0, 0), (8000, -8000), (690_000, 5_330_000), (-1e7, 0)])
def test_paths_are_exact_at_any_origin_and_positions_stay_absolute(forecast, origin):
    sent = dataclasses.replace(forecast, paths=forecast.paths + origin)
    message = make_prediction_array(sent, "utm")
    np.testing.assert_allclose(forecast_of(message).paths, sent.paths, rtol=0, atol=2.5e-4)
    person = message.predictions[0]
    np.testing.assert_array_equal(person.positions, sent.paths[0].astype(np.float32).ravel())
    assert bool(person.position_residuals) == (np.abs(origin).max() > 8192)


def test_unset_existence_and_mode_ids_get_defaults():
    person = Prediction(probabilities=[0.5, 0.5], positions=[0.0] * 4, covariances=[0.0] * 6)
    message = PredictionArray(steps=1, predictions=[person])
    message.time_step.sec = 1
    actual = forecast_of(message)
    assert (actual.existence_probabilities.tolist(), actual.mode_ids.tolist()) == ([1], [[0, 1]])


@pytest.mark.parametrize("length", range(9))
def test_serialization_is_aligned_for_any_string_length(forecast, length):
    ids, labels = ["x" * length, "y" * (2 * length)], ["z" * (length // 2), "w" * length]
    sent = dataclasses.replace(forecast, ids=ids, labels=labels, extras={})
    message = make_prediction_array(sent, "f" * length, Status.DEGRADED)
    actual = forecast_of(message)
    assert (message.header.frame_id, message.status) == ("f" * length, Status.DEGRADED)
    assert (actual.ids, actual.labels, actual.sources.tolist()) == (ids, labels, [0, 1])
    np.testing.assert_allclose(actual.positions, sent.positions)
    np.testing.assert_allclose(actual.covariances, sent.covariances, 1e-6)


def test_enums_match_message_constants():
    assert all(getattr(PredictionArray, f"STATUS_{member.name}") == member for member in Status)
    assert all(getattr(Prediction, f"SOURCE_{member.name}") == member for member in Source)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("positions", [0.0] * 5),
        ("probabilities", []),
        ("probabilities", [float("nan")] * 3),
        ("mode_ids", [1]),
        ("position_residuals", [0.0]),
        ("existence_probability", 1.5),
    ],
)
def test_malformed_predictions_are_rejected(forecast, field, value):
    message = make_prediction_array(forecast, "odom")
    setattr(message.predictions[0], field, value)
    with pytest.raises(InputError):
        forecast_of(message)


def test_grid_serialization_round_trip():
    grid = Grid(np.array([[0, 100, -1], [5, 0, 0]]), 0.25, Pose(1, -2, 0.5))
    actual = parse_occupancy_grid(
        serialize_and_deserialize(
            messages.make_occupancy_grid(grid, messages.make_header(1, "map"))
        )
    )
    np.testing.assert_array_equal(actual.values, grid.values)
    assert (actual.cell, *actual.origin) == pytest.approx((0.25, 1, -2, 0.5))


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
@pytest.mark.parametrize("field", ["origin.position.x", "origin.position.y", "resolution"])
def test_map_with_invalid_geometry_is_rejected(field, value):
    message = messages.make_occupancy_grid(Grid(np.zeros((2, 2)), 1), messages.make_header(1, "m"))
    *parents, name = field.split(".")
    setattr(functools.reduce(getattr, parents, message.info), name, value)
    with pytest.raises(InputError, match=field.split(".")[0]):
        parse_occupancy_grid(message)


def test_nanoseconds_carry_into_seconds():
    time = messages.make_time(2 - 1e-12)
    assert (time.sec, time.nanosec) == (2, 0)


def get_added_markers(markers, namespace):
    return [
        m
        for m in serialize_and_deserialize(markers).markers
        if m.ns == namespace and m.action == Marker.ADD
    ]


def test_path_width_and_alpha_follow_probability_and_unlikely_modes_are_omitted(forecast):
    shifts = np.array([[(0, -5), (0, -10), (0, 0)], [(10, -5)] * 3])
    forecast = dataclasses.replace(
        forecast,
        positions=forecast.positions + np.array([(0, 0), (10, 0)]),
        paths=forecast.paths + shifts[:, :, None],
    )
    markers = MarkerArrayBuilder(MarkerSettings()).build_markers(forecast, "odom")
    first, second, _ = get_added_markers(markers, "paths")
    assert first.scale.x > second.scale.x
    assert first.color.a > second.color.a
    np.testing.assert_allclose([(p.x, p.y) for p in second.points[1:]], forecast.paths[0, 1])
    assert [marker.text for marker in get_added_markers(markers, "probabilities")] == [
        "60% c2",
        "100%",
        "38% c0",
    ]
    assert [m.text for m in get_added_markers(markers, "labels")] == [
        "a Carrier-Box (25%)\nWalk",
        "Örjan (fallback)",
    ]


def test_influence_arrows_start_only_at_tracked_people(forecast):
    (arrow,) = get_added_markers(
        MarkerArrayBuilder(MarkerSettings()).build_markers(forecast, "odom"), "influence"
    )
    np.testing.assert_allclose([(p.x, p.y) for p in arrow.points], forecast.positions[::-1])


def test_ellipse_matches_covariance(forecast):
    ellipse = get_added_markers(
        MarkerArrayBuilder(MarkerSettings()).build_markers(forecast, "odom"), "uncertainty"
    )[0]
    quaternion = ellipse.pose.orientation
    axes = (
        Pose(yaw=2 * np.arctan2(quaternion.z, quaternion.w)).rotation
        * (ellipse.scale.x, ellipse.scale.y)
        / 2
    )
    np.testing.assert_allclose(axes @ axes.T, forecast.covariances[0, 0, -1])


def test_history_is_bounded_and_removed_tracks_are_deleted(forecast):
    builder = MarkerArrayBuilder(MarkerSettings(trail_seconds=2))
    for second in range(10):
        two_tracks = builder.build_markers(dataclasses.replace(forecast, stamp=second), "odom")
    assert len(get_added_markers(two_tracks, "history")[0].points) == 4
    one_track = builder.build_markers(forecast.take(np.array([1])), "odom").markers
    assert {(m.ns, m.id) for m in one_track} == {(m.ns, m.id) for m in two_tracks.markers}
    assert [m.action for m in one_track if m.ns == "people"] == [Marker.ADD, Marker.DELETE]
