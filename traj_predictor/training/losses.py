"""Losses shared by several predictors. They return per-row values, which can be weighted."""

import torch
from torch import Tensor

from traj_predictor.networks.layers.motion import compute_norms


def compute_path_errors(paths: Tensor, truth: Tensor, loss: str = "distance") -> Tensor:
    """Return (N, S) errors of (N, S, T, 2) `paths` against (N, T, 2) `truth`.

    The error is the mean distance, or the mean squared coordinate error if `loss` is "squared".
    """
    residuals = paths - truth[:, None]
    return (
        residuals.square().mean(dim=(2, 3))
        if loss == "squared"
        else compute_norms(residuals).mean(dim=2)
    )


def select_best_sample(errors: Tensor, samples: Tensor) -> tuple[Tensor, Tensor]:
    """Return each row's minimum of (N, S) `errors` (the variety loss) and the matching sample."""
    min_errors, best_indices = errors.min(dim=1)
    return min_errors, samples[torch.arange(len(samples), device=samples.device), best_indices]


def sample_latents(moments: Tensor, sample_count: int) -> tuple[Tensor, Tensor]:
    """Return (N, sample_count, Z) posterior samples and the (N,) KL divergence from N(0, I).

    `moments` holds Z means followed by Z log variances.
    """
    mean, log_variance = moments[:, None].chunk(2, dim=2)
    log_variance = log_variance.clamp(max=10)
    noise = torch.randn_like(mean.expand(-1, sample_count, -1))
    divergence = 0.5 * (mean.square() + log_variance.exp() - 1 - log_variance).sum(dim=(1, 2))
    return mean + noise * (0.5 * log_variance).exp(), divergence
