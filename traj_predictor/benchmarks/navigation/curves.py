"""Collision rate against time to goal, with bootstrap confidence intervals."""

from collections.abc import Sequence

import numpy as np

from traj_predictor.benchmarks.navigation.crowds import FRAME_SECONDS
from traj_predictor.benchmarks.navigation.episodes import Outcomes
from traj_predictor.core.arrays import Floats, Ints

DELAYS = (0.1, 0.2, 0.3)
"""Relative delays, over a robot that ignores people, at which methods are compared."""

BLOCK_FRAMES = round(30 / FRAME_SECONDS)
"""Episodes that start within one such interval are resampled together."""

_RESAMPLE_COUNT = 1000


def concatenate_outcomes(parts: Sequence[Outcomes]) -> Outcomes:
    return Outcomes(*np.concatenate(parts, axis=2))


def compute_bootstrap_weights(blocks: Ints) -> Floats:
    """(1 + resamples, episodes) weights: uniform, then one row per block-bootstrap resample.

    Episodes that are close in time meet the same people, so they are not independent.
    """
    names, members = np.unique(blocks, return_inverse=True)
    draws = np.random.default_rng(0).multinomial(
        len(names), [1 / len(names)] * len(names), _RESAMPLE_COUNT
    )
    weights = np.vstack([np.ones(len(names)), draws])[:, members]
    normalized: Floats = weights / weights.sum(axis=1, keepdims=True)
    return normalized


def interpolate_rates(counts: Floats, seconds: Floats, weights: Floats) -> Floats:
    """(W, delays) counts per 100 crossings, from (risk weights, E) values and (W, E) weights.

    The first risk weight must be 0. The curve is linearly interpolated, and constant at its end.
    """
    rates = []
    for means, times in zip(weights @ counts.T, weights @ seconds.T, strict=True):
        order = times.argsort()
        rates.append(np.interp(times[0] * np.add(1, DELAYS), times[order], 100 * means[order]))
    return np.array(rates)


def compute_interval(values: Floats) -> Floats:
    """The estimate and its 95% interval, from values along `compute_bootstrap_weights`."""
    return np.stack([values[0], *np.percentile(values[1:], [2.5, 97.5], axis=0)])
