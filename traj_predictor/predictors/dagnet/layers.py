"""DAG-Net's graph attention and goal grid."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from traj_predictor.networks.layers.basic import build_mlp
from traj_predictor.networks.layers.neighbours import gather_rows

_HEADS, _HEAD_WIDTH = 4, 8
GOAL_EMBEDDING_SIZE = 8
_GUMBEL_TABLE_SIZE = 4096
# Near ties blend two cells, so that round-off cannot make back ends disagree.
_GUMBEL_TEMPERATURE = 0.05


class GraphAttention(nn.Module):
    """Four concatenated attention heads, then one output head, batched over S joint samples."""

    def __init__(self, width: int) -> None:
        super().__init__()
        inner = _HEADS * _HEAD_WIDTH
        self.project = nn.Linear(width, inner, bias=False)
        self.first_scores = nn.Linear(inner, 2 * _HEADS, bias=False)
        self.second_scores = nn.Linear(inner, 2, bias=False)
        self.restore = nn.Linear(inner, width)

    def forward(self, nodes: Tensor, rows: Tensor, bias: Tensor) -> Tensor:
        """(N, S, width) nodes attend to (N, M) rows, with (N, M, S, 1) added to the scores."""
        values = self.project(nodes)
        values = functional.elu(_apply_attention(values, self.first_scores(values), rows, bias))
        # The output projection is linear, so applying it after the sum is M times cheaper.
        return torch.tanh(
            self.restore(_apply_attention(values, self.second_scores(values), rows, bias))
        )


class GoalGrid(nn.Module):
    """A grid of goals centred on the constant-velocity position at the end of a goal interval."""

    gumbels: Tensor

    def __init__(self, context: int, width: int, side: int, cell: float) -> None:
        super().__init__()
        self.side, self.cell = side, cell
        cells = side * side
        ticks = torch.arange(side) - (side - 1) / 2
        centres = torch.cartesian_prod(ticks, ticks)
        self.codes = nn.Parameter(
            torch.cat([centres / 2, torch.zeros(cells, GOAL_EMBEDDING_SIZE - 2)], 1)
        )
        # Stored weight names: `usual` is the prior logit per cell, `share` the goal attention.
        self.usual = nn.Parameter(-centres.norm(dim=1))
        self.propose = build_mlp([context + GOAL_EMBEDDING_SIZE, width, cells])
        self.share = GraphAttention(cells)
        self.refine = nn.Linear(2 * cells, cells, bias=False)
        nn.init.zeros_(self.refine.weight)
        # The noise selects a slice of this table, one value per cell. RandomState's stream is
        # stable across NumPy versions.
        gumbels = (
            np.random.RandomState(0).gumbel(size=_GUMBEL_TABLE_SIZE + cells).astype(np.float32)
        )
        self.register_buffer("gumbels", torch.tensor(gumbels), persistent=False)

    def locate_cells(self, residuals: Tensor) -> Tensor:
        """Return the nearest cell index for (..., 2) offsets from the grid centre, in metres."""
        cell_indices = (
            (residuals / self.cell + self.side / 2).floor().clamp(0, self.side - 1).long()
        )
        return cell_indices[..., 0] * self.side + cell_indices[..., 1]

    def forward(self, context: Tensor, previous: Tensor, rows: Tensor, bias: Tensor) -> Tensor:
        """Return (N, S, cells) logits of the next goal, given the `previous` goal's embedding."""
        logits: Tensor = self.propose(torch.cat([context, previous], dim=2)) + self.usual
        proposed = logits.softmax(dim=2)
        shared = self.share(proposed, rows, bias)
        refined: Tensor = logits + self.refine(torch.cat([proposed, shared], dim=2))
        return refined

    def sample_goal(self, logits: Tensor, noise: Tensor) -> Tensor:
        """Return the embedding of a goal sampled with (N, S, 1) standard normal `noise`."""
        cells = torch.arange(self.side**2, device=noise.device)
        gumbel_noise = self.gumbels[(noise.abs() * 2**16).long() % _GUMBEL_TABLE_SIZE + cells]
        weights = ((logits + gumbel_noise) / _GUMBEL_TEMPERATURE).softmax(dim=2)
        embedding: Tensor = weights @ self.codes
        return embedding


def _apply_attention(values: Tensor, scores: Tensor, rows: Tensor, bias: Tensor) -> Tensor:
    """`scores` holds the query term of each head, followed by the key term of each head."""
    query_scores, key_scores = scores.chunk(2, dim=2)
    weights = (
        functional.leaky_relu(query_scores[:, None] + gather_rows(key_scores, rows), 0.2) + bias
    ).softmax(1)
    by_head = gather_rows(torch.unflatten(values, 2, (query_scores.shape[2], -1)), rows)
    return (weights[..., None] * by_head).sum(dim=1).flatten(2)
