"""The calibration of `collision_risk`: predicted risk against observed contact frequency."""

import itertools
from collections.abc import Sequence

import numpy as np

from traj_predictor.benchmarks.navigation.crowds import FRAME_SECONDS, Crowd
from traj_predictor.benchmarks.navigation.episodes import (
    CONTACT_METRES,
    CROSSING_METRES,
    PLANNER,
    Episodes,
)
from traj_predictor.core.arrays import Floats
from traj_predictor.core.forecast import Forecast
from traj_predictor.core.planar import to_xy
from traj_predictor.planning.risk import collision_risk

RISK_BIN_EDGES = (0, 0.02, 0.1, 0.3, 0.6, 0.9, 1)

_TIMES = np.arange(round(PLANNER.look_ahead / FRAME_SECONDS) + 1) * FRAME_SECONDS
_PATH_FRAME_STRIDE = 5


def compute_risks_and_contacts(
    crowd: Crowd, episodes: Episodes, forecasts: Sequence[Forecast]
) -> Floats:
    """(2, paths) risk of each segment of the straight crossings, and whether it has a contact.

    Only contacts with people in the forecast count.
    """
    frames = round(CROSSING_METRES / PLANNER.robot_speed / FRAME_SECONDS)
    pairs = []
    for (first, start, goal), age in itertools.product(
        zip(*episodes, strict=True), range(0, frames, _PATH_FRAME_STRIDE)
    ):
        metres = (age * FRAME_SECONDS + _TIMES) * PLANNER.robot_speed
        path, forecast = start + (goal - start) * metres / CROSSING_METRES, forecasts[first + age]
        contact_ids = set()
        for step in range(len(path) - 1):
            people, distances = crowd.compute_distances(
                first + age + step, path[None, step : step + 2]
            )
            contact_ids |= set(map(str, people[distances[0] < CONTACT_METRES]))
        risk = collision_risk(forecast, to_xy(path), _TIMES, PLANNER.robot_radius)
        pairs.append((risk, not contact_ids.isdisjoint(forecast.ids)))
    return np.array(pairs, float).T


def format_calibration_bins(risks: Floats, contacts: Floats) -> list[str]:
    """The mean risk and the contact frequency in each bin of `RISK_BIN_EDGES`."""
    members = (
        np.digitize(risks, RISK_BIN_EDGES[1:-1]) == np.arange(len(RISK_BIN_EDGES) - 1)[:, None]
    )
    return [
        f"{risks[rows].mean():.1%} / {contacts[rows].mean():.1%}" if rows.any() else "-"
        for rows in members
    ]
