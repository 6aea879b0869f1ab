"""VRNN, A-VRNN and DAG-Net on Stanford Drone, or on your NBA table, by each scene's best of 20.

No true goal reaches a forecast. The temperature of the draws is chosen on validation data.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from traj_predictor.benchmarks.nba import METRES_PER_FOOT, TEAMS, load_team_plays
from traj_predictor.benchmarks.social import (
    RunSettings,
    TrainingRun,
    compute_min_by_person,
    compute_min_by_scene,
    compute_sample_errors,
    format_metrics,
    mask_multi_person_scenes,
    replace_model_settings,
    train_runs,
)
from traj_predictor.benchmarks.splits import open_directory
from traj_predictor.benchmarks.study import Study, validate_choices
from traj_predictor.core.arrays import Floats, Ints
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.core.windows import Windows, WindowSettings
from traj_predictor.predictors.dagnet.predictor import VARIANTS
from traj_predictor.runtime.model_file import Model, ModelCard
from traj_predictor.training.recordings import extract_windows
from traj_predictor.training.resampling import split_by_recording
from traj_predictor.training.train import subsample_mask

_TEMPERATURES = (0.4, 0.6, 0.8, 1.0)
_TUNING_SCENE_COUNT = 200
_SPLIT_FRACTIONS = (0.7, 0.8)
_NBA_SETTINGS = {"position": True, "neighbours": 4, "goal_steps": 5, "goal_cell": 0.5, "reach": 5.0}


@dataclass(frozen=True)
class DagNetStudySettings(RunSettings):
    variants: tuple[str, ...] = setting(VARIANTS, "The models to train.")
    nba: str = setting("", "A table of basketball plays in feet, to use instead of Stanford Drone.")


def run(settings: DagNetStudySettings) -> Iterator[Table]:
    if settings.nba:
        splits = {team: load_team_plays(Path(settings.nba), team) for team in TEAMS}
        for team, split in splits.items():
            yield _build_table(
                settings, f"NBA {team}, ADE/FDE in feet", split, _NBA_SETTINGS, METRES_PER_FOOT
            )
    else:
        videos = open_directory(settings.get_dataset_directory("sdd") / "trajnet_metres")
        split = split_chronologically(extract_windows(videos, WindowSettings()))
        yield _build_table(settings, "Stanford Drone, ADE/FDE in metres", split, {}, 1.0)


def split_chronologically(windows: Windows) -> list[Windows]:
    """Split each video 70/10/20 by time. Windows that span a boundary are dropped."""
    before, after = windows.history.shape[1] - 1, windows.truth.shape[1]
    parts = []
    for video in split_by_recording(windows):
        cuts = np.quantile(np.unique(video.stamps), _SPLIT_FRACTIONS)
        first, last = (np.digitize(video.stamps + n * windows.step, cuts) for n in (-before, after))
        parts.append(np.where(first == last, first, -1))
    return [windows.take(np.concatenate(parts) == part) for part in range(3)]


def _build_table(
    settings: DagNetStudySettings,
    title: str,
    split: Sequence[Windows],
    model_settings: Mapping[str, Any],
    unit: float,
) -> Table:
    train, validation, test = split
    variants = validate_choices("variants", settings.variants, VARIANTS)
    runs = [
        TrainingRun(
            "dagnet", train, validation, settings.apply_overrides(**model_settings, variant=variant)
        )
        for variant in variants
    ]
    scored = mask_multi_person_scenes(test)
    scenes = test.scenes[scored]

    def make_row(name: str, model: Model, temperature: str) -> list[str]:
        errors = compute_sample_errors(model, test, scored) / unit
        best = (
            compute_min_by_scene(errors, scenes),
            _compute_min_by_prefix(errors, scenes),
            compute_min_by_person(errors),
        )
        return [name, temperature, *map(format_metrics, best)]

    rows = []
    for variant, model in zip(variants, train_runs(settings, runs), strict=True):
        for temperature in sorted({_tune_temperature(model, validation), 1.0}):
            tempered = replace_model_settings(model, temperature=temperature)
            rows.append(make_row(variant, tempered, f"{temperature:g}"))
    constant_velocity = Model(ModelCard("constant-velocity", window=model.card.window))
    rows.append(make_row("constant velocity", constant_velocity, "-"))
    columns = ["Model", "Temperature", "Best by scene", "With partial scenes", "Best by person"]
    note = f"{scored.sum():,} people in {len(set(scenes)):,} scenes. {settings.training_note}"
    return Table(title, columns, rows, note)


def _tune_temperature(model: Model, validation: Windows) -> float:
    rows = mask_multi_person_scenes(validation)
    scenes = np.flatnonzero(
        subsample_mask(np.bincount(validation.scenes, rows) > 0, _TUNING_SCENE_COUNT)
    )
    rows &= np.isin(validation.scenes, scenes)

    def compute_ade(temperature: float) -> float:
        errors = compute_sample_errors(
            replace_model_settings(model, temperature=temperature), validation, rows
        )
        return float(compute_min_by_scene(errors, validation.scenes[rows])[0])

    return min(_TEMPERATURES, key=compute_ade)


def _compute_min_by_prefix(errors: Floats, scenes: Ints) -> Floats:
    """Weighted as by the authors' loader: a scene of n counts for each prefix of 2 to n people."""
    total, people = np.zeros(2), 0
    for scene in np.split(errors, np.flatnonzero(np.diff(scenes)) + 1, axis=1):
        total += scene.cumsum(axis=1)[:, 1:].min(axis=2).sum(axis=1)
        people += sum(range(2, scene.shape[1] + 1))
    return total / people


STUDY = Study(DagNetStudySettings, run)
