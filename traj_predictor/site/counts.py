"""Sparse sums over square cells: the storage of all site maps."""

from collections.abc import Mapping

import numpy as np

from traj_predictor.core.arrays import Array, Floats, Ints, Mask
from traj_predictor.core.errors import InputError

# A key packs column, row and layer, so a neighbouring cell's key is a constant offset.
_LAYER_BITS = 8
_AXIS_BITS = 27
_AXIS_OFFSET = 1 << (_AXIS_BITS - 1)
MAX_LAYERS = 1 << _LAYER_BITS
ROW_STRIDE = MAX_LAYERS
COLUMN_STRIDE = ROW_STRIDE << _AXIS_BITS

_STRIDES = np.array([COLUMN_STRIDE, ROW_STRIDE])
NO_KEY = np.iinfo(np.int64).max
_INDEX_BYTES_PER_CELL = 16
_FRACTION_AFTER_EVICTION = 0.75


class CellCounts:
    """`width` sums for each visited (cell, layer). A layer is a class or a heading bin.

    The first sum is the cell's weight. At `max_bytes`, the cells with the lowest weight are
    evicted.
    """

    _keys: Ints
    _slots: Ints
    _sums: Floats

    def __init__(self, cell: float, width: int, max_bytes: int = 48 * 2**20) -> None:
        self.cell = cell
        self.width = width
        self._max_bytes = max_bytes
        self._max_cells = max_bytes // (4 * width + _INDEX_BYTES_PER_CELL)
        self.assign(np.empty(0, np.int64), np.empty((0, width), np.float32))

    def __len__(self) -> int:
        return len(self._keys) - 1

    @property
    def keys(self) -> Ints:
        """The keys of all visited cells, in ascending order."""
        return self._keys[:-1]

    @property
    def sums(self) -> Floats:
        """A copy of all sums, in the order of `keys`."""
        return self._sums[self._slots[:-1]]

    def create_empty(self) -> "CellCounts":
        return CellCounts(self.cell, self.width, self._max_bytes)

    def assign(self, keys: Ints, sums: Floats) -> None:
        """Replace the contents with a copy of `sums`, at distinct ascending `keys`."""
        self._keys = np.append(keys, NO_KEY)
        self._slots = np.append(np.arange(1, len(keys) + 1), 0)
        self._sums = np.concatenate([np.zeros((1, self.width), np.float32), sums])

    def compute_keys(self, points: Floats, layers: Ints | int = 0) -> Ints:
        """Return the key of the cell that contains each of (..., 2) `points`."""
        cells = np.floor(points / self.cell).astype(np.int64) + _AXIS_OFFSET
        cells &= 2 * _AXIS_OFFSET - 1
        keys: Ints = cells @ _STRIDES + layers
        return keys

    def decode_keys(self, keys: Ints) -> tuple[Floats, Ints]:
        """Return each key's cell centre and layer."""
        cells = np.stack([keys // COLUMN_STRIDE, keys % COLUMN_STRIDE // ROW_STRIDE], axis=-1)
        return (cells - _AXIS_OFFSET + 0.5) * self.cell, keys % MAX_LAYERS

    def get_sums(self, keys: Ints) -> Floats:
        """Return the (..., width) sums at `keys`, with zeros for unvisited cells."""
        return self._sums.take(self._find_slots(keys), axis=0)

    def add(self, keys: Ints, increments: Floats, max_weight: float | None = None) -> None:
        """Add (M, width) `increments` at M `keys`, then scale cells down to `max_weight`.

        Keys may repeat.
        """
        slots = self._find_slots(keys)
        if not slots.all():
            self._insert_keys(_deduplicate(keys[slots == 0]))
            slots = self._find_slots(keys)
        indices = slots[:, None] * self.width + np.arange(self.width)
        np.add.at(self._sums.reshape(-1), indices.ravel(), increments.astype(np.float32).ravel())
        if max_weight is not None:
            saturated = slots[self._sums[slots, 0] > max_weight]
            self._sums[saturated] *= max_weight / self._sums[saturated, :1]
        if len(self) > self._max_cells:
            retained = np.argsort(-self.sums[:, 0])[
                : int(self._max_cells * _FRACTION_AFTER_EVICTION)
            ]
            self.filter_rows(np.sort(retained))

    def scale(self, factor: float) -> None:
        self._sums[: len(self) + 1] *= factor

    def filter_rows(self, rows: Ints | Mask) -> None:
        """Keep only the cells at the ascending indices `rows` of `keys`."""
        self.assign(self.keys[rows], self._sums[self._slots[:-1][rows]])

    def as_arrays(self, prefix: str = "") -> dict[str, Array]:
        """Serialize the counts to the named arrays that `add_arrays` reads."""
        return {f"{prefix}keys": self.keys.copy(), f"{prefix}sums": self.sums}

    def add_arrays(
        self, arrays: Mapping[str, Array], prefix: str = "", max_weight: float | None = None
    ) -> None:
        keys, sums = arrays[f"{prefix}keys"], arrays[f"{prefix}sums"]
        has_valid_shape = (
            keys.ndim == 1 and keys.dtype == np.int64 and sums.shape == (len(keys), self.width)
        )
        if not (has_valid_shape and np.isfinite(sums).all() and (keys < NO_KEY).all()):
            raise InputError(
                f"the stored counts are damaged: expected int64 {prefix}keys of shape (N,) and "
                f"finite {prefix}sums of shape (N, {self.width}), "
                f"got {keys.dtype} {keys.shape} and {sums.shape}"
            )
        self.add(keys, sums, max_weight)

    def _find_slots(self, keys: Ints) -> Ints:
        """Return row indices into `_sums`. Row 0 is always zero and represents unvisited cells."""
        indices = self._keys.searchsorted(keys)
        slots: Ints = self._slots.take(indices) * (self._keys.take(indices) == keys)
        return slots

    def _insert_keys(self, keys: Ints) -> None:
        used = len(self) + 1
        needed = used + len(keys)
        if needed > len(self._sums):
            size = max(needed, min(2 * needed, self._max_cells + self._max_cells // 16))
            self._sums = np.concatenate(
                [self._sums[:used], np.zeros((size - used, self.width), np.float32)]
            )
        # This runs on almost every step, and `np.insert` is three times slower.
        indices = self._keys.searchsorted(keys) + np.arange(len(keys))
        is_existing = np.ones(needed, bool)
        is_existing[indices] = False
        index = np.empty((2, needed), np.int64)
        index[0][is_existing], index[1][is_existing] = self._keys, self._slots
        index[0][indices], index[1][indices] = keys, np.arange(used, needed)
        self._keys, self._slots = index


def _deduplicate(keys: Ints) -> Ints:
    keys.sort()
    last: Mask = keys != np.concatenate([keys[1:], [NO_KEY]])
    return keys[last]
