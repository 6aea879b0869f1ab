"""Training and temperature calibration of the ranker."""

import math

import torch
from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.nn import functional

from traj_predictor.predictors.cluster_conditioned.network import (
    ClusterConditionedNetwork,
    NeighbourRanker,
    NetworkRanker,
    Proposals,
)
from traj_predictor.predictors.common.motion_dataset import DatasetSplits
from traj_predictor.predictors.common.motion_training import sample_prior_noise, train_supervised
from traj_predictor.training.dataset import Batch, TensorDataset
from traj_predictor.training.job import TrainingJob

_STEPS = 2000
_MAX_PROPOSAL_ROWS = 24_000
_LOG_TEMPERATURE_RANGE = (-8.0, 8.0)


def fit_ranker(
    network: ClusterConditionedNetwork,
    splits: DatasetSplits,
    job: TrainingJob,
    budget_fraction: float,
) -> None:
    """Both splits must hold each row's true zero-based cluster index as `cluster`."""
    ranker, classes = network.eval().ranker, network.classes
    assert ranker is not None
    torch.manual_seed(job.settings.seed)
    sample_count = job.card.settings["ranking_samples"]
    validation = _generate_proposals(
        network, splits.validation, sample_count, len(splits.validation)
    )

    def compute_scores(batch: Batch) -> Tensor:
        ranked: Tensor = ranker(Proposals(*(batch[name] for name in Proposals._fields)), classes)
        return ranked

    if isinstance(ranker, NetworkRanker):
        train = _generate_proposals(network, splits.train, 1, _MAX_PROPOSAL_ROWS)
        train_supervised(
            ranker,
            lambda batch: functional.cross_entropy(
                compute_scores(batch), batch["cluster"], reduction="none"
            ),
            DatasetSplits(train, validation),
            job,
            steps=_STEPS,
            name="ranking",
            budget_fraction=budget_fraction,
        )
    with torch.no_grad():
        if isinstance(ranker, NeighbourRanker):
            examples = splits.train.tensors
            motion = network.codec.encode(examples)
            future = network.codec.differentiate_offsets(motion, examples["future"])
            ranker.store_members(
                classes.extract_segments(motion.velocities, future), examples["cluster"], classes
            )
        held_out = validation.tensors
        ranker.temperature.fill_(fit_temperature(compute_scores(held_out), held_out["cluster"]))


def fit_temperature(scores: Tensor, truth: Tensor) -> float:
    """Return the maximum-likelihood softmax temperature of (N, k) `scores`."""
    # With no misclassification the optimal temperature is 0, so smooth as if there were one.
    label_smoothing = float(torch.equal(scores.argmax(dim=1), truth)) / (len(truth) + 1)

    def compute_cross_entropy(log_temperature: float) -> float:
        logits = scores.double() / math.exp(log_temperature)
        return float(functional.cross_entropy(logits, truth, label_smoothing=label_smoothing))

    return math.exp(
        minimize_scalar(compute_cross_entropy, bounds=_LOG_TEMPERATURE_RANGE, method="bounded").x
    )


@torch.no_grad()
def _generate_proposals(
    network: ClusterConditionedNetwork, dataset: TensorDataset, sample_count: int, max_rows: int
) -> TensorDataset:
    """Return proposals and true clusters for at most `max_rows` random rows."""
    parts = []
    for rows in torch.split(torch.randperm(len(dataset))[:max_rows], 256):
        batch = {name: values[rows] for name, values in dataset.tensors.items()}
        noise = sample_prior_noise(network, batch, sample_count)
        proposals, _ = network.propose(network.codec.encode(batch), batch["labels"], noise)
        parts.append(proposals._asdict() | {"cluster": batch["cluster"]})
    return TensorDataset({name: torch.cat([part[name] for part in parts]) for name in parts[0]})
