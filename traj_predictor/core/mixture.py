"""Log densities and highest-density regions of Gaussian mixture forecasts."""

import numpy as np

from traj_predictor.core.arrays import Floats

COVERAGE_LEVEL = 0.9
"""Probability mass of the region used to fit and evaluate calibration."""

# With this count one point lies exactly on the 90% contour, which keeps the test unbiased.
_POINT_COUNT = 105
_DENSITY_BATCH_SIZE = 2**16
_INDEX = np.arange(_POINT_COUNT) + 0.5
# A quasi-random lattice has lower variance than random samples and is deterministic.
_MODE_DRAWS = _INDEX * (5**0.5 - 1) / 2 % 1
_RADII, _ANGLES = np.sqrt(-2 * np.log1p(-_INDEX / _POINT_COUNT)), 2 * np.pi * 2**0.5 * _INDEX
_NORMAL_DRAWS = np.stack(
    [np.ones(_POINT_COUNT), _RADII * np.cos(_ANGLES), _RADII * np.sin(_ANGLES)]
)
_MIN_LOG_DENSITY = -60


def compute_log_densities(paths: Floats, covariances: Floats, truth: Floats) -> Floats:
    """Return the (N, K, T) log density of `truth` under each mode's Gaussian."""
    residuals = truth[:, None] - paths
    x, y = residuals[..., 0], residuals[..., 1]
    xx, xy, yy = covariances[..., 0, 0], covariances[..., 0, 1], covariances[..., 1, 1]
    determinants = xx * yy - xy * xy
    squared_distances = (yy * x * x - 2 * xy * x * y + xx * y * y) / determinants
    densities: Floats = -0.5 * (squared_distances + np.log(determinants)) - np.log(2 * np.pi)
    return densities


def compute_credible_levels(
    paths: Floats, probabilities: Floats, covariances: Floats, truth: Floats
) -> Floats:
    """Return the (N, T) mixture mass at which the density exceeds that at `truth`.

    A value below 0.9 means that `truth` is inside the 90% region. It is NaN where `truth` is NaN.
    """
    person_count, mode_count, step_count = paths.shape[:3]
    # The arrays below are (N, T, K), with `truth` at the origin.
    x, y = np.ascontiguousarray((paths - truth[:, None]).transpose(3, 0, 2, 1))
    xx, xy, _, yy = covariances.astype(float).transpose(3, 4, 0, 2, 1).reshape(4, *x.shape)
    determinants = xx * yy - xy * xy
    a, b, c = yy / determinants, -xy / determinants, xx / determinants
    gradient_x, gradient_y = a * x + b * y, b * x + c * y
    half_squared = (gradient_x * x + gradient_y * y) / 2
    if mode_count == 1:
        return np.asarray(-np.expm1(-half_squared[..., 0]))

    truth_log_densities = np.log(np.maximum(probabilities, 1e-30))[:, None] - half_squared
    truth_log_densities -= np.log(determinants) / 2
    quadratics = np.stack(
        [-a / 2, -b, -c / 2, gradient_x, gradient_y, truth_log_densities], axis=-1
    )
    deviation_x = np.sqrt(xx)
    cholesky_factors = np.stack(
        [x, deviation_x, np.zeros_like(x), y, xy / deviation_x, np.sqrt(determinants) / deviation_x]
    )
    cholesky_factors = (
        cholesky_factors.reshape(2, 3, *x.shape)
        .transpose(2, 3, 0, 1, 4)
        .reshape(person_count, 2 * step_count, -1)
    )
    cumulative = probabilities.cumsum(axis=1)[:, :-1, None]
    mode_mask = (cumulative <= _MODE_DRAWS).sum(axis=1)[:, None] == np.arange(mode_count)[:, None]
    thresholds = np.exp(truth_log_densities).sum(axis=2, keepdims=True)

    levels = np.empty((person_count, step_count))
    batch_size = max(_DENSITY_BATCH_SIZE // (max(mode_count, 6) * step_count * _POINT_COUNT), 1)
    for start in range(0, person_count, batch_size):
        rows = slice(start, start + batch_size)
        draws = (_NORMAL_DRAWS[:, None] * mode_mask[rows, None]).reshape(
            -1, 3 * mode_count, _POINT_COUNT
        )
        points = (cholesky_factors[rows] @ draws).reshape(-1, step_count, 2, _POINT_COUNT)
        levels[rows] = (_evaluate_mixture(quadratics[rows], points) > thresholds[rows]).mean(axis=2)
    return np.where(np.isnan(truth[..., 0]), np.nan, levels)


def _evaluate_mixture(quadratics: Floats, points: Floats) -> Floats:
    """Evaluate all points under all modes in one matrix product: log densities are quadratic."""
    u, v = points[:, :, :1], points[:, :, 1:]
    powers = np.concatenate([u * points, v * v, points, np.ones_like(u)], axis=2)
    logs = np.maximum(quadratics @ powers, _MIN_LOG_DENSITY, dtype=np.float32)
    densities: Floats = np.exp(logs, out=logs).sum(axis=2)
    return densities
