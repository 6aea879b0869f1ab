"""Kinematic baselines that are tuned on the recording while it is scored.

All three filter a track's history to a position and a velocity, and extrapolate it. Each batch uses
the parameters with the lowest error on all batches up to and including itself. That needs only one
pass, and for a loss that sums over batches it is at least as good as the best fixed parameters in
hindsight (the "be the leader" lemma). Walls shorten paths as a decay does, so the decay time is
selected on clipped paths; the noise ratio is selected on unclipped ones, which is much faster.
"""

import dataclasses

import numpy as np

from traj_predictor.core.arrays import Floats, Ints
from traj_predictor.core.forecast import Forecast
from traj_predictor.core.grid import Grid
from traj_predictor.core.planar import Points, to_complex, to_xy
from traj_predictor.core.windows import Windows, WindowSettings
from traj_predictor.evaluation.frames import Frames
from traj_predictor.evaluation.matching import StackedForecasts, match_by_id
from traj_predictor.evaluation.motion import Motion, classify_motion
from traj_predictor.models.kinematic import ConstantVelocitySettings, compute_gains
from traj_predictor.models.predictor import Samples
from traj_predictor.site.walls import Walls

# Position noise over acceleration noise, which alone determines the Kalman filter's path.
_NOISE_RATIOS = np.array([0, 0.03, 0.06, 0.12, 0.25, 0.5, 1, 3])
_DECAY_TIMES = np.array([np.inf, 40, 20, 12, 8, 5.5, 4, 2.8, 2, 1.3, 0.7])
_DEFAULT_ACCELERATION_NOISE = ConstantVelocitySettings().acceleration_noise
_MIN_ACCELERATION_NOISE = 0.01

TUNED_BASELINES = ("constant-velocity", "kalman", "decaying-line")


