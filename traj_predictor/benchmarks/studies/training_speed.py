"""The training speed of each kind with default settings, on simulated data."""

from collections.abc import Iterator
from dataclasses import dataclass

from traj_predictor.benchmarks.study import Study, StudySettings
from traj_predictor.benchmarks.timing import describe_hardware, select_clock
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.core.windows import Windows, WindowSettings
from traj_predictor.models.predictor import NeuralPredictor
from traj_predictor.models.registry import list_kinds, resolve_predictor_class
from traj_predictor.runtime.backend import ComputeSettings
from traj_predictor.simulation.workshop import WorkshopSettings, simulate
from traj_predictor.tracks.replay import cut_windows
from traj_predictor.training.job import TrainingSettings
from traj_predictor.training.train import train_model

# Enough for every stage of a kind to make all its validation checks.
_SHORT_STEPS = 30
_VALIDATION_FRACTION = 0.1
_MIN_SECONDS = 20


@dataclass(frozen=True)
class TrainingSpeedSettings(StudySettings, ComputeSettings):
    kind: tuple[str, ...] = setting((), "A kind to time; may be given many times. Default: all.")
    steps: int = setting(100, "Timed steps.", minimum=1, maximum=100_000)
    people: int = setting(10, "People in view.", minimum=1, maximum=300)
    duration: float = setting(600.0, "Simulated seconds.", minimum=_MIN_SECONDS, maximum=7200)


def run(settings: TrainingSpeedSettings) -> Iterator[Table]:
    validation_seconds = max(settings.duration * _VALIDATION_FRACTION, _MIN_SECONDS)
    train, validation = (
        cut_windows(
            simulate(WorkshopSettings(seconds, 5, settings.people, seed=seed)), WindowSettings()
        )
        for seed, seconds in enumerate((settings.duration, validation_seconds))
    )
    rows = []
    for kind in settings.kind or list_kinds():
        if not issubclass(resolve_predictor_class(kind), NeuralPredictor):
            rows.append(
                [kind, f"{_time_training(kind, train, validation, settings, 1):.1f}", "-", "-"]
            )
            continue
        _time_training(kind, validation, validation, settings, 1)  # Warms up imports and CUDA.
        short, long = (
            _time_training(kind, train, validation, settings, _SHORT_STEPS + extra_steps)
            for extra_steps in (0, settings.steps)
        )
        step = (long - short) / settings.steps
        fixed = short - _SHORT_STEPS * step
        rows.append([kind, f"{fixed:.1f}", f"{step * 1000:.1f}", f"{60 / step:,.0f}"])
    yield Table(
        f"Training on {len(train):,} windows, {settings.device}, {settings.threads} thread(s)",
        ["kind", "fixed seconds", "ms a step", "steps a minute"],
        rows,
        "A step's time is the difference between a long and a short run. The fixed part prepares "
        f"the data and validates; exporting is left out. {describe_hardware()}.",
    )


def _time_training(
    kind: str, train: Windows, validation: Windows, compute: ComputeSettings, steps: int
) -> float:
    clock = select_clock(compute.device, compute.threads)
    training = TrainingSettings(compute.device, compute.threads, steps=steps)
    start_time = clock()
    train_model(kind, train, validation, training=training)
    return clock() - start_time


STUDY = Study(TrainingSpeedSettings, run)
