import numpy as np
import pytest

from traj_predictor.evaluation.metrics import compute_modified_hausdorff

LINE = np.array([[0.0, 0], [10, 0]])


def test_point_sets_give_larger_directed_mean():
    other = np.array([[0.0, 3], [10, 4], [10, 8]])
    assert (
        compute_modified_hausdorff(LINE, other, None)
        == compute_modified_hausdorff(other, LINE, None)
        == 5
    )


def test_distance_ignores_stationary_points_and_direction():
    stationary = np.array([[10.0, 2]] * 50 + [[3, 2], [0, 2]])
    assert compute_modified_hausdorff(LINE, stationary) == pytest.approx(2)


def test_truncated_path_has_distance_to_remainder():
    assert compute_modified_hausdorff(LINE, LINE / 2) == pytest.approx(1.25, abs=0.02)
    assert compute_modified_hausdorff(LINE, LINE[:1]) == pytest.approx(5)
