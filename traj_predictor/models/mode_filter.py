"""Temporal filtering of ranked modes: stable ids, paths and ranks from frame to frame."""

from typing import NamedTuple

import numpy as np

from traj_predictor.core.arrays import Floats, Ints, Mask
from traj_predictor.core.planar import Points, to_complex, to_xy
from traj_predictor.core.windows import Windows
from traj_predictor.models.predictor import Samples
from traj_predictor.models.rank_calibration import RankCalibrator
from traj_predictor.models.ranking import reorder_modes

# In m/s. Unlike a low-pass filter, a rate limit does not delay the changes that are below it.
_MAX_PATH_RATE = 8.0
# A path whose end moves further than this, in metres, is a new hypothesis and is not delayed.
_MATCH_DISTANCE = 3.0
_PROBABILITY_TIME_CONSTANT = 0.15
# The top mode keeps its rank until another is this many times as probable, or the most probable
# one has an expected final error that is lower by this margin, in metres.
_SWITCH_RATIO, _SWITCH_MARGIN = 1.5, 0.1
_ZERO_WEIGHT_COST = 1e6


class _State(NamedTuple):
    """The filtered modes of one frame, in rank order."""

    stamp: float
    tracks: Ints
    stamps: Floats
    knots: Points
    """(N, K + 1, 1 + T) the K modes, then the published top path, each from the position."""
    weights: Floats
    mode_ids: Ints


class ModeFilter:
    """Filters the consecutive forecasts of one mode count.

    Each frame is filtered against the last one with another stamp, so a repeated call returns the
    same result. A track's first paths and their order are unchanged. Modes are compared at step
    `step_count`, the last one that is published.
    """

    def __init__(self, step_count: int) -> None:
        self._step_count = step_count
        self._previous: _State | None = None
        self._latest: _State | None = None
        self._calibrator = RankCalibrator()

    def apply(self, windows: Windows, modes: Samples) -> Samples:
        """Return the filtered `modes` of N >= 1 rows, ranked again, with their `mode_ids`."""
        if windows.observed_step_count.max() == 1 and not np.ptp(windows.history, axis=1).any():
            # A scene of first detections has no motion that later frames should be filtered with.
            return modes
        stamp = float(windows.stamps.max())
        if self._latest and stamp != self._latest.stamp:
            self._previous = self._latest
        person_count, mode_count, horizon = modes.paths.shape[:3]
        knots = np.empty((person_count, mode_count + 1, horizon + 1), complex)
        knots[..., 0] = to_complex(windows.positions)[:, None]
        knots[:, :-1, 1:] = to_complex(modes.paths)
        knots[:, -1] = knots[:, 0]
        order = np.zeros((person_count, mode_count), np.int64) + np.arange(mode_count)
        state = _State(
            stamp,
            windows.tracks.copy(),
            windows.stamps.copy(),
            knots,
            modes.weights.astype(float),
            order.copy(),
        )
        if self._previous:
            _filter_state(state, self._previous, order, windows, self._step_count - 1)
        self._latest = state

        filtered = reorder_modes(modes, (np.arange(person_count)[:, None], order))
        published = knots[:, :-1].copy()
        published[:, 0] = knots[:, -1]
        # A top mode that is kept despite a lower weight takes the highest probability.
        descending = -np.sort(-state.weights, axis=1)
        filtered.weights = self._calibrator.calibrate(
            stamp, windows, published[..., : self._step_count + 1], descending
        )
        filtered.paths = to_xy(published[..., 1:])
        filtered.mode_ids = state.mode_ids.copy()
        return filtered


