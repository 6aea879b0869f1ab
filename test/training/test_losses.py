import pytest

pytest.importorskip("torch")

import torch

from traj_predictor.training.losses import compute_path_errors, sample_latents, select_best_sample


def test_variety_loss_selects_the_best_sample_per_row():
    paths = torch.tensor([[[[3.0, 4]], [[6, 8]]], [[[6, 8]], [[0, 1]]]])
    errors, best_samples = select_best_sample(
        compute_path_errors(paths, torch.zeros(2, 1, 2)), paths
    )
    assert errors.tolist() == pytest.approx([5, 1])
    assert best_samples[:, 0].tolist() == [[3, 4], [0, 1]]
    assert compute_path_errors(paths, torch.zeros(2, 1, 2), "squared")[0, 0] == 12.5


def test_latent_samples_and_kl_divergence_match_the_gaussian():
    mean, deviation = torch.tensor([[1.0, -2]]), torch.tensor([[0.5, 2]])
    samples, divergence = sample_latents(torch.cat([mean, deviation.square().log()], dim=1), 20_000)
    torch.testing.assert_close(samples.std(dim=1), deviation, atol=0.05, rtol=0)
    normal = torch.distributions.Normal
    expected = torch.distributions.kl_divergence(normal(mean, deviation), normal(0, 1))
    torch.testing.assert_close(divergence, expected.sum(dim=1))
