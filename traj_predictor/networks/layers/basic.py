"""MLPs, class embeddings, standardisation and pairwise distances."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

# Avoids division by zero for constant channels, such as a window's first velocity.
_MIN_DEVIATION = 0.02

# Added in torch 2.7. Inference supports older versions, such as JetPack's; export requires 2.9.
is_exporting: Callable[[], bool] = getattr(torch.compiler, "is_exporting", lambda: False)


def build_mlp(
    widths: Sequence[int], activation: Callable[[], nn.Module] = nn.ReLU, dropout: float = 0.0
) -> nn.Sequential:
    """Build an MLP with the given layer widths and no activation after the last layer."""
    layers: list[nn.Module] = []
    for input_width, output_width in pairwise(widths):
        layers += [nn.Linear(input_width, output_width), activation(), nn.Dropout(dropout)]
    return nn.Sequential(*layers[:-2])


class ClassEmbedding(nn.Module):
    """A learned unit vector per class code. Codes start at 1; code 0 (unknown) maps to zeros.

    Used for labels, actions and clusters. `size=0` disables the embedding.
    """

    def __init__(self, class_count: int, size: int) -> None:
        super().__init__()
        self.size = size
        self.vectors = nn.Parameter(torch.randn(max(class_count, 1), size) * 0.3) if size else None

    def append_to(self, features: Tensor, classes: Tensor) -> Tensor:
        """Concatenate the embeddings of `classes` to `features`, broadcast over missing axes."""
        if self.vectors is None:
            return features
        table = functional.pad(functional.normalize(self.vectors, dim=1), (0, 0, 1, 0))
        embedding = functional.embedding(classes, table)
        while embedding.dim() < features.dim():
            embedding = embedding.unsqueeze(-2)
        return torch.cat([features, embedding.expand(*features.shape[:-1], -1)], dim=-1)


class Standardiser(nn.Module):
    """Scales the trailing axes, of sizes `shape`, to zero mean and unit variance."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("deviation", torch.ones(shape))

    def fit(self, values: Tensor) -> None:
        rows = values.reshape(-1, *self.mean.shape)
        self.mean.copy_(rows.mean(dim=0))
        self.deviation.copy_(rows.std(dim=0, correction=0).clamp(min=_MIN_DEVIATION))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.deviation


def compute_squared_distances(points: Tensor, others: Tensor) -> Tensor:
    """Return (..., P, Q) squared distances between (..., P, D) and (..., Q, D) points."""
    squares = points.square().sum(dim=-1)[..., None] + others.square().sum(dim=-1)[..., None, :]
    return (squares - 2 * points @ others.transpose(-1, -2)).clamp(min=0)
