"""The published baselines for navigation maps. Each receives the destination."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from traj_predictor.benchmarks.trips.scenes import WINDOW, Trip, get_initial_states
from traj_predictor.core.arrays import Floats
from traj_predictor.core.grid import Grid
from traj_predictor.core.planar import Points, to_complex, to_xy
from traj_predictor.core.settings import Settings, setting

_MAX_STEPS = 200
# A trip that starts at rest must still reach its goal. Timing is not scored.
_MIN_SPEED = 1.0
_PADDING_POSITION = 1e6
_OBSTACLE_CLASSES = (3, 4)
_PIXELS_PER_CELL = 8
_HEADING_OFFSETS = np.exp(1j * np.radians([0, 10, -10, 20, -20, 35, -35, 50, -50]))

SteeringFunction = Callable[[Points, Points, Points, Points, Points], Points]
"""Maps positions, velocities, preferred velocities, and neighbours' offsets and velocities
to new velocities."""


@dataclass(frozen=True)
class AvoidanceSettings(Settings):
    clearance: float = setting(
        0.6, "Minimum distance to neighbours, in metres.", minimum=0.05, maximum=5
    )
    lookahead: float = setting(2.0, "Look-ahead time, in seconds.", minimum=0.4, maximum=10)


@dataclass(frozen=True)
class SocialForceSettings(Settings):
    relaxation: float = setting(1.0, "Velocity relaxation time, in seconds.", minimum=0.4)
    repulsion: float = setting(1.0, "Repulsion of a person at zero distance, in m/s².", minimum=0)
    decay_length: float = setting(0.5, "Exponential decay length, in metres.", minimum=0.05)
    wall_repulsion: float = setting(
        0.5, "Repulsion of an obstacle at zero distance, in m/s².", minimum=0
    )
    wall_decay_length: float = setting(1.0, "Exponential decay length, in metres.", minimum=0.05)


def predict_linear(trips: Sequence[Trip]) -> list[Floats]:
    """The straight line to the destination."""
    return [trip.path[[0, -1]] for trip in trips]


def predict_constant_velocity(trips: Sequence[Trip]) -> list[Floats]:
    """Constant velocity, truncated at the point nearest to the destination."""
    starts, velocities, goals = map(to_complex, get_initial_states(trips))
    forward = np.exp(1j * np.angle(velocities))
    ends = starts + forward * np.maximum(((goals - starts) / forward).real, 0)
    return list(to_xy(np.stack([starts, ends], axis=1)))


def predict_collision_avoidance(trips: Sequence[Trip], settings: AvoidanceSettings) -> list[Floats]:
    """Head for the destination, with the smallest heading offset that maintains the clearance."""

    def update_velocities(
        _: Points, __: Points, preferred: Points, offsets: Points, motion: Points
    ) -> Points:
        candidates = preferred[:, None] * _HEADING_OFFSETS
        relative = candidates[..., None] - motion[:, None]
        closest_times = (offsets[:, None] * relative.conj()).real / (np.abs(relative) ** 2 + 1e-9)
        gaps = np.abs(offsets[:, None] - relative * closest_times.clip(0, settings.lookahead)).min(
            axis=2
        )
        velocities: Points = (
            preferred * _HEADING_OFFSETS[np.minimum(gaps, settings.clearance).argmax(axis=1)]
        )
        return velocities

    return _simulate_trips(trips, update_velocities)


def predict_social_force(
    trips: Sequence[Trip], obstacles: Grid, settings: SocialForceSettings
) -> list[Floats]:
    """Helbing and Molnár's model, with `obstacles` from `compute_obstacle_field`."""

    def update_velocities(
        positions: Points, velocity: Points, preferred: Points, offsets: Points, _: Points
    ) -> Points:
        people = _compute_repulsion(offsets, settings.decay_length).sum(axis=1)
        walls = _compute_repulsion(
            obstacles.get_values(to_xy(positions), 0), settings.wall_decay_length
        )
        forces = (preferred - velocity) / settings.relaxation
        forces += settings.repulsion * people + settings.wall_repulsion * walls
        return velocity + WINDOW.step * forces

    return _simulate_trips(trips, update_velocities)


def compute_obstacle_field(scene: Grid) -> Grid:
    """The offset from each cell to the nearest obstacle, as a complex number in metres."""
    blocked = np.isin(scene.values[::_PIXELS_PER_CELL, ::_PIXELS_PER_CELL], _OBSTACLE_CLASSES)
    cell = scene.cell * _PIXELS_PER_CELL
    nearest = ndimage.distance_transform_edt(~blocked, return_distances=False, return_indices=True)
    rows, columns = nearest - np.indices(blocked.shape)
    return Grid((columns + 1j * rows) * cell * blocked.any(), cell)


def _compute_repulsion(offsets: Points, decay_length: float) -> Points:
    distances = np.abs(offsets)
    forces: Points = -offsets / (distances + 1e-9) * np.exp(-distances / decay_length)
    return forces


def _simulate_trips(trips: Sequence[Trip], update_velocities: SteeringFunction) -> list[Floats]:
    """Neighbours are extrapolated at constant velocity, since their futures are unknown."""
    positions, velocities, goals = map(to_complex, get_initial_states(trips))
    speeds = np.maximum(np.abs(velocities), _MIN_SPEED)
    others = np.zeros((2, len(trips), 1 + max(len(trip.neighbours) for trip in trips)), complex)
    others[0] = _PADDING_POSITION
    for row, trip in enumerate(trips):
        others[:, row, : len(trip.neighbours)] = to_complex(trip.neighbours).T
    points, arrived = [positions], np.zeros(len(trips), bool)
    while len(points) <= _MAX_STEPS and not arrived.all():
        offsets = others[0] + others[1] * WINDOW.step * (len(points) - 1) - positions[:, None]
        preferred = speeds * np.exp(1j * np.angle(goals - positions))
        velocities = update_velocities(positions, velocities, preferred, offsets, others[1])
        arrived |= np.abs(goals - positions) <= np.maximum(speeds * WINDOW.step, 1)
        positions = np.where(arrived, goals, positions + WINDOW.step * velocities)
        points.append(positions)
    paths = np.stack(points, axis=1)
    last_indices = np.abs(paths - goals[:, None]).argmin(axis=1)
    return [path[: last + 1] for path, last in zip(to_xy(paths), last_indices, strict=True)]
