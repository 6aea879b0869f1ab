"""Packing of named arrays into one buffer, so that one copy transfers them all."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from traj_predictor.core.arrays import Array

# Smaller batches are no faster on a GPU.
_MIN_BUCKET_SIZE = 16
# The alignment of CUDA allocations, which its fastest kernels require.
_ALIGNMENT = 256


class RowType(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


def get_row_types(arrays: Mapping[str, Array]) -> dict[str, RowType]:
    return {name: RowType(array.dtype, array.shape[1:]) for name, array in arrays.items()}


def get_bucket_size(row_count: int) -> int:
    """Return the padded batch size: the next power of two."""
    return max(1 << (row_count - 1).bit_length(), _MIN_BUCKET_SIZE)


def list_bucket_sizes(max_rows: int) -> list[int]:
    """Return the bucket sizes needed for up to `max_rows` rows, largest first."""
    return sorted({get_bucket_size(size) for size in range(1, max_rows + 1)}, reverse=True)


class BufferLayout:
    """The byte ranges of `row_count` rows of each array in a buffer of `size` bytes."""

    def __init__(self, types: Mapping[str, RowType], row_count: int) -> None:
        self.spans: dict[str, slice] = {}
        self.size = 0
        self._types, self._row_count = types, row_count
        for name, (dtype, shape) in types.items():
            length = row_count * dtype.itemsize * int(np.prod(shape))
            self.spans[name] = slice(self.size, self.size + length)
            self.size += length + -length % _ALIGNMENT

    def make_views(self, buffer: Array) -> dict[str, Array]:
        return {
            name: buffer[self.spans[name]].view(dtype).reshape(self._row_count, *shape)
            for name, (dtype, shape) in self._types.items()
        }


def pad_into(views: Mapping[str, Array], arrays: Mapping[str, Array]) -> None:
    """Copy `arrays` into `views` and zero the other rows, which act as unobserved tracks."""
    for name, view in views.items():
        row_count = len(arrays[name])
        view[:row_count] = arrays[name]
        view[row_count:] = 0
