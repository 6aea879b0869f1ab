"""MG-GAN on simulated junctions, a synthetic crossing, ETH/UCY, or your Forking Paths table."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from traj_predictor.benchmarks.mode_coverage import (
    COVERAGE_COLUMNS,
    build_junction_table,
    compute_coverage,
    format_coverage,
    make_baseline_runs,
    predict_group_samples,
)
from traj_predictor.benchmarks.social import (
    FoldSettings,
    MultiSeedSettings,
    TrainingRun,
    build_fold_table,
    compute_min_by_person,
    compute_min_by_scene,
    compute_sample_errors,
    format_metrics,
    make_fold_run,
    train_runs,
)
from traj_predictor.benchmarks.splits import check_window_count
from traj_predictor.benchmarks.study import Study, validate_choices
from traj_predictor.core.arrays import Floats
from traj_predictor.core.errors import InputError
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.core.windows import Windows, WindowSettings
from traj_predictor.evaluation.metrics import group_by_history
from traj_predictor.io.recordings import open_recording
from traj_predictor.io.settings import InputSettings
from traj_predictor.models.registry import find_model
from traj_predictor.tracks.replay import cut_windows
from traj_predictor.training.recordings import extract_windows

_PARTS = ("junctions", "hyang", "eth-ucy")
_HYANG_TEST_WINDOW_COUNT = 300
_CROWD_SETTINGS = {"strategy": "expectation", "joint": True}


@dataclass(frozen=True)
class MgGanStudySettings(MultiSeedSettings, FoldSettings):
    parts: tuple[str, ...] = setting(_PARTS, "The data sets to run on.")
    forking_paths: str = setting(
        "", "A table in metres with a scene for each future, to score instead of --parts."
    )


def run(settings: MgGanStudySettings) -> Iterator[Table]:
    tables = {
        "junctions": build_junction_table,
        "hyang": _build_hyang_table,
        "eth-ucy": _build_eth_ucy_table,
    }
    if settings.forking_paths:
        yield _build_forking_paths_table(settings)
    else:
        yield from (
            tables[part](settings) for part in validate_choices("parts", settings.parts, _PARTS)
        )


def _build_hyang_table(settings: MgGanStudySettings) -> Table:
    directory = settings.get_dataset_directory("synthetic_hyang4")
    input_settings = InputSettings(format="ethucy", frame_rate=2.5)
    train, validation, test = (
        extract_windows(
            [open_recording(directory / f"{part}_hyang_4.txt.gz", input_settings)], WindowSettings()
        )
        for part in ("train", "val", "test")
    )
    check_window_count("hyang 4", test, _HYANG_TEST_WINDOW_COUNT)
    # Only complete windows are scored, and here the others are prefixes of the same tracks.
    train, validation = train.take(train.complete), validation.take(validation.complete)
    model_settings = settings.apply_overrides(strategy="expectation", position=True)
    multi, single = train_runs(
        settings, make_baseline_runs(TrainingRun("mggan", train, validation, model_settings))
    )
    models = {
        "MG-GAN": multi,
        "one generator": single,
        "constant velocity": find_model("constant-velocity"),
    }
    rows = [
        [
            name,
            format_metrics(
                compute_min_by_person(compute_sample_errors(model, test, test.complete))
            ),
        ]
        for name, model in models.items()
    ]
    title = "Synthetic crossing (hyang 4), best of 20, in metres"
    return Table(title, ["Model", "ADE/FDE"], rows, settings.training_note)


def _build_eth_ucy_table(settings: MgGanStudySettings) -> Table:
    def score(errors: Floats, windows: Windows) -> dict[str, Floats]:
        return {
            "by scene (the paper's)": compute_min_by_scene(errors, windows.scenes),
            "by person": compute_min_by_person(errors),
        }

    return build_fold_table(
        settings, "MG-GAN's best of 20", "mggan", settings.apply_overrides(**_CROWD_SETTINGS), score
    )


def _build_forking_paths_table(settings: MgGanStudySettings) -> Table:
    """Score each track's first complete window, if other scenes share its history."""
    windows = cut_windows(open_recording(settings.forking_paths), WindowSettings())
    complete = np.flatnonzero(windows.complete)
    first_rows = complete[np.unique(windows.tracks[complete], return_index=True)[1]]
    found = (
        group_by_history(windows.history[first_rows], windows.truth[first_rows])
        if len(first_rows)
        else []
    )
    if not found:
        raise InputError(
            f"no two tracks in {settings.forking_paths} share their first 2.8 s and then "
            "diverge for 4.8 s"
        )
    groups = [first_rows[rows] for rows in found]
    fold = settings.selected_folds[0]
    runs = make_baseline_runs(
        make_fold_run(settings, "mggan", fold, settings.apply_overrides(**_CROWD_SETTINGS))
    )
    rows = [
        [
            name,
            *format_coverage(
                compute_coverage(predict_group_samples(model, windows, groups), windows, groups)
            ),
        ]
        for name, model in zip(("MG-GAN", "one generator"), train_runs(settings, runs), strict=True)
    ]
    note = f"{len(groups)} histories. Trained on ETH/UCY without {fold}. {settings.training_note}"
    return Table("Forking Paths", ["Model", *COVERAGE_COLUMNS], rows, note)


STUDY = Study(MgGanStudySettings, run)
