"""Online calibration of mode probabilities against how often the top mode is the closest."""

import math
from typing import NamedTuple

import numpy as np

from traj_predictor.core.arrays import Array, Floats, Ints, Mask
from traj_predictor.core.planar import Points, to_complex
from traj_predictor.core.timing import is_due
from traj_predictor.core.windows import Windows

_MAX_PROBES_PER_STEP = 8
# Of the horizon. Requiring more would select the people who stay in view, who are more predictable.
_MIN_SCORED_FRACTION = 0.15
# Candidates from 1/32 to 4, and the index of 1.
_EXPONENTS, _NEUTRAL_INDEX = 2 ** (np.arange(-10, 5) / 2), 10
# Sharpening takes mass from the tails, which lowers the likelihood and the coverage of the mixture.
_UNDERCONFIDENCE_TOLERANCE = 0.03
# The model's own probabilities count as this many samples.
_PRIOR_SAMPLE_COUNT = 10
_WINDOW_SAMPLE_COUNT = 1500


class _Probes(NamedTuple):
    """Forecasts that await their ground truth, one per row."""

    tracks: Ints
    stamps: Floats
    knots: Points
    weights: Floats
    error_sums: Floats
    scored_counts: Ints


class RankCalibrator:
    """Fits the exponent at which the top mode's mean probability is how often it is the closest.

    The ground truth is each track's later positions. The exponent starts at 1. Above 1, it stops
    0.03 short of that frequency.
    """

    def __init__(self) -> None:
        self._exponent = 1.0
        self._sample_count = self._hit_count = 0.0
        self._stated_sums = np.zeros(len(_EXPONENTS))
        self._last_stamp = -math.inf
        self._probes: _Probes | None = None

    def calibrate(self, stamp: float, windows: Windows, knots: Points, weights: Floats) -> Floats:
        """Return calibrated (N, K) `weights`. Once per step, also score earlier forecasts.

        `knots` is (N, K, 1 + T): each path, preceded by the person's position.
        """
        if stamp < self._last_stamp - windows.step:
            self._last_stamp, self._probes = -math.inf, None
        if weights.shape[1] > 1 and is_due(stamp, self._last_stamp, windows.step):
            self._last_stamp = stamp
            rows = np.flatnonzero(windows.visible & (weights[:, 1] > 0))
            # Rotate through a crowd, to bound the cost.
            rows = np.roll(rows, int(stamp / windows.step) * _MAX_PROBES_PER_STEP)
            rows = rows[:_MAX_PROBES_PER_STEP]
            probes = _Probes(
                windows.tracks[rows],
                windows.stamps[rows],
                knots[rows],
                weights[rows],
                np.zeros((len(rows), weights.shape[1])),
                np.zeros(len(rows), int),
            )
            if self._probes:
                pending = self._score_probes(self._probes, stamp, windows)
                columns: list[Array] = list(map(np.concatenate, zip(pending, probes, strict=True)))
                probes = _Probes(*columns)
            self._probes = probes
        return _apply_exponent(weights, self._exponent)

    def _score_probes(self, probes: _Probes, stamp: float, windows: Windows) -> _Probes:
        """Add the current errors, learn from the probes that have expired, and return the rest."""
        horizon = probes.knots.shape[2] - 1
        rows, current = np.nonzero((probes.tracks[:, None] == windows.tracks) & windows.visible)
        ages = (windows.stamps[current] - probes.stamps[rows]) / windows.step
        steps = ages.astype(int).clip(0, horizon - 1)
        starts, ends = probes.knots[rows, :, steps], probes.knots[rows, :, steps + 1]
        predicted = starts + (ages - steps)[:, None] * (ends - starts)
        is_scored = ages < horizon + 1
        errors = np.abs(predicted - to_complex(windows.positions)[current, None])
        probes.error_sums[rows] += errors * is_scored[:, None]
        probes.scored_counts[rows] += is_scored

        is_expired = (stamp - probes.stamps) / windows.step > horizon - 0.5
        is_usable = is_expired & (probes.scored_counts >= _MIN_SCORED_FRACTION * horizon)
        if is_usable.any():
            hits = probes.error_sums[is_usable].argmin(axis=1) == 0
            self._update_exponent(probes.weights[is_usable], hits)
        return _Probes._make(column[~is_expired] for column in probes)

    def _update_exponent(self, weights: Floats, hits: Mask) -> None:
        """Add samples to the decaying sums, and interpolate the exponent that matches the hits."""
        decay = math.exp(-len(hits) / _WINDOW_SAMPLE_COUNT)
        stated = _apply_exponent(weights, _EXPONENTS[:, None, None])[..., 0]
        self._stated_sums = decay * self._stated_sums + stated.sum(axis=1)
        self._hit_count = decay * self._hit_count + float(hits.sum())
        self._sample_count = decay * self._sample_count + len(hits)

        means = self._stated_sums / self._sample_count
        error = self._hit_count - self._stated_sums[_NEUTRAL_INDEX]
        error /= self._sample_count + _PRIOR_SAMPLE_COUNT
        error -= min(max(error, 0), _UNDERCONFIDENCE_TOLERANCE)
        target = means[_NEUTRAL_INDEX] + error
        self._exponent = float(np.interp(target, means, _EXPONENTS)) if error else 1.0


def _apply_exponent(weights: Floats, exponent: Floats | float) -> Floats:
    powers = weights**exponent
    normalized: Floats = powers / powers.sum(axis=-1, keepdims=True)
    return normalized
