"""Collision probabilities along timed robot paths."""

import itertools
import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from traj_predictor.core.arrays import Floats, Ints
from traj_predictor.core.errors import InputError
from traj_predictor.core.forecast import Forecast
from traj_predictor.core.limits import MAX_COORDINATE
from traj_predictor.planning.contact import (
    Contact,
    ContactModes,
    compute_contact_modes,
    compute_contact_probability,
    compute_monomials,
)
from traj_predictor.planning.occlusion import remove_separated_contacts
from traj_predictor.site.walls import Walls

MAX_SECONDS = 120.0

# Over a longer step, a robot could pass through a person between two samples.
_MAX_STEP = 0.2
_BATCH_ELEMENTS = 2**16
# With walls, the logits of all steps are in memory at once.
_TRACED_BATCH_ELEMENTS = 2**21


def collision_risk(
    forecast: Forecast,
    paths: ArrayLike,
    times: ArrayLike,
    robot_radius: float,
    contact: Contact = Contact.PASSING,
    walls: Walls | None = None,
) -> Floats:
    """Return the probability that a circular robot touches any person along each path.

    Args:
        forecast: The people's predicted paths.
        paths: (..., S, 2) robot positions in metres, in the forecast's frame.
        times: (S,) strictly increasing seconds after `forecast.stamp`, from 0 to `MAX_SECONDS`.
            The spacing may be uneven.
        robot_radius: Metres. Each person's radius comes from `forecast.radii`.
        contact: `Contact.PASSING` for a path, or `Contact.STANDING` for a single pose.
        walls: The map in the forecast's frame; see `Walls.to_frame`. A wall between a mode and the
            robot prevents contact, unless there is a short detour round it.

    Returns:
        (...) probabilities, one for each path.

    Raises:
        InputError: The shapes disagree, `times` is not increasing or out of range, a position is
            not finite, or `robot_radius` is negative.
    """
    return cumulative_risk(forecast, paths, times, robot_radius, contact, walls)[..., -1]


def cumulative_risk(
    forecast: Forecast,
    paths: ArrayLike,
    times: ArrayLike,
    robot_radius: float,
    contact: Contact = Contact.PASSING,
    walls: Walls | None = None,
) -> Floats:
    """Return the collision probability of each path up to each of its steps.

    A mode counts once, at its closest approach, so the result does not depend on the time step.
    A person's modes are mutually exclusive and are scaled by the existence probability. People are
    independent.

    Args:
        forecast, paths, times, robot_radius, contact, walls: As for `collision_risk`.

    Returns:
        (..., S) non-decreasing probabilities. The last equals `collision_risk`.

    Raises:
        InputError: As for `collision_risk`.
    """
    points, seconds = np.asarray(paths, float), np.asarray(times, float)
    _validate_arguments(points, seconds, robot_radius)
    if not points.size:
        return np.zeros(points.shape[:-1])
    x, y = (points[..., axis].reshape(-1, len(seconds)).T.copy() for axis in (0, 1))
    low, high = np.array([x.min(), y.min()]), np.array([x.max(), y.max()])
    centre = (low + high) / 2
    seconds, x, y, step_indices = _subdivide_steps(seconds, x - centre[0], y - centre[1])

    modes = compute_contact_modes(
        contact, forecast, seconds, robot_radius, centre, high - centre, walls
    )
    risk = np.zeros(x.shape, np.float32)
    if modes.weights.size:
        batch_elements = _TRACED_BATCH_ELEMENTS // len(seconds) if walls else _BATCH_ELEMENTS
        batch_size = max(batch_elements // modes.weights.size, 1 if walls else 64)
        for start in range(0, x.shape[1], batch_size):
            batch = np.s_[:, start : start + batch_size]
            half_logits = _compute_half_logits(modes, x[batch], y[batch], centre, walls)
            risk[batch] = _accumulate_risk(modes.weights, half_logits)
    return risk[step_indices].T.clip(0, 1).reshape(points.shape[:-1])


def _compute_half_logits(
    modes: ContactModes, x: Floats, y: Floats, centre: Floats, walls: Walls | None
) -> Iterable[Floats]:
    """Return (N * K, C) values per step, for (S, C) robot coordinates relative to `centre`."""
    quadratics, monomials = modes.quadratics.reshape(len(x), -1, 6), compute_monomials(x, y)
    if walls is None:
        return map(np.matmul, quadratics, monomials)
    half_logits: Floats = quadratics @ monomials
    origins, robots = modes.origins.reshape(len(x), -1), x + 1j * y + complex(*centre)
    remove_separated_contacts(half_logits, modes.weights.ravel(), walls, origins, robots)
    return half_logits


def _accumulate_risk(weights: Floats, half_logits: Iterable[Floats]) -> Floats:
    """Return (S, C) risks from each mode's running maximum over the steps."""
    by_person = (values.reshape(*weights.shape, -1) for values in half_logits)
    return np.array(
        [
            1 - (1 - compute_contact_probability(weights, maxima)).prod(axis=0)
            for maxima in itertools.accumulate(by_person, np.maximum)
        ]
    )


def _subdivide_steps(times: Floats, x: Floats, y: Floats) -> tuple[Floats, Floats, Floats, Ints]:
    """Split steps over `_MAX_STEP`. Return times, (S, C) x and y, and the input steps' indices."""
    parts = np.ceil(np.diff(times) / _MAX_STEP - 1e-6).clip(min=1).astype(int)
    step_indices = np.append(0, np.cumsum(parts))
    if step_indices[-1] < len(times):
        return times, x, y, step_indices
    fractional_indices = np.interp(
        np.arange(step_indices[-1] + 1), step_indices, np.arange(len(times))
    )
    weights = np.maximum(1 - np.abs(fractional_indices[:, None] - np.arange(len(times))), 0)
    return weights @ times, weights @ x, weights @ y, step_indices


def _validate_arguments(paths: Floats, times: Floats, robot_radius: float) -> None:
    if times.ndim != 1 or not times.size or paths.shape[-2:] != (times.size, 2):
        raise InputError(
            f"paths must have shape (..., S, 2) for S times, got {paths.shape} for {times.shape}"
        )
    if not (times[0] >= 0 and times[-1] <= MAX_SECONDS and (np.diff(times) > 0).all()):
        raise InputError(
            "times must be strictly increasing seconds after the forecast's stamp, "
            f"from 0 to {MAX_SECONDS:g}, got {np.array2string(times, threshold=6)}"
        )
    if not -MAX_COORDINATE < paths.min(initial=0) <= paths.max(initial=0) < MAX_COORDINATE:
        raise InputError(f"paths must be finite and within {MAX_COORDINATE:g} m of the origin")
    if not 0 <= robot_radius < math.inf:
        raise InputError(f"robot_radius must be finite and non-negative, got {robot_radius}")
