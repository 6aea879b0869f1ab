import dataclasses

import numpy as np
import pytest
from scipy.stats import kendalltau

from traj_predictor.core.windows import Windows
from traj_predictor.evaluation.metrics import (
    compute_coverage_mask,
    compute_crossing_agreement,
    compute_crossing_times,
    compute_kendall_tau,
    compute_precision_recall,
    group_by_history,
)


def make_crossing_windows(strides):
    """Agents who start 4 m east of the origin and walk west."""
    paths = (4 - np.outer(strides, np.arange(6)))[..., None] * [1.0, 0]
    return dataclasses.replace(Windows.from_paths(paths, 2, 0.4), scenes=np.zeros(len(paths), int))


def make_rays(*degrees):
    angles = np.radians(degrees)[:, None]
    return np.stack([np.cos(angles), np.sin(angles)], axis=2) * np.arange(1, 13)[:, None] / 2


def test_kendall_tau_matches_scipy():
    first, second = np.random.default_rng(0).random((2, 9))
    assert compute_kendall_tau(first, second) == pytest.approx(kendalltau(first, second)[0])


def test_crossing_times_are_interpolated_and_uncrossed_sort_last():
    windows = make_crossing_windows([0.1, 1.6, 0.5, 1.0])
    times = compute_crossing_times(windows.history, windows.truth)
    assert times[[1, 3]] == pytest.approx([1.5, 3])
    assert times.argsort().tolist() == [1, 3, 2, 0]


def test_only_permutation_tau_depends_on_agent_numbering():
    true, predicted = np.array([2.0, 1.6, 1.2]), np.array([1.6, 2.0, 1.2])
    (rank_tau, permutation_tau), (reordered_rank_tau, reordered_permutation_tau) = (
        compute_crossing_agreement(
            make_crossing_windows(true[order]), make_crossing_windows(predicted[order]).truth
        )
        for order in ([0, 1, 2], [0, 2, 1])
    )
    assert rank_tau == reordered_rank_tau == pytest.approx(1 / 3)
    assert permutation_tau != reordered_permutation_tau


def test_spurious_path_lowers_precision_and_missed_mode_lowers_recall():
    futures = [make_rays(-90, 0, 90)]
    assert compute_precision_recall([make_rays(-85, 5, 45, 90)], futures, 2) == pytest.approx(
        (0.75, 1, 6 / 7)
    )
    assert compute_precision_recall([make_rays(0, 3)], futures, 2) == pytest.approx((1, 1 / 3, 0.5))
    assert compute_precision_recall([make_rays(180)], futures, 2) == (0, 0, 0)


def test_coverage_radius_grows_with_time_and_nearest_path_may_change():
    straight = make_rays(0)
    assert not compute_coverage_mask(straight + np.array([0, 0.5]), straight, 2)
    switching = np.concatenate([straight[:, :6], make_rays(90)[:, 6:]], axis=1)
    assert compute_coverage_mask(switching, make_rays(0, 90), 2)


def test_group_by_history_requires_distinct_futures():
    histories, futures = make_rays(0, 90, 0, 90, 45), make_rays(10, 20, 30, 20, 50)
    assert [rows.tolist() for rows in group_by_history(histories, futures)] == [[0, 2]]
