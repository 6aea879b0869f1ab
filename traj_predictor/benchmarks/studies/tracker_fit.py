"""The tracker model's noise and track lengths, beside those of two real lidar trackers.

The model is applied to the validation recordings of THÖR-MAGNI and ATC. Its options are those of
this command, so that other values can be compared with the real trackers.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from traj_predictor.benchmarks.sites import load_site
from traj_predictor.benchmarks.study import Study, StudySettings
from traj_predictor.core.observation import Recording
from traj_predictor.core.planar import to_complex
from traj_predictor.core.table import Table
from traj_predictor.io.recordings import open_recording
from traj_predictor.io.settings import InputSettings
from traj_predictor.simulation.tracker import TrackerSettings, simulate_tracker

_LAGS = (0.1, 0.2, 0.4, 0.8)
_MIN_MOVING_DISTANCE = 1.0
_TIME_EPSILON = 0.02
_COLUMNS = (
    "Tracker",
    "Tracks",
    *(f"Residual at {lag} s (cm)" for lag in _LAGS),
    "Moving tracks: 25% / 50% / 75% (s)",
    "Static tracks",
    "Their 25% / 50% / 75% (s)",
    "Their detections",
)


@dataclass(frozen=True)
class TrackerFitSettings(TrackerSettings, StudySettings):
    pass


def run(settings: TrackerFitSettings) -> Iterator[Table]:
    snu = sorted(settings.get_dataset_directory("snu_asri").glob("train_*"))
    strands = open_recording(
        settings.get_dataset_directory("strands_bag") / "people_tracker.bag",
        InputSettings(topic="/people_tracker/positions", fields=("items=poses,position=position",)),
    )
    rows = [
        ["SNU-ASRI, real", *summarize_tracks(map(open_recording, snu))],
        ["STRANDS, real", *summarize_tracks([strands])],
    ]
    for site in ("THÖR-MAGNI", "ATC"):
        recordings = load_site(settings, site, "validation")
        tracked = (simulate_tracker(recording, settings).recording for recording in recordings)
        rows.append([f"{site}, simulated", *summarize_tracks(tracked)])
        rows.append([f"{site}, true", *summarize_tracks(recordings)])
    yield Table("Real and simulated tracker output", _COLUMNS, rows)


def summarize_tracks(recordings: Iterable[Recording]) -> list[str]:
    """Return the table cells for `recordings`.

    A track is moving if it gets 1 m from its start. The residual at a lag is the median distance
    of a moving track's position from the midpoint of its positions that lag earlier and later.
    """
    samples = defaultdict(list)
    for index, recording in enumerate(recordings):
        for observation in recording:
            for name, point in zip(observation.ids, to_complex(observation.positions), strict=True):
                samples[index, name].append((observation.stamp, point))
    durations, is_moving, residuals = [], [], defaultdict(list)
    for track in samples.values():
        times, points = (np.array(column) for column in zip(*track, strict=True))
        durations.append(times[-1] - times[0])
        is_moving.append(np.abs(points - points[0]).max() >= _MIN_MOVING_DISTANCE)
        for lag in _LAGS if is_moving[-1] else ():
            queries = times + np.array([[-lag], [lag]])
            # Interpolating across a gap would hide the noise.
            nearest = np.searchsorted(times, queries - _TIME_EPSILON).clip(max=len(times) - 1)
            is_sampled = (np.abs(times[nearest] - queries) <= _TIME_EPSILON).all(axis=0)
            midpoints = np.interp(queries, times, points).mean(axis=0)
            residuals[lag].extend(np.abs(points - midpoints)[is_sampled])
    moving, seconds = np.array(is_moving), np.array(durations)
    static_count = sum(map(len, itertools.compress(samples.values(), ~moving)))
    return [
        str(len(samples)),
        *(f"{100 * np.median(residuals[lag]):.1f}" if residuals[lag] else "" for lag in _LAGS),
        _format_quartiles(seconds[moving].tolist()),
        f"{1 - moving.mean():.0%}",
        _format_quartiles(seconds[~moving].tolist()),
        f"{static_count / sum(map(len, samples.values())):.0%}",
    ]


def _format_quartiles(values: list[float]) -> str:
    quartiles: list[float] = np.percentile(values, [25, 50, 75]).tolist() if values else []
    return " / ".join(f"{value:.1f}" for value in quartiles)


STUDY = Study(TrackerFitSettings, run)
