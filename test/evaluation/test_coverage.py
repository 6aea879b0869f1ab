import numpy as np
import pytest
from scipy.stats import chi2, multivariate_normal

from traj_predictor.core.mixture import compute_credible_levels
from traj_predictor.evaluation.metrics import compute_nll


def make_mixtures(rng, people, modes, steps=2):
    paths = rng.normal(1e6, 2, (people, modes, steps, 2))
    roots = rng.normal(0, 0.5, (people, modes, steps, 2, 2))
    covariances = roots @ roots.swapaxes(-1, -2) + 0.01 * np.eye(2)
    return paths, -np.sort(-rng.dirichlet(np.ones(modes), people)), covariances


def sample_mixtures(rng, paths, probabilities, covariances):
    mode = np.arange(len(paths)), (rng.random((len(paths), 1)) > probabilities.cumsum(1)).sum(1)
    noise = np.linalg.cholesky(covariances[mode]) @ rng.normal(size=(*paths[mode].shape, 1))
    return paths[mode] + noise[..., 0]


@pytest.mark.parametrize("modes", [1, 2, 5, 20])
def test_calibrated_mixture_has_nominal_coverage_and_overconfident_one_less(modes):
    rng = np.random.default_rng(0)
    paths, probabilities, covariances = make_mixtures(rng, 4000, modes)
    truth = sample_mixtures(rng, paths, probabilities, covariances)
    levels = compute_credible_levels(paths, probabilities, covariances, truth)
    assert (levels < 0.9).mean() == pytest.approx(0.9, abs=0.015)
    assert (
        compute_credible_levels(paths, probabilities, covariances / 4, truth) < 0.9
    ).mean() < 0.7


def test_point_between_modes_is_outside_credible_region():
    paths = np.array([[[[-5.0, 0]], [[5, 0]]]] * 3)
    covariances = np.broadcast_to(np.eye(2), (3, 2, 1, 2, 2))
    truth = np.array([[[0, 0]], [[5, 1]], [[np.nan, np.nan]]])
    between, near, unobserved = compute_credible_levels(
        paths, np.full((3, 2), 0.5), covariances, truth
    )[:, 0]
    assert between > 0.99
    assert near == pytest.approx(chi2.cdf(1, df=2), abs=0.02)
    assert np.isnan(unobserved)


def test_nll_matches_scipy():
    rng = np.random.default_rng(1)
    paths, probabilities, covariances = make_mixtures(rng, 1, 3, steps=1)
    truth = sample_mixtures(rng, paths, probabilities, covariances)
    parts = zip(probabilities[0], paths[0, :, 0], covariances[0, :, 0], strict=True)
    density = sum(p * multivariate_normal(mean, cov).pdf(truth[0, 0]) for p, mean, cov in parts)
    nats = compute_nll(paths, probabilities, covariances, truth)
    assert nats[0, 0] == pytest.approx(-np.log(density))
