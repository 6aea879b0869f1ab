"""A replayed crowd: ground-truth positions and simulated tracker observations."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from traj_predictor.core.arrays import Floats, Ints, Mask
from traj_predictor.core.observation import Observation, Recording
from traj_predictor.core.planar import Points, to_complex, to_xy

FRAME_SECONDS = 0.4
# A contact with a younger track is unavoidable, so it does not count as a collision.
MIN_TRACK_AGE_FRAMES = 5
# A longer step is an identity switch in the recording.
_MAX_STEP_METRES = 5 * FRAME_SECONDS


@dataclass(frozen=True, eq=False)
class Crowd:
    name: str
    positions: Points
    """(frames, people), NaN where a person is not recorded. Motion between frames is linear."""
    continuous: Mask
    """(frames, people) whether a track continues to the next frame without a jump."""
    established: Mask
    """The subset of `continuous` that has been continuous for MIN_TRACK_AGE_FRAMES."""

    def make_rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng(zlib.crc32(f"{self.name} {purpose}".encode()))

    def get_present_indices(self, frame: int) -> Ints:
        return np.flatnonzero(np.isfinite(self.positions[frame]))

    def iter_observations(self, noise: float) -> Iterator[Observation]:
        """One observation per frame, with Gaussian noise and without labels."""
        random = self.make_rng("noise")
        for frame, true_positions in enumerate(self.positions):
            people = self.get_present_indices(frame)
            positions = to_xy(true_positions[people]) + random.normal(0, noise, (len(people), 2))
            yield Observation(frame * FRAME_SECONDS, list(map(str, people)), positions)

    def compute_distances(self, frame: int, paths: Points) -> tuple[Ints, Floats]:
        """The continuous tracks, and each one's minimum distance to (R, S) paths in this frame."""
        people = np.flatnonzero(self.continuous[frame])
        start, end = self.positions[frame : frame + 2, people]
        fractions = np.linspace(0, 1, paths.shape[1])[:, None]
        gaps = paths[..., None] - (start + fractions * (end - start))
        before, change = gaps[:, :-1], np.diff(gaps, axis=1)
        nearest = (-(before * change.conj()).real / (np.abs(change) ** 2 + 1e-12)).clip(0, 1)
        return people, np.abs(before + nearest * change).min(axis=1)


def build_crowd(recording: Recording) -> Crowd:
    tracks: dict[str, list[tuple[float, complex]]] = {}
    for observation in recording:
        for name, position in zip(observation.ids, to_complex(observation.positions), strict=True):
            tracks.setdefault(name, []).append((observation.stamp, position))
    first = min(track[0][0] for track in tracks.values())
    last = max(track[-1][0] for track in tracks.values())
    frames = np.arange(first, last + 1e-3, FRAME_SECONDS)
    positions = np.stack([_resample_track(track, frames) for track in tracks.values()], axis=1)

    continuous = np.zeros(positions.shape, bool)
    continuous[:-1] = np.abs(np.diff(positions, axis=0)) < _MAX_STEP_METRES
    established = np.all(
        [np.roll(continuous, age, axis=0) for age in range(MIN_TRACK_AGE_FRAMES + 1)], axis=0
    )
    return Crowd(recording.name, positions, continuous, established)


def _resample_track(track: list[tuple[float, complex]], frames: Floats) -> Points:
    stamps, points = map(np.array, zip(*track, strict=True))
    before, after = (
        np.searchsorted(stamps, frames + 1e-3) - 1,
        np.searchsorted(stamps, frames - 1e-3),
    )
    inside = (before >= 0) & (after < len(stamps))
    gaps = stamps.take(after, mode="clip") - stamps[before]
    positions: Points = np.interp(frames, stamps, points)
    positions[~(inside & (gaps < FRAME_SECONDS + 1e-3))] = np.nan
    return positions
