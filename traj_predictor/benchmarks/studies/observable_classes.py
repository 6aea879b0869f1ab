"""Five model families with and without the class, by amount of training data and by class."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from traj_predictor.benchmarks.splits import (
    SDD_WINDOW,
    Split,
    load_magni_role_split,
    load_sdd_class_split,
    sample_track_mask,
)
from traj_predictor.benchmarks.study import Study, StudySettings, validate_choices
from traj_predictor.benchmarks.trials import (
    TrialSettings,
    compute_ade_fde,
    compute_top_k_errors,
    format_change,
    format_means,
    group_by_metric,
    make_training_settings,
    predict_ranked_modes,
    predict_samples,
    run_seeds,
)
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.core.windows import Windows, WindowSettings
from traj_predictor.models.predictor import Samples
from traj_predictor.runtime.model_file import Model
from traj_predictor.training.train import train_model

_STEPS = 500
_DATA_FRACTIONS = (0.1, 0.5, 0.9)
_FAMILIES = ("lstm", "transformer", "gan", "vae", "mod")


class _Dataset(NamedTuple):
    load_split: Callable[[StudySettings], Split]
    window: WindowSettings
    network_settings: dict[str, Any]
    map_settings: dict[str, Any]


_DATASETS = {
    "THÖR-MAGNI": _Dataset(load_magni_role_split, WindowSettings(), {"position": True}, {}),
    "SDD": _Dataset(load_sdd_class_split, SDD_WINDOW, {}, {"cell": 1.0, "tuning_rounds": 1}),
}


@dataclasses.dataclass(frozen=True)
class ObservableClassesSettings(TrialSettings):
    families: tuple[str, ...] = setting(_FAMILIES, "The families to run.")


def run(settings: ObservableClassesSettings) -> Iterator[Table]:
    robustness_rows = []
    for name in _DATASETS:
        rows = []
        for fraction in _DATA_FRACTIONS:
            for family in validate_choices("families", settings.families, _FAMILIES):
                unconditioned, conditioned = (
                    _run_trials(settings, name, fraction, family, use) for use in (False, True)
                )
                rows.append([f"{fraction:.0%}", family, *_format_cells(unconditioned, conditioned)])
                if fraction == _DATA_FRACTIONS[-1]:
                    cases = [
                        unconditioned["all"],
                        conditioned["all"],
                        conditioned["missing"],
                        conditioned["shuffled"],
                    ]
                    robustness_rows.append(
                        [name, family, *(format_means(case[:, 0]) for case in cases)]
                    )
        classes = [key.removeprefix("class ") for key in unconditioned if key.startswith("class ")]
        columns = ["Data", "Model", "ADE/FDE", "Change in ADE", "Top-3 ADE", *classes]
        yield Table(f"{name}, in metres: without the class → with it; ADE by class", columns, rows)
    columns = ["Data", "Model", "No class", "True labels", "Missing labels", "Shuffled labels"]
    yield Table(
        f"ADE in metres when labels fail, with {_DATA_FRACTIONS[-1]:.0%} of the data",
        columns,
        robustness_rows,
    )


def _format_cells(unconditioned: dict[str, Any], conditioned: dict[str, Any]) -> list[str]:
    def format_pair(key: str, columns: slice) -> str:
        return " → ".join(format_means(m[key][:, columns]) for m in (unconditioned, conditioned))

    return [
        format_pair("all", slice(2)),
        format_change(conditioned["all"][:, 0], unconditioned["all"][:, 0]),
        format_pair("top 3", slice(1)) if "top 3" in unconditioned else "",
        *(format_pair(key, slice(1)) for key in unconditioned if key.startswith("class ")),
    ]


def _run_trials(
    settings: TrialSettings, name: str, fraction: float, family: str, use_class: bool
) -> dict[str, Any]:
    """Each metric's (seeds, 2) ADE and FDE."""
    arguments = name, _DATASETS[name].load_split(settings), fraction, family, use_class
    return group_by_metric(run_seeds(settings, "observable-classes", _run_trial, *arguments))


def _run_trial(
    settings: TrialSettings,
    name: str,
    split: Split,
    fraction: float,
    family: str,
    use_class: bool,
    seed: int,
) -> dict[str, list[float]]:
    data = _DATASETS[name]
    *development, test = split
    train, validation = (part.take(sample_track_mask(part, fraction, seed)) for part in development)
    kind, model_settings = "mod", data.map_settings
    if family != "mod":
        kind = "observable-class"
        model_settings = {
            "architecture": family,
            "samples": 3,
            "batch_size": 64,
            **data.network_settings,
        }
    model_settings = {**model_settings, "use_class": use_class}
    training = make_training_settings(settings, _STEPS, seed)
    model = train_model(kind, train, validation, model_settings, training, window=data.window)

    errors = compute_top_k_errors(_predict_paths(model, test, 1), test, 1)
    metrics = {"all": compute_ade_fde(errors)}
    for label in sorted(set(test.labels)):
        metrics[f"class {label}"] = compute_ade_fde(errors[test.labels == label])
    if family not in ("lstm", "transformer"):
        metrics["top 3"] = compute_ade_fde(
            compute_top_k_errors(_predict_paths(model, test, 3), test, 3)
        )
    if use_class and fraction == _DATA_FRACTIONS[-1]:
        shuffled = np.random.default_rng(seed).permutation(test.labels)
        for case, labels in (("missing", np.full_like(test.labels, "")), ("shuffled", shuffled)):
            corrupted = dataclasses.replace(test, labels=labels)
            metrics[case] = compute_ade_fde(
                compute_top_k_errors(_predict_paths(model, corrupted, 1), test, 1)
            )
    return metrics


def _predict_paths(model: Model, test: Windows, count: int) -> Samples:
    """A network's raw samples, or the ranked modes of a map's rollouts."""
    return (
        predict_ranked_modes(model, test, count)
        if model.card.kind == "mod"
        else predict_samples(model, test)
    )


STUDY = Study(ObservableClassesSettings, run)
