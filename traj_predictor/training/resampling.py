"""Time-rescaled copies of training recordings, and their site-memory features."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from traj_predictor.core.arrays import Floats
from traj_predictor.core.observation import Observation
from traj_predictor.core.planar import Points, to_complex
from traj_predictor.core.windows import Windows, WindowSettings
from traj_predictor.site.examples import ExampleMemory, Examples
from traj_predictor.site.memory import FEATURE_SHAPE, SiteMemory
from traj_predictor.tracks.neighbours import get_scene_slices
from traj_predictor.tracks.replay import cut_windows
from traj_predictor.tracks.tracks import ROBOT_ID, Tracks

# Recordings whose visit counts are more similar than this are treated as the same site.
_MIN_SITE_SIMILARITY = 0.3
_ROWS_PER_SOURCE_SAMPLE = 400
_MAX_SOURCE_RECORDINGS = 8


class MemoryFeatures(NamedTuple):
    """The site-memory input of each row."""

    same_recording: Points
    """Accumulated causally from the row's own recording, as on a robot."""
    other_recordings: Points
    """Accumulated from a random subset of the other recordings of the same site."""
    recording_counts: Floats
    """The number of recordings of the row's site."""
    examples: Examples | None = None
    """Retrieved causally from the row's own recording."""


def split_by_recording(windows: Windows) -> Iterator[Windows]:
    for recording in np.unique(windows.recordings):
        yield windows.take(windows.recordings == recording)


def rescale_time(recording: Windows, window: WindowSettings, speed_factor: float) -> Windows:
    """Extract windows from the tracks sped up by `speed_factor`, or reversed if it is negative."""
    unsmoothed = dataclasses.replace(
        window, smoothing=0, speed_limit=window.speed_limit * abs(speed_factor)
    )
    people = recording.take(recording.ids != ROBOT_ID)
    rescaled = cut_windows(_iter_observations(people, speed_factor), unsmoothed, interval=0)
    if occupancy := recording.maps.get(int(recording.recordings[0])):
        rescaled.maps = {0: occupancy}
    return rescaled


def is_continuous(windows: Windows) -> bool:
    """Return whether any track spans several rows. Pre-cut paths have one row each."""
    return len(np.unique(windows.tracks)) < len(windows)


def extend_futures(windows: Windows, step_count: int) -> Points:
    """Return (N, step_count) positions after the horizon, or NaN past the end of a track."""
    positions = to_complex(windows.positions)
    seconds = (windows.truth.shape[1] + np.arange(1, step_count + 1)) * windows.step
    extension = np.full((len(windows), step_count), np.nan, complex)
    order = np.lexsort([windows.stamps, windows.tracks])
    for rows in np.split(order, np.flatnonzero(np.diff(windows.tracks[order])) + 1):
        stamps = windows.stamps[rows]
        if len(rows) > 1:
            times = stamps[:, None] + seconds - 1e-6
            extension[rows] = np.interp(times, stamps, positions[rows], right=np.nan)
    return extension


def compute_memory_features(
    windows: Windows, window: WindowSettings, *, with_examples: bool
) -> MemoryFeatures:
    examples = Examples.create_empty(len(windows)) if with_examples else None
    example_memory = ExampleMemory(window.step, window.horizon)
    history = to_complex(windows.history)
    same_recording = np.zeros((len(windows), *FEATURE_SHAPE), np.complex64)
    other_recordings = same_recording.copy()
    rows = [np.flatnonzero(windows.recordings == index) for index in np.unique(windows.recordings)]
    memories = [SiteMemory(window) for _ in rows]
    for recording, memory in zip(rows, memories, strict=True):
        part = windows.take(recording)
        tracks = Tracks(window, steps=memory.history_steps)
        example_memory.clear()
        robot_tracks = np.unique(part.tracks[part.ids == ROBOT_ID])
        for scene, observation in zip(
            get_scene_slices(part), _iter_observations(part, 1), strict=True
        ):
            tracks.observe(observation)
            long_windows = tracks.windows(memory.history_steps)
            numbers = long_windows.ids.astype(int)
            people = long_windows.visible & (numbers[:, None] != robot_tracks).all(axis=1)
            long_history = to_complex(long_windows.history)[people]
            step_counts, scene_rows = long_windows.observed_step_count[people], recording[scene]
            memory.accumulate(long_history, step_counts)
            same_recording[scene_rows] = memory.query(history[scene_rows])
            if examples:
                example_memory.add(long_history, step_counts, numbers[people], observation.stamp)
                retrieved = example_memory.retrieve(history[scene_rows], windows.tracks[scene_rows])
                examples.vectors[scene_rows], examples.flags[scene_rows] = retrieved

    rng = np.random.default_rng(0)
    recording_counts = np.ones(len(windows))
    for recording, memory in zip(rows, memories, strict=True):
        others = [other for other in memories if other is not memory]
        similarities = np.array([_compute_site_similarity(memory, other) for other in others])
        same_site = np.flatnonzero(similarities > _MIN_SITE_SIMILARITY)
        recording_counts[recording] += len(same_site)
        if not len(same_site):
            continue
        # A robot's own history mostly matches the current layout, so prefer similar recordings.
        probabilities = similarities[same_site] ** 8 / np.sum(similarities[same_site] ** 8)
        for chunk in np.array_split(recording, len(recording) // _ROWS_PER_SOURCE_SAMPLE + 1):
            count = min(len(same_site), int(_MAX_SOURCE_RECORDINGS ** rng.uniform(0, 1.05)))
            for source in rng.choice(same_site, count, replace=False, p=probabilities):
                other_recordings[chunk] += others[source].query(history[chunk])
    return MemoryFeatures(same_recording, other_recordings, recording_counts, examples)


def _compute_site_similarity(first: SiteMemory, second: SiteMemory) -> float:
    visits, other = first.counts.sums[:, 0], second.counts.get_sums(first.counts.keys)[:, 0]
    total = np.sqrt(visits.sum() * second.counts.sums[:, 0].sum())
    return float(np.sqrt(visits * other).sum() / total) if total else 0.0


def _iter_observations(recording: Windows, speed_factor: float) -> Iterator[Observation]:
    scenes = get_scene_slices(recording)
    for scene in scenes if speed_factor > 0 else reversed(scenes):
        yield Observation(
            float(recording.stamps[scene].max()) / speed_factor,
            recording.tracks[scene].astype(str).tolist(),
            recording.positions[scene],
        )
