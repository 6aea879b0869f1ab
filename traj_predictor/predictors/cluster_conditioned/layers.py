"""The cluster feature spaces, the centroids and the autoregressive decoder."""

from typing import Any

import torch
from torch import Tensor, nn

from traj_predictor.core.errors import InputError
from traj_predictor.core.windows import WindowSettings
from traj_predictor.networks.layers.basic import Standardiser, compute_squared_distances
from traj_predictor.networks.layers.motion import (
    compute_differences,
    compute_norms,
    count_velocity_steps,
)

_STATISTIC_COUNT = 7
_EXPLAINED_VARIANCE = 0.95
_DISCRIMINATOR_FEATURE_SIZE = 64


class PathStatistics(nn.Module):
    """PCA of the speed, acceleration, straightness and heading of (N, L, 2) velocities."""

    components: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.standardise = Standardiser(_STATISTIC_COUNT)
        self.register_buffer("components", torch.eye(_STATISTIC_COUNT))

    def fit(self, steps: Tensor) -> None:
        statistics = self._compute_statistics(steps)
        self.standardise.fit(statistics)
        variances, axes = torch.linalg.eigh(self.standardise(statistics).T.cov(correction=0))
        # Eigenvalues are ascending, so the discarded components come first.
        self.components.copy_(
            axes * (variances.cumsum(0) > (1 - _EXPLAINED_VARIANCE) * variances.sum())
        )

    def forward(self, steps: Tensor) -> Tensor:
        points: Tensor = self.standardise(self._compute_statistics(steps)) @ self.components
        return points

    @staticmethod
    def _compute_statistics(steps: Tensor) -> Tensor:
        speeds, chord = compute_norms(steps), steps.sum(dim=1)
        columns = [compute_norms(chord) / speeds.sum(dim=1), *(chord.T / compute_norms(chord))]
        for values in (speeds, compute_norms(compute_differences(steps))):
            mean = values.mean(dim=1)
            columns += [mean, (values - mean[:, None]).square().mean(dim=1).sqrt()]
        return torch.stack(columns, dim=1)


class DiscriminatorFeatures(nn.Sequential):
    """The first three layers of the Self-Conditioned GAN's discriminator."""

    def __init__(self, steps: int) -> None:
        super().__init__(nn.Flatten())
        for input_width, output_width in (
            (2 * steps, 32),
            (32, 128),
            (128, _DISCRIMINATOR_FEATURE_SIZE),
        ):
            self.extend(
                [nn.Linear(input_width, output_width), nn.BatchNorm1d(output_width), nn.Tanh()]
            )


class TrajectoryClasses(nn.Module):
    """Data-driven classes: the clustered segment of a window, its embedding and the centroids."""

    centroids: Tensor
    """(k, size) in the embedding space."""

    def __init__(
        self,
        window: WindowSettings,
        *,
        segment: str,
        clusterer: str,
        relative: bool,
        clusters: int,
        **_: Any,
    ) -> None:
        super().__init__()
        self.clusterer, self.segment, self.count = clusterer, segment, clusters
        self._relative, self._recent_step_count = relative, count_velocity_steps(window)
        observed_step_count = window.history - 1
        total_step_count = window.history - 1 + window.horizon
        self._start_step = observed_step_count if segment == "future" else 0
        self._end_step = observed_step_count if segment == "observed" else total_step_count
        self.length = self._end_step - self._start_step
        self.standardise = Standardiser(2)
        self.space: nn.Module = nn.Flatten()
        self.size = 2 * self.length
        if clusterer == "features":
            if self.length < 2:
                raise InputError(
                    f"clusterer=features needs at least 2 steps, but segment={segment} "
                    f"has {self.length}"
                )
            self.space, self.size = PathStatistics(), _STATISTIC_COUNT
        elif clusterer == "sc-gan":
            self.space, self.size = DiscriminatorFeatures(self.length), _DISCRIMINATOR_FEATURE_SIZE
        self.register_buffer("centroids", torch.zeros(clusters, self.size))

    def extract_segments(self, observed: Tensor, future: Tensor) -> Tensor:
        """Slice the clustered segment from (..., H - 1, 2) and (..., T, 2) velocities."""
        steps = torch.cat([observed, future], dim=-2)[..., self._start_step : self._end_step, :]
        if not self._relative:
            return steps
        return steps - observed[..., -self._recent_step_count :, :].mean(dim=-2, keepdim=True)

    def embed_segments(self, segments: Tensor) -> Tensor:
        """Map (N, L, 2) segments to (N, size) points in the embedding space."""
        # Statistics such as straightness are not invariant to a velocity offset.
        raw = self.clusterer == "features"
        points: Tensor = self.space(segments if raw else self.standardise(segments))
        return points

    def assign_nearest_centroid(self, segments: Tensor) -> Tensor:
        """Return the (N,) zero-based index of each segment's nearest centroid."""
        points = self.embed_segments(segments)
        return compute_squared_distances(points, self.centroids).argmin(dim=1)


class LstmDecoder(nn.Module):
    """Decodes a hidden state into (N, horizon, 2), given the previous output and a context."""

    def __init__(self, width: int, context: int, horizon: int, embedding: int = 16) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(2 + context, embedding), nn.ReLU())
        self.cell = nn.LSTMCell(embedding, width)
        self.read = nn.Linear(width, 2)
        # A skip connection from the initial state to every output step speeds up convergence.
        self.draft = nn.Linear(width, 2 * horizon)

    def forward(self, hidden: Tensor, context: Tensor) -> Tensor:
        # The cell state also starts from the encoding, or the first step would discard most of it.
        cell_state = hidden
        outputs = [torch.zeros_like(hidden[:, :2])]
        for draft in self.draft(hidden).split(2, dim=1):
            cell_input = self.embed(torch.cat([outputs[-1], context], dim=1))
            hidden, cell_state = self.cell(cell_input, (hidden, cell_state))
            outputs.append(draft + self.read(hidden))
        return torch.stack(outputs[1:], dim=1)
