import dataclasses

import numpy as np
import pytest

from traj_predictor.core.errors import InputError
from traj_predictor.core.grid import Grid
from traj_predictor.core.observation import Observation, Recording
from traj_predictor.core.pose import IDENTITY, Pose
from traj_predictor.simulation.tracker import TrackerSettings, simulate_tracker

PERFECT = TrackerSettings(
    field_of_view=360,
    dropout_rate=0,
    confirmation_delay=0,
    swap_rate=0,
    ghost_rate=0,
    white_noise=0,
    correlated_noise=0,
    latency=0,
)


def make_recording(people, duration=4.0, robot=IDENTITY, occupancy=None, to_site=None):
    """`people` maps each id to (x, y, vx, vy). The recording has 2 Hz."""
    states = np.array(list(people.values()), float)
    observations = [
        Observation(
            stamp, list(people), states[:, :2] + stamp * states[:, 2:], robot=robot, to_site=to_site
        )
        for stamp in np.arange(0, duration + 0.1, 0.5).tolist()
    ]
    return Recording("test", lambda: observations, occupancy=occupancy)


def run_tracker(recording, **settings):
    output = simulate_tracker(recording, dataclasses.replace(PERFECT, **settings))
    return list(output.recording), output.true_ids


def make_wall(bottom, top):
    """A map of 20 x 20 m around the origin, with a wall at x = 2."""
    values = np.zeros((400, 400), np.int8)
    values[round((bottom + 10) * 20) : round((top + 10) * 20), 240] = 100
    return Grid(values, 0.05, Pose(-10, -10))


def test_a_perfect_tracker_interpolates_the_truth_in_the_map_frame():
    recording = make_recording({"a": (1, 2, 1, 0)}, to_site=Pose(10, 0, np.pi / 2))
    observations, true_ids = run_tracker(recording)
    assert true_ids == [["a"]] * 41
    assert observations[3].stamp == pytest.approx(0.3)
    np.testing.assert_allclose(observations[3].positions, [[8, 1.3]])
    np.testing.assert_allclose(observations[3].velocities, [[0, 1]], atol=1e-9)
    assert np.isnan(observations[0].velocities).all()
    assert observations[3].robot == pytest.approx((10, 0, np.pi / 2))
    assert observations[3].to_site == IDENTITY


def test_range_field_of_view_walls_and_people_limit_the_view():
    positions = {
        "near": (0, 3),
        "behind_near": (0.1, 6),
        "beside_near": (1, 6),
        "far": (0, -11),
        "rear": (-3, 0),
        "behind_wall": (4, 0),
        "at_wall": (2.02, -0.8),
    }
    people = {name: (*position, 0, 0) for name, position in positions.items()}
    _, true_ids = run_tracker(make_recording(people, occupancy=make_wall(-1, 1)), field_of_view=270)
    assert true_ids[0] == ["near", "beside_near", "at_wall"]


def test_a_shadow_wraps_around_the_negative_x_axis():
    _, true_ids = run_tracker(make_recording({"a": (-2, 0.05, 0, 0), "b": (-4, -0.05, 0, 0)}))
    assert true_ids[0] == ["a"]


@pytest.mark.parametrize(("track_timeout", "expected_ids"), [(0.5, {"1", "2"}), (3, {"1"})])
def test_a_person_gets_a_new_id_after_track_timeout(track_timeout, expected_ids):
    recording = make_recording({"a": (4, -2, 0, 1)}, occupancy=make_wall(-0.4, 0.4))
    observations, _ = run_tracker(recording, track_timeout=track_timeout)
    assert observations[20].ids == []
    assert {name for observation in observations for name in observation.ids} == expected_ids


def test_confirmation_and_latency_delay_the_first_detection():
    recording = make_recording({"a": (1, 2, 1, 0)})
    observations, _ = run_tracker(recording, confirmation_delay=0.3, latency=0.2)
    first = next(observation for observation in observations if observation.ids)
    assert first.stamp == pytest.approx(0.5)
    np.testing.assert_allclose(first.positions, [[1.3, 2]])


def test_passing_people_swap_ids():
    # They are within 0.8 m in exactly one frame.
    recording = make_recording({"a": (-2, 3, 1, 0), "b": (2, 3.79, -1, 0)})
    observations, true_ids = run_tracker(recording, swap_rate=10, occluder_radius=0)
    assert all(observation.ids == ["1", "2"] for observation in observations)
    assert true_ids == [["a", "b"]] * 20 + [["b", "a"]] * 21


def test_ghosts_have_no_true_id_and_the_requested_rate():
    recording = make_recording({"far": (50, 0, 0, 0)}, duration=300)
    observations, true_ids = run_tracker(recording, ghost_rate=1)
    assert {name for frame in true_ids for name in frame} == {None}
    assert 250 < len({name for observation in observations for name in observation.ids}) < 350


def test_noise_has_the_requested_deviation_and_correlation():
    recording = make_recording({"a": (3, 0, 0, 0)}, duration=600)
    observations, _ = run_tracker(recording, correlated_noise=0.05, correlation_time=0.3)
    errors = np.array([observation.positions[0, 1] for observation in observations])
    assert errors.std() == pytest.approx(0.05, rel=0.1)
    assert np.corrcoef(errors[3:], errors[:-3])[0, 1] == pytest.approx(2 / np.e, abs=0.05)


def test_later_input_does_not_change_earlier_messages():
    people = {str(index): (3, 0.5 * index, 0.1 * index, 0) for index in range(6)}
    settings = TrackerSettings(ghost_rate=2, swap_rate=1, dropout_rate=0.5)
    short, long = (
        simulate_tracker(make_recording(people, duration), settings) for duration in (5, 10)
    )
    assert short.true_ids == long.true_ids[:51]
    for expected, actual in zip(short.recording, long.recording, strict=False):
        assert actual.ids == expected.ids
        np.testing.assert_array_equal(actual.positions, expected.positions)
        np.testing.assert_array_equal(actual.velocities, expected.velocities)


def test_the_seeded_route_passes_around_walls():
    people = {"left": (0, -3, 0, 0.05), "right": (4, -3, 0, 0.05)}
    recording = make_recording(people, 120, robot=None, occupancy=make_wall(-10, 1))
    first, repeated, other = (
        np.array([observation.robot for observation in run_tracker(recording, seed=seed)[0]])
        for seed in (0, 0, 1)
    )
    np.testing.assert_array_equal(first, repeated)
    assert not np.allclose(first, other)
    x, y, _ = first.T
    assert x.min() < 1 < 3 < x.max()
    assert np.hypot(x - 2, np.maximum(y - 1, 0)).min() > 0.25
    assert np.hypot(np.diff(x), np.diff(y)).max() <= 0.0601


def test_an_empty_recording_is_rejected():
    with pytest.raises(InputError, match="no positions"):
        simulate_tracker(Recording.from_observations("empty", []))
