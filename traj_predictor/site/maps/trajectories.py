"""Evenly resampled complete tracks. Map estimation needs no windows, so it scales to long data."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from traj_predictor.core.arrays import Floats, Ints, Mask, Strings
from traj_predictor.core.limits import MAX_COORDINATE
from traj_predictor.core.observation import Observation
from traj_predictor.core.planar import to_complex, to_xy
from traj_predictor.core.timing import StreamClock
from traj_predictor.core.windows import WindowSettings
from traj_predictor.tracks.people import JUMP_TOLERANCE_METRES

# Recordings are processed in chunks of this size. A track that spans two chunks is split.
_DETECTIONS_PER_CHUNK = 250_000


@dataclass(frozen=True)
class Trajectories:
    """Concatenated continuous tracks with one point per step."""

    points: Floats
    """(P, 2) positions in metres, in the map frame if the recording has one."""
    stamps: Floats
    labels: Strings
    numbers: Ints
    """(P,) ascending: the track that each point belongs to."""

    def take(self, rows: Mask) -> "Trajectories":
        return Trajectories(
            self.points[rows], self.stamps[rows], self.labels[rows], self.numbers[rows]
        )

    def get_track_slices(self) -> list[slice]:
        """Return the row slice of each track."""
        edges = np.flatnonzero(np.diff(self.numbers, prepend=-1, append=-1)).tolist()
        return list(map(slice, edges[:-1], edges[1:]))

    def extract_triplets(self) -> tuple[Floats, Strings]:
        """Return (M, 3, 2) consecutive point triplets and their labels."""
        middles = np.flatnonzero(self.numbers[2:] == self.numbers[:-2]) + 1
        return self.points[middles[:, None] + np.arange(-1, 2)], self.labels[middles]


def extract_trajectories(
    observations: Iterable[Observation], window: WindowSettings
) -> Iterator[Trajectories]:
    """Yield chunks of tracks, split at gaps, jumps above the speed limit and clock rewinds."""
    chunk: list[Observation] = []
    detection_count = 0
    clock = StreamClock()
    for observation in observations:
        clock.advance(observation.stamp)
        if len(observation.ids):
            chunk.append(observation)
            detection_count += len(observation.ids)
        if detection_count >= _DETECTIONS_PER_CHUNK:
            yield _resample(chunk, window, clock.scale_timeout(window.gap_limit))
            chunk, detection_count = [], 0
    if chunk:
        yield _resample(chunk, window, clock.scale_timeout(window.gap_limit))


def _resample(chunk: list[Observation], window: WindowSettings, gap_limit: float) -> Trajectories:
    stamps, ids, positions, labels = _collect_detections(chunk)
    points, elapsed = to_complex(positions), np.diff(stamps)
    is_start = np.ones(len(stamps), bool)
    is_start[1:] = (ids[1:] != ids[:-1]) | (elapsed < 0) | (elapsed > gap_limit)
    is_start[1:] |= np.abs(np.diff(points)) > JUMP_TOLERANCE_METRES + window.speed_limit * elapsed
    if not len(stamps):
        return Trajectories(positions, stamps, labels, ids)

    # Concatenate the tracks on one time axis, so that one call interpolates them all.
    clock = np.where(is_start, 1.0, np.append(0.0, elapsed)).cumsum()
    start_times, end_times = clock[is_start], clock[np.append(is_start[1:], True)]
    counts = ((end_times - start_times) / window.step + 1e-3).astype(np.int64) + 1
    numbers = np.arange(len(counts)).repeat(counts)
    ages = (np.arange(len(numbers)) - (counts.cumsum() - counts)[numbers]) * window.step
    times = np.minimum(start_times[numbers] + ages, end_times[numbers])
    return Trajectories(
        to_xy(np.interp(times, clock, points)),
        stamps[is_start][numbers] + ages,
        labels[clock.searchsorted(times, "right") - 1],
        numbers,
    )


def _collect_detections(chunk: list[Observation]) -> tuple[Floats, Ints, Floats, Strings]:
    """Return the valid detections, ordered by id and then by arrival."""
    sizes = [len(observation.ids) for observation in chunk]
    stamps = np.repeat([observation.stamp for observation in chunk], sizes)
    id_indices: dict[str, int] = {}
    ids = np.array([id_indices.setdefault(name, len(id_indices)) for o in chunk for name in o.ids])
    positions = np.concatenate(
        [
            observation.to_site.apply(observation.positions)
            if observation.to_site
            else observation.positions
            for observation in chunk
        ]
    )
    labels = np.array(
        [
            label
            for observation in chunk
            for label in observation.labels or [""] * len(observation.ids)
        ],
        object,
    )
    valid = np.isfinite(stamps) & (np.abs(positions) < MAX_COORDINATE).all(axis=1)
    if any(observation.observed is not None for observation in chunk):
        valid &= np.concatenate(
            [np.ones(len(o.ids), bool) if o.observed is None else o.observed for o in chunk]
        )
    has_site_pose = [observation.to_site is not None for observation in chunk]
    if any(has_site_pose):
        valid &= np.repeat(has_site_pose, sizes)
    rows = np.flatnonzero(valid)
    rows = rows[np.argsort(ids[rows], kind="stable")]
    return stamps[rows], ids[rows], positions[rows], labels[rows]
