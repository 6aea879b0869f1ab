"""The forecast type: ranked paths for all tracked people."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from traj_predictor.core.arrays import Array, Floats, Ints
from traj_predictor.core.limits import MAX_HORIZON

ClipPaths: TypeAlias = Callable[[Floats, Floats], Floats]
"""Maps (N, 2) start positions and (N, K, T, 2) paths to paths that avoid the walls."""


class Source(IntEnum):
    """The origin of a person's forecast: the model, the Kalman fallback or extrapolation."""

    MODEL = 0
    FALLBACK = 1
    COASTING = 2


class _Continuation(NamedTuple):
    """The paths beyond a forecast's horizon, which are only computed on demand."""

    paths: Floats
    """The array that is continued. A forecast with other `paths` discards the continuation."""
    source: "Forecast"
    """The forecast to the model's own horizon. Only the steps of `paths` are already clipped."""
    rows: Ints
    delays: Floats
    """(N,) seconds by which each row was advanced along `source`."""
    clip_paths: ClipPaths | None

    def interpolate(self, seconds: Floats) -> tuple[Floats, Floats]:
        """Like `Forecast.at`, for (N, M) `seconds`."""
        source, seconds = self.source.take(self.rows), seconds + self.delays[:, None]
        if self.clip_paths is None:
            return source.at(seconds)
        step, clipped_count = source.times[0], self.paths.shape[2]
        # The limit bounds the cost. Later times hold the last clipped position.
        step_count = math.ceil(min(seconds.max() / step, 2 * MAX_HORIZON))
        times = step * np.arange(1, max(step_count, clipped_count + 1) + 1)
        paths, covariances = source.at(times)
        starts, tails = paths[:, :, clipped_count - 1], paths[:, :, clipped_count:]
        clipped = self.clip_paths(starts.reshape(-1, 2), tails.reshape(-1, 1, *tails.shape[2:]))
        tails[:] = clipped.reshape(tails.shape)
        extended = dataclasses.replace(source, times=times, paths=paths, covariances=covariances)
        return extended.at(np.minimum(seconds, times[-1]))[0], source.at(seconds)[1]


