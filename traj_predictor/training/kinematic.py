"""Tuning of the noise parameters of the kinematic baselines."""

import dataclasses

import numpy as np

from traj_predictor.core.windows import Windows
from traj_predictor.evaluation.metrics import compute_displacement_errors, compute_min_ade_fde
from traj_predictor.models.predictor import Samples
from traj_predictor.models.registry import load_predictor
from traj_predictor.runtime.model_file import Model
from traj_predictor.training.job import TrainingJob

# The path depends only on the ratio of the two noises, and the covariance scales with both.
_NOISE_RATIOS = [0.0, *np.geomspace(0.01, 3, 24).tolist()]


def train(job: TrainingJob) -> Model:
    """Select the noise ratio with the lowest ADE, then the maximum-likelihood noise scale."""
    windows = job.train.take(job.train.future_mask[:, -1] & (job.train.observed_step_count > 1))

    def build_model(ratio: float, scale: float = 1.0) -> Model:
        noises = {"acceleration_noise": scale, "position_noise": ratio * scale}
        settings = {name: noises[name] for name in job.card.settings}
        return Model(dataclasses.replace(job.card, settings=settings))

    def compute_ade(ratio: float) -> float:
        return float(
            compute_min_ade_fde(_predict(build_model(ratio), windows).paths, windows.truth)[
                0
            ].mean()
        )

    ratio = min(_NOISE_RATIOS, key=compute_ade) if "position_noise" in job.card.settings else 0.0
    samples = _predict(build_model(ratio), windows)
    assert samples.covariances is not None
    squared = (
        compute_displacement_errors(samples.paths, windows.truth) ** 2
        / samples.covariances[..., 0, 0]
    )
    return build_model(ratio, max(float(np.sqrt(squared.mean() / 2)), 0.01))


def _predict(model: Model, windows: Windows) -> Samples:
    return load_predictor(model).predict(windows.drop_future(), 1)
