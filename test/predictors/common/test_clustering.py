import pytest

pytest.importorskip("torch")

import torch

from traj_predictor.predictors.common.clustering import (
    assign_dtw_clusters,
    select_cluster_count,
)


def test_davies_bouldin_finds_the_number_of_blobs():
    points = torch.eye(6).repeat(20, 1) * 10 + torch.randn(120, 6) * 0.3
    assert select_cluster_count(points, min_count=2, seed=0) == 6


def test_dtw_matches_a_time_shifted_turn():
    def make_swerve(start):
        steps = torch.zeros(12, 2)
        steps[start : start + 2, 1] = 5
        return steps

    late, barycentres = make_swerve(7), torch.stack([torch.zeros(12, 2), make_swerve(2)])
    assert (barycentres - late).flatten(1).norm(dim=1).argmin() == 0
    assert assign_dtw_clusters(late[None], barycentres).tolist() == [1]
