"""Association of forecasts with the windows that they are scored on."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from traj_predictor.core.arrays import Floats, Ints, Mask, Strings
from traj_predictor.core.forecast import Forecast, Source
from traj_predictor.core.planar import to_complex
from traj_predictor.core.windows import Windows
from traj_predictor.models.predictor import Samples
from traj_predictor.tracks.neighbours import get_scene_slices
from traj_predictor.tracks.tracks import ROBOT_ID

TRUTH_GATE = 1.5
"""The maximum distance in metres between a forecast's position and its true person."""
_TRACK_GATE = 1.0
_SAME_ID_BONUS = 10.0


class StackedForecasts(NamedTuple):
    """One model's forecasts in consecutive frames, with one row per person and frame."""

    frames: Ints
    """(M,) ascending frame indices."""
    ids: Strings
    positions: Floats
    existence_probabilities: Floats
    single_paths: Floats
    """(M, T, 2) point estimates."""
    modes: Samples
    """The ranked modes. `extras["fallback"]` marks the kinematic fallback."""


def stack_forecasts(
    singles: Sequence[Forecast], ranked: Sequence[Forecast], times: Floats
) -> StackedForecasts:
    """Stack each frame's one-mode and K-mode forecast of the same people, resampled at `times`.

    Rows with a non-finite path are dropped.
    """
    mode_count = max((forecast.paths.shape[1] for forecast in ranked if len(forecast)), default=1)
    modes = Samples.concatenate([_resample(forecast, times, mode_count) for forecast in ranked])
    paths = np.concatenate([_resample(forecast, times, 1).paths[:, 0] for forecast in singles])
    rows = np.isfinite(modes.paths).all(axis=(1, 2, 3)) & np.isfinite(paths).all(axis=(1, 2))
    return StackedForecasts(
        np.repeat(np.arange(len(ranked)), [len(forecast) for forecast in ranked])[rows],
        np.array([track_id for forecast in ranked for track_id in forecast.ids], object)[rows],
        np.concatenate([forecast.positions for forecast in ranked])[rows],
        np.concatenate([forecast.existence_probabilities for forecast in ranked])[rows],
        paths[rows],
        modes.take(rows),
    )


def match_by_id(forecasts: StackedForecasts, windows: Windows) -> Ints:
    """Return each window's row in `forecasts`, or -1. A window's scene is its frame index."""
    keys = zip(forecasts.frames.tolist(), forecasts.ids.tolist(), strict=True)
    rows = {key: row for row, key in enumerate(keys)}
    window_keys = zip(windows.scenes.tolist(), windows.ids.tolist(), strict=True)
    return np.array([rows.get(key, -1) for key in window_keys], np.intp)


def match_by_position(forecasts: StackedForecasts, windows: Windows) -> Ints:
    """Like `match_by_id`, by a one-to-one assignment within `TRUTH_GATE`. Ids are ignored."""
    rows = np.full(len(windows), -1, np.intp)
    for scene in get_scene_slices(windows) if len(windows) else ():
        start, stop = np.searchsorted(forecasts.frames, windows.scenes[scene.start] + np.arange(2))
        forecast_rows, window_rows = _assign_positions(
            forecasts.positions[start:stop], windows.positions[scene], TRUTH_GATE
        )
        rows[scene.start + window_rows] = start + forecast_rows
    return rows


def assign_track_ids(forecast: Forecast, windows: Windows, drops: Counter[str]) -> Forecast:
    """Relabel the people within 1 m of a track with its id, and count the others in `drops`.

    Equal ids have priority but are not sufficient: Autoware's ids are UUIDs, and a node numbers
    anonymous detections from its own start.
    """
    people = windows.ids != ROBOT_ID
    ids = windows.ids[people]
    same_id = np.array(forecast.ids, object)[:, None] == ids
    rows, tracks = _assign_positions(
        forecast.positions, windows.positions[people], _TRACK_GATE, same_id
    )
    drops.update({"person near no track": len(forecast) - len(rows)})
    return dataclasses.replace(forecast.take(rows), ids=ids[tracks].tolist())


def mask_invalid_covariances(forecast: Forecast) -> Forecast:
    """Return `forecast` with NaN covariances for people who have a non-positive-definite one."""
    covariances = forecast.covariances.copy()
    xx, xy, yy = covariances[..., 0, 0], covariances[..., 0, 1], covariances[..., 1, 1]
    covariances[~((xx > 0) & (xx * yy > xy**2)).all(axis=(1, 2))] = np.nan
    return dataclasses.replace(forecast, covariances=covariances)


def _assign_positions(
    first: Floats, second: Floats, gate: float, is_preferred: Mask | bool = False
) -> tuple[Ints, Ints]:
    """Return the index pairs that minimize the distance, where two unpaired points cost `gate`."""
    from scipy.optimize import linear_sum_assignment  # Lazy: slow to import, and often unused.

    distances = np.abs(to_complex(first)[:, None] - to_complex(second))
    in_gate = distances < gate
    costs = np.where(in_gate, distances - gate - _SAME_ID_BONUS * is_preferred, 0)
    rows, columns = linear_sum_assignment(costs)
    is_matched = in_gate[rows, columns]
    return rows[is_matched], columns[is_matched]


def _resample(forecast: Forecast, times: Floats, mode_count: int) -> Samples:
    """Return `mode_count` modes at `times`, padded with the last mode at probability 0."""
    paths, covariances = forecast.paths, forecast.covariances
    if not np.array_equal(forecast.times, times):
        paths, covariances = forecast.at(times)
    weights, available_count = forecast.probabilities, paths.shape[1]
    if available_count != mode_count:
        indices = np.minimum(np.arange(mode_count), available_count - 1)
        paths, covariances = paths[:, indices], covariances[:, indices]
        weights = weights[:, indices] * (np.arange(mode_count) < available_count)
    return Samples(paths, weights, covariances, {"fallback": forecast.sources == Source.FALLBACK})