class TunedBaselines:
    """Forecasts the people that a model forecast, from its histories and with its map."""

    def __init__(self, window: WindowSettings, occupancy: Grid | None) -> None:
        self._window, self._walls = window, Walls(occupancy) if occupancy else None
        times = window.times
        long_window = dataclasses.replace(window, horizon=max(window.horizon, 2))
        tables = [compute_gains(long_window, 1.0, ratio) for ratio in _NOISE_RATIOS]
        gains, variances = (np.array(column) for column in zip(*tables, strict=True))
        # (ratios, observed steps, H) weights of the history.
        self._velocity_gains = (gains[:, :, 1] - gains[:, :, 0]) / window.step
        self._position_gains = gains[:, :, 0] - window.step * self._velocity_gains
        self._unit_variances = variances[..., : window.horizon]
        # With one detection the variance is the velocity prior, which the noise does not scale.
        self._prior_variances = compute_gains(window, _DEFAULT_ACCELERATION_NOISE)[1][0]
        finite_times = _DECAY_TIMES[1:, None]
        self._travel_times = np.vstack([times, -finite_times * np.expm1(-times / finite_times)])

        self._error_sums = np.zeros((len(_NOISE_RATIOS), len(_DECAY_TIMES), window.horizon))
        self._clipped_error_sums = np.zeros(self._error_sums.shape[1:])
        self._step_counts = np.zeros(window.horizon)
        self._noise_sums = {name: np.zeros(2) for name in TUNED_BASELINES[1:]}

    def forecast_batch(
        self,
        frames: Frames,
        tracks: Windows,
        model_forecasts: StackedForecasts,
        windows: Windows,
        forecast_rows: Ints,
    ) -> dict[str, StackedForecasts]:
        """Tune on one batch, and return each baseline's forecasts for it.

        Args:
            frames: The batch's stamps and poses.
            tracks: The histories of all tracks in all frames, including hidden ones.
            model_forecasts: The model's forecasts, which select the people.
            windows: The windows that are scored. The moving ones are used for tuning.
            forecast_rows: Each window's row in `model_forecasts`, or -1.
        """
        model_rows = match_by_id(model_forecasts, tracks)
        tracks, model_rows = tracks.take(model_rows >= 0), model_rows[model_rows >= 0]
        ages = frames.stamps[tracks.scenes] - tracks.stamps
        offsets, velocities = self._filter_histories(tracks)

        is_target = (forecast_rows >= 0) & (classify_motion(windows) != Motion.STANDING)
        futures = np.full((len(model_forecasts.ids), self._window.horizon), np.nan, complex)
        futures[forecast_rows[is_target]] = to_complex(windows.truth[is_target])
        true_paths = np.where(tracks.visible[:, None], futures[model_rows], np.nan)
        self._accumulate_errors(
            offsets, velocities, true_paths - to_complex(tracks.positions)[:, None]
        )

        # One candidate per decay time, each with its best noise ratio, and then constant velocity.
        step_weights = 1 / np.maximum(self._step_counts, 1)
        ratios = np.append((self._error_sums @ step_weights).argmin(axis=0), 0)
        travel_times = np.vstack([self._travel_times, self._window.times])
        moves = offsets[ratios].T[..., None] + velocities[ratios].T[..., None] * travel_times
        paths = self._clip_paths(frames, tracks, tracks.positions[:, None, None] + to_xy(moves))
        errors = np.abs(to_complex(paths) - true_paths[:, None])
        self._clipped_error_sums += np.nansum(errors[:, :-1], axis=0)
        best_decay = int((self._clipped_error_sums @ step_weights).argmin())

        results = {}
        for name, index in zip(TUNED_BASELINES, (-1, 0, best_decay), strict=True):
            variances = self._fit_variances(name, ratios[index], tracks, errors[:, index] ** 2)
            forecast = _make_forecast(tracks, self._window.times, paths[:, [index]], variances)
            forecast = forecast.advance(ages) if ages.any() else forecast
            extras = {"fallback": np.zeros(len(tracks), bool)}
            results[name] = StackedForecasts(
                tracks.scenes,
                tracks.ids,
                forecast.positions,
                model_forecasts.existence_probabilities[model_rows],
                forecast.paths[:, 0],
                Samples(forecast.paths, forecast.probabilities, forecast.covariances, extras),
            )
        return results

    def _filter_histories(self, tracks: Windows) -> tuple[Points, Points]:
        """Return (ratios, N) filtered positions, relative to the last detection, and velocities."""
        history = to_complex(tracks.history - tracks.history[:, -1:])
        offsets, velocities = (
            (gains[:, tracks.observed_step_count - 1] * history).sum(axis=2)
            for gains in (self._position_gains, self._velocity_gains)
        )
        return offsets, velocities

    def _accumulate_errors(self, offsets: Points, velocities: Points, targets: Points) -> None:
        for step, step_targets in enumerate(targets.T):
            rows = ~np.isnan(step_targets)
            residuals = (offsets[:, None, rows] - step_targets[rows]).astype(np.complex64)
            travel_times = self._travel_times[:, step, None].astype(np.float32)
            moves = velocities[:, None, rows].astype(np.complex64) * travel_times
            self._error_sums[..., step] += np.abs(residuals + moves).sum(axis=2)
            self._step_counts[step] += rows.sum()

    def _fit_variances(
        self, name: str, ratio: int, tracks: Windows, squared_errors: Floats
    ) -> Floats:
        """Return (N, T) variances, at the maximum-likelihood noise level for a tuned baseline."""
        variances = self._unit_variances[ratio, tracks.observed_step_count - 1]
        has_velocity = tracks.observed_step_count[:, None] > 1
        scale = _DEFAULT_ACCELERATION_NOISE**2
        if (sums := self._noise_sums.get(name)) is not None:
            normalized = (squared_errors / variances)[has_velocity & ~np.isnan(squared_errors)]
            sums += normalized.sum(), 2 * normalized.size
            scale = max(sums[0] / sums[1], _MIN_ACCELERATION_NOISE**2) if sums[1] else scale
        fitted: Floats = np.where(has_velocity, scale * variances, self._prior_variances)
        return fitted

    def _clip_paths(self, frames: Frames, tracks: Windows, paths: Floats) -> Floats:
        rows = np.array([pose is not None for pose in frames.site_poses])[tracks.scenes]
        if self._walls and rows.any():
            indices = tracks.scenes[rows]
            clipped = self._walls.clip_paths(
                frames.transform_to_site(tracks.positions[rows], indices),
                frames.transform_to_site(paths[rows], indices),
            )
            paths[rows] = frames.transform_from_site(clipped, indices)
        return paths


def _make_forecast(tracks: Windows, times: Floats, paths: Floats, variances: Floats) -> Forecast:
    count = len(tracks)
    return Forecast(
        stamp=0.0,
        ids=tracks.ids.tolist(),
        times=times,
        positions=tracks.positions,
        paths=paths,
        probabilities=np.ones((count, 1)),
        covariances=variances[:, None, :, None, None] * np.eye(2),
        sources=np.zeros(count, np.uint8),
        labels=tracks.labels.tolist(),
        radii=np.zeros(count),
    )