@dataclass(frozen=True, slots=True)
class Forecast:
    """K paths of T steps for each of N people, in metres, in the input frame.

    Row i of every per-person field belongs to `ids[i]`. If a person has fewer than K distinct
    paths, the remaining paths have probability 0. `len(forecast)` is N.
    """

    stamp: float
    ids: list[str]
    times: Floats
    """(T,) evenly spaced offsets from `stamp`, in seconds."""
    positions: Floats
    """(N, 2) positions at `stamp`."""
    paths: Floats
    """(N, K, T, 2) predicted positions, most probable path first."""
    probabilities: Floats
    """(N, K) path probabilities in descending order. Each row sums to 1."""
    covariances: Floats
    """(N, K, T, 2, 2) position covariances, in square metres."""
    sources: Ints
    """(N,) values of `Source`."""
    labels: list[str]
    radii: Floats
    extras: Mapping[str, Array] = field(default_factory=dict)
    """Optional model outputs, each with N rows.

    `clusters` is (N, K) cluster indices, -1 for none. `actions` is (N, T) action names.
    `influencers` and `influence` identify and weight the neighbours that affected the forecast.
    """
    existence_probabilities: Floats = field(default_factory=lambda: np.empty(0))
    """(N,) probability that each row is a real person who is still present. 1 by default."""
    mode_ids: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """(N, K) ids that mark the same hypothesis of a person in consecutive forecasts.

    By default, each path's rank.
    """
    _continuation: _Continuation | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self._continuation and self._continuation.paths is not self.paths:
            object.__setattr__(self, "_continuation", None)
        # Comparing shapes also restores the defaults when `dataclasses.replace` changes N or K.
        shape = self.probabilities.shape
        if self.existence_probabilities.shape != shape[:1]:
            object.__setattr__(self, "existence_probabilities", np.ones(shape[0]))
        if self.mode_ids.shape != shape:
            object.__setattr__(self, "mode_ids", np.zeros(shape, np.int64) + np.arange(shape[1]))

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Ints) -> "Forecast":
        """Return the forecast for the people at the indices `rows`."""
        paths, continuation = self.paths[rows], self._continuation
        if continuation:
            continuation = continuation._replace(
                paths=paths, rows=continuation.rows[rows], delays=continuation.delays[rows]
            )
        return Forecast(
            self.stamp,
            [self.ids[row] for row in rows],
            self.times,
            self.positions[rows],
            paths,
            self.probabilities[rows],
            self.covariances[rows],
            self.sources[rows],
            [self.labels[row] for row in rows],
            self.radii[rows],
            {name: values[rows] for name, values in self.extras.items()},
            self.existence_probabilities[rows],
            self.mode_ids[rows],
            continuation,
        )

    def truncate(self, step_count: int, clip_paths: ClipPaths | None = None) -> "Forecast":
        """Keep the first `step_count` steps. `at` still uses the others, through `clip_paths`."""
        if step_count == len(self.times) and clip_paths is None:
            return self
        paths = np.ascontiguousarray(self.paths[:, :, :step_count])
        extras = dict(self.extras)
        if "actions" in extras:
            extras["actions"] = extras["actions"][:, :step_count]
        rows = np.arange(len(self))
        return dataclasses.replace(
            self,
            times=self.times[:step_count],
            paths=paths,
            covariances=np.ascontiguousarray(self.covariances[:, :, :step_count]),
            extras=extras,
            _continuation=_Continuation(paths, self, rows, np.zeros(len(self)), clip_paths),
        )

    def at(self, ahead: ArrayLike) -> tuple[Floats, Floats]:
        """Interpolate paths and covariances at arbitrary times.

        Interpolation is linear between steps. Beyond `times`, a pipeline's forecast follows the
        model's own paths as far as they go. After that, paths are extrapolated linearly and
        standard deviations grow in proportion to time. With a map, both are clipped at walls.

        Args:
            ahead: Seconds after `stamp`: a number (M is then 1), or shape (M,) or (N, M). Negative
                values are clamped to 0.

        Returns:
            Paths of shape (N, K, M, 2) and covariances of shape (N, K, M, 2, 2).
        """
        person_count, mode_count, horizon = self.paths.shape[:3]
        seconds = np.maximum(np.atleast_1d(np.asarray(ahead, float)), 0)
        seconds = np.broadcast_to(seconds, (person_count, seconds.shape[-1]))
        steps = seconds / self.times[0]
        if self._continuation and steps.max(initial=0) > horizon + 1e-6:
            return self._continuation.interpolate(seconds)
        lower_step = np.minimum(steps.astype(int), horizon - 1)
        fraction = (steps - lower_step)[:, None, :, None]
        rows = np.arange(person_count)[:, None]

        start = np.broadcast_to(self.positions[:, None, None], (person_count, mode_count, 1, 2))
        knots = np.concatenate([start, self.paths], axis=2)
        segment_start = knots[rows, :, lower_step].swapaxes(1, 2)
        paths = segment_start + fraction * (
            self.paths[rows, :, lower_step].swapaxes(1, 2) - segment_start
        )

        lower_covariances = self.covariances[rows, :, np.maximum(lower_step - 1, 0)].swapaxes(1, 2)
        upper_covariances = self.covariances[rows, :, lower_step].swapaxes(1, 2)
        # Linear extrapolation could make a covariance indefinite, so scale it instead.
        growth = np.maximum(steps / horizon, 1)[:, None, :, None, None] ** 2
        return paths, (
            lower_covariances
            + np.minimum(fraction, 1)[..., None] * (upper_covariances - lower_covariances)
        ) * growth

    def advance(self, seconds: float | Floats) -> "Forecast":
        """Advance each person along the forecast by a scalar or (N,) `seconds`.

        `stamp` is unchanged.
        """
        ages = np.broadcast_to(seconds, len(self))
        rows = np.flatnonzero(ages)
        delayed = self.take(rows)
        advanced_paths, advanced_covariances = delayed.at(
            ages[rows, None] + np.append(0.0, self.times)
        )
        positions, paths = self.positions.copy(), self.paths.copy()
        covariances = self.covariances.copy()
        positions[rows] = np.einsum("nk,nkd->nd", delayed.probabilities, advanced_paths[:, :, 0])
        paths[rows], covariances[rows] = advanced_paths[:, :, 1:], advanced_covariances[:, :, 1:]
        if continuation := self._continuation:
            continuation = continuation._replace(paths=paths, delays=continuation.delays + ages)
        return dataclasses.replace(
            self,
            positions=positions,
            paths=paths,
            covariances=covariances,
            _continuation=continuation,
        )
