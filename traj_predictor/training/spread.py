"""Uncertainty calibration for predictors that output no covariances."""

import numpy as np
from scipy.optimize import minimize

from traj_predictor.core.arrays import Floats, Ints
from traj_predictor.core.mixture import COVERAGE_LEVEL, compute_credible_levels
from traj_predictor.evaluation.metrics import compute_nll
from traj_predictor.models.predictor import Samples
from traj_predictor.models.ranking import make_default_covariances

_MIN_SPREAD, _MAX_SPREAD = 0.05, 20.0
# Growth exponents of a random walk and of a random acceleration.
_MIN_GROWTH, _MAX_GROWTH = 0.5, 1.5
_SPREAD_STEP_FACTOR = 1.04
# Calibrate per recording: an unseen day or site may be harder than the average one.
_MIN_COVERED_FRACTION = 0.75


def fit_spread(modes: Samples, truth: Floats, recordings: Ints) -> tuple[float, float]:
    """Return a card's `spread` and `spread_growth` for `modes` that were ranked with spread 0.

    Starts from the maximum-likelihood values, then increases `spread` until the 90% credible region
    has 90% coverage in most recordings.
    """

    def build_mixture(spread: float, growth: float) -> tuple[Floats, Floats, Floats, Floats]:
        assert modes.covariances is not None
        covariances = modes.covariances + make_default_covariances(truth.shape[1], spread, growth)
        return modes.paths, modes.weights, covariances, truth

    def compute_loss(parameters: Floats) -> float:
        return float(compute_nll(*build_mixture(*parameters)).mean())

    spread, growth = minimize(
        compute_loss,
        np.ones(2),
        method="Nelder-Mead",
        bounds=[(_MIN_SPREAD, _MAX_SPREAD), (_MIN_GROWTH, _MAX_GROWTH)],
        options={"xatol": 5e-3, "fatol": 1e-3},
    ).x.tolist()
    while spread < _MAX_SPREAD:
        inside = compute_credible_levels(*build_mixture(spread, growth)) < COVERAGE_LEVEL
        if _compute_covered_fraction(inside.mean(axis=1), recordings) >= _MIN_COVERED_FRACTION:
            break
        spread *= _SPREAD_STEP_FACTOR
    return round(spread, 3), round(growth, 3)


def _compute_covered_fraction(coverages: Floats, recordings: Ints) -> float:
    """Return the fraction of rows whose recording reaches the nominal coverage."""
    surplus = np.bincount(recordings, coverages - COVERAGE_LEVEL)
    return float(np.mean(surplus[recordings] >= 0))
