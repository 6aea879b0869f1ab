"""Online displacement error of recent forecasts and of a constant-velocity baseline.

Later track positions serve as ground truth, so no annotation is needed.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from traj_predictor.core.forecast import Forecast
from traj_predictor.core.planar import Points, to_complex
from traj_predictor.core.timing import is_due
from traj_predictor.tracks.tracks import Tracks

ERROR_HORIZON_SECONDS = 2.0
_SAMPLE_SECONDS = 0.4
_MAX_SAMPLES = 150


class _PendingForecast(NamedTuple):
    target_time: float
    ids: list[str]
    track_numbers: list[int]
    positions: Points
    """(2, N) predicted positions: the forecast's mean, then the constant-velocity baseline."""


class RunningError:
    """Mean error at `ERROR_HORIZON_SECONDS`, over about the last 60 s that contained tracks."""

    def __init__(self) -> None:
        self._pending: deque[_PendingForecast] = deque()
        self._totals: deque[tuple[float, float, int]] = deque(maxlen=_MAX_SAMPLES)
        self._last_sample_time = -math.inf

    def compute_means(self) -> tuple[float, float] | None:
        """Return the (model, baseline) errors in metres, or None if no forecast is scored yet."""
        if not self._totals:
            return None
        model_error, baseline_error, count = np.sum(self._totals, axis=0).tolist()
        return model_error / count, baseline_error / count

    def add_forecast(self, forecast: Forecast, tracks: Tracks) -> None:
        """Score the pending forecasts that are due, and sample `forecast`, made from `tracks`."""
        stamp = forecast.stamp
        if tracks.clock.has_pending_jump:
            return
        if stamp < self._last_sample_time:
            self._pending.clear()
            self._last_sample_time = -math.inf
        while self._pending and self._pending[0].target_time <= stamp + 1e-3:
            self._score_forecast(self._pending.popleft(), tracks)
        if len(forecast) and is_due(stamp, self._last_sample_time, _SAMPLE_SECONDS):
            self._last_sample_time = stamp
            self._pending.append(_make_pending_forecast(forecast, tracks))

    def _score_forecast(self, pending: _PendingForecast, tracks: Tracks) -> None:
        table, delay = tracks.table, tracks.stamp - pending.target_time
        if not table or delay > _SAMPLE_SECONDS:
            return
        rows = table.find_rows(pending.ids)
        is_same_track = table.numbers[rows] == pending.track_numbers
        is_observed = is_same_track & (table.last_update_times[rows] >= pending.target_time - 1e-3)
        if is_observed.any():
            rows = rows[is_observed]
            time_offsets = table.last_update_times[rows] - pending.target_time
            ground_truth = table.positions[rows] - table.velocities[rows] * time_offsets
            errors = np.abs(pending.positions[:, is_observed] - ground_truth)
            model_error, baseline_error = errors.sum(axis=1).tolist()
            self._totals.append((model_error, baseline_error, len(rows)))


def _make_pending_forecast(forecast: Forecast, tracks: Tracks) -> _PendingForecast:
    rows = tracks.table.find_rows(forecast.ids)
    windows = tracks.windows()
    history = to_complex(windows.history)[rows]
    steps = (forecast.stamp + ERROR_HORIZON_SECONDS - windows.stamps[rows]) / windows.step
    baseline_positions = history[:, -1] + (history[:, -1] - history[:, -2]) * steps
    paths = to_complex(forecast.at(np.array([ERROR_HORIZON_SECONDS]))[0])[..., 0]
    positions = np.stack([(paths * forecast.probabilities).sum(axis=1), baseline_positions])
    numbers = windows.tracks[rows].tolist()
    return _PendingForecast(
        forecast.stamp + ERROR_HORIZON_SECONDS, forecast.ids, numbers, positions
    )
