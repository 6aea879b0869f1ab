"""Probabilities that a new track continues a hidden person, and detection of swapped ids.

The motion model is kinematic, so that every predictor gets the same tracks from one recording.
"""

from typing import NamedTuple

import numpy as np

from traj_predictor.core.arrays import Array, Floats, Ints
from traj_predictor.core.planar import Points

# Per axis: tracker noise in m^2, velocity random walk in m^2/s^3, anyone's velocity in m^2/s^2.
_POSITION_VARIANCE = 0.07**2
_PROCESS_NOISE = 0.12
_PRIOR_VELOCITY_VARIANCE = 0.8**2
# Density of unrelated new tracks, per square metre.
_BIRTH_DENSITY = 0.04

SWAP_INNOVATION = 0.3
"""Metres. Only detections that miss their own track by more than this are tested for a swap."""
_MAX_SWAP_COST_RATIO = 0.4


class Endpoints(NamedTuple):
    """The state of several tracks at their first or last detection."""

    stamps: Floats
    positions: Points
    velocities: Points
    baselines: Floats
    """Seconds over which each velocity was measured. 0 means that it is unknown."""


class Links(NamedTuple):
    """Estimates for each of (H, M) pairs of a hidden track and a new one."""

    probabilities: Floats
    """At most one per row and column exceeds 0.5."""
    shifts: Points
    """The part of the position residual that is attributed to tracker noise."""
    end_velocities: Points
    start_velocities: Points
    """The velocity at the new track's start, given that both tracks are one person."""
    start_variances: Floats
    """Its per-axis variance: the drift during the gap, limited by the new track's measurement."""


def estimate_links(ends: Endpoints, starts: Endpoints, prior_odds: Floats) -> Links:
    """Compare the ends of H hidden tracks with the starts of M new ones.

    Args:
        ends: The hidden tracks' last states.
        starts: The new tracks' first states.
        prior_odds: (H, M) factors on each pair's likelihood ratio. 0 excludes a pair.
    """
    gaps = starts.stamps - ends.stamps[:, None]
    prior_odds, gaps = prior_odds * (gaps > 0), np.maximum(gaps, 0)
    end_noise = _compute_velocity_noise(ends.baselines)[:, None]
    shrinkage = _PRIOR_VELOCITY_VARIANCE / (_PRIOR_VELOCITY_VARIANCE + end_noise)
    velocities, variances = shrinkage * ends.velocities[:, None], shrinkage * end_noise

    residuals = starts.positions - ends.positions[:, None] - velocities * gaps
    position_variances = 2 * _POSITION_VARIANCE + (variances + _PROCESS_NOISE * gaps / 3) * gaps**2
    covariances = (variances + _PROCESS_NOISE * gaps / 2) * gaps
    gains = covariances / position_variances
    start_noise = _compute_velocity_noise(starts.baselines)
    velocity_residuals = starts.velocities - velocities - gains * residuals
    velocity_variances = variances + _PROCESS_NOISE * gaps - gains * covariances + start_noise
    # Unrelated new tracks are walking people, or stationary people and ghosts.
    birth_log_densities = np.logaddexp(
        _compute_log_density(starts.velocities, _PRIOR_VELOCITY_VARIANCE + start_noise),
        _compute_log_density(starts.velocities, start_noise),
    ) - np.log(2)
    log_ratios = (
        _compute_log_density(residuals, position_variances)
        + _compute_log_density(velocity_residuals, velocity_variances)
        - birth_log_densities
    )
    odds = prior_odds * np.exp(np.minimum(log_ratios, 30)) / _BIRTH_DENSITY
    # An approximation of joint probabilistic data association that needs no enumeration.
    probabilities = odds / (1 + odds.sum(axis=0) + odds.sum(axis=1, keepdims=True) - odds)
    shifts: Array = residuals * (2 * _POSITION_VARIANCE / position_variances)
    drift = _PROCESS_NOISE * gaps
    return Links(
        probabilities,
        shifts,
        np.broadcast_to(velocities, gaps.shape),
        starts.velocities - velocity_residuals * (start_noise / velocity_variances),
        drift * start_noise / (drift + start_noise),
    )


def find_swaps(expected: Points, detected: Points) -> Ints:
    """Return the indices of pairs whose detections fit each other's `expected` position far better.

    The result is (2, M): each index, and its partner's.
    """
    distances = np.abs(expected[:, None] - detected)
    own_distances = distances.diagonal()
    ratios = np.maximum(distances, distances.T) / np.minimum.outer(own_distances, own_distances)
    indices, partners = np.arange(len(ratios)), ratios.argmin(axis=1)
    is_swapped = (partners[partners] == indices) & (ratios.min(axis=1) < _MAX_SWAP_COST_RATIO)
    return np.stack([indices, partners])[:, is_swapped]


def _compute_velocity_noise(baselines: Floats) -> Floats:
    """Return the variance of a velocity that is a displacement over `baselines` seconds."""
    noise: Floats = 2 * _POSITION_VARIANCE / (baselines**2 + 1e-6) + _PROCESS_NOISE * baselines / 3
    return noise


def _compute_log_density(residuals: Points, variances: Floats) -> Floats:
    density: Floats = -0.5 * np.abs(residuals) ** 2 / variances - np.log(2 * np.pi * variances)
    return density
