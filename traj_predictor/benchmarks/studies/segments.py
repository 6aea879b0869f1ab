"""Which segment of a path gives a useful class. Oracle rows receive the future's cluster."""

import dataclasses
from collections.abc import Callable, Iterator

import numpy as np

from traj_predictor.benchmarks.splits import Split, load_magni_role_split, simulate_walker_split
from traj_predictor.benchmarks.study import Study
from traj_predictor.benchmarks.trials import (
    TrialSettings,
    compute_ade_fde,
    compute_top_k_errors,
    format_change,
    format_means,
    make_training_settings,
    predict_samples,
    run_seeds,
    train_on_split,
)
from traj_predictor.core.table import Table
from traj_predictor.predictors.cluster_conditioned.classes import FittedClasses
from traj_predictor.predictors.cluster_conditioned.predictor import ClassSettings

_STEPS = 400
_DATASETS: dict[str, Callable[[TrialSettings], Split]] = {
    "walkers": simulate_walker_split,
    "THÖR-MAGNI": load_magni_role_split,
}
_ARCHITECTURES = ("transformer", "lstm")
_CONDITIONS = {
    "none": "None",
    "label": "Observable class",
    "observed": "Observed cluster",
    "future": "Future cluster (oracle)",
    "full": "Full cluster (oracle)",
}
# Mirroring a path would change its cluster.
_COMMON_SETTINGS = {"augment": False, "withheld": 0, "batch_size": 64}


def run(settings: TrialSettings) -> Iterator[Table]:
    rows = {condition: [title] for condition, title in _CONDITIONS.items()}
    for load_split in _DATASETS.values():
        split = load_split(settings)
        errors = {
            condition: np.array(run_seeds(settings, "segments", _run_trial, split, condition))
            for condition in _CONDITIONS
        }
        for condition, runs in errors.items():
            for conditioned, unconditioned in zip(
                runs.swapaxes(0, 1), errors["none"].swapaxes(0, 1), strict=True
            ):
                gain = (
                    ""
                    if condition == "none"
                    else f" ({format_change(conditioned[:, 0], unconditioned[:, 0])})"
                )
                rows[condition].append(format_means(conditioned) + gain)
    columns = [f"{name}, {architecture}" for name in _DATASETS for architecture in _ARCHITECTURES]
    yield Table(
        "ADE/FDE in metres (change in ADE)",
        ["Condition", *columns],
        list(rows.values()),
        "Oracle rows read the future. They bound what ranking could gain; no node can run them.",
    )


def _run_trial(
    settings: TrialSettings, split: Split, condition: str, seed: int
) -> list[list[float]]:
    if condition not in ("none", "label"):
        split = _assign_cluster_labels(split, condition, settings, seed)
    errors = []
    for architecture in _ARCHITECTURES:
        model_settings = {
            "architecture": architecture,
            "use_class": condition != "none",
            **_COMMON_SETTINGS,
        }
        model = train_on_split(settings, "observable-class", split, model_settings, _STEPS, seed)
        errors.append(
            compute_ade_fde(compute_top_k_errors(predict_samples(model, split.test), split.test, 1))
        )
    return errors


def _assign_cluster_labels(split: Split, segment: str, settings: TrialSettings, seed: int) -> Split:
    class_settings = ClassSettings(
        segment=segment, clusterer="features", relative=False, fewest_clusters=4
    )
    classes = FittedClasses.fit(
        split.train, class_settings, make_training_settings(settings, 1, seed)
    )
    labels = (classes.assign_clusters(part).astype(str).astype(object) for part in split)
    return Split(
        *(
            dataclasses.replace(p, labels=part_labels)
            for p, part_labels in zip(split, labels, strict=True)
        )
    )


STUDY = Study(TrialSettings, run)
