"""Memory and latency over a long simulated run in which ids keep changing."""

import itertools
import math
import os
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from traj_predictor.benchmarks.study import Study, StudySettings
from traj_predictor.benchmarks.timing import describe_hardware
from traj_predictor.core.observation import Observation
from traj_predictor.core.pose import IDENTITY
from traj_predictor.core.progress import show_progress_bar
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.core.timing import is_due
from traj_predictor.pipeline import Pipeline, PipelineSettings
from traj_predictor.simulation.workshop import WorkshopSettings, simulate

_PERIODS = 6
_SCENE_SECONDS = 120
_MEAN_ID_LIFETIME = 20
_MISS_RATE = 0.02


@dataclass(frozen=True)
class SoakSettings(StudySettings, PipelineSettings):
    minutes: float = setting(60.0, "Simulated minutes.", minimum=0.1, maximum=100_000)
    people: int = setting(200, "People in view.", minimum=1, maximum=300)
    rate: float = setting(30.0, "Input rate, in Hz.", minimum=1, maximum=200)
    forecast_rate: float = setting(10.0, "Forecast rate, in Hz.", minimum=1, maximum=200)


def run(settings: SoakSettings) -> Iterator[Table]:
    pipeline = Pipeline.load(**PipelineSettings.from_known_keys(settings.as_dict()).as_dict())
    messages = _iter_observations(settings)
    count = math.ceil(settings.minutes * 60 * settings.rate / _PERIODS)
    rows, last = [], -math.inf
    # Preallocated and reused, so that measuring does not increase memory use.
    observe_times, forecast_times = np.full((2, count), np.nan)
    with show_progress_bar("Soaking") as report:
        for period in range(_PERIODS):
            forecast_times[:] = np.nan
            for index, message in enumerate(itertools.islice(messages, count)):
                start_time = time.process_time()
                pipeline.take_in(message)
                observed_time = time.process_time()
                observe_times[index] = observed_time - start_time
                if is_due(message.stamp, last, 1 / settings.forecast_rate):
                    last = message.stamp
                    pipeline.forecast()
                    forecast_times[index] = time.process_time() - observed_time
                    report((period + index / count) / _PERIODS, "")
            seconds = [np.median(observe_times), *np.nanpercentile(forecast_times, [50, 99])]
            rows.append(
                [
                    f"{settings.minutes * (period + 1) / _PERIODS:.3g}",
                    f"{pipeline.tracks.table.numbers.max(initial=-1) + 1:,}",
                    str(len(pipeline.tracks.table)),
                    f"{_get_resident_bytes() / 1e6:.1f}",
                    f"{sys.getallocatedblocks():,}",
                    *(f"{value * 1000:.2f}" for value in seconds),
                ]
            )
    yield Table(
        f"{settings.model}: {settings.people} simulated people at {settings.rate:g} Hz",
        [
            *("minute", "tracks begun", "tracks live", "resident MB", "Python objects"),
            *("intake ms", "forecast ms", "forecast p99 ms"),
        ],
        rows,
        f"Every message is observed, and {settings.modes} modes are forecast at "
        f"{settings.forecast_rate:g} Hz. An id lasts {_MEAN_ID_LIFETIME} s on average, and "
        f"{_MISS_RATE:.0%} of detections are missed. Times are CPU time. {describe_hardware()}.",
    )


def _iter_observations(settings: SoakSettings) -> Iterator[Observation]:
    """One scene played forwards and backwards in a loop, with id switches and missed detections."""
    duration = min(_SCENE_SECONDS, settings.minutes * 60)
    scene = list(simulate(WorkshopSettings(duration, settings.rate, settings.people)))
    rng, names = np.random.default_rng(0), map(str, itertools.count())
    ids = list(itertools.islice(names, settings.people))
    for frame, observation in enumerate(itertools.cycle(scene + scene[-2:0:-1])):
        renamed, missed = rng.random((2, settings.people))
        for row in np.flatnonzero(renamed < 1 / (_MEAN_ID_LIFETIME * settings.rate)):
            ids[row] = next(names)
        message = Observation(
            frame / settings.rate,
            ids,
            observation.positions,
            observation.labels,
            observation.actions,
            to_site=IDENTITY,
        )
        yield message.take(np.flatnonzero(missed >= _MISS_RATE).tolist())


def _get_resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


STUDY = Study(SoakSettings, run)
