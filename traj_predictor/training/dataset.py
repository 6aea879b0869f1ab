"""Training windows as in-memory tensors, so that batching is a single indexing operation."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor

from traj_predictor.core.arrays import Array
from traj_predictor.core.windows import Windows
from traj_predictor.runtime.torch_backend import resolve_device

Batch = dict[str, Tensor]

_EVALUATION_BATCH_SIZE = 1024


def build_targets(windows: Windows) -> dict[str, Array]:
    """Return (N, T, 2) `future` offsets from the current position, 0 outside `future_mask`."""
    offsets = np.nan_to_num(windows.truth - windows.history[:, -1:]).astype(np.float32)
    return {"future": offsets, "future_mask": windows.future_mask}


def to_tensors(arrays: Mapping[str, Array], device: str) -> Batch:
    target_device = resolve_device(device)
    return {name: torch.tensor(array, device=target_device) for name, array in arrays.items()}


class TensorDataset:
    """Named tensors of equal length, sampled uniformly or by `sampling_weights`."""

    def __init__(self, tensors: Batch, sampling_weights: Tensor | None = None) -> None:
        self.tensors = tensors
        self._row_count = len(next(iter(tensors.values())))
        self._cumulative_weights = None
        if sampling_weights is not None:
            weights = sampling_weights.double().cpu()
            self._cumulative_weights = weights.cumsum(dim=0) / weights.sum()

    def __len__(self) -> int:
        return self._row_count

    def sample_batch(self, size: int) -> Batch:
        if self._cumulative_weights is None:
            rows = torch.randint(self._row_count, (size,))
        else:
            rows = torch.searchsorted(self._cumulative_weights, torch.rand(size)).clamp(
                max=self._row_count - 1
            )
        return {name: tensor[rows] for name, tensor in self.tensors.items()}

    def iter_batches(self) -> Iterator[Batch]:
        for start in range(0, self._row_count, _EVALUATION_BATCH_SIZE):
            yield {
                name: rows[start : start + _EVALUATION_BATCH_SIZE]
                for name, rows in self.tensors.items()
            }
