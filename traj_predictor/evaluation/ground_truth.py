"""Reference tracks, such as motion capture, sampled at the frames of another recording."""

import bisect
import dataclasses
import itertools
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from traj_predictor.core.arrays import Floats, Mask
from traj_predictor.core.errors import InputError
from traj_predictor.core.observation import Observation
from traj_predictor.core.planar import to_complex, to_xy
from traj_predictor.core.pose import IDENTITY
from traj_predictor.core.windows import Windows, WindowSettings
from traj_predictor.evaluation.frames import Frames
from traj_predictor.tracks.validation import validate_observation

_TIME_EPSILON = 1e-4


@dataclass(slots=True)
class _TrueTrack:
    number: int
    id: str
    label: str = ""
    stamps: list[float] = field(default_factory=list)
    points: list[complex] = field(default_factory=list)


class GroundTruth:
    """Streams the true tracks and interpolates them. A gap over `gap_limit` ends a track.

    It does not use `Tracks`, whose smoothing and re-identification are under evaluation.
    """

    def __init__(self, observations: Iterable[Observation], window: WindowSettings) -> None:
        self._observations, self._window = iter(observations), window
        self._offsets = np.arange(1 - window.history, window.horizon + 1) * window.step
        self._tracks: list[_TrueTrack] = []
        self._track_by_id: dict[str, _TrueTrack] = {}
        self._track_numbers = itertools.count()
        self._first_stamp, self._last_stamp = math.inf, -math.inf
        self._last_frame_stamp = -math.inf

    def sample_windows(self, frames: Frames) -> Windows:
        """Return a window for every person in every frame, in that frame's input coordinates.

        Raises:
            InputError: The stamps of `frames` decrease, within this call or since the last one.
        """
        stamps, window = frames.stamps, self._window
        if (np.diff(stamps, prepend=self._last_frame_stamp) < 0).any():
            raise InputError(
                f"the stamps go back between {stamps[0]:.1f} and {stamps[-1]:.1f} s, "
                "expected increasing stamps to match the truth"
            )
        self._last_frame_stamp = stamps[-1]
        self._load_interval(
            stamps[0] + self._offsets[0] - window.gap_limit,
            stamps[-1] + self._offsets[-1] + window.gap_limit,
        )
        empty = Windows.from_paths(
            np.empty((0, len(self._offsets), 2)), window.history, window.step
        )
        parts = (self._sample_track(track, stamps) for track in self._tracks)
        windows = Windows.concatenate([empty, *parts])
        windows = windows.take(np.argsort(windows.scenes, kind="stable"))
        windows.history = frames.transform_from_site(windows.history, windows.scenes)
        windows.future = frames.transform_from_site(windows.truth, windows.scenes)
        return windows

    def contains_stamps(self, stamps: Floats) -> Mask:
        """Return which of the last sampled `stamps` are within the truth's time range."""
        return (stamps > self._first_stamp - _TIME_EPSILON) & (
            stamps < self._last_stamp + _TIME_EPSILON
        )

    def _load_interval(self, start: float, end: float) -> None:
        for track in self._tracks:
            count = bisect.bisect_left(track.stamps, start)
            del track.stamps[:count], track.points[:count]
        self._tracks = [track for track in self._tracks if track.stamps]
        self._track_by_id = {track.id: track for track in self._tracks}
        while self._last_stamp <= end and (raw := next(self._observations, None)):
            observation = validate_observation(raw, Counter())
            self._first_stamp = min(self._first_stamp, observation.stamp)
            self._last_stamp = max(self._last_stamp, observation.stamp)
            if observation.stamp >= start:
                self._add_observation(observation)

    def _add_observation(self, observation: Observation) -> None:
        stamp = observation.stamp
        points = to_complex((observation.to_site or IDENTITY).apply(observation.positions)).tolist()
        labels = observation.labels or [""] * len(points)
        for track_id, point, label in zip(observation.ids, points, labels, strict=True):
            track = self._track_by_id.get(track_id)
            if track is None or stamp - track.stamps[-1] > self._window.gap_limit:
                track = self._track_by_id[track_id] = _TrueTrack(
                    next(self._track_numbers), track_id
                )
                self._tracks.append(track)
            elif stamp <= track.stamps[-1]:
                continue
            track.label = track.label or label
            track.stamps.append(stamp)
            track.points.append(point)

    def _sample_track(self, track: _TrueTrack, stamps: Floats) -> Windows:
        start, end = track.stamps[0] - _TIME_EPSILON, track.stamps[-1] + _TIME_EPSILON
        indices = np.arange(*np.searchsorted(stamps, [start, end]))
        times, history = stamps[indices, None] + self._offsets, self._window.history
        paths = to_xy(np.interp(times, track.stamps, track.points))
        paths[times > end] = np.nan
        return dataclasses.replace(
            Windows.from_paths(
                paths, history, self._window.step, labels=[track.label] * len(paths)
            ),
            observed_step_count=(times[:, :history] >= start).sum(axis=1),
            ids=np.full(len(paths), track.id, object),
            stamps=stamps[indices],
            tracks=np.full(len(paths), track.number),
            scenes=indices,
        )
