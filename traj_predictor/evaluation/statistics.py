"""Confidence intervals and calibration histograms."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import stdtrit

from traj_predictor.core.arrays import Array, Floats, Mask
from traj_predictor.core.limits import MAX_MODES
from traj_predictor.evaluation.scoring import ScoredBatch

CONFIDENCE = 0.95
MIN_TRACK_COUNT = 5

_BIN_COUNT = 10
_BIN_EDGES = np.arange(1, _BIN_COUNT) / _BIN_COUNT
_TABLE_SIZE = max(_BIN_COUNT, MAX_MODES)


def compute_jackknife_interval(estimates: Floats) -> tuple[float, float, float]:
    """Return an estimate and its confidence interval. Undefined values are NaN.

    `estimates` holds the estimate from all tracks, then the one without each track in turn. Tracks
    are the unit because one track's windows are correlated.
    """
    value, count = float(estimates[0]), len(estimates) - 1
    if count < MIN_TRACK_COUNT:
        return value, math.nan, math.nan
    standard_error = math.sqrt((count - 1) * estimates[1:].var())
    margin = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2)) * standard_error
    return value, value - margin, value + margin


def _make_reliability_table() -> Floats:
    return np.zeros((3, _TABLE_SIZE))


@dataclass
class Calibration:
    """Stated probabilities against observed frequencies."""

    levels: Floats = field(default_factory=lambda: np.zeros(_BIN_COUNT))
    """A histogram of the true positions' credible levels."""
    tables: dict[str, Floats] = field(default_factory=lambda: defaultdict(_make_reliability_table))
    """For each bin: the number of events, their total probability, and how many occurred."""

    def accumulate(self, result: ScoredBatch, has_truth: Mask | None) -> None:
        levels = result.levels[~np.isnan(result.levels)]
        self.levels += np.bincount(np.digitize(levels, _BIN_EDGES), minlength=_BIN_COUNT)

        forecasts, is_ranked = result.forecasts, result.closest_modes >= 0
        weights = forecasts.modes.weights[result.forecast_rows[result.scored][is_ranked]]
        rows, ranks = np.nonzero(weights)
        stated, is_closest = weights[rows, ranks], result.closest_modes[is_ranked][rows] == ranks
        self._add_events("paths", np.digitize(stated, _BIN_EDGES), stated, is_closest)
        self._add_events("ranks", np.minimum(ranks, _TABLE_SIZE - 1), stated, is_closest)

        if has_truth is not None:
            in_range = has_truth[forecasts.frames]
            stated = forecasts.existence_probabilities[in_range]
            is_real = result.find_matched_forecasts()[in_range]
            self._add_events("existence", np.digitize(stated, _BIN_EDGES), stated, is_real)

    def merge(self, other: "Calibration") -> None:
        self.levels += other.levels
        for name, table in other.tables.items():
            self.tables[name] += table

    def as_dict(self) -> dict[str, Any]:
        """A list is empty without covariances, several modes or a truth, respectively."""
        cumulative_counts = self.levels.cumsum().tolist()
        return {
            "regions": [
                {"stated": edge, "observed": count / cumulative_counts[-1]}
                for edge, count in zip(_BIN_EDGES.tolist(), cumulative_counts[:-1], strict=True)
                if cumulative_counts[-1]
            ],
            "paths": self._list_bins("paths", "paths"),
            "ranks": self._list_bins("ranks", "paths"),
            "existence": self._list_bins("existence", "forecasts"),
        }

    def _add_events(self, name: str, bins: Array, stated: Floats, occurred: Mask) -> None:
        self.tables[name] += [
            np.bincount(bins, weights, _TABLE_SIZE) for weights in (None, stated, occurred)
        ]

    def _list_bins(self, name: str, count_key: str) -> list[dict[str, float]]:
        return [
            {"stated": stated / count, "observed": occurred / count, count_key: int(count)}
            for count, stated, occurred in self.tables[name].T.tolist()
            if count
        ]
