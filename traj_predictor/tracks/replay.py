"""Offline replay that pairs each frame with its ground-truth future."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from traj_predictor.core.arrays import Floats, Ints, Strings
from traj_predictor.core.observation import Observation
from traj_predictor.core.planar import to_complex, to_xy
from traj_predictor.core.timing import MAX_PERIOD, TIMEOUT_PERIODS, is_due
from traj_predictor.core.windows import Windows, WindowSettings
from traj_predictor.tracks.profiles import Profiles
from traj_predictor.tracks.tracks import Tracks

Result = TypeVar("Result")

_FRAMES_PER_BATCH = 64
_TIME_EPSILON = 1e-4


class _Detections(NamedTuple):
    time: float
    tracks: Ints
    positions: Floats
    actions: Strings


class _Position(NamedTuple):
    """The progress of a replay. Its times only increase, and gaps between them are bounded."""

    stamp: float
    time: float
    last_frame_time: float
    detection_count: int
    frame_count: int


def replay(
    observations: Iterable[Observation],
    tracks: Tracks,
    observe: Callable[[Observation], Observation | None],
    on_frame: Callable[[], Result],
    interval: float,
    *,
    from_last_detection: bool = False,
    horizon: int | None = None,
) -> Iterator[tuple[Windows, Result]]:
    """Pass `observations` to `observe`, which updates `tracks`; call `on_frame` every `interval`.

    Yields each frame's windows, one per row of the track table, with the result of `on_frame`. The
    futures of visible tracks are interpolated from later positions of the same segment. They start
    at the frame's stamp, or with `from_last_detection` at the end of each history. They have
    `horizon` steps, by default those of `tracks`. The frame of a stray message is not yielded.
    """
    settings = dataclasses.replace(tracks.settings, horizon=horizon or tracks.settings.horizon)
    # A longer gap is shortened, because an outlier stamp would cost the times their precision.
    max_gap = 2 * (settings.times[-1] + max(settings.gap_limit, TIMEOUT_PERIODS * MAX_PERIOD))
    pending: list[tuple[float, Floats, Windows, Result]] = []
    log: list[_Detections] = []
    position = checkpoint = _Position(-math.inf, 0.0, -math.inf, 0, 0)

    def flush(count: int) -> Iterator[tuple[Windows, Result]]:
        frames, pending[:count] = pending[:count], []
        _fill_futures([(times, windows) for _, times, windows, _ in frames], log, settings, max_gap)
        oldest_time = pending[0][0] - tracks.gap_limit if pending else math.inf
        log[:] = [detections for detections in log if detections.time >= oldest_time]
        return ((windows, result) for _, _, windows, result in frames)

    for observation in observations:
        accepted = observe(observation)
        if tracks.timing.rolls_back:
            position = checkpoint
            del log[position.detection_count :], pending[position.frame_count :]
        if tracks.timing.jumps:
            checkpoint = position._replace(detection_count=len(log), frame_count=len(pending))
        if accepted is None:
            continue
        elapsed = max_gap if tracks.timing.rewinds else min(tracks.stamp - position.stamp, max_gap)
        time, last_frame_time = position.time + elapsed, position.last_frame_time
        numbers = tracks.table.numbers[tracks.table.find_rows(accepted.ids)]
        actions = np.array(accepted.actions or [""] * len(numbers), object)
        detection_time = time + (accepted.stamp - tracks.stamp)
        log.append(_Detections(detection_time, numbers, accepted.positions.copy(), actions))
        if is_due(time, last_frame_time, interval):
            last_frame_time, windows = time, tracks.limit_to_segments(tracks.windows())
            start_times = time + (windows.stamps - tracks.stamp) * from_last_detection
            pending.append((time, start_times, windows, on_frame()))
        position = _Position(tracks.stamp, time, last_frame_time, 0, 0)
        if (
            len(pending) > _FRAMES_PER_BATCH
            and pending[_FRAMES_PER_BATCH][0] + settings.times[-1] + tracks.gap_limit < time
            and not tracks.clock.has_pending_jump
        ):
            yield from flush(_FRAMES_PER_BATCH)
    yield from flush(len(pending))


def cut_windows(
    observations: Iterable[Observation],
    settings: WindowSettings,
    profiles: Profiles | None = None,
    interval: float | None = None,
) -> Windows:
    """Return the history and future of every visible track, once per step or per `interval`.

    Positions are in the map frame if the recording has one. Rows whose future is all NaN are
    included as neighbours.
    """
    tracks = Tracks(settings, profiles)
    scenes = [tracks.windows()]
    scenes[0].future = np.empty((0, settings.horizon, 2))
    frames = replay(
        observations,
        tracks,
        tracks.observe,
        lambda: tracks.table.ignored.copy(),
        settings.step if interval is None else interval,
        from_last_detection=True,
    )
    for scene, (windows, ignored) in enumerate(frames):
        windows.scenes[:] = scene
        scenes.append(windows.take(windows.visible & ~ignored).to_site_frame())
    return Windows.concatenate(scenes)


def _fill_futures(
    frames: list[tuple[Floats, Windows]],
    log: list[_Detections],
    settings: WindowSettings,
    max_gap: float,
) -> None:
    """Interpolate all tracks in one call by concatenating them on one time axis."""
    for _, windows in frames:
        windows.future = np.full((len(windows), settings.horizon, 2), np.nan)
    if not frames or not any(len(seen.tracks) for seen in log):
        return
    times = np.array([seen.time for seen in log])
    origin = times.min()
    clock = times - origin
    stride = clock.max() + max_gap

    numbers, ranks = np.unique(np.concatenate([seen.tracks for seen in log]), return_inverse=True)
    axis = ranks * stride + np.repeat(clock, [len(seen.tracks) for seen in log])
    order = np.argsort(axis, kind="stable")
    axis = axis[order]
    points = to_complex(np.concatenate([seen.positions for seen in log]))[order]
    actions = np.concatenate([seen.actions for seen in log])[order]
    ends = axis[np.searchsorted(axis, (np.arange(len(numbers)) + 1) * stride - max_gap / 2) - 1]

    for start_times, windows in frames:
        rank = np.minimum(np.searchsorted(numbers, windows.tracks), len(numbers) - 1)
        query_times = (rank * stride + (start_times - origin))[:, None] + settings.times
        scored = windows.visible & (numbers[rank] == windows.tracks)
        seen = scored[:, None] & (query_times <= ends[rank, None] + _TIME_EPSILON)
        query_times = np.minimum(query_times, ends[rank, None])
        windows.truth[seen] = to_xy(np.interp(query_times[seen], axis, points))
        if windows.actions is not None:
            latest = np.searchsorted(axis, query_times + _TIME_EPSILON) - 1
            windows.future_actions = np.where(seen, actions[latest], "")
