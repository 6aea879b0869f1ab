"""Training of SMEMO with the variety loss and a classifier that predicts the best head."""

import torch
from torch import Tensor
from torch.nn import functional

from traj_predictor.networks.layers.motion import compute_norms
from traj_predictor.predictors.common.scene_training import (
    SceneSampler,
    compute_validation_score,
    train_scene_network,
)
from traj_predictor.predictors.smemo.network import SmemoNetwork
from traj_predictor.predictors.smemo.predictor import Smemo
from traj_predictor.runtime.model_file import Model
from traj_predictor.training.dataset import Batch
from traj_predictor.training.job import TrainingJob
from traj_predictor.training.loop import OptimizerSpec, TrainingPlan
from traj_predictor.training.neural import build_trained_model, initialize_network

_STEPS = 4000
_FDE_WEIGHT, _SCORE_WEIGHT = 0.5, 0.05
_GUMBEL_SCALE_METRES, _GUMBEL_ANNEALING_FRACTION = 0.15, 0.3


def train(job: TrainingJob) -> Model:
    network = initialize_network(Smemo, job)
    assert isinstance(network, SmemoNetwork)
    sampler = SceneSampler(Smemo, job)
    sampler.fit_codec(network.codec)
    validation_batch = sampler.build_validation_batch()

    def compute_loss(completed_fraction: float) -> Tensor:
        # Early in training, Gumbel noise also selects nearly-best heads, so that none stays unused.
        gumbel_scale = (
            0
            if job.start
            else _GUMBEL_SCALE_METRES * max(1 - completed_fraction / _GUMBEL_ANNEALING_FRACTION, 0)
        )
        return _compute_batch_loss(network, sampler.sample_batch(), gumbel_scale)

    def validate() -> float:
        return compute_validation_score(
            network.forecast(validation_batch)["offsets"], validation_batch
        )

    optimizer_spec = OptimizerSpec(
        network.parameters(), compute_loss, job.card.settings["learning_rate"], max_gradient_norm=1
    )
    train_scene_network(TrainingPlan(network, [optimizer_spec], validate, _STEPS), job)
    return build_trained_model(network, job)


def _compute_batch_loss(network: SmemoNetwork, batch: Batch, gumbel_scale: float) -> Tensor:
    """Find the best ADE and FDE heads under `no_grad`; backpropagate through those two only."""
    rows = batch["complete"].nonzero()[:, 0]
    encoded, future = network.encode(batch).select_rows(rows), batch["future"][rows, None]
    if network.heads == 1:
        return compute_norms(network.decode(encoded) - future).mean()
    with torch.no_grad():
        errors = compute_norms(network.decode(encoded) - future)
        head_errors = torch.stack([errors.mean(dim=2), errors[..., -1]], dim=2)
        best_heads = (
            head_errors + gumbel_scale * torch.empty_like(head_errors).exponential_().log()
        ).argmin(dim=1)
    errors = compute_norms(network.decode(encoded, best_heads) - future)
    scores = network.classify(encoded.final_state)
    return (
        errors[:, 0].mean()
        + _FDE_WEIGHT * errors[:, 1, -1].mean()
        + _SCORE_WEIGHT * functional.cross_entropy(scores, best_heads[:, 0])
    )
