"""Supervised, GAN and VAE training of a `MotionNetwork`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from traj_predictor.predictors.common.motion_dataset import DatasetSplits
from traj_predictor.predictors.common.motion_network import MotionNetwork
from traj_predictor.training.adversarial import GeneratorOutput, make_adversarial_specs
from traj_predictor.training.dataset import Batch
from traj_predictor.training.job import TrainingJob
from traj_predictor.training.loop import OptimizerSpec, TrainingPlan, run_training
from traj_predictor.training.losses import compute_path_errors, sample_latents, select_best_sample

# At the full learning rate, fine-tuning on a few minutes of data degrades the model.
_FINE_TUNING_LR_SCALE = 0.05


def train_supervised(
    module: nn.Module,
    loss: Callable[[Batch], Tensor],
    splits: DatasetSplits,
    job: TrainingJob,
    **plan_options: Any,
) -> None:
    """Minimise `loss`, which gives one value per row. `plan_options` go to `TrainingPlan`."""
    settings = job.card.settings
    optimizer_spec = OptimizerSpec(
        module.parameters(),
        lambda _: loss(splits.train.sample_batch(settings["batch_size"])).mean(),
        _get_learning_rate(job),
    )
    run_training(
        TrainingPlan(
            module, [optimizer_spec], lambda: splits.compute_validation_loss(loss), **plan_options
        ),
        job,
    )


def sample_prior_paths(network: MotionNetwork, batch: Batch, sample_count: int) -> Tensor:
    """Return (N, sample_count, T, 2) offsets sampled from the prior, as at inference."""
    motion = network.codec.encode(batch)
    noise = sample_prior_noise(network, batch, sample_count)
    return network.codec.integrate_velocities(motion, network.generate(motion, batch, noise))


def sample_prior_noise(network: MotionNetwork, batch: Batch, sample_count: int) -> Tensor:
    history = batch["history"]
    return torch.randn(len(history), sample_count, network.noise_size, device=history.device)


def train_generative(
    network: MotionNetwork,
    auxiliary_network: nn.Module,
    splits: DatasetSplits,
    job: TrainingJob,
    *,
    variety: int,
    discriminator_interval: int = 1,
    **plan_options: Any,
) -> None:
    """Train `network` as a GAN or a VAE, according to the `architecture` setting.

    `auxiliary_network` is the GAN's discriminator or the VAE's posterior, and is called with the
    motion, the batch and the future velocities. An optional `weight` column in the dataset scales
    each row's position error.
    """
    settings, codec = job.card.settings, network.codec
    modules = nn.ModuleList([network, auxiliary_network]).to(codec.centre.device)
    adversarial = settings["architecture"] == "gan"

    def run_generator() -> GeneratorOutput:
        batch = splits.train.sample_batch(settings["batch_size"])
        motion = codec.encode(batch)
        real = codec.differentiate_offsets(motion, batch["future"])
        if adversarial:
            noise, divergence = sample_prior_noise(network, batch, variety), torch.zeros(())
        else:
            noise, divergence = sample_latents(auxiliary_network(motion, batch, real), variety)
        sampled_velocities = network.generate(motion, batch, noise)
        errors = compute_path_errors(
            codec.integrate_velocities(motion, sampled_velocities),
            batch["future"],
            settings["loss"],
        )
        error, fake = select_best_sample(errors, sampled_velocities)
        loss = (error * batch.get("weight", 1) + settings["kl_weight"] * divergence).mean()
        return GeneratorOutput(
            real, fake, lambda future: auxiliary_network(motion, batch, future), loss
        )

    def compute_min_error(batch: Batch) -> Tensor:
        errors = compute_path_errors(
            sample_prior_paths(network, batch, variety), batch["future"], settings["loss"]
        )
        return errors.amin(dim=1) * batch.get("weight", 1)

    learning_rate = _get_learning_rate(job)
    if adversarial:
        optimizer_specs = make_adversarial_specs(
            network.parameters(),
            auxiliary_network.parameters(),
            run_generator,
            weight=settings["adversarial_weight"],
            learning_rate=learning_rate,
            discriminator_interval=discriminator_interval,
        )
    else:
        optimizer_specs = [
            OptimizerSpec(modules.parameters(), lambda _: run_generator().loss, learning_rate)
        ]
    # With one head, the fused attention kernel is much slower on a CPU in bfloat16.
    with sdpa_kernel(SDPBackend.MATH):
        run_training(
            TrainingPlan(
                modules,
                optimizer_specs,
                lambda: splits.compute_validation_loss(compute_min_error),
                **plan_options,
            ),
            job,
        )


def _get_learning_rate(job: TrainingJob) -> float:
    return float(job.card.settings["learning_rate"]) * (_FINE_TUNING_LR_SCALE if job.start else 1)
