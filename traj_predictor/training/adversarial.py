"""Generator and discriminator updates for the training loop."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from traj_predictor.training.loop import OptimizerSpec


class GeneratorOutput(NamedTuple):
    """The result of running a generator on one batch."""

    real: Tensor
    fake: Tensor
    discriminate: Callable[[Tensor], Tensor]
    """Returns the discriminator's logits for `real` or `fake`, conditioned on this batch."""
    loss: Tensor
    """The generator's loss without the adversarial term."""


def make_adversarial_specs(
    generator: Iterable[nn.Parameter],
    discriminator: Iterable[nn.Parameter],
    run_generator: Callable[[], GeneratorOutput],
    *,
    weight: float = 1.0,
    learning_rate: float = 1e-3,
    discriminator_interval: int = 1,
    real_labels: tuple[float, float] = (0.7, 1.2),
    fake_labels: tuple[float, float] = (0.0, 0.3),
) -> list[OptimizerSpec]:
    """Return the optimizer specs of a non-saturating GAN with soft labels.

    The discriminator reuses the generator's batch. `real_labels` and `fake_labels` are the ranges
    from which its targets are sampled.
    """
    latest: list[GeneratorOutput] = []

    def compute_generator_loss(_: float) -> Tensor:
        latest[:] = [output := run_generator()]
        return output.loss + weight * functional.softplus(-output.discriminate(output.fake)).mean()

    def compute_discriminator_loss(_: float) -> Tensor:
        output = latest[0]
        real, fake = output.discriminate(output.real), output.discriminate(output.fake.detach())
        return _compute_soft_label_loss(real, real_labels) + _compute_soft_label_loss(
            fake, fake_labels
        )

    return [
        OptimizerSpec(generator, compute_generator_loss, learning_rate),
        OptimizerSpec(
            discriminator,
            compute_discriminator_loss,
            min(learning_rate, 1e-3),
            step_interval=discriminator_interval,
        ),
    ]


def _compute_soft_label_loss(logits: Tensor, label_range: tuple[float, float]) -> Tensor:
    # Cross-entropy has no minimum for targets above 1.
    targets = torch.empty_like(logits).uniform_(*label_range).clamp(max=1)
    return functional.binary_cross_entropy_with_logits(logits, targets)
