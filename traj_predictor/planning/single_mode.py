"""Unimodal summaries of a forecast, for planners that take one future per person."""

import numpy as np

from traj_predictor.core.arrays import Floats
from traj_predictor.core.forecast import Forecast


def merged_modes(forecast: Forecast, times: Floats) -> tuple[Floats, Floats]:
    """Moment-match each person's mixture with one Gaussian per time.

    Args:
        forecast: The predicted paths of N people.
        times: (S,) seconds after `forecast.stamp`.

    Returns:
        (N, S, 2) means in metres, and (N, S, 2, 2) covariances in m² that include the spread
        between the modes.
    """
    paths, covariances = forecast.at(times)
    means = np.einsum("nk,nksd->nsd", forecast.probabilities, paths)
    offsets = paths - means[:, None]
    second_moments = covariances + offsets[..., None] * offsets[..., None, :]
    return means, np.einsum("nk,nksde->nsde", forecast.probabilities, second_moments)


def compute_mean_velocities(forecast: Forecast, seconds: float) -> Floats:
    """Return (N, 2) constant velocities in m/s that reach the mean positions after `seconds`."""
    velocities: Floats = (
        merged_modes(forecast, np.array([seconds]))[0][:, 0] - forecast.positions
    ) / seconds
    return velocities
