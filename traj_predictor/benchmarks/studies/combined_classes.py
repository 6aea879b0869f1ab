"""Role and cluster together, and classes over short segments, on THÖR-MAGNI's test day."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from traj_predictor.benchmarks.splits import Split, load_magni_role_split
from traj_predictor.benchmarks.study import Study
from traj_predictor.benchmarks.trials import (
    TrialSettings,
    compute_ade_fde,
    compute_top_k_errors,
    format_change,
    format_means,
    predict_samples,
    run_seeds,
    train_on_split,
)
from traj_predictor.core.table import Table

_STEPS = 750
_COMPARISONS: dict[tuple[str, int], dict[str, dict[str, Any]]] = {
    ("cluster-conditioned", 3): {
        "Cluster": {"use_class": False, "clusters": 6},
        "Cluster and role": {"clusters": 6},
    },
    ("action-conditioned", 1): {
        "Role": {"use_actions": False, "outputs": "path"},
        "Role and motion-derived actions": {"derive": "motion"},
        "Role and segment classes": {"derive": "segments"},
    },
}


def run(settings: TrialSettings) -> Iterator[Table]:
    split = load_magni_role_split(settings)
    rows = []
    for (kind, top_k), variants in _COMPARISONS.items():
        baseline = None
        for title, model_settings in variants.items():
            arguments = split, kind, model_settings, top_k
            runs = np.array(run_seeds(settings, "combined-classes", _run_trial, *arguments))
            gain = "" if baseline is None else format_change(runs[:, 0], baseline[:, 0])
            rows.append([kind, title, f"Top-{top_k}", format_means(runs, 3), gain])
            baseline = runs if baseline is None else baseline
    columns = ["Kind", "Conditioned on", "Score", "ADE/FDE", "Change in ADE"]
    yield Table("Combined classes, in metres", columns, rows)


def _run_trial(
    settings: TrialSettings,
    split: Split,
    kind: str,
    model_settings: dict[str, Any],
    top_k: int,
    seed: int,
) -> list[float]:
    model = train_on_split(settings, kind, split, model_settings, _STEPS, seed)
    return compute_ade_fde(
        compute_top_k_errors(predict_samples(model, split.test), split.test, top_k)
    )


STUDY = Study(TrialSettings, run)
