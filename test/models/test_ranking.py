import numpy as np

from traj_predictor.models.predictor import Samples
from traj_predictor.models.ranking import rank_modes


def make_fork_samples():
    """Return 70 samples that turn left and 30 that turn right."""
    sides = np.repeat([-1, 1], [30, 70])
    paths = np.arange(1, 13)[:, None] * np.stack([np.ones(100), sides], axis=1)[:, None] * 0.3
    paths += np.random.default_rng(0).normal(0, 0.1, paths.shape)
    return Samples(paths[None], np.full((1, 100), 0.01), extras={"clusters": sides[None] + 1})


def test_two_modes_recover_both_branches_and_their_weights():
    modes = rank_modes(make_fork_samples(), 2, spread=0)
    np.testing.assert_allclose(modes.weights[0], [0.7, 0.3], atol=1e-5)
    np.testing.assert_allclose(modes.paths[0, :, -1], [[3.6, 3.6], [3.6, -3.6]], atol=0.06)
    np.testing.assert_allclose(modes.covariances[0, 0, -1], 0.01 * np.eye(2), atol=0.005)
    assert modes.extras["clusters"].tolist() == [[2, 0]]


def test_one_mode_spans_both_branches():
    modes = rank_modes(make_fork_samples(), 1, spread=0.5)
    np.testing.assert_allclose(modes.paths[0, 0, -1], [3.6, 0.4 * 3.6], atol=0.05)
    np.testing.assert_allclose(modes.covariances[0, 0, -1, 1, 1], 0.84 * 3.6**2 + 0.26, rtol=0.03)


def test_identical_samples_still_give_valid_modes():
    modes = rank_modes(Samples(np.ones((1, 9, 12, 2)), np.full((1, 9), 1 / 9)), 3, spread=0.5)
    assert modes.weights.tolist() == [[1, 0, 0]]
    assert (np.linalg.eigvalsh(modes.covariances) > 0).all()
