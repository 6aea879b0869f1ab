"""Fixed situations in which the floor plan or a parked robot decides where a walker goes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from traj_predictor.core.arrays import Mask
from traj_predictor.core.forecast import Forecast
from traj_predictor.core.grid import Grid
from traj_predictor.core.planar import Points, to_complex
from traj_predictor.core.pose import IDENTITY, Pose
from traj_predictor.pipeline import Pipeline
from traj_predictor.simulation.buildings.layouts import Building, get_box

_START = 14 + 12j
"""Where the walker is when the forecast is made. All cases are given relative to it."""
ROBOT_OFFSET = 3.0
_SAMPLES_PER_STEP = 4


@dataclass(frozen=True)
class Case:
    """A walker who has come along the x axis."""

    rooms: list[tuple[complex, complex]]
    """The lower left and upper right corner of each walkable rectangle."""
    question: str
    select_paths: Callable[[Points], Mask]
    """From (K, T) finely sampled paths, those that count for `question`."""
    has_robot: bool = False

    @property
    def occupancy(self) -> Grid:
        building = Building.from_size(28 + 24j)
        for low, high in self.rooms:
            building.floor[get_box(_START + (low + high) / 2, high - low)] = True
        exact = building.occupancy
        return Grid(exact.values, exact.cell, Pose(-_START.real, -_START.imag))

    def forecast(self, pipeline: Pipeline, speed: float = 1.2, lane: float = 0.0) -> Forecast:
        """Walk for 4 s to (0, `lane`) and forecast from there."""
        pipeline.reset()
        pipeline.set_map(self.occupancy)
        robot = Pose(ROBOT_OFFSET, lane) if self.has_robot else None
        for stamp in np.arange(41) / 10:
            position = [[(stamp - 4) * speed, lane]]
            pipeline.observe(stamp, ["walker"], position, robot=robot, to_site=IDENTITY)
        return pipeline.forecast()

    def compute_probability(self, forecast: Forecast) -> float:
        """The probability of the paths that count."""
        step_count = len(forecast.times) * _SAMPLES_PER_STEP
        paths = to_complex(forecast.at(np.linspace(0, forecast.times[-1], step_count))[0][0])
        if self.has_robot:
            paths = paths - 1j * forecast.positions[0, 1]
        return float(forecast.probabilities[0] @ self.select_paths(paths))


def _select_turning(paths: Points) -> Mask:
    is_round: Mask = (np.abs(paths[:, -1].imag) > 1.2) & (paths[:, -1].real > 2)
    return is_round


def _select_through_wall(paths: Points) -> Mask:
    is_through: Mask = paths[:, -1].real > 2.4
    return is_through


def _select_near_robot(paths: Points) -> Mask:
    is_near: Mask = np.abs(paths - ROBOT_OFFSET).min(axis=1) < 0.5
    return is_near


_CORRIDOR = (-13 - 1j, 4 + 1j)
CASES = {
    "corner": Case([_CORRIDOR, (2 - 1j, 4 + 11j)], "goes round", _select_turning),
    "T junction": Case([_CORRIDOR, (2 - 11j, 4 + 11j)], "goes round", _select_turning),
    "door 1 m to the side": Case(
        [(-13 - 5j, 2 + 5j), (1.9 + 0.5j, 2.3 + 1.5j), (2.2 - 5j, 12 + 5j)],
        "takes the door",
        _select_through_wall,
    ),
    "parked robot": Case(
        [(-13 - 1.5j, 13 + 1.5j)], "passes within 0.5 m", _select_near_robot, has_robot=True
    ),
}
"""The walker is 2 m before the corner, the junction or the wall, and 3 m before the robot."""
