"""Layers that derive an action code per step, causally, from velocities."""

import torch
from torch import Tensor, nn

from traj_predictor.networks.layers.basic import compute_squared_distances
from traj_predictor.networks.layers.motion import normalize_vectors, rotate_vectors


class MotionActions(nn.Module):
    """Selects a label's slow or moving action by a per-label speed threshold."""

    codes: Tensor
    thresholds: Tensor

    def __init__(self, label_count: int) -> None:
        super().__init__()
        self.register_buffer("codes", torch.zeros(label_count + 1, 2, dtype=torch.int64))
        self.register_buffer("thresholds", torch.zeros(label_count + 1, 1))

    def forward(self, velocities: Tensor, labels: Tensor) -> Tensor:
        """Map (N, L, 2) velocities to (N, L) action codes."""
        moving = velocities.square().sum(dim=2) > self.thresholds[labels].square()
        codes = self.codes[labels]
        return torch.where(moving, codes[:, 1:], codes[:, :1])


class SegmentClasses(nn.Module):
    """Selects the action of the centroid nearest to the segment that ends at each step."""

    codes: Tensor
    centroids: Tensor

    def __init__(self, class_count: int, steps: int) -> None:
        super().__init__()
        self.steps = steps
        self.register_buffer("codes", torch.zeros(class_count, dtype=torch.int64))
        self.register_buffer("centroids", torch.zeros(class_count, 2 * steps))

    def forward(self, velocities: Tensor, _labels: Tensor) -> Tensor:
        """Map (N, L, 2) velocities to (N, L) action codes."""
        points = extract_trailing_segments(velocities, self.steps)
        return self.codes[compute_squared_distances(points, self.centroids).argmin(dim=2)]


def extract_trailing_segments(velocities: Tensor, steps: int) -> Tensor:
    """Return (N, L, 2 * steps) trailing segments, each rotated to its mean direction."""
    ends = torch.arange(velocities.shape[1], device=velocities.device)[:, None]
    step_indices = (ends + torch.arange(1 - steps, 1, device=velocities.device)).clamp(min=0)
    segments = velocities[:, step_indices]
    return rotate_vectors(segments, normalize_vectors(segments.sum(dim=2, keepdim=True))).flatten(2)
