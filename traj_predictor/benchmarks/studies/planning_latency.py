"""The latency of a cost grid and of a batch of collision risks, with all people near the robot."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from traj_predictor.benchmarks.study import Study, StudySettings
from traj_predictor.benchmarks.timing import (
    describe_hardware,
    measure_median_seconds,
    measure_unit_seconds,
)
from traj_predictor.core.forecast import Forecast
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.pipeline import Pipeline
from traj_predictor.planning.costmap import CostGridSettings, cost_grid
from traj_predictor.planning.risk import collision_risk

_MODES = (5, 20)
_GRIDS = ((200, 5), (200, 50), (1000, 50), (200, 500))
_BATCHES = ((100, 5), (1000, 20), (10_000, 20), (1000, 200))
_TIMES = np.arange(1, 31) * 0.1
_AGE = 0.05


@dataclass(frozen=True)
class PlanningLatencySettings(StudySettings):
    model: str = setting("general", "The model whose forecasts are used.")
    calls: int = setting(21, "Timed calls for each figure.", minimum=1, maximum=100_000)


def run(settings: PlanningLatencySettings) -> Iterator[Table]:
    pipeline, unit = Pipeline.load(settings.model), measure_unit_seconds()

    def measure_row(title: str, people: int, function: Callable[[Forecast], object]) -> list[str]:
        cells = [f"{title}, {people} people"]
        for modes in _MODES:
            call = functools.partial(function, _forecast_crowd(pipeline, people, modes))
            seconds = measure_median_seconds([call] * settings.calls)
            cells += [f"{seconds * 1000:.2f}", f"{seconds / unit:.3f}"]
        return cells

    rows = []
    for cells, people in _GRIDS:
        grid = CostGridSettings(costmap_size=cells * CostGridSettings.costmap_resolution)
        build_grid = functools.partial(cost_grid, robot=np.zeros(2), settings=grid, age=_AGE)
        rows.append(measure_row(f"grid of {cells:,} x {cells:,}", people, build_grid))
    for candidates, people in _BATCHES:
        paths = np.random.default_rng(0).uniform(-1.5, 1.5, (candidates, 1, 2)) * _TIMES[:, None]
        compute_risk = functools.partial(
            collision_risk, paths=paths, times=_TIMES, robot_radius=0.3
        )
        rows.append(
            measure_row(f"risk of {candidates:,} paths x {len(_TIMES)} steps", people, compute_risk)
        )
    yield Table(
        "Median CPU time of one call",
        ["", *(f"{modes} modes: {measure}" for modes in _MODES for measure in ("ms", "units"))],
        rows,
        f"The unit took {unit * 1000:.1f} ms. {describe_hardware()}.",
    )


def _forecast_crowd(pipeline: Pipeline, people: int, modes: int) -> Forecast:
    """A forecast of people with random velocities in the 10 m square around the robot."""
    random, window = np.random.default_rng(0), pipeline.tracks.settings
    positions, velocities = random.uniform(-5, 5, (people, 2)), random.normal(0, 0.7, (people, 2))
    pipeline.reset()
    for stamp in np.arange(1 - window.history, 1) * window.step:
        pipeline.observe(stamp, list(map(str, range(people))), positions + stamp * velocities)
    return pipeline.forecast(modes=modes)


STUDY = Study(PlanningLatencySettings, run)
