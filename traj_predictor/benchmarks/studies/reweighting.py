"""A plain GAN trained with wL2, wB or both, by cluster of the future Self-Conditioned GAN."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from traj_predictor.benchmarks.splits import CLUSTER_TEST_WINDOW_COUNTS, Split, load_cluster_split
from traj_predictor.benchmarks.study import Study, validate_choices
from traj_predictor.benchmarks.trials import (
    TrialSettings,
    compute_ade_fde,
    compute_top_k_errors,
    format_change,
    format_means,
    predict_samples,
    run_seeds,
    train_cluster_model,
)
from traj_predictor.core.arrays import Floats, Mask
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.evaluation.metrics import compute_displacement_errors
from traj_predictor.predictors.cluster_conditioned.classes import FittedClasses
from traj_predictor.runtime.model_file import Model

_STEPS = 400
_CLUSTERS = 10
_COMMON_SETTINGS: dict[str, Any] = {
    "architecture": "gan",
    "clusterer": "sc-gan",
    "segment": "future",
    "clusters": _CLUSTERS,
    "ranking": "centroid",
    "variety": 1,
    "samples": 1,
    "batch_size": 64,
}
_REWEIGHTINGS = ("none", "wL2", "wB", "wL2+wB")
_COLUMNS = ("Vanilla", *_REWEIGHTINGS[1:], "Oracle cluster")
# With fewer test windows than this, a cluster's mean error is dominated by noise.
_MIN_CLUSTER_SIZE = 10


@dataclass(frozen=True)
class ReweightingSettings(TrialSettings):
    sets: tuple[str, ...] = setting(("thor", "argoverse"), "The data sets to run.")


def run(settings: ReweightingSettings) -> Iterator[Table]:
    summary, by_cluster = [], []
    for name in validate_choices("sets", settings.sets, CLUSTER_TEST_WINDOW_COUNTS):
        runs = run_seeds(settings, "reweighting", _run_trial, load_cluster_split(settings, name))
        for group in ("hardest", "largest", "all"):
            errors = np.array([run[group]["errors"] for run in runs]).swapaxes(0, 1)
            sizes = format_means([run[group]["size"] for run in runs], 0)
            gain = format_change(errors[3, :, 0], errors[0, :, 0])
            summary.append([name, group, sizes, *map(format_means, errors), gain])
        by_cluster += [
            [
                name,
                group,
                str(result["size"]),
                *(format_means([errors]) for errors in result["errors"]),
            ]
            for group, result in runs[0].items()
            if group.isdigit()
        ]
    columns = ["Data", "Cluster", "Test windows", *_COLUMNS]
    yield Table("Top-1 ADE/FDE in metres", [*columns, "ADE, wL2+wB"], summary)
    yield Table("Every cluster of the first seed", columns, by_cluster)


def _run_trial(settings: TrialSettings, split: Split, seed: int) -> dict[str, object]:
    test = split.test

    def train(**changes: Any) -> Model:
        return train_cluster_model(settings, split, _COMMON_SETTINGS | changes, _STEPS, seed)

    unconditioned = [
        train(use_cluster=False, reweighting=reweighting) for reweighting in _REWEIGHTINGS
    ]
    errors = [
        compute_top_k_errors(predict_samples(model, test), test, 1) for model in unconditioned
    ]
    conditioned = train()
    classes = FittedClasses.from_model(conditioned)
    clusters = classes.assign_clusters(test)
    proposals = compute_displacement_errors(predict_samples(conditioned, test).paths, test.truth)
    errors.append(proposals[np.arange(len(test)), clusters])

    # Select the hardest cluster on validation data, to avoid a selection bias against the baseline.
    held_out = classes.assign_clusters(split.validation)
    validation_errors = compute_top_k_errors(
        predict_samples(unconditioned[0], split.validation), split.validation, 1
    ).mean(axis=1)
    sizes = np.bincount(clusters, minlength=_CLUSTERS)
    difficulty = np.bincount(held_out, validation_errors, _CLUSTERS) / np.maximum(
        np.bincount(held_out, minlength=_CLUSTERS), 1
    )
    groups = {str(number): clusters == number for number in np.flatnonzero(sizes)} | {
        "hardest": clusters == np.argmax(difficulty * (sizes >= _MIN_CLUSTER_SIZE)),
        "largest": clusters == sizes.argmax(),
        "all": clusters >= 0,
    }
    return {group: _score_group(errors, rows) for group, rows in groups.items()}


def _score_group(errors: list[Floats], rows: Mask) -> dict[str, object]:
    return {
        "size": int(rows.sum()),
        "errors": [compute_ade_fde(variant[rows]) for variant in errors],
    }


STUDY = Study(ReweightingSettings, run)
