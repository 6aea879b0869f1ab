"""The real-time factor of `evaluate` on a 30 Hz bag of simulated people."""

import functools
import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from traj_predictor.benchmarks.study import Study
from traj_predictor.benchmarks.timing import (
    SpeedSettings,
    describe_hardware,
    format_crowd_size,
    measure_cpu_seconds,
)
from traj_predictor.core.observation import Observation, Recording
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.evaluation.replayed import compare
from traj_predictor.io.recordings import open_recording, write_recording
from traj_predictor.models.registry import find_model
from traj_predictor.simulation.workshop import WorkshopSettings, simulate

_RATE = 30
_REFERENCE_PEOPLE = 10
_MIN_SECONDS = 10
_WORKSHOP_PEOPLE = 200
_WORKSHOP_SPACING = 100.0


@dataclass(frozen=True)
class ReplaySettings(SpeedSettings):
    duration: float = setting(
        60.0,
        f"Seconds in a bag. Over {_REFERENCE_PEOPLE} people, it shrinks down to {_MIN_SECONDS}.",
        minimum=_MIN_SECONDS,
        maximum=7200,
    )


def run(settings: ReplaySettings) -> Iterator[Table]:
    rows, columns = {name: [name] for name in settings.list_models()}, ["model"]
    for name in rows:
        compare({name: find_model(name)}, [[]])  # Excludes imports from the timing.
    for people in settings.parse_crowd_sizes():
        duration = max(settings.duration * min(_REFERENCE_PEOPLE / people, 1), _MIN_SECONDS)
        columns.append(f"{format_crowd_size(people)}, {duration:g} s")
        with tempfile.TemporaryDirectory() as directory:
            bag = Path(directory) / "workshop.mcap"
            write_recording(_simulate_crowd(people, duration), bag)
            for name, row in rows.items():
                real_time_factor = duration / measure_cpu_seconds(
                    functools.partial(_evaluate, bag, name)
                )
                row.append(f"{real_time_factor:.{0 if real_time_factor > 10 else 1}f}")
    yield Table(
        f"Times real time of evaluate, with its baselines, on a {_RATE} Hz bag",
        columns,
        list(rows.values()),
        f"CPU time of loading, reading and scoring, without imports. {describe_hardware()}.",
    )


def _simulate_crowd(people: int, duration: float) -> Recording:
    """Large crowds are tiled copies of one workshop."""
    workshop = simulate(WorkshopSettings(duration, _RATE, min(people, _WORKSHOP_PEOPLE)))
    copies = math.ceil(people / _WORKSHOP_PEOPLE)
    if copies == 1:
        return workshop
    shifts = np.arange(copies)[:, None, None] * (_WORKSHOP_SPACING, 0)
    ids = list(map(str, range(people)))

    def tile(observation: Observation) -> Observation:
        labels, actions = (
            [*(names or ())] * copies for names in (observation.labels, observation.actions)
        )
        positions = (observation.positions + shifts).reshape(-1, 2)[:people]
        return Observation(
            observation.stamp,
            ids,
            positions,
            labels[:people],
            actions[:people],
            to_site=observation.to_site,
        )

    return Recording.from_observations(workshop.name, map(tile, workshop))


def _evaluate(bag: Path, name: str) -> None:
    compare({name: find_model(name)}, [open_recording(bag)], tuned_baselines=True)


STUDY = Study(ReplaySettings, run)
