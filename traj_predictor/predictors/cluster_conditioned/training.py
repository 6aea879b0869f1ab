"""Training of the cluster-conditioned predictor: classes, then the forecaster, then the ranker."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from traj_predictor.core.errors import InputError
from traj_predictor.networks.layers.motion import compute_norms
from traj_predictor.predictors.cluster_conditioned.classes import (
    FittedClasses,
    assign_clusters,
    fit_classes,
)
from traj_predictor.predictors.cluster_conditioned.layers import TrajectoryClasses
from traj_predictor.predictors.cluster_conditioned.network import (
    ClusterConditionedNetwork,
    FuturePosterior,
    PathDiscriminator,
)
from traj_predictor.predictors.cluster_conditioned.predictor import (
    ClassSettings,
    ClusterConditioned,
)
from traj_predictor.predictors.cluster_conditioned.ranking import fit_ranker
from traj_predictor.predictors.common.clustering import Tracklets
from traj_predictor.predictors.common.motion_dataset import (
    DatasetSplits,
    build_dataset_splits,
    prepare_motion_network,
    replace_settings,
)
from traj_predictor.predictors.common.motion_training import sample_prior_paths, train_generative
from traj_predictor.runtime.model_file import Model
from traj_predictor.training.dataset import TensorDataset
from traj_predictor.training.job import TrainingJob
from traj_predictor.training.neural import build_trained_model

_STEPS = 4000


def compute_budget_fractions(settings: Mapping[str, Any]) -> dict[str, float]:
    """Return each stage's fraction of the requested steps or minutes."""
    reweighted = settings["reweighting"] != "none"
    clustered = settings["use_cluster"] or reweighted
    parts = {
        "clusters": 0.5 * (clustered and settings["clusterer"] == "sc-gan"),
        "weights": 0.5 * reweighted,
        "forecaster": 1.0,
        "ranking": 0.5 * (settings["use_cluster"] and settings["ranking"] == "network"),
    }
    return {stage: part / sum(parts.values()) for stage, part in parts.items()}


def train(job: TrainingJob) -> Model:
    settings = job.card.settings
    fractions = compute_budget_fractions(settings)
    splits = build_dataset_splits(ClusterConditioned, job)
    classes = None
    if settings["use_cluster"] or fractions["weights"]:
        classes = _prepare_classes(splits, job, fractions["clusters"])
        job = replace_settings(job, clusters=classes.count)
    splits = add_cluster_labels(splits, classes, job)
    weighted_splits = splits
    if fractions["weights"]:
        weighting_job = dataclasses.replace(replace_settings(job, use_cluster=True), start=None)
        conditioned = _train_forecaster(
            splits, classes, weighting_job, "weights", fractions["weights"]
        )
        weighted_splits = _reweight_splits(splits, conditioned, settings["reweighting"])
    network = _train_forecaster(
        weighted_splits, classes, job, "forecaster", fractions["forecaster"]
    )
    if network.ranker is not None:
        fit_ranker(network, splits, job, fractions["ranking"])
    return build_trained_model(network, job)


def add_cluster_labels(
    splits: DatasetSplits, classes: TrajectoryClasses | None, job: TrainingJob
) -> DatasetSplits:
    """Add each row's true zero-based `cluster` and the one-based, masked input `clusters`."""
    settings = job.card.settings
    for dataset in splits:
        rows = dataset.tensors
        rows["cluster"] = torch.zeros_like(rows["labels"])
        if classes is not None:
            tracklets = Tracklets.from_tensors(rows, job.card.window, settings["frame"])
            rows["cluster"].copy_(assign_clusters(classes, tracklets))
        generator = torch.Generator().manual_seed(job.settings.seed)
        cluster_mask = torch.rand(len(dataset), generator=generator) >= settings["withheld"]
        rows["clusters"] = (rows["cluster"] + 1) * cluster_mask.to(rows["cluster"].device)
    return splits


def compute_cluster_weights(errors: Tensor, clusters: Tensor, count: int) -> Tensor:
    """Return per-cluster weights: ADE / max ADE + FDE / max FDE + fraction of rows.

    `errors` is (N, T) in metres. The weights are scaled to a mean of 1 over the rows.
    """
    sizes = clusters.bincount(minlength=count)
    weights = sizes / len(clusters)
    for error in (errors.mean(dim=1), errors[:, -1]):
        means = clusters.bincount(error, minlength=count) / sizes.clamp(min=1)
        weights = weights + means / means.max()
    return weights / weights[clusters].mean()


def _prepare_classes(
    splits: DatasetSplits, job: TrainingJob, budget_fraction: float
) -> TrajectoryClasses:
    """Fit the classes, or reuse the source model's so that cluster indices stay stable."""
    settings = job.card.settings
    if job.start is None:
        tracklets = Tracklets.from_tensors(splits.train.tensors, job.card.window, settings["frame"])
        return fit_classes(tracklets, job, budget_fraction)
    source_settings = ClassSettings.from_known_keys(job.start.card.settings)
    if ClassSettings.from_known_keys(settings) != source_settings:
        raise InputError(
            "a fine-tuned model keeps its classes, so frame, segment, clusterer, relative, "
            "clusters and fewest_clusters must match the source model; train a new model instead"
        )
    return FittedClasses.from_model(job.start).classes


def _train_forecaster(
    splits: DatasetSplits,
    classes: TrajectoryClasses | None,
    job: TrainingJob,
    name: str,
    budget_fraction: float,
) -> ClusterConditionedNetwork:
    settings = job.card.settings
    network: ClusterConditionedNetwork = prepare_motion_network(ClusterConditioned, job, splits)
    if classes is not None:
        network.classes.load_state_dict(classes.state_dict())
    train_generative(
        network,
        (PathDiscriminator if settings["architecture"] == "gan" else FuturePosterior)(network),
        splits,
        job,
        variety=1 if settings["use_cluster"] else settings["variety"],
        steps=_STEPS,
        name=name,
        budget_fraction=budget_fraction,
    )
    return network


@torch.no_grad()
def _compute_training_errors(network: ClusterConditionedNetwork, splits: DatasetSplits) -> Tensor:
    """Return (N, T) errors in metres on the training rows, given their true clusters."""
    parts = []
    for batch in splits.train.iter_batches():
        paths = sample_prior_paths(network, batch | {"clusters": batch["cluster"] + 1}, 1)
        parts.append(compute_norms(paths[:, 0] - batch["future"]))
    return torch.cat(parts)


def _reweight_splits(
    splits: DatasetSplits, conditioned: ClusterConditionedNetwork, reweighting: str
) -> DatasetSplits:
    train, validation = (dict(dataset.tensors) for dataset in splits)
    errors = _compute_training_errors(conditioned, splits)
    weights = compute_cluster_weights(errors, train["cluster"], conditioned.classes.count)
    # Select the checkpoint by the same weighted objective.
    validation["weight"] = weights[validation["cluster"]]
    if "wL2" in reweighting:
        train["weight"] = weights[train["cluster"]]
    sampling_weights = weights[train["cluster"]] if "wB" in reweighting else None
    return DatasetSplits(TensorDataset(train, sampling_weights), TensorDataset(validation))
