"""Online calibration: a model scores its own forecasts as the ground truth arrives."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from traj_predictor.core.arrays import Floats, Ints, Mask
from traj_predictor.core.mixture import (
    COVERAGE_LEVEL,
    compute_credible_levels,
    compute_log_densities,
)
from traj_predictor.core.timing import is_due
from traj_predictor.core.windows import Windows, WindowSettings
from traj_predictor.models.predictor import Samples

_PROBES_PER_HORIZON = 3
_PROBE_TRACK_COUNT = 12
_PROBE_MODE_COUNT = 5

_SCALE_LEARNING_RATE = 0.06
_LOG_SCALE_LIMITS = (math.log(0.25), math.log(25))
_TEMPERATURE_LEARNING_RATE = 0.02
_INVERSE_TEMPERATURE_LIMITS = (0.3, 2.0)

_ERROR_WINDOW_SIZE = 300
# Thresholds of the paired test, in standard errors. The enable threshold is high to avoid false
# positives at sites where memory is noise.
_ENABLE_THRESHOLD, _DISABLE_THRESHOLD = 2.5, -1.0


class PairedTest:
    """An exponentially weighted paired test of whether an optional input lowers the error."""

    def __init__(self) -> None:
        self.is_helpful: bool | None = None
        """None until the test is conclusive."""
        self._gain_sum = self._gain_square_sum = 0.0

    def update(self, error_reductions: Floats) -> None:
        decay = math.exp(-len(error_reductions) / _ERROR_WINDOW_SIZE)
        self._gain_sum = decay * self._gain_sum + float(error_reductions.sum())
        self._gain_square_sum *= decay**2
        self._gain_square_sum += float(error_reductions @ error_reductions)
        statistic = self._gain_sum / math.sqrt(self._gain_square_sum + 0.1)
        if statistic > _ENABLE_THRESHOLD:
            self.is_helpful = True
        elif statistic < (0 if self.is_helpful else _DISABLE_THRESHOLD):
            self.is_helpful = False


class _Probe(NamedTuple):
    stamp: float
    tracks: Ints
    modes: Samples
    """Blocks of one row per track: the inputs in use, then each tested input toggled."""
    enabled: Mapping[str, bool]


class OnlineCalibrator:
    """Periodically forecasts a few tracks with and without each optional input, and scores them.

    `predict` takes windows, a row mask for each optional input, and a mode count.
    """

    def __init__(
        self, window: WindowSettings, predict: Callable[[Windows, Mapping[str, Mask], int], Samples]
    ) -> None:
        self.tests: defaultdict[str, PairedTest] = defaultdict(PairedTest)
        self.covariance_scale: Floats = np.ones((window.horizon, 2, 2), np.float32)
        """Per-step covariance factors that put 90% of the ground truth in the 90% region."""
        self._window = window
        self._predict = predict
        self._probes: deque[_Probe] = deque(maxlen=_PROBES_PER_HORIZON)
        self._interval = window.step * max(window.horizon // _PROBES_PER_HORIZON, 1)
        self._log_scale = np.zeros(window.horizon)
        self._inverse_temperature = 1.0

    def update(self, windows: Windows, enabled: Mapping[str, bool]) -> None:
        """Score pending probes and start a new one if due. Call every step with visible tracks.

        `enabled` names the optional inputs to test, and says which of them are in use.
        """
        # A scene of first detections says nothing about the model.
        if windows.observed_step_count.max(initial=0) < 2:
            return
        stamp = float(windows.stamps.max())
        if self._probes and stamp < self._probes[-1].stamp:
            self._probes.clear()
        if self._probes and not is_due(stamp, self._probes[-1].stamp, self._interval):
            return
        for probe in self._probes:
            self._score_probe(probe, windows, stamp)

        # Probe the tracks nearest to one that changes each time, so that they keep their
        # neighbours.
        centre = windows.positions[round(stamp / self._interval) % len(windows)]
        nearest = np.linalg.norm(windows.positions - centre, axis=1).argsort()[:_PROBE_TRACK_COUNT]
        blocks = np.arange(1 + len(enabled)).repeat(len(nearest))
        copies = windows.truncate_history(self._window.history)
        copies = copies.take(np.tile(nearest, 1 + len(enabled)))
        copies.scenes = blocks
        masks = {name: (blocks == block) != enabled[name] for block, name in enumerate(enabled, 1)}
        modes = self._predict(copies, masks, _PROBE_MODE_COUNT)
        self._probes.append(_Probe(stamp, windows.tracks[nearest], modes, enabled))

    def apply_temperature(self, probabilities: Floats) -> Floats:
        """Rescale (N, K) `probabilities` with the temperature fitted online."""
        return _normalize_rows(probabilities**self._inverse_temperature)

    def _score_probe(self, probe: _Probe, windows: Windows, stamp: float) -> None:
        age = (stamp - probe.stamp) / windows.step
        lead_step = min(math.floor(age + 1e-3), self._window.horizon)
        _, probe_rows, current_rows = np.intersect1d(
            probe.tracks, windows.tracks, True, return_indices=True
        )
        if not len(probe_rows) or lead_step < 1 or age - lead_step > 1:
            return
        newest, previous = windows.history[current_rows, -1], windows.history[current_rows, -2]
        truth = newest + (age - lead_step) * (previous - newest)

        modes, step = probe.modes, slice(lead_step - 1, lead_step)
        rows = probe_rows + len(probe.tracks) * np.arange(1 + len(probe.enabled))[:, None]
        means = np.einsum("mnk,mnkd->mnd", modes.weights[rows], modes.paths[rows, :, lead_step - 1])
        errors, *toggled_errors = np.linalg.norm(means - truth, axis=2)
        for (name, is_enabled), toggled in zip(probe.enabled.items(), toggled_errors, strict=True):
            self.tests[name].update(toggled - errors if is_enabled else errors - toggled)

        active_rows = rows[0]
        assert modes.covariances is not None
        covariances = modes.covariances[active_rows, :, step] * self.covariance_scale[step]
        paths, weights = modes.paths[active_rows, :, step], modes.weights[active_rows]
        levels = compute_credible_levels(
            paths, self.apply_temperature(weights), covariances, truth[:, None]
        )
        self._update_temperature(
            weights, compute_log_densities(paths, covariances, truth[:, None])[..., 0]
        )
        excess_misses = np.sum((levels > COVERAGE_LEVEL) - (1 - COVERAGE_LEVEL))
        step_weights = np.exp(
            -np.abs(np.arange(1, self._window.horizon + 1) - lead_step) / lead_step
        )
        self._log_scale += _SCALE_LEARNING_RATE * excess_misses * step_weights
        self._log_scale = self._log_scale.clip(*_LOG_SCALE_LIMITS)
        self.covariance_scale[:] = np.exp(self._log_scale)[:, None, None]

    def _update_temperature(self, weights: Floats, log_densities: Floats) -> None:
        """Take one gradient ascent step on the log likelihood of the ground truth."""
        prior = self.apply_temperature(weights)
        posterior = _normalize_rows(
            prior * np.exp(log_densities - log_densities.max(axis=1, keepdims=True))
        )
        gradient = float(np.nansum((posterior - prior) * np.log(weights)))
        self._inverse_temperature = float(
            np.clip(
                self._inverse_temperature + _TEMPERATURE_LEARNING_RATE * gradient,
                *_INVERSE_TEMPERATURE_LIMITS,
            )
        )


def _normalize_rows(weights: Floats) -> Floats:
    normalized: Floats = weights / weights.sum(axis=1, keepdims=True)
    return normalized
