"""Training of VRNN, A-VRNN and DAG-Net on the ELBO and the goal cross-entropy."""

import torch
from torch import Tensor

from traj_predictor.predictors.common.scene_training import (
    SceneSampler,
    compute_validation_score,
    train_scene_network,
)
from traj_predictor.predictors.dagnet.network import DagNetNetwork
from traj_predictor.predictors.dagnet.predictor import DagNet
from traj_predictor.runtime.model_file import Model
from traj_predictor.training.job import TrainingJob
from traj_predictor.training.loop import OptimizerSpec, TrainingPlan
from traj_predictor.training.neural import build_trained_model, initialize_network

_STEPS = 4000
_KL_ANNEALING_FRACTION = 0.15
_VALIDATION_SAMPLES = 8


def train(job: TrainingJob) -> Model:
    network = initialize_network(DagNet, job)
    assert isinstance(network, DagNetNetwork)
    settings, sampler = job.card.settings, SceneSampler(DagNet, job)
    sampler.fit_codec(network.codec)
    validation_batch = sampler.build_validation_batch()
    validation_batch["noise"] = validation_batch["noise"][:, :_VALIDATION_SAMPLES]
    horizon, goal_interval = job.card.window.horizon, network.goal_interval
    goal_step_indices = [
        min(step - step % goal_interval + goal_interval, horizon) - 1 for step in range(horizon)
    ]

    def compute_loss(completed_fraction: float) -> Tensor:
        batch = sampler.sample_batch()
        # A step contributes only if its goal, the end of its goal interval, was observed.
        future_mask = batch["future_mask"][:, goal_step_indices].float()
        step_nll, divergence, goal_nll = network.compute_losses(batch, batch["future"], future_mask)
        kl_annealing = 1 if job.start else min(0.1 + completed_fraction / _KL_ANNEALING_FRACTION, 1)
        losses: Tensor = step_nll + settings["kl_weight"] * kl_annealing * divergence + goal_nll
        return torch.where(future_mask > 0, losses, 0).sum() / future_mask.sum()

    def validate() -> float:
        return compute_validation_score(
            network.forecast(validation_batch)["offsets"], validation_batch
        )

    optimizer_spec = OptimizerSpec(
        network.parameters(), compute_loss, settings["learning_rate"], max_gradient_norm=1
    )
    train_scene_network(TrainingPlan(network, [optimizer_spec], validate, _STEPS), job)
    return build_trained_model(network, job)
