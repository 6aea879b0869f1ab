"""The top-1 cluster accuracy and the latency of each ranking method."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from traj_predictor.benchmarks.splits import Split, load_cluster_split
from traj_predictor.benchmarks.study import Study
from traj_predictor.benchmarks.timing import measure_median_seconds
from traj_predictor.benchmarks.trials import (
    TrialSettings,
    compute_ade_fde,
    compute_pooled_rmse,
    compute_top_k_errors,
    format_means,
    make_training_settings,
    predict_samples,
    run_seeds,
    train_cluster_model,
)
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.core.windows import Windows
from traj_predictor.predictors.cluster_conditioned.classes import FittedClasses
from traj_predictor.predictors.cluster_conditioned.network import ClusterConditionedNetwork
from traj_predictor.predictors.cluster_conditioned.predictor import ClusterConditioned
from traj_predictor.predictors.cluster_conditioned.ranking import fit_ranker
from traj_predictor.predictors.cluster_conditioned.training import add_cluster_labels
from traj_predictor.predictors.common.motion_dataset import (
    build_dataset_splits,
    prepare_motion_network,
    replace_settings,
)
from traj_predictor.training.job import TrainingJob
from traj_predictor.training.neural import build_trained_model

_DATASETS = ("eth", "univ")
_FORECASTER_STEPS, _RANKER_STEPS = 400, 250
_TIMED_PEOPLE, _TIMING_REPEATS = 10, 50
_RANKINGS = ("centroid", "neighbours", "feature-neighbours", "network")
_PUBLISHED_SETTINGS = {"frame": "world", "relative": False, "clusters": 5}
_CLASSES: dict[str, dict[str, Any]] = {
    "k-means": {"clusterer": "k-means", **_PUBLISHED_SETTINGS},
    "dtw": {"clusterer": "dtw", **_PUBLISHED_SETTINGS},
    "sc-gan": {"clusterer": "sc-gan", **_PUBLISHED_SETTINGS},
    "default": {},
}


@dataclasses.dataclass(frozen=True)
class RankingSettings(TrialSettings):
    seeds: int = setting(1, "Runs of each variant.", minimum=1, maximum=100)


def run(settings: RankingSettings) -> Iterator[Table]:
    accuracies, errors, times = [], [], []
    for name in _DATASETS:
        split = load_cluster_split(settings, name)
        for title, model_settings in _CLASSES.items():
            runs = run_seeds(settings, "ranking", _run_trial, split, model_settings)
            results = np.array([run["rankings"] for run in runs]).swapaxes(0, 1)
            majority = format_means([run["majority"] for run in runs])
            accuracies.append(
                [name, title, majority, *(format_means(metrics[:, 0]) for metrics in results)]
            )
            errors.append([name, title, *(format_means(metrics[:, 1:3]) for metrics in results)])
            if name == _DATASETS[-1]:
                times.append(
                    [title, *(format_means(metrics[:, 3] * 1e6, 0) for metrics in results)]
                )
    yield Table("Ranking accuracy", ["Data", "Classes", "Majority", *_RANKINGS], accuracies)
    yield Table("Top-3, pooled RMSE/FDE in metres", ["Data", "Classes", *_RANKINGS], errors)
    title = f"Microseconds to rank {_TIMED_PEOPLE} people's proposals, in eager torch"
    yield Table(title, ["Classes", *_RANKINGS], times)


def _run_trial(
    settings: RankingSettings, split: Split, model_settings: dict[str, Any], seed: int
) -> object:
    """One forecaster, and every ranker fitted to it in turn."""
    model_settings = {**model_settings, "ranking": "centroid"}
    model = train_cluster_model(settings, split, model_settings, _FORECASTER_STEPS, seed)
    training = make_training_settings(settings, _RANKER_STEPS, seed)
    job = TrainingJob(model.card, split.train, split.validation, training, start=model)
    fitted = FittedClasses.from_model(model)
    datasets = add_cluster_labels(
        build_dataset_splits(ClusterConditioned, job), fitted.classes, job
    )
    truth = fitted.assign_clusters(split.test)

    rankings = []
    for ranking in _RANKINGS:
        ranking_job = replace_settings(job, ranking=ranking)
        network = prepare_motion_network(ClusterConditioned, ranking_job, datasets)
        # Only the forecaster is reused. The ranker is new, so it uses the full learning rate.
        fit_ranker(network, datasets, dataclasses.replace(ranking_job, start=None), 1.0)
        samples = predict_samples(build_trained_model(network, ranking_job), split.test)
        errors = compute_top_k_errors(samples, split.test, 3)
        accuracy = float(np.mean(samples.weights.argmax(axis=1) == truth))
        seconds = _time_ranker(network, ranking_job, split.test.take(slice(_TIMED_PEOPLE)))
        rankings.append(
            [accuracy, compute_pooled_rmse(errors), compute_ade_fde(errors)[1], seconds]
        )
    return {"majority": np.bincount(truth).max() / len(truth), "rankings": rankings}


@torch.inference_mode()
def _time_ranker(network: ClusterConditionedNetwork, job: TrainingJob, people: Windows) -> float:
    arrays = ClusterConditioned.inputs(job.card, people, 3)
    inputs = {name: torch.tensor(values) for name, values in arrays.items()}
    proposals, _ = network.propose(network.codec.encode(inputs), inputs["labels"], inputs["noise"])
    assert network.ranker is not None
    rank = functools.partial(network.ranker, proposals, network.classes)
    return measure_median_seconds([rank] * _TIMING_REPEATS)


STUDY = Study(RankingSettings, run)
