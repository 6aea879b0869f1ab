import pytest

pytest.importorskip("torch")

import torch
from support.forks import make_fork_windows

from traj_predictor.networks.layers.basic import build_mlp
from traj_predictor.runtime.model_file import ModelCard
from traj_predictor.training.adversarial import GeneratorOutput, make_adversarial_specs
from traj_predictor.training.job import TrainingJob, TrainingSettings
from traj_predictor.training.loop import TrainingPlan, run_training


def test_adversarial_gradient_alone_trains_the_generator():
    torch.manual_seed(0)
    generator, discriminator = torch.nn.Linear(1, 1), build_mlp([1, 16, 1])

    def generate_fakes():
        return generator(torch.randn(64, 1))

    def run_generator():
        return GeneratorOutput(
            3 + torch.randn(64, 1), generate_fakes(), discriminator, torch.zeros(())
        )

    def compute_mean_error():
        return abs(generate_fakes().mean().item() - 3)

    optimizer_specs = make_adversarial_specs(
        generator.parameters(), discriminator.parameters(), run_generator, learning_rate=0.03
    )
    job = TrainingJob(
        ModelCard("gan"), make_fork_windows(1), make_fork_windows(1), TrainingSettings()
    )
    assert compute_mean_error() > 2
    assert (
        run_training(
            TrainingPlan(
                torch.nn.ModuleList([generator, discriminator]),
                optimizer_specs,
                compute_mean_error,
                400,
            ),
            job,
        )
        < 0.5
    )
