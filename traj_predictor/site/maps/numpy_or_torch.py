"""Array operations whose API differs between NumPy and torch.

They let one sampler run on both the CPU and the GPU.
"""

import sys
from typing import Any

import numpy as np

from traj_predictor.core.arrays import Floats, Ints


def get_array_module(values: Any) -> Any:
    """Return numpy for an array, or torch for a tensor."""
    return np if isinstance(values, np.ndarray) else sys.modules["torch"]


def clamp_min(values: Floats, minimum: float) -> Floats:
    return (
        np.maximum(values, minimum) if isinstance(values, np.ndarray) else values.clamp(min=minimum)
    )


def take_rows(table: Floats, rows: Ints) -> Floats:
    return table.take(rows, axis=0) if isinstance(table, np.ndarray) else table[rows]


def compute_row_offsets(table: Any) -> Ints:
    """Return the flat index of the first element of each row of `table`."""
    rows, width = table.shape
    device_kwargs = {} if isinstance(table, np.ndarray) else {"device": table.device}
    starts: Ints = get_array_module(table).arange(0, rows * width, width, **device_kwargs)
    return starts
