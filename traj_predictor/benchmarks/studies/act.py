"""The two five-fold tables of THÖR-MAGNI Act, on the simulation or on your copy of its files."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sklearn.metrics import f1_score

from traj_predictor.benchmarks.action_splits import (
    extract_action_windows,
    open_action_runs,
    simulate_action_runs,
    split_into_folds,
)
from traj_predictor.benchmarks.splits import Split
from traj_predictor.benchmarks.study import Study
from traj_predictor.benchmarks.trials import (
    TrialSettings,
    compute_ade_fde,
    compute_top_k_errors,
    format_change,
    format_mean_and_std,
    group_by_metric,
    predict_samples,
    run_seeds,
    train_on_split,
)
from traj_predictor.core.arrays import Strings
from traj_predictor.core.errors import InputError
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.core.windows import Windows
from traj_predictor.predictors.action_conditioned.predictor import ActionConditioned
from traj_predictor.runtime.torch_backend import build_network

PUBLISHED_SETTINGS = {
    "frame": "world",
    "position": True,
    "derive": "none",
    "withheld": 0,
    "augment": False,
    "loss": "squared",
    "dropout": 0.1,
    "batch_size": 64,
}

_STEPS = 600
_INPUTS = {
    "Motion": (False, False),
    "+ role": (True, False),
    "+ actions": (False, True),
    "+ both": (True, True),
}
_ACTION_METRICS = ("accuracy", "f1", "changing")


@dataclass(frozen=True)
class ActSettings(TrialSettings):
    runs: str = setting("", "A directory of THÖR-MAGNI's raw runs. Default: the simulation.")
    actions_file: str = setting("", "THÖR-MAGNI Act's QTM_frames_actions.csv.")


def run(settings: ActSettings) -> Iterator[Table]:
    if bool(settings.runs) != bool(settings.actions_file):
        raise InputError("give both --runs and --actions-file, or neither")
    files = (Path(settings.runs).expanduser(), Path(settings.actions_file).expanduser())
    windows = extract_action_windows(
        open_action_runs(*files) if settings.runs else simulate_action_runs()
    )
    folds = split_into_folds(windows)

    def score_variant(inputs: str, outputs: str) -> dict[str, Any]:
        """Each metric for all seeds and folds."""
        role, actions = _INPUTS[inputs]
        model_settings = PUBLISHED_SETTINGS | {
            "use_class": role,
            "use_actions": actions,
            "outputs": outputs,
        }
        seeds = run_seeds(settings, "act", _run_trials, folds, model_settings)
        return group_by_metric([fold for seed in seeds for fold in seed])

    single = {inputs: score_variant(inputs, "path") for inputs in _INPUTS}
    motion = single["Motion"]

    def format_path_metrics(metrics: dict[str, Any]) -> list[str]:
        gain = "" if metrics is motion else format_change(metrics["ade"], motion["ade"])
        return [format_mean_and_std(metrics["ade"]), format_mean_and_std(metrics["fde"]), gain]

    source = "THÖR-MAGNI Act" if settings.runs else "the simulation"
    note = f"{len(windows):,} windows of {source}. Deviations are over folds and seeds."
    path_columns = ["ADE", "FDE", "Change in ADE"]
    rows = [
        [name, *format_path_metrics(metrics), _format_parameter_counts(metrics)]
        for name, metrics in single.items()
    ]
    yield Table("Path only, in metres", ["Inputs", *path_columns, "Parameters"], rows, note)

    repeated = group_by_metric(
        [_score_actions(_repeat_last_action(fold.test), fold.test) for fold in folds]
    )
    actions_only = score_variant("+ both", "actions")
    rows = [
        ["Repeat the last action", "", "", "", *_format_action_metrics(repeated), ""],
        [
            "Two networks",
            *format_path_metrics(motion),
            *_format_action_metrics(actions_only),
            _format_parameter_counts(motion, actions_only),
        ],
    ]
    for inputs in list(_INPUTS)[1:]:
        metrics = score_variant(inputs, "both")
        rows.append(
            [
                inputs,
                *format_path_metrics(metrics),
                *_format_action_metrics(metrics),
                _format_parameter_counts(metrics),
            ]
        )
    columns = ["Model", *path_columns, "Accuracy", "F1", "Accuracy where it changes", "Parameters"]
    yield Table("Path and actions", columns, rows, note)


def _run_trials(
    settings: ActSettings, folds: list[Split], model_settings: dict[str, Any], seed: int
) -> list[dict[str, float]]:
    results = []
    for fold in folds:
        model = train_on_split(settings, "action-conditioned", fold, model_settings, _STEPS, seed)
        samples = predict_samples(model, fold.test)
        ade, fde = compute_ade_fde(compute_top_k_errors(samples, fold.test, 1))
        network = build_network(model.card, ActionConditioned.network)
        metrics = {
            "ade": ade,
            "fde": fde,
            "size": sum(part.numel() for part in network.parameters()),
        }
        if "actions" in samples.extras:
            metrics |= _score_actions(samples.extras["actions"], fold.test)
        results.append(metrics)
    return results


def _repeat_last_action(windows: Windows) -> Strings:
    assert windows.actions is not None
    return windows.actions[:, -1:].repeat(windows.truth.shape[1], axis=1)


def _score_actions(predicted: Strings, windows: Windows) -> dict[str, float]:
    truth = windows.future_actions
    assert truth is not None
    correct, changing = predicted == truth, (_repeat_last_action(windows) != truth).any(axis=1)
    return {
        "accuracy": float(correct.mean()),
        "f1": float(f1_score(truth.ravel(), predicted.ravel(), average="weighted")),
        "changing": float(correct[changing].mean()) if changing.any() else math.nan,
    }


def _format_action_metrics(metrics: dict[str, Any]) -> list[str]:
    return [format_mean_and_std(metrics[name]) for name in _ACTION_METRICS]


def _format_parameter_counts(*networks: dict[str, Any]) -> str:
    return " + ".join(f"{metrics['size'].max():,}" for metrics in networks)


STUDY = Study(ActSettings, run)
