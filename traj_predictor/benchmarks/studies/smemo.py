"""SMEMO on ETH/UCY and on the Stanford Drone split, by each person's best head."""

from collections.abc import Iterator
from dataclasses import dataclass

from traj_predictor.benchmarks.social import (
    FoldSettings,
    TrainingRun,
    build_fold_table,
    compute_min_by_person,
    compute_sample_errors,
    format_metrics,
    mask_multi_person_scenes,
    train_runs,
)
from traj_predictor.benchmarks.splits import load_sdd_test_windows, load_sdd_training_windows
from traj_predictor.benchmarks.study import Study, validate_choices
from traj_predictor.core.arrays import Floats
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.core.windows import Windows
from traj_predictor.models.registry import find_model

_PARTS = ("eth-ucy", "sdd")
_SDD_HEAD_COUNTS = (20, 5)


@dataclass(frozen=True)
class SmemoStudySettings(FoldSettings):
    parts: tuple[str, ...] = setting(_PARTS, "The data sets to run on.")


def run(settings: SmemoStudySettings) -> Iterator[Table]:
    for part in validate_choices("parts", settings.parts, _PARTS):
        if part == "sdd":
            yield _build_sdd_table(settings)
        else:
            yield build_fold_table(
                settings,
                "SMEMO's best head",
                "smemo",
                settings.apply_overrides(),
                _score_by_scene_size,
            )


def _score_by_scene_size(errors: Floats, windows: Windows) -> dict[str, Floats]:
    return {
        "two or more people (the paper's)": compute_min_by_person(
            errors[:, mask_multi_person_scenes(windows)]
        ),
        "every window": compute_min_by_person(errors),
    }


def _build_sdd_table(settings: SmemoStudySettings) -> Table:
    directory = settings.get_dataset_directory("sdd")
    train, validation = load_sdd_training_windows(directory)
    test, pixels = load_sdd_test_windows(directory)
    runs = [
        TrainingRun("smemo", train, validation, settings.apply_overrides(heads=n))
        for n in _SDD_HEAD_COUNTS
    ]
    models = {
        f"SMEMO, best of {model.card.settings['heads']}": model
        for model in train_runs(settings, runs)
    }
    models["constant velocity"] = find_model("constant-velocity")
    rows = [
        [
            name,
            format_metrics(
                compute_min_by_person(
                    compute_sample_errors(model, test, test.complete) * pixels[:, None]
                ),
                2,
            ),
        ]
        for name, model in models.items()
    ]
    return Table("Stanford Drone, in pixels", ["Model", "ADE/FDE"], rows, settings.training_note)


STUDY = Study(SmemoStudySettings, run)
