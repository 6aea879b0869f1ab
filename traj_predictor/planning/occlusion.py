"""Removal of contacts that a wall prevents."""

import numpy as np

from traj_predictor.core.arrays import Floats, Mask
from traj_predictor.core.planar import Points
from traj_predictor.site.walls import Walls

# Waypoints of two-leg detours, as complex fractions of the direct segment. Without them, a pillar,
# a door frame or one stray cell would hide a person who can walk round it.
_DETOUR_WAYPOINTS = 0.5 + 1j * np.array([[0.2], [-0.2], [0.5], [-0.5]])
# Metres. A robot this deep inside an occupied area is attributed to localization or map error.
_MAP_TOLERANCE = 0.25
# Contacts with a smaller weighted probability are not traced.
_MIN_TRACED_PROBABILITY = 3e-4


def find_separated(walls: Walls, people: Points, robots: Points) -> Mask:
    """Return a (P,) mask of pairs with neither a line of sight nor a short detour between them.

    A person inside an occupied cell contradicts the map, and is never separated.
    """
    offsets = people - robots
    shifts = offsets * (_MAP_TOLERANCE / np.maximum(np.abs(offsets), _MAP_TOLERANCE))
    robots = robots + shifts * walls.find_occupied(robots)
    separated = walls.find_obstructed(people, robots) & ~walls.find_occupied(people)
    people, robots = people[separated], robots[separated]
    waypoints = people + (robots - people) * _DETOUR_WAYPOINTS
    legs = walls.find_obstructed(np.stack([people, robots])[:, None], waypoints)
    separated[separated] = legs.any(axis=0).all(axis=0)
    return separated


def compute_ray_origins(walls: Walls, positions: Points, means: Points) -> Points:
    """Return the (S, N, K) `means`, with each one inside a wall replaced by the last free one.

    A clipped path stops at a wall's surface, so a small transform error moves it into the wall.
    """
    points = np.concatenate([np.broadcast_to(positions[:, None], (1, *means.shape[1:])), means])
    free_steps = np.arange(len(points))[:, None, None] * ~walls.find_occupied(points)
    return np.take_along_axis(points, np.maximum.accumulate(free_steps), axis=0)[1:]


def remove_separated_contacts(
    half_logits: Floats, weights: Floats, walls: Walls, origins: Points, robots: Points
) -> None:
    """Set the (S, M, P) `half_logits` of separated pairs to -inf, in place.

    Args:
        half_logits: Contact logits by step, mode and robot position.
        weights: (M,) mode weights.
        walls: The map, in the frame of `origins` and `robots`.
        origins: (S, M) positions from `compute_ray_origins`.
        robots: Robot positions that broadcast to (S, P).
    """
    excess = np.maximum(weights / _MIN_TRACED_PROBABILITY - 1, 1e-30)
    traced = np.flatnonzero(half_logits > -np.log(excess)[:, None] / 2)
    steps, modes, points = np.unravel_index(traced, half_logits.shape)
    robots = np.broadcast_to(robots, half_logits.shape[::2])
    separated = find_separated(walls, origins[steps, modes], robots[steps, points])
    half_logits.flat[traced[separated]] = -np.inf
