"""Synthetic forecasts."""

import numpy as np

from traj_predictor.core.forecast import Forecast

TIMES = np.arange(1, 13) * 0.4


def make_straight_forecast(
    positions, velocities, probabilities=(1.0,), deviation=0.05, radius=0.3, stamp=0.0
):
    """People at (N, 2) positions, with (N, K, 2) or (N, 2) velocities and one fixed covariance."""
    positions = np.array(positions, float).reshape(-1, 2)
    people, modes = len(positions), len(probabilities)
    paths = (
        positions[:, None, None] + np.reshape(velocities, (people, modes, 1, 2)) * TIMES[:, None]
    )
    covariance = deviation**2 * np.eye(2) if np.isscalar(deviation) else deviation @ deviation.T
    return Forecast(
        stamp=stamp,
        ids=[f"person {index}" for index in range(people)],
        times=TIMES,
        positions=positions,
        paths=paths,
        probabilities=np.tile(probabilities, (people, 1)),
        covariances=np.tile(covariance, (people, modes, len(TIMES), 1, 1)),
        sources=np.zeros(people, np.uint8),
        labels=[""] * people,
        radii=np.full(people, radius),
    )
