"""Training runs and best-of-K metrics for the studies of SMEMO, DAG-Net and MG-GAN."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from traj_predictor.benchmarks.cache import get_or_train_model, hash_key
from traj_predictor.benchmarks.splits import ETH_UCY_TEST_WINDOW_COUNTS, load_fold_windows
from traj_predictor.benchmarks.study import (
    ParallelStudySettings,
    TrainingStudySettings,
    map_jobs,
    validate_choices,
)
from traj_predictor.core.arrays import Floats, Ints, Mask
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.core.windows import Windows
from traj_predictor.evaluation.batch_inference import predict_raw_samples
from traj_predictor.evaluation.metrics import compute_displacement_errors, select_best_joint_mode
from traj_predictor.io.ros_map import read_ros_map
from traj_predictor.models.registry import find_model, load_predictor, resolve_predictor_class
from traj_predictor.runtime.model_file import Model
from traj_predictor.training.job import TrainingSettings
from traj_predictor.training.train import train_model

SAMPLE_COUNT = 20

ScoringFunction = Callable[[Floats, Windows], Mapping[str, Floats]]
"""Maps the `compute_sample_errors` of complete windows, and the windows, to named ADE and FDE."""


class TrainingRun(NamedTuple):
    """One model to train."""

    kind: str
    train: Windows
    validation: Windows
    model_settings: Mapping[str, Any]
    seed_offset: int = 0
    """Added to the study's seed."""


@dataclass(frozen=True)
class RunSettings(ParallelStudySettings, TrainingStudySettings):
    steps: int = setting(2000, "Training steps of each run.", minimum=1)
    seed: int = setting(0, "The training seed.", minimum=0, maximum=2**31)
    set: tuple[str, ...] = setting((), "NAME=VALUE: a setting of every model that is trained.")

    @property
    def training_note(self) -> str:
        changes = "".join(f", {change}" for change in self.set)
        return f"{self.steps:,} training steps a run, seed {self.seed}{changes}."

    def apply_overrides(self, **defaults: Any) -> dict[str, Any]:
        """The study's model settings `defaults`, overridden by --set."""
        return defaults | dict(change.partition("=")[::2] for change in self.set)


@dataclass(frozen=True)
class MultiSeedSettings(RunSettings):
    seeds: int = setting(1, "Runs of each model on simulated data, to average.", minimum=1)


@dataclass(frozen=True)
class FoldSettings(RunSettings):
    folds: tuple[str, ...] = setting(
        tuple(ETH_UCY_TEST_WINDOW_COUNTS), "The scenes to leave out in turn."
    )

    @property
    def selected_folds(self) -> Sequence[str]:
        return validate_choices("folds", self.folds, ETH_UCY_TEST_WINDOW_COUNTS)


def train_runs(settings: RunSettings, runs: Sequence[TrainingRun]) -> list[Model]:
    """The model of each run, from the cache if possible. Interrupted training resumes."""
    return list(map_jobs(settings, functools.partial(_get_model, settings), runs))


def train_runs_by_seed(
    settings: MultiSeedSettings, runs: Sequence[TrainingRun]
) -> list[list[Model]]:
    """For each run, its model for each seed."""
    count = settings.seeds
    seeded = [run._replace(seed_offset=offset) for run in runs for offset in range(count)]
    models = train_runs(settings, seeded)
    return [models[start : start + count] for start in range(0, len(models), count)]


def make_fold_run(
    settings: FoldSettings, kind: str, fold: str, model_settings: Mapping[str, Any]
) -> TrainingRun:
    directory = settings.get_dataset_directory("eth_ucy")
    train, validation = (load_fold_windows(directory, fold, part) for part in ("train", "val"))
    return TrainingRun(kind, train, validation, model_settings)


def replace_model_settings(model: Model, **changes: Any) -> Model:
    """The same weights with other sampling settings. The model must not be exported."""
    card = dataclasses.replace(model.card, settings={**model.card.settings, **changes})
    return dataclasses.replace(model, card=card)


def mask_multi_person_scenes(windows: Windows) -> Mask:
    """Mask the complete windows whose scene has at least one other complete window."""
    complete = windows.complete
    mask: Mask = complete & (np.bincount(windows.scenes, complete)[windows.scenes] > 1)
    return mask


def compute_sample_errors(model: Model, windows: Windows, rows: Mask) -> Floats:
    """(2, N, S) ADE and FDE of each of the method's raw samples."""
    paths = predict_raw_samples(load_predictor(model), windows, SAMPLE_COUNT, rows).paths
    errors = compute_displacement_errors(paths, windows.truth[rows])
    return np.stack([errors.mean(axis=2), errors[..., -1]])


def compute_min_by_person(errors: Floats) -> Floats:
    best: Floats = errors.min(axis=2).mean(axis=1)
    return best


def compute_min_by_scene(errors: Floats, scenes: Ints) -> Floats:
    return np.array([select_best_joint_mode(metric, scenes).mean() for metric in errors])


def format_metrics(errors: Floats, digits: int = 3) -> str:
    return "/".join(f"{error:.{digits}f}" for error in errors)


def build_fold_table(
    settings: FoldSettings,
    title: str,
    kind: str,
    model_settings: Mapping[str, Any],
    scoring: ScoringFunction,
) -> Table:
    folds, constant_velocity = settings.selected_folds, find_model("constant-velocity")
    models = train_runs(
        settings, [make_fold_run(settings, kind, fold, model_settings) for fold in folds]
    )
    scores: dict[str, list[Floats]] = {}
    for fold, model in zip(folds, models, strict=True):
        test = load_fold_windows(settings.get_dataset_directory("eth_ucy"), fold, "test")
        fold_scores = {
            **scoring(compute_sample_errors(model, test, test.complete), test.take(test.complete)),
            "constant velocity": compute_min_by_person(
                compute_sample_errors(constant_velocity, test, test.complete)
            ),
        }
        for name, score in fold_scores.items():
            scores.setdefault(name, []).append(score)
    rows = [
        [name, *map(format_metrics, [*values, np.mean(values, axis=0)])]
        for name, values in scores.items()
    ]
    return Table(
        f"{title} on ETH/UCY: ADE/FDE in metres", ["", *folds, "mean"], rows, settings.training_note
    )


def _get_model(settings: RunSettings, run: TrainingRun) -> Model:
    seed = settings.seed + run.seed_offset
    settings_type = resolve_predictor_class(run.kind).settings_type
    resolved = settings_type.from_mapping(run.model_settings).as_dict()
    # The key holds the map's content and not the device, so a cache is valid on any machine.
    if resolved.get("map"):
        resolved["map"] = read_ros_map(resolved["map"])
    key = [run.kind, run.train, run.validation, resolved, settings.steps, seed]
    training = TrainingSettings(settings.device, steps=settings.steps, seed=seed)

    def train(checkpoints: Path) -> Model:
        data = run.train, run.validation
        return train_model(run.kind, *data, run.model_settings, training, checkpoints=checkpoints)

    path = settings.prepare_output_path(f"{run.kind}/{hash_key(key)}.model")
    return get_or_train_model(path, key, train)
