"""Short training runs repeated over seeds, and the metrics that the class papers report."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from traj_predictor.benchmarks.cache import get_or_compute_all
from traj_predictor.benchmarks.splits import Split
from traj_predictor.benchmarks.study import ParallelStudySettings
from traj_predictor.core.arrays import Floats
from traj_predictor.core.settings import setting
from traj_predictor.core.windows import Windows
from traj_predictor.evaluation.batch_inference import predict_ranked_samples, predict_raw_samples
from traj_predictor.evaluation.metrics import compute_displacement_errors
from traj_predictor.models.predictor import Samples
from traj_predictor.models.registry import load_predictor
from traj_predictor.predictors.cluster_conditioned.predictor import ClusterConditionedSettings
from traj_predictor.predictors.cluster_conditioned.training import compute_budget_fractions
from traj_predictor.runtime.model_file import Model, ModelCard
from traj_predictor.training.job import TrainingSettings
from traj_predictor.training.train import train_model


@dataclass(frozen=True)
class TrialSettings(ParallelStudySettings):
    seeds: int = setting(3, "Runs of each variant.", minimum=1, maximum=100)
    effort: float = setting(1.0, "Multiplies the training steps of every run.", minimum=1e-3)


def run_seeds(
    settings: TrialSettings, study: str, trial: Callable[..., Any], *arguments: object
) -> list[Any]:
    """`trial(settings, *arguments, seed)` for each seed, cached under the content of `arguments`.

    `trial` must return a JSON-compatible result, and may use `settings` only to train.
    """
    key = [study, trial.__name__, settings.effort, arguments]
    jobs = [
        ([*key, seed], functools.partial(trial, settings, *arguments, seed))
        for seed in range(settings.seeds)
    ]
    return get_or_compute_all(settings, jobs)


def make_training_settings(settings: TrialSettings, steps: float, seed: int) -> TrainingSettings:
    return TrainingSettings(steps=max(round(steps * settings.effort), 1), seed=seed)


def train_on_split(
    settings: TrialSettings,
    kind: str,
    split: Split,
    model_settings: Mapping[str, Any],
    steps: float,
    seed: int,
) -> Model:
    training = make_training_settings(settings, steps, seed)
    return train_model(kind, split.train, split.validation, model_settings, training)


def train_cluster_model(
    settings: TrialSettings,
    split: Split,
    model_settings: Mapping[str, Any],
    forecaster_steps: int,
    seed: int,
) -> Model:
    """Train a cluster-conditioned model so that its forecaster stage gets `forecaster_steps`."""
    fractions = compute_budget_fractions(ClusterConditionedSettings(**model_settings).as_dict())
    steps = forecaster_steps / fractions["forecaster"]
    return train_on_split(settings, "cluster-conditioned", split, model_settings, steps, seed)


def predict_samples(model: Model, windows: Windows) -> Samples:
    """The method's raw samples, which papers evaluate."""
    return predict_raw_samples(load_predictor(model), windows, 3)


def predict_ranked_modes(model: Model, windows: Windows, modes: int) -> Samples:
    """The ranked modes, as the node publishes them."""
    return predict_ranked_samples(load_predictor(model), windows, modes)


def compute_top_k_errors(samples: Samples, windows: Windows, count: int) -> Floats:
    """(N, T) errors in metres of the path with the lowest MSE among the `count` most probable."""
    rows = np.arange(len(windows))
    top_indices = np.argsort(-samples.weights, axis=1, kind="stable")[:, :count]
    errors = compute_displacement_errors(samples.paths[rows[:, None], top_indices], windows.truth)
    best: Floats = errors[rows, np.square(errors).sum(axis=2).argmin(axis=1)]
    return best


def compute_constant_velocity_errors(windows: Windows) -> Floats:
    model = Model(ModelCard("constant-velocity", window=windows.settings))
    return compute_top_k_errors(predict_samples(model, windows), windows, 1)


def compute_ade_fde(errors: Floats) -> list[float]:
    return [float(errors.mean()), float(errors[:, -1].mean())]


def compute_pooled_rmse(errors: Floats) -> float:
    """RMSE over windows, steps and both coordinates, which the cluster paper reports as ADE."""
    return float(np.sqrt(np.square(errors).mean() / 2))


def group_by_metric(runs: Sequence[Mapping[str, Any]]) -> dict[str, Floats]:
    """Stack each metric of `runs` into an array with one row per run."""
    return {metric: np.array([run[metric] for run in runs]) for metric in runs[0]}


def format_means(runs: ArrayLike, digits: int = 2) -> str:
    """The mean over runs of one or more metrics, formatted as 0.53/0.84."""
    return "/".join(f"{mean:.{digits}f}" for mean in np.atleast_1d(np.asarray(runs).mean(axis=0)))


def format_mean_and_std(runs: ArrayLike, digits: int = 2) -> str:
    """One metric's mean over runs, with its standard deviation if there are several runs."""
    values = np.ravel(runs)
    deviation = f"±{values.std(ddof=1):.{digits}f}" if len(values) > 1 else ""
    return format_means(values, digits) + deviation


def format_change(runs: ArrayLike, baselines: ArrayLike) -> str:
    """The relative change in percent, between runs paired by seed and fold."""
    percents = 100 * (np.ravel(runs) / np.ravel(baselines) - 1)
    return "+" * bool(percents.mean() >= 0) + format_mean_and_std(percents, 1) + "%"
