import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from sklearn.metrics import adjusted_rand_score
from support.forks import make_fork_windows

from traj_predictor.core.errors import InputError
from traj_predictor.core.windows import Windows
from traj_predictor.predictors.cluster_conditioned.classes import FittedClasses
from traj_predictor.predictors.cluster_conditioned.predictor import ClassSettings
from traj_predictor.predictors.cluster_conditioned.ranking import fit_temperature
from traj_predictor.predictors.cluster_conditioned.self_conditioned import match_clusters
from traj_predictor.predictors.cluster_conditioned.training import compute_cluster_weights
from traj_predictor.simulation.walkers import generate_walker_windows
from traj_predictor.training.job import TrainingSettings


def fit_test_classes(windows, **settings):
    return FittedClasses.fit(windows, ClassSettings(**settings), TrainingSettings(steps=120))


@pytest.mark.parametrize("clusterer", ["k-means", "features", "dtw", "sc-gan"])
def test_each_clusterer_recovers_the_three_branches(clusterer):
    classes = fit_test_classes(
        make_fork_windows(90), clusterer=clusterer, segment="future", clusters=3, relative=False
    )
    held_out = make_fork_windows(60, seed=1)
    assert adjusted_rand_score(held_out.labels, classes.assign_clusters(held_out)) > 0.9


def test_observed_segment_is_independent_of_the_branch():
    windows = make_fork_windows(150)
    clusters = fit_test_classes(windows, segment="observed", clusters=3).assign_clusters(windows)
    assert adjusted_rand_score(windows.labels, clusters) < 0.1


def test_feature_clusters_separate_speeds():
    windows = generate_walker_windows(400)
    clusters = fit_test_classes(
        windows, clusterer="features", clusters=8, relative=False
    ).assign_clusters(windows)
    slow, fast = (set(clusters[windows.labels == f"{kind}-walker"]) for kind in ("slow", "fast"))
    assert slow.isdisjoint(fast)
    assert (np.diff(np.bincount(clusters)) <= 0).all()


def test_reclustering_preserves_cluster_indices():
    previous, current = torch.tensor([0, 0, 1, 1, 1, 2]), torch.tensor([2, 2, 0, 0, 1, 1])
    assert match_clusters(previous, current, 3).tolist() == [2, 0, 1]


def test_too_few_distinct_paths_are_rejected():
    with pytest.raises(InputError, match="needs 3 distinct paths, but the data contains 1"):
        fit_test_classes(Windows.from_paths(np.zeros((50, 20, 2)), 8, 0.4), clusters=3)


def test_cluster_weights_combine_ade_fde_and_size():
    errors = torch.tensor([[1.0, 1.0]] * 3 + [[0.0, 4.0]])
    weights = compute_cluster_weights(errors, torch.tensor([0, 0, 0, 1]), 3)
    unscaled = np.array([1 / 2 + 1 / 4 + 3 / 4, 1 + 1 + 1 / 4, 0])
    np.testing.assert_allclose(weights, unscaled / unscaled[[0, 0, 0, 1]].mean(), rtol=1e-6)


def test_temperature_corrects_overconfidence():
    torch.manual_seed(0)
    logits = torch.randn(4000, 4)
    truth = torch.multinomial(logits.softmax(dim=1), 1)[:, 0]
    assert fit_temperature(5 * logits, truth) == pytest.approx(5, rel=0.1)


def test_perfect_validation_accuracy_keeps_nonzero_uncertainty():
    truth = torch.arange(99) % 3
    scores = torch.eye(3)[truth]
    probabilities = (scores[0] / fit_temperature(scores, truth)).softmax(dim=0)
    assert 0.001 < probabilities[1] < 0.01
