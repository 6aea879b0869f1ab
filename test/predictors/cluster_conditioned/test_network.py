import pytest

pytest.importorskip("torch")

import torch

from traj_predictor.core.windows import WindowSettings
from traj_predictor.predictors.cluster_conditioned.layers import TrajectoryClasses
from traj_predictor.predictors.cluster_conditioned.network import (
    CentroidRanker,
    NeighbourRanker,
    Proposals,
)


@pytest.fixture
def classes():
    """Two clusters of one future step, at x = 0 and x = 10."""
    result = TrajectoryClasses(
        WindowSettings(horizon=1), segment="future", clusterer="k-means", relative=False, clusters=2
    )
    result.centroids[1, 0] = 10
    return result


def make_proposals(*samples_by_cluster):
    futures = torch.zeros(1, 2, len(samples_by_cluster[0]), 1, 2)
    futures[0, :, :, 0, 0] = torch.tensor(samples_by_cluster)
    return Proposals(torch.zeros(1, 7, 2), futures, torch.zeros(1, 0))


def test_centroid_score_is_the_inverse_mean_distance(classes):
    scores = CentroidRanker()(make_proposals([1.0, -3.0], [14.0, 6.0]), classes)
    assert scores[0].tolist() == pytest.approx([1 / 2, 1 / 4], rel=1e-2)


def test_cluster_with_too_few_members_ranks_last(classes):
    clusters = torch.tensor([0] * 30 + [1] * 5)
    ranker = NeighbourRanker(classes, in_features=False)
    ranker.store_members(classes.centroids[clusters][:, None], clusters, classes)
    near, exact = ranker(make_proposals([4.0], [10.0]), classes)[0].tolist()
    assert near == pytest.approx(1 / 4, rel=1e-2)
    assert exact < near
