"""The time of one whole `Pipeline.update`, for crowds of each size.

Crowds are real (UCY's students) where the data is given, and simulated otherwise.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from traj_predictor.benchmarks.study import Study
from traj_predictor.benchmarks.timing import (
    SpeedSettings,
    describe_hardware,
    measure_unit_seconds,
    select_clock,
)
from traj_predictor.core.arrays import Floats
from traj_predictor.core.errors import SetupError
from traj_predictor.core.limits import MAX_MODES
from traj_predictor.core.pose import IDENTITY
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.core.windows import WindowSettings
from traj_predictor.io.recordings import open_recording
from traj_predictor.pipeline import Pipeline
from traj_predictor.runtime.backend import ComputeSettings
from traj_predictor.simulation.workshop import WorkshopSettings, layout_of, simulate
from traj_predictor.tracks.neighbours import get_scene_slices
from traj_predictor.tracks.replay import cut_windows

_SCENE_PEOPLE = 50
_WORKSHOP = WorkshopSettings(people=_SCENE_PEOPLE)
_SCENE_SPACING = 25.0
_ID_CHURN_RATE = 0.02
_WARM_UP_CALLS, _MIN_CALLS = 12, 3


@dataclass(frozen=True)
class LatencySettings(SpeedSettings, ComputeSettings):
    modes: int = setting(20, "Ranked paths for each person.", minimum=1, maximum=MAX_MODES)
    calls: int = setting(240, "Timed updates for each crowd.", minimum=1, maximum=100_000)
    walls: bool = setting(False, "Use the simulated workshop, and clip the paths at its walls.")
    seconds: float = setting(
        2.0, "The time budget for each crowd's updates, in seconds.", minimum=0
    )

    @property
    def has_data(self) -> bool:
        return bool(self.data_root) and not self.walls


def run(settings: LatencySettings) -> Iterator[Table]:
    crowd_sizes = settings.parse_crowd_sizes()
    compute = ComputeSettings.from_known_keys(settings.as_dict()).as_dict()
    pipelines = {
        name: Pipeline.load(name, modes=settings.modes, **compute)
        for name in settings.list_models()
    }
    rows, units = [], []
    for name, pipeline in pipelines.items():
        scenes = _load_scenes(settings, pipeline.tracks.settings)
        if settings.walls:
            pipeline.set_map(layout_of(_WORKSHOP).occupancy)
        units.append(_try_measure_unit())
        for people in crowd_sizes:
            stable, churning = (
                _collect_timings(_time_updates(pipeline, scenes, people, churn), settings)
                for churn in (0, _ID_CHURN_RATE)
            )
            median_units = _format_units(np.median(stable), units[-1])
            others = (np.mean(stable), *np.percentile(churning, [50, 99]))
            rows.append(
                [
                    *(name, _get_device(pipeline), f"{people:,}"),
                    *(str(len(stable)), f"{np.median(stable) * 1000:.3f}", median_units),
                    *(f"{seconds * 1000:.3f}" for seconds in others),
                ]
            )

    unit = np.median(units)
    unit_note = "needs torch" if math.isnan(unit) else f"took {unit * 1000:.1f} ms"
    yield Table(
        f"Pipeline.update, {settings.modes} modes, {settings.threads} thread(s)"
        + ", with walls" * settings.walls,
        [
            *("model", "device", "people", "calls", "median ms", "units", "mean ms"),
            *("churning: median ms", "churning: p99 ms"),
        ],
        rows,
        f"{'Real' if settings.has_data else 'Simulated'} crowds, one update per model step, site "
        f"memory on. Churning: labels too, and {_ID_CHURN_RATE:.0%} of ids new at each update. "
        f"The unit {unit_note}. {describe_hardware()}.",
    )


def _load_scenes(settings: LatencySettings, window: WindowSettings) -> list[Floats]:
    """(people, steps, 2) sequences in which every person of a crowd is tracked."""
    if settings.has_data:
        recording = open_recording(
            settings.get_dataset_directory("eth_ucy") / "univ/test/students001.txt"
        )
    else:
        duration = 4 * (window.history + window.horizon) * window.step
        recording = simulate(replace(_WORKSHOP, duration=max(duration, 1)))
    windows = cut_windows(recording, window)
    windows = windows.take(windows.complete)
    paths = np.concatenate([windows.history, windows.truth], axis=1)
    scenes = [paths[rows][:_SCENE_PEOPLE] for rows in get_scene_slices(windows)]
    largest = max(map(len, scenes))
    return [scene for scene in scenes if len(scene) == largest]


def _collect_timings(updates: Iterator[float], settings: LatencySettings) -> list[float]:
    def collect(max_calls: int, budget: float, min_calls: int) -> list[float]:
        seconds: list[float] = []
        while len(seconds) < max_calls and (budget > 0 or len(seconds) < min_calls):
            seconds.append(next(updates))
            budget -= seconds[-1]
        return seconds

    collect(_WARM_UP_CALLS, settings.seconds / 4, 1)
    return collect(settings.calls, settings.seconds, _MIN_CALLS)


def _time_updates(
    pipeline: Pipeline, scenes: list[Floats], people: int, churn: float
) -> Iterator[float]:
    """The duration of each update after a full history. Large crowds are tiled scenes."""
    window, rng = pipeline.tracks.settings, np.random.default_rng(0)
    clock = select_clock(_get_device(pipeline), pipeline.settings.threads)
    names = map(str, itertools.count())
    labels = ["person"] * people if churn else None
    spacing = np.array([_SCENE_SPACING, 0])
    while True:
        scene_indices = rng.integers(len(scenes), size=math.ceil(people / len(scenes[0])))
        tiles = [rng.permutation(scenes[n]) + spacing * i for i, n in enumerate(scene_indices)]
        ids = list(itertools.islice(names, people))
        # Stamps keep increasing, so that periodic work is still triggered.
        start = max(pipeline.tracks.stamp, 0) + window.step
        pipeline.reset()
        for step, positions in enumerate(np.concatenate(tiles)[:people].swapaxes(0, 1).copy()):
            for row in np.flatnonzero(rng.random(people) < churn):
                ids[row] = next(names)
            stamp = start + step * window.step
            if step < window.history:
                pipeline.observe(stamp, ids, positions, labels, to_site=IDENTITY)
                continue
            start_time = clock()
            pipeline.update(stamp, ids, positions, labels, to_site=IDENTITY)
            yield clock() - start_time


def _get_device(pipeline: Pipeline) -> str:
    return "cuda" if pipeline.predictor.on_gpu else "cpu"


def _try_measure_unit() -> float:
    try:
        return measure_unit_seconds()
    except SetupError:
        return math.nan


def _format_units(seconds: float, unit: float) -> str:
    return "-" if math.isnan(unit) else f"{seconds / unit:.4f}"


STUDY = Study(LatencySettings, run)
