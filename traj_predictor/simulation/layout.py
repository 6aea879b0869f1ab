"""A hall with obstacles and goal points."""

import functools
from dataclasses import dataclass

import numpy as np

from traj_predictor.core.arrays import Floats
from traj_predictor.core.grid import Grid
from traj_predictor.core.planar import Points, to_xy
from traj_predictor.core.pose import IDENTITY, Pose

_MAP_CELL = 0.1
_WALL_THICKNESS = 0.3
_OCCUPIED = 100
_AISLE_WIDTH = 1.7
_GOAL_CLEARANCE = 1.0
_GOAL_SPACING = 3.0
_CANDIDATE_COUNT = 400


@dataclass(frozen=True)
class Layout:
    """Complex numbers are in the hall's own frame, whose origin is a corner of the floor."""

    size: complex
    obstacles: tuple[tuple[complex, complex], ...]
    """The centre and the half size of each box."""
    stations: tuple[complex, ...]
    pose: Pose = IDENTITY
    """The hall's pose in the recording's frame."""

    @property
    def goals(self) -> Floats:
        """(G, 2) the stations in the recording's frame."""
        return self.pose.apply(to_xy(np.array(self.stations)))

    @functools.cached_property
    def occupancy(self) -> Grid:
        """The map in the recording's frame."""
        corner = complex(-_WALL_THICKNESS, -_WALL_THICKNESS)
        centres = corner + compute_cell_centres(self.size - 2 * corner, _MAP_CELL)
        x, y = self.pose.apply(np.array([corner.real, corner.imag])).tolist()
        values = (self.compute_clearance(centres) < 0) * np.int8(_OCCUPIED)
        return Grid(values, _MAP_CELL, Pose(x, y, self.pose.yaw))

    def compute_clearance(self, points: Points) -> Floats:
        """Return the signed distance in metres to the nearest wall or obstacle."""
        clearance = -_compute_box_distance(points, self.size / 2, self.size / 2)
        for centre, half in self.obstacles:
            clearance = np.minimum(clearance, _compute_box_distance(points, centre, half))
        return clearance

    def scale(self, factor: float) -> "Layout":
        return Layout(
            self.size * factor,
            tuple((centre * factor, half * factor) for centre, half in self.obstacles),
            tuple(station * factor for station in self.stations),
            self.pose,
        )


STANDARD_HALL = Layout(
    20 + 10j,
    ((6.5 + 6.3j, 1.2 + 0.6j), (10.5 + 3.2j, 0.6 + 1j), (14 + 6.5j, 1.1 + 0.7j)),
    (1.3 + 1.5j, 1.3 + 8.4j, 10.2 + 8.8j, 18.7 + 8.5j, 18.7 + 1.5j, 14.5 + 1.2j, 6.3 + 1.2j),
)


def generate_layout(rng: np.random.Generator) -> Layout:
    """Return a hall of random size and pose. Aisles around obstacles keep all goals reachable."""
    size = complex(rng.uniform(12, 30), rng.uniform(8, 18))
    target_count = rng.integers(1, int(size.real * size.imag / 25))
    obstacles: list[tuple[complex, complex]] = []
    for centre in _sample_points(size, rng).tolist():
        half = complex(*rng.permutation([rng.uniform(0.3, 2.5), rng.uniform(0.3, 0.9)]))
        inflated = tuple((other, extent + half) for other, extent in obstacles)
        obstacle_clearance = Layout(size, inflated, ()).compute_clearance(np.array(centre))
        wall_clearance = -_compute_box_distance(np.array(centre), size / 2, size / 2 - half)
        if len(obstacles) < target_count and min(obstacle_clearance, wall_clearance) > _AISLE_WIDTH:
            obstacles.append((centre, half))

    candidates = _sample_points(size, rng)
    clearance = Layout(size, tuple(obstacles), ()).compute_clearance(candidates)
    # Prefer candidates with low clearance, since workstations are next to walls and obstacles.
    candidates = candidates[np.argsort(clearance, kind="stable")][
        np.sort(clearance) > _GOAL_CLEARANCE
    ]
    target_count = rng.integers(5, 11)
    stations: list[complex] = []
    for candidate in candidates.tolist():
        if len(stations) < target_count and all(
            abs(candidate - station) > _GOAL_SPACING for station in stations
        ):
            stations.append(candidate)
    pose = Pose(rng.uniform(-10, 10), rng.uniform(-10, 10), rng.uniform(-np.pi, np.pi))
    return Layout(size, tuple(obstacles), tuple(stations), pose)


def compute_cell_centres(size: complex, cell: float) -> Points:
    """(rows, columns) centres of the cells that cover a rectangle from the origin."""
    x, y = ((np.arange(round(extent / cell)) + 0.5) * cell for extent in (size.real, size.imag))
    centres: Points = x + 1j * y[:, None]
    return centres


def _sample_points(size: complex, rng: np.random.Generator) -> Points:
    return rng.uniform(0, size.real, _CANDIDATE_COUNT) + 1j * rng.uniform(
        0, size.imag, _CANDIDATE_COUNT
    )


def _compute_box_distance(points: Points, centre: complex, half: complex) -> Floats:
    offsets = points - centre
    x, y = np.abs(offsets.real) - half.real, np.abs(offsets.imag) - half.imag
    outside = np.hypot(np.maximum(x, 0), np.maximum(y, 0))
    distance: Floats = outside + np.minimum(np.maximum(x, y), 0)
    return distance
