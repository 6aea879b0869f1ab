import dataclasses

import numpy as np
import pytest

from traj_predictor.core.planar import to_complex, to_xy
from traj_predictor.core.windows import Windows
from traj_predictor.models.mode_filter import ModeFilter
from traj_predictor.models.predictor import Samples
from traj_predictor.pipeline import Pipeline

TIMES = np.arange(1, 13) * 0.4
LEFT, RIGHT = 1 + 0.5j, 1 - 0.5j


def apply_filter(mode_filter, stamp, velocities, weights, positions=(0j,), **columns):
    """Filter straight modes with `velocities`, for people at `positions`."""
    positions = np.array(positions)
    count = len(positions)
    windows = dataclasses.replace(
        Windows.from_paths(to_xy(positions[:, None].repeat(8, axis=1)), 8, 0.4),
        stamps=np.full(count, float(stamp)),
        **{name: np.array(values) for name, values in columns.items()},
    )
    paths = to_xy(positions[:, None, None] + np.array(velocities, complex)[:, None] * TIMES)
    clusters = np.tile(np.arange(len(weights)), (count, 1))
    covariances = (clusters[..., None, None, None] + 1) * np.tile(np.eye(2), (12, 1, 1))
    modes = Samples(paths, np.tile(weights, (count, 1)), covariances, {"clusters": clusters})
    return mode_filter.apply(windows, modes)


def get_ends(modes):
    return to_complex(modes.paths)[0, :, -1]


def test_a_new_track_is_not_filtered():
    mode_filter = ModeFilter(12)
    apply_filter(mode_filter, 0, [1, -1], [0.9, 0.1], tracks=[0])
    modes = apply_filter(mode_filter, 0.1, [LEFT, RIGHT], [0.6, 0.4], tracks=[1])
    np.testing.assert_allclose(get_ends(modes), [4.8 * LEFT, 4.8 * RIGHT])
    np.testing.assert_allclose(modes.weights, [[0.6, 0.4]])
    assert modes.mode_ids.tolist() == [[0, 1]]


def test_a_near_tie_keeps_the_top_mode_with_its_covariance_and_cluster():
    mode_filter = ModeFilter(12)
    apply_filter(mode_filter, 0, [LEFT, RIGHT], [0.505, 0.495])
    for frame in range(1, 10):
        modes = apply_filter(mode_filter, frame / 10, [RIGHT, LEFT], [0.505, 0.495])
    np.testing.assert_allclose(get_ends(modes), [4.8 * LEFT, 4.8 * RIGHT])
    np.testing.assert_allclose(modes.weights, [[0.505, 0.495]], atol=1e-4)
    assert modes.mode_ids.tolist() == [[0, 1]]
    assert modes.extras["clusters"].tolist() == [[1, 0]]
    assert modes.covariances[0, :, 0, 0, 0].tolist() == [2, 1]


def test_a_clear_change_of_rank_passes_at_once_and_keeps_the_ids():
    mode_filter = ModeFilter(12)
    apply_filter(mode_filter, 0, [LEFT, RIGHT], [0.6, 0.4])
    modes = apply_filter(mode_filter, 0.1, [RIGHT, LEFT], [0.9, 0.1])
    np.testing.assert_allclose(get_ends(modes), [4.8 * RIGHT, 4.8 * LEFT])
    assert modes.mode_ids.tolist() == [[1, 0]]
    assert modes.weights[0, 0] == pytest.approx(0.9 - 0.5 * np.exp(-0.1 / 0.15))


def test_a_jump_is_limited_to_8_metres_per_second():
    mode_filter = ModeFilter(12)
    apply_filter(mode_filter, 0, [1], [1.0])
    ends = [get_ends(apply_filter(mode_filter, t, [1 + 2j / 4.8], [1.0]))[0] for t in (0.1, 0.4)]
    np.testing.assert_allclose(ends, [4.8 + 0.8j, 4.8 + 2j])


def test_a_hidden_person_is_not_left_with_a_delayed_path():
    mode_filter, velocities = ModeFilter(12), [1 + 2j / 4.8]
    apply_filter(mode_filter, 0, [1], [1.0])
    apply_filter(mode_filter, 0.1, velocities, [1.0])
    modes = apply_filter(mode_filter, 0.1, velocities, [1.0], visible=[False])
    np.testing.assert_allclose(get_ends(modes), [4.8 + 2j])


def test_a_turn_of_90_degrees_in_a_second_is_not_delayed():
    mode_filter, position = ModeFilter(12), 0j
    for frame in range(11):
        velocity = np.exp(0.05j * np.pi * frame)
        position += 0.1 * velocity
        modes = apply_filter(mode_filter, frame / 10, [velocity], [1.0], [position])
        assert get_ends(modes)[0] == pytest.approx(position + 4.8 * velocity)
        assert modes.mode_ids.tolist() == [[0]]


def test_a_distant_mode_gets_a_new_id_and_is_not_delayed():
    mode_filter = ModeFilter(12)
    apply_filter(mode_filter, 0, [1, 1j], [0.7, 0.3])
    modes = apply_filter(mode_filter, 0.1, [1, -1j], [0.7, 0.3])
    np.testing.assert_allclose(get_ends(modes), [4.8, -4.8j])
    assert modes.mode_ids.tolist() == [[0, 2]]


def test_the_fallback_has_probability_1_at_once_and_leaves_no_trace():
    mode_filter = ModeFilter(12)
    apply_filter(mode_filter, 0, [1, LEFT], [0.6, 0.4])
    np.testing.assert_allclose(apply_filter(mode_filter, 0.1, [1, 1], [1.0, 0]).weights, [[1, 0]])
    modes = apply_filter(mode_filter, 0.2, [1, LEFT], [0.6, 0.4])
    np.testing.assert_allclose(modes.weights, [[0.6, 0.4]])


@pytest.mark.parametrize(
    ("stated", "left_count", "expected"), [(0.9, 5, 5 / 8), (0.6, 7, 7 / 8 - 0.03)]
)
def test_the_top_probability_converges_to_how_often_it_is_closest(stated, left_count, expected):
    mode_filter, velocities = ModeFilter(12), np.where(np.arange(8) < left_count, LEFT, RIGHT)
    for frame in range(200):
        stamp = 0.4 * frame
        modes = apply_filter(
            mode_filter, stamp, [LEFT, RIGHT], [stated, 1 - stated], stamp * velocities
        )
        if stamp < 4.5:
            assert modes.weights[0, 0] == pytest.approx(stated)
    assert modes.weights[0, 0] == pytest.approx(expected, abs=0.02)


def test_repeated_calls_and_other_mode_counts_do_not_change_forecasts():
    plain, queried = Pipeline.load("general"), Pipeline.load("general")
    unfiltered = Pipeline.load("general", filter_modes=False)
    rng, max_difference = np.random.default_rng(0), 0.0
    for frame in range(60):
        positions = np.array([[0.1 * frame, 0], [3, 0.05 * frame]]) + rng.normal(0, 0.05, (2, 2))
        message = frame / 10, ["a", "b"], positions
        expected = plain.update(*message)
        queried.update(*message)
        queried.forecast(modes=2)
        queried.forecast(stamp=frame / 10 + 0.05)
        actual = queried.forecast()
        for name in ("paths", "probabilities", "covariances", "mode_ids"):
            np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name))
        assert (np.diff(actual.probabilities) <= 0).all()
        difference = np.abs(unfiltered.update(*message).paths - actual.paths).max()
        max_difference = max(max_difference, difference)
    assert max_difference > 0.1