def _filter_state(state: _State, previous: _State, order: Ints, windows: Windows, end: int) -> None:
    """Filter the rows of `state` that are in `previous`, in place. Write their ranks to `order`.

    `end` is the index of the step at which modes are compared.
    """
    # The stamp of a track goes back after a stray message.
    rows, previous_rows = np.nonzero(
        (state.tracks[:, None] == previous.tracks) & (state.stamps[:, None] >= previous.stamps)
    )
    indices = np.arange(len(rows))[:, None]
    elapsed = state.stamps[rows] - previous.stamps[previous_rows]
    priors = _advance_paths(previous.knots[previous_rows], elapsed / windows.step)
    # A hidden track's stamp stops, which would freeze the delay that its last frame had.
    elapsed[~windows.visible[rows]] = np.inf
    priors += state.knots[rows, :1, :1]
    paths, weights = state.knots[rows, :-1, 1:], state.weights[rows]

    if order.shape[1] == 1:
        ranks = order[rows]
    else:
        ranks = _match_modes(priors[:, :-1, end], paths[..., end], weights)
    matched_priors = priors[indices, ranks]
    previous_weights = previous.weights[previous_rows[:, None], ranks]
    is_matched = np.abs(paths[..., end] - matched_priors[..., end]) < _MATCH_DISTANCE
    is_matched &= previous_weights > 0
    paths = _limit_changes(matched_priors, paths, is_matched, elapsed)
    previous_ids = previous.mode_ids[previous_rows]
    new_ids = previous_ids.max(axis=1, keepdims=True) + np.cumsum(~is_matched, axis=1)
    mode_ids = np.where(is_matched, previous_ids[indices, ranks], new_ids)

    top = paths
    if order.shape[1] > 1:
        weights = _filter_weights(previous_weights, weights, is_matched, elapsed)
        is_kept = is_matched & (ranks == 0) & _find_acceptable_modes(paths[..., end], weights)
        order[rows] = new_order = np.argsort(-(weights + is_kept), axis=1, kind="stable")
        ranked = indices, new_order
        paths, weights, mode_ids = paths[ranked], weights[ranked], mode_ids[ranked]
        # The limit also applies when the top rank passes to a nearby mode.
        is_near = np.abs(paths[:, :1, end] - priors[:, -1:, end]) < _MATCH_DISTANCE
        top = _limit_changes(priors[:, -1:], paths[:, :1], is_near, elapsed)
    state.knots[rows, :-1, 1:], state.knots[rows, -1:, 1:] = paths, top
    state.weights[rows], state.mode_ids[rows] = weights, mode_ids


def _advance_paths(knots: Points, steps: Floats) -> Points:
    """Return the (N, K, T) displacements that remain after (N,) `steps` along each path.

    A gap of more than one step counts as one: the rate limit then has little effect.
    """
    advances = np.minimum(steps, 1)[:, None, None] * (knots[..., 1:] - knots[..., :-1])
    displacements: Points = knots[..., 1:] - (knots[..., :1] + advances[..., :1])
    displacements[..., :-1] += advances[..., 1:]
    displacements[..., -1] += advances[..., -1]
    return displacements


def _match_modes(prior_ends: Points, ends: Points, weights: Floats) -> Ints:
    """Return each mode's previous rank. In rank order, each previous mode takes the nearest one."""
    costs = np.abs(prior_ends[:, :, None] - ends[:, None])
    costs += _ZERO_WEIGHT_COST * (weights[:, None] == 0)
    rows, ranks = np.arange(len(ends)), np.zeros(weights.shape, np.intp)
    for rank in range(weights.shape[1]):
        nearest = costs[:, rank].argmin(axis=1)
        ranks[rows, nearest] = rank
        costs[rows, :, nearest] = np.inf
    return ranks


def _limit_changes(priors: Points, paths: Points, is_limited: Mask, elapsed: Floats) -> Points:
    """Move each point of the (N, K) `is_limited` paths to within the rate limit of its prior."""
    changes = paths - priors
    distances = np.abs(changes)
    excess = np.maximum(distances - _MAX_PATH_RATE * elapsed[:, None, None], 0)
    limited: Points = paths - changes * (is_limited[..., None] * excess / (distances + 1e-12))
    return limited


def _filter_weights(previous: Floats, current: Floats, is_matched: Mask, elapsed: Floats) -> Floats:
    """Low-pass filter the ratios among the matched modes. Their total is that of `current`."""
    is_filtered = is_matched & (current > 0)
    previous = previous * is_filtered
    scale = (current * is_filtered).sum(axis=1) / (previous.sum(axis=1) + 1e-30)
    retention = np.exp(-elapsed / _PROBABILITY_TIME_CONSTANT)[:, None] * is_filtered
    filtered: Floats = current + retention * (previous * scale[:, None] - current)
    return filtered


def _find_acceptable_modes(ends: Points, weights: Floats) -> Mask:
    """Return an (N, K) mask of the modes that may keep the top rank.

    With nearly equal weights, a ratio alone would keep a mode that has drifted to the periphery.
    """
    errors = (np.abs(ends[:, :, None] - ends[:, None]) @ weights[..., None])[..., 0]
    best = np.arange(len(ends))[:, None], weights.argmax(axis=1)[:, None]
    is_probable = _SWITCH_RATIO * weights >= weights[best]
    acceptable: Mask = is_probable & (errors <= errors[best] + _SWITCH_MARGIN)
    return acceptable
