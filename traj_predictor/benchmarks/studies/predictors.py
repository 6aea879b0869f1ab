"""Every predictor on THÖR-MAGNI's test day, in one table: errors, calibration, latency and size.

Each run is replayed whole through the pipeline, but forecast only every few seconds.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from traj_predictor.benchmarks.cache import get_or_compute
from traj_predictor.benchmarks.splits import list_magni_runs, load_magni_runs_with_maps
from traj_predictor.benchmarks.studies import latency
from traj_predictor.benchmarks.study import Study, StudySettings
from traj_predictor.benchmarks.timing import describe_hardware
from traj_predictor.core.arrays import Floats
from traj_predictor.core.forecast import Forecast
from traj_predictor.core.grid import Grid
from traj_predictor.core.mixture import COVERAGE_LEVEL, compute_credible_levels
from traj_predictor.core.observation import Recording
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.evaluation.metrics import compute_min_ade_fde, compute_nll
from traj_predictor.evaluation.replayed import BASELINES
from traj_predictor.models.registry import find_model, list_model_names, list_shipped_models
from traj_predictor.pipeline import Pipeline
from traj_predictor.tracks.replay import replay

_MODES = (1, 5, 20)
_CROWD_SIZE = "10"
_COLUMNS = [
    *("Model", "One path", "Best of 5", "Best of 20", "NLL", "In 90% region"),
    *(f"Units, {_CROWD_SIZE} people", "MB"),
]


@dataclass(frozen=True)
class PredictorsSettings(StudySettings):
    model: tuple[str, ...] = setting((), "A model to score; may be given many times. Default: all.")
    interval: float = setting(4.0, "Seconds between forecasts.", minimum=0, maximum=60)
    walls: bool = setting(True, "Give each run's map to every model except the baselines.")


def run(settings: PredictorsSettings) -> Iterator[Table]:
    paths = list_magni_runs(settings, "test")
    runs = load_magni_runs_with_maps(settings, "test")
    rows = []
    for name in settings.model or list_model_names():
        file = list_shipped_models().get(name, Path(name).expanduser())
        has_walls = settings.walls and name not in BASELINES
        cases = [(run, run.occupancy if has_walls else None) for run in runs]
        key = ["predictors", find_model(name), settings.interval, paths, [g for _, g in cases]]
        compute = functools.partial(_compute_mean_metrics, name, cases, settings.interval)
        windows, *metrics = get_or_compute(settings, key, compute)
        errors = [f"{metrics[2 * n]:.3f}/{metrics[2 * n + 1]:.3f}" for n in range(len(_MODES))]
        size = f"{file.stat().st_size / 1e6:.2f}" if file.is_file() else "-"
        rows.append(
            [
                name,
                *errors,
                f"{metrics[-2]:.2f}",
                f"{metrics[-1]:.1%}",
                _measure_latency_units(name, settings),
                size,
            ]
        )
    note = (
        f"{windows:,.0f} complete windows of {len(runs)} runs. NLL and coverage are those of "
        f"{_MODES[1]} modes, and latency that of {_MODES[2]}. {describe_hardware()}."
    )
    yield Table("THÖR-MAGNI test day: ADE/FDE in metres", _COLUMNS, rows, note)


def _compute_mean_metrics(
    name: str, runs: Sequence[tuple[Recording, Grid | None]], interval: float
) -> list[float]:
    """The number of windows, ADE and FDE for each of `_MODES`, NLL and coverage."""
    metrics = np.hstack(
        [frame for run in runs for frame in _iter_frame_metrics(name, *run, interval)]
    )
    return [metrics.shape[1], *metrics.mean(axis=1).tolist()]


def _iter_frame_metrics(
    name: str, recording: Recording, occupancy: Grid | None, interval: float
) -> Iterator[Floats]:
    pipeline = Pipeline.load(name)
    pipeline.set_map(occupancy)

    def forecast_all() -> list[Forecast]:
        return [pipeline.forecast(modes=modes) for modes in _MODES]

    for windows, results in replay(
        recording, pipeline.tracks, pipeline.take_in, forecast_all, interval
    ):
        scored = windows.take(windows.complete)
        if len(scored):
            rows = np.array([results[0].ids.index(person) for person in scored.ids])
            errors = [
                compute_min_ade_fde(forecast.paths[rows], scored.truth) for forecast in results
            ]
            forecast_5 = results[1].take(rows)
            mixture = (
                forecast_5.paths,
                forecast_5.probabilities,
                forecast_5.covariances,
                scored.truth,
            )
            by_step = (
                compute_nll(*mixture),
                compute_credible_levels(*mixture) < COVERAGE_LEVEL,
            )
            yield np.vstack([*errors, np.mean(by_step, axis=2)])


def _measure_latency_units(name: str, settings: PredictorsSettings) -> str:
    latency_settings = latency.LatencySettings(
        data=settings.data, model=(name,), people=(_CROWD_SIZE,), calls=40
    )
    table = next(latency.run(latency_settings))
    return table.rows[0][list(table.columns).index("units")]


STUDY = Study(PredictorsSettings, run)
