"""Conversion of windows to ranked forecasts, with the Kalman fallback and wall clipping."""

import copy
import dataclasses
import functools

import numpy as np

from traj_predictor.core.arrays import Array, Floats, Mask
from traj_predictor.core.errors import ModelError
from traj_predictor.core.forecast import ClipPaths, Forecast
from traj_predictor.core.planar import to_complex
from traj_predictor.core.pose import IDENTITY, Pose
from traj_predictor.core.timing import Timing
from traj_predictor.core.windows import Windows
from traj_predictor.models.kinematic import Kalman
from traj_predictor.models.mode_filter import ModeFilter
from traj_predictor.models.predictor import Predictor, Samples
from traj_predictor.models.ranking import rank_modes
from traj_predictor.runtime.model_file import Model, ModelCard
from traj_predictor.site.walls import Walls


class Forecaster:
    """Runs a predictor, ranks its samples, and uses the Kalman filter for unsupported rows.

    Forecasts have `step_count` steps, by default `predictor.horizon`. The predictor's later steps
    are only used, and clipped at walls, when `Forecast.at` needs them.
    """

    def __init__(self, predictor: Predictor, step_count: int | None = None) -> None:
        self._predictor = predictor
        self._step_count = step_count or predictor.horizon
        self._window = dataclasses.replace(predictor.card.window, horizon=predictor.horizon)
        self._times = self._window.times
        self._times.flags.writeable = False
        self._fallback = Kalman(Model(ModelCard("kalman", window=self._window)), predictor.compute)
        self._is_fallback_enabled = False
        self._no_transform_reason = ""
        self._mode_filters: dict[tuple[int, int], ModeFilter] = {}
        self._saved_mode_filters: dict[tuple[int, int], ModeFilter] = {}
        self.filter_modes = False
        """Whether calls are consecutive frames of one scene, to be filtered over time."""
        self.walls: Walls | None = None
        self.degraded_reason = ""
        """Why the last forecast used the Kalman filter for all rows, or an empty string."""

    def enable_error_fallback(self, no_transform_reason: str) -> None:
        """From now on, use the Kalman filter for all rows when the model is unusable.

        That is when it raises `ModelError`, or is tied to a site and the windows have no `to_site`.
        `degraded_reason` is then the error message or `no_transform_reason`, respectively. This is
        off by default, so that evaluation never scores the filter under a broken model's name.
        """
        self._is_fallback_enabled = True
        self._no_transform_reason = no_transform_reason

    def reset_mode_filters(self) -> None:
        """Discard the previous frames and the calibration of the probabilities."""
        self._mode_filters.clear()

    def apply_timing(self, timing: Timing) -> None:
        """Save, restore or clear the mode filters along with the tracks."""
        if timing.rolls_back:
            self._mode_filters = self._saved_mode_filters
        if timing.jumps:
            self._saved_mode_filters = copy.deepcopy(self._mode_filters)
        if timing.rewinds:
            self.reset_mode_filters()

    def learn(self, windows: Windows) -> None:
        """Call the predictor's `learn`, ignoring `ModelError` if the error fallback is enabled."""
        try:
            self._predictor.learn(windows)
        except ModelError:
            if not self._is_fallback_enabled:
                raise

    def __call__(
        self,
        stamp: float,
        windows: Windows,
        radii: Floats,
        kinematic: Mask,
        mode_count: int,
        *,
        velocity_variances: Floats,
    ) -> Forecast:
        """Forecast all rows. `kinematic` marks those whose label profile selects the fallback.

        `velocity_variances` widen the covariances, because a predictor takes an inferred history
        for a measured one.
        """
        modes, fallback_mask = self.predict_modes(windows, mode_count, kinematic)
        assert modes.covariances is not None
        if len(rows := np.flatnonzero(velocity_variances)):
            variances = velocity_variances[rows, None, None] * self._times**2
            modes.covariances[rows] += variances[..., None, None] * np.eye(2)
        forecast = Forecast(
            stamp=stamp,
            ids=windows.ids.tolist(),
            times=self._times,
            positions=windows.positions,
            paths=modes.paths,
            probabilities=modes.weights,
            covariances=modes.covariances,
            mode_ids=np.empty(0, np.int64) if modes.mode_ids is None else modes.mode_ids,
            sources=fallback_mask.astype(np.uint8),
            labels=windows.labels.tolist(),
            radii=radii,
            extras=modes.extras,
        )
        return forecast.truncate(self._step_count, self._get_path_clipper(windows))

    def warm_up(self, mode_count: int) -> None:
        """Forecast once, to detect a broken model early and to trigger lazy initialization."""
        window = self._window
        self.predict_modes(
            Windows.from_paths(
                np.zeros((1, window.history, 2)), window.history, window.step
            ).drop_future(),
            mode_count,
        )

    def predict_modes(
        self, windows: Windows, mode_count: int, kinematic: Mask | bool = False
    ) -> tuple[Samples, Mask]:
        """Return up to `mode_count` ranked modes per row, and a mask of the fallback rows."""
        self.degraded_reason = ""
        if self._is_fallback_enabled and self._predictor.card.site and windows.to_site is None:
            self.degraded_reason = self._no_transform_reason
        if not len(windows):
            # An exported LSTM aborts the process on an empty batch.
            shape = (0, mode_count, self._window.horizon, 2)
            empty = Samples(np.empty(shape), np.empty(shape[:2]), np.empty((*shape, 2)))
            return empty, np.empty(0, bool)

        modes = None if self.degraded_reason else self._try_model(windows, mode_count)
        if modes is None:
            modes, fallback_mask = self._fallback.predict(windows, 1), np.ones(len(windows), bool)
        else:
            fallback_mask = self._find_unsupported_rows(windows, modes, kinematic)
            if fallback_mask.any():
                fallback = self._fallback.predict(windows.take(fallback_mask), 1)
                _apply_fallback(modes, fallback_mask, fallback)
        if self.filter_modes:
            modes = self._filter_modes(windows, modes, mode_count)
        if clip_paths := self._get_path_clipper(windows):
            head, tail = (
                modes.paths[:, :, : self._step_count],
                modes.paths[:, :, self._step_count :],
            )
            clipped = clip_paths(windows.positions, head)
            if clipped is not head:
                tail = tail + (clipped - head)[:, :, -1:]
                modes.paths = np.concatenate([clipped, tail], axis=2)
        return modes, fallback_mask

    def _get_path_clipper(self, windows: Windows) -> ClipPaths | None:
        if self.walls and self._predictor.trusts_map and windows.to_site:
            return functools.partial(_clip_paths, self.walls, windows.to_site)
        return None

    def _try_model(self, windows: Windows, mode_count: int) -> Samples | None:
        """Return ranked modes in the input frame, or None if the error fallback applies."""
        predictor = self._predictor
        to_site = windows.to_site or IDENTITY
        use_site_frame = predictor.in_site_frame and to_site != IDENTITY
        try:
            samples = predictor.predict(
                windows.to_site_frame() if use_site_frame else windows, mode_count
            )
        except ModelError as error:
            if not self._is_fallback_enabled:
                raise
            self.degraded_reason = str(error)
            return None
        card = predictor.card
        spread = card.spread * (predictor.horizon / card.window.horizon) ** card.spread_growth
        modes = rank_modes(samples, mode_count, spread, card.spread_growth)
        return _transform_modes(modes, to_site.invert()) if use_site_frame else modes

    def _filter_modes(self, windows: Windows, modes: Samples, mode_count: int) -> Samples:
        # Separate state per mode count keeps a call with one count from affecting another.
        key = mode_count, modes.weights.shape[1]
        if key not in self._mode_filters:
            self._mode_filters[key] = ModeFilter(self._step_count)
        return self._mode_filters[key].apply(windows, modes)

    def _find_unsupported_rows(
        self, windows: Windows, modes: Samples, kinematic: Mask | bool
    ) -> Mask:
        if isinstance(self._predictor, Kalman):
            return np.zeros(len(windows), bool)
        points = to_complex(windows.history)
        too_fast = np.abs(points[:, -1] - points[:, -2]) > self._window.speed_limit * windows.step
        too_short = windows.observed_step_count < self._predictor.min_history
        unsupported: Mask = too_fast | too_short | kinematic
        return unsupported if modes.declined is None else unsupported | modes.declined


def _clip_paths(walls: Walls, to_site: Pose, positions: Floats, paths: Floats) -> Floats:
    return to_site.invert().apply(walls.clip_paths(to_site.apply(positions), to_site.apply(paths)))


def _transform_modes(modes: Samples, pose: Pose) -> Samples:
    assert modes.covariances is not None
    rotation = np.kron(pose.rotation, pose.rotation).T.astype(modes.covariances.dtype)
    covariances = (modes.covariances.reshape(-1, 4) @ rotation).reshape(modes.covariances.shape)
    return dataclasses.replace(modes, paths=pose.apply(modes.paths), covariances=covariances)


def _apply_fallback(modes: Samples, rows: Mask, fallback: Samples) -> None:
    assert modes.covariances is not None
    modes.paths[rows] = fallback.paths
    modes.covariances[rows] = fallback.covariances
    modes.weights[rows] = np.arange(modes.weights.shape[1]) == 0
    for values in modes.extras.values():
        values[rows] = _get_fill_value(values)


def _get_fill_value(values: Array) -> object:
    """Return the value of an `extras` array for rows that the model did not forecast."""
    return {"O": "", "i": -1}.get(values.dtype.kind, 0)
