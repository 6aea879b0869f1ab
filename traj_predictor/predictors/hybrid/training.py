"""Training of the hybrid model."""

import numpy as np
from torch import Tensor

from traj_predictor.predictors.hybrid.batches import HybridSampler
from traj_predictor.predictors.hybrid.losses import compute_batch_loss
from traj_predictor.predictors.hybrid.predictor import Hybrid, get_head_slices
from traj_predictor.runtime.model_file import Model
from traj_predictor.training.job import TrainingJob
from traj_predictor.training.loop import OptimizerSpec, TrainingPlan, run_training
from traj_predictor.training.neural import build_trained_model, initialize_network

_STEPS = 8000
_BATCH_SIZE = 256
_VALIDATION_ROWS = 6000
_LEARNING_RATE, _FINE_TUNING_RATE = 2e-3, 5e-4
_SOFTMIN_TEMPERATURE_METRES, _SOFTMIN_ANNEALING_FRACTION = 0.3, 0.4
# By then the heads have spread out, and a wall penalty no longer collapses them.
_CONSTRAINT_START_FRACTION = 0.47


def train(job: TrainingJob) -> Model:
    network = initialize_network(Hybrid, job)
    device = job.settings.device
    sampler = HybridSampler(job.card, job.train, device, add_rescaled=job.start is None)
    validation_sampler = HybridSampler(job.card, job.validation, device, add_rescaled=False)
    validation = validation_sampler.build_batch(
        validation_sampler.sample_rows(_VALIDATION_ROWS, np.random.default_rng(0))
    )
    head_sets = get_head_slices(job.card)

    def compute_loss(completed_fraction: float) -> Tensor:
        # Early in training a softmin also updates nearly-best heads, so that none stays unused.
        temperature = (
            0
            if job.start
            else _SOFTMIN_TEMPERATURE_METRES
            * (1 - completed_fraction / _SOFTMIN_ANNEALING_FRACTION)
        )
        return compute_batch_loss(
            network,
            sampler.sample_augmented_batch(_BATCH_SIZE),
            head_sets,
            temperature,
            is_constrained=job.card.settings["floor_plan"]
            and (job.start is not None or completed_fraction >= _CONSTRAINT_START_FRACTION),
        )

    learning_rate = _FINE_TUNING_RATE if job.start else _LEARNING_RATE
    optimizer_spec = OptimizerSpec(
        network.parameters(), compute_loss, learning_rate, weight_decay=0.05, max_gradient_norm=2.0
    )
    run_training(
        TrainingPlan(
            network,
            [optimizer_spec],
            lambda: float(compute_batch_loss(network, validation, head_sets, 0)),
            _STEPS,
        ),
        job,
    )
    return build_trained_model(network, job)
