"""Indexing and masking for attention over neighbours."""

import torch
from torch import Tensor

from traj_predictor.networks.layers.basic import is_exporting


def gather_rows(values: Tensor, rows: Tensor) -> Tensor:
    """Return `values[rows]`, of shape (N, M, ...), for (N, M) row indices."""
    if is_exporting():
        return values[rows]
    # The backward pass of index_select is several times faster than that of indexing.
    return torch.unflatten(values.index_select(0, rows.flatten()), 0, rows.shape)


def mask_logits(valid: Tensor) -> Tensor:
    """Return an additive attention bias that excludes the entries where `valid` is 0."""
    return (valid - 1) * 1e4
