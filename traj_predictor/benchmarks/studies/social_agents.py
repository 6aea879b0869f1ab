"""SMEMO, its ablations and its baselines, each trained on the Synthetic Social Agents."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from traj_predictor.benchmarks.social import (
    MultiSeedSettings,
    TrainingRun,
    format_metrics,
    train_runs_by_seed,
)
from traj_predictor.benchmarks.study import Study, validate_choices
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.core.windows import Windows
from traj_predictor.evaluation.batch_inference import predict_raw_samples
from traj_predictor.evaluation.metrics import compute_crossing_agreement, compute_min_ade_fde
from traj_predictor.models.predictor import Samples
from traj_predictor.models.registry import load_predictor
from traj_predictor.predictors.smemo.predictor import ABLATIONS, BASELINES
from traj_predictor.runtime.model_file import Model
from traj_predictor.simulation.social_agents import RADIUS, generate_social_agents

_VARIANTS = ("smemo", *ABLATIONS, *BASELINES, "explainable")
_COMMON_SETTINGS = {"heads": 1, "position": True, "noise": 0.0, "neighbours": 9, "batch_size": 96}


@dataclass(frozen=True)
class SocialAgentsSettings(MultiSeedSettings):
    variants: tuple[str, ...] = setting(_VARIANTS, "The models to train.")
    scenes: int = setting(
        1000,
        "Test scenes. There are as many to validate, and nine times as many to train.",
        minimum=1,
    )


def run(settings: SocialAgentsSettings) -> Iterator[Table]:
    names = validate_choices("variants", settings.variants, _VARIANTS)
    train, validation, test = (
        generate_social_agents(factor * settings.scenes, seed)
        for seed, factor in enumerate((9, 1, 1))
    )
    variants = [{"explainable": True} if n == "explainable" else {"variant": n} for n in names]
    runs = [
        TrainingRun("smemo", train, validation, settings.apply_overrides(**_COMMON_SETTINGS, **v))
        for v in variants
    ]
    rows, note = [], f"ADE and FDE are in radii of the circle. {settings.training_note}"
    for name, models in zip(names, train_runs_by_seed(settings, runs), strict=True):
        samples = [_forecast(model, test) for model in models]
        metrics = np.array([_compute_metrics(seed_samples, test) for seed_samples in samples])
        means, by_seed = metrics.mean(axis=0), " ".join(f"{ade:.3f}" for ade in metrics[:, 0])
        rows.append(
            [name, format_metrics(means[:2]), by_seed, *(f"{tau:.3f}" for tau in means[2:])]
        )
        if name == "explainable":
            note += _describe_explanations(samples[0], test)
    columns = ["Model", "ADE/FDE", "ADE by seed", "Kendall", "Kendall of sorted lists"]
    yield Table("Synthetic Social Agents", columns, rows, note)


def _forecast(model: Model, windows: Windows) -> Samples:
    return predict_raw_samples(load_predictor(model), windows, 1, windows.complete)


def _compute_metrics(samples: Samples, windows: Windows) -> list[float]:
    errors = [
        float(error.mean()) / RADIUS for error in compute_min_ade_fde(samples.paths, windows.truth)
    ]
    return [*errors, *compute_crossing_agreement(windows, samples.paths[:, 0])]


def _describe_explanations(samples: Samples, windows: Windows) -> str:
    """Agents yield only to faster agents, so a correct explanation names a faster agent."""
    strides = np.linalg.norm(windows.history[:, 1] - windows.history[:, 0], axis=1)
    waits = (np.diff(windows.truth, axis=1) == 0).all(axis=2).any(axis=1)
    names = samples.extras["influencers"][waits]
    valid = names != ""
    faster = valid & (strides[np.where(valid, names, 0).astype(int)] > strides[waits, None])
    random_rate = np.mean(faster.sum(axis=1) / valid.sum(axis=1))
    return (
        f" The strongest influence on an agent that waits is a faster agent in "
        f"{faster[:, 0].mean():.0%} of cases; by chance it would be in {random_rate:.0%}."
    )


STUDY = Study(SocialAgentsSettings, run)
