"""A recording as continuous tracks in the map frame, sampled at a fixed rate."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from traj_predictor.core.arrays import Floats, Ints
from traj_predictor.core.errors import InputError
from traj_predictor.core.observation import Observation
from traj_predictor.core.planar import Points, to_complex
from traj_predictor.core.pose import IDENTITY

_MAX_GAP = 1.5
_MAX_FRAMES = 10_000_000
_FRAME_EPSILON = 1e-3


class TrueTrack(NamedTuple):
    """One person in consecutive frames."""

    id: str
    label: str
    frames: Ints
    points: Points


@dataclass(frozen=True)
class TrueTracks:
    stamps: Floats
    """The stamp of each frame."""
    tracks: list[TrueTrack]
    """In order of appearance. A gap of more than 1.5 s splits a person into two tracks."""
    robot: tuple[Points, Floats] | None
    """The recorded robot's position and heading in each frame, if the recording has them."""


def resample_tracks(observations: Iterable[Observation], rate: float) -> TrueTracks:
    """Interpolate all measured, finite positions linearly at `rate` Hz.

    Raises:
        InputError: There is no such position, or there would be more than 10 million frames.
    """
    stamps, points, robot_poses = [], [], []
    ids: list[str] = []
    labels: list[str] = []
    for observation in observations:
        measured = observation
        if observation.observed is not None:
            measured = observation.take(np.flatnonzero(observation.observed).tolist())
        to_site = measured.to_site or IDENTITY
        stamps.append(measured.stamp)
        points.append(to_complex(to_site.apply(measured.positions)))
        ids.extend(measured.ids)
        labels.extend(measured.labels or [""] * len(measured.ids))
        if robot := measured.robot:
            x, y = to_site.apply(np.array(robot[:2]))
            robot_poses.append((measured.stamp, x, y, robot.yaw + to_site.yaw))
    all_points = np.concatenate([np.empty(0, complex), *points])
    rows = np.flatnonzero(np.isfinite(all_points))
    if not len(rows):
        raise InputError("cannot simulate a tracker: the recording has no positions")
    start = min(stamps)
    frame_count = (max(stamps) - start) * rate + 1
    if not frame_count <= _MAX_FRAMES:
        raise InputError(
            f"cannot simulate a tracker: {max(stamps) - start:g} s at rate {rate:g} exceeds the "
            f"limit of {_MAX_FRAMES:,} frames"
        )
    frame_stamps = start + np.arange(int(frame_count + _FRAME_EPSILON)) / rate
    clock = np.repeat((np.array(stamps) - start) * rate, [len(frame) for frame in points])
    numbers = {name: number for number, name in enumerate(dict.fromkeys(ids))}
    people = np.array([numbers[name] for name in ids])
    rows = rows[np.lexsort((clock[rows], people[rows]))]
    is_split = (np.diff(people[rows]) != 0) | (np.diff(clock[rows]) > _MAX_GAP * rate)

    tracks = []
    for group in sorted(np.split(rows, np.flatnonzero(is_split) + 1), key=lambda group: group[0]):
        first, last = clock[group[[0, -1]]]
        frames = np.arange(math.ceil(first - _FRAME_EPSILON), int(last + _FRAME_EPSILON) + 1)
        if len(frames):
            path = np.interp(frames, clock[group], all_points[group])
            tracks.append(TrueTrack(ids[group[0]], labels[group[0]], frames, path))
    if not robot_poses:
        return TrueTracks(frame_stamps, tracks, None)
    times, xs, ys, yaws = np.array(sorted(robot_poses)).T
    return TrueTracks(
        frame_stamps,
        tracks,
        (
            np.interp(frame_stamps, times, xs + 1j * ys),
            np.interp(frame_stamps, times, np.unwrap(yaws)),
        ),
    )
