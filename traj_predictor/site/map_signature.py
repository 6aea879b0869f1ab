"""A coarse copy of an occupancy map, which recognizes the same location after the map changes."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from traj_predictor.core.arrays import Array, Floats, Ints, Mask
from traj_predictor.core.errors import InputError
from traj_predictor.core.grid import Grid

_MIN_CELL_METRES = 0.25
_MAX_CELL_COUNT = 2**18
_MAX_BLOCK_COUNT = 2**21
# Map files and map topics round occupancy differently, but never across this value.
_WALL_THRESHOLD = 50
_AXIS_SIZE = 2**31
_NEIGHBOUR_OFFSETS = (np.arange(-1, 2)[:, None] * _AXIS_SIZE + np.arange(-1, 2)).ravel()
_MIN_WALL_COUNT = 8
# An agreement of 0 is chance, and 1 is equal maps. A partial overlap needs more, because a few
# walls of unrelated buildings often line up.
_MIN_AGREEMENT, _MIN_PARTIAL_AGREEMENT = 0.4, 0.75
_MIN_FULL_OVERLAP = 0.8
_MIN_KNOWN_VISIT_FRACTION, _MAX_WALL_VISIT_FRACTION = 0.1, 0.5


@dataclass(frozen=True, eq=False)
class MapSignature:
    """The known cells of a map, on a lattice that is aligned with the map frame."""

    cell: float
    """Metres: `_MIN_CELL_METRES` times a power of two, so that any two lattices nest."""
    keys: Ints
    """Ascending."""
    is_wall: Mask

    @classmethod
    def from_grid(cls, occupancy: Grid) -> "MapSignature":
        values = occupancy.values
        known_count = np.count_nonzero(values >= 0)
        block_size = max(
            1,
            int(_MIN_CELL_METRES / 2 / occupancy.cell),
            math.ceil(math.sqrt(known_count / _MAX_BLOCK_COUNT)),
        )
        for _ in range(2):
            blocks = values[::block_size].copy()
            for offset in range(1, min(block_size, len(values))):
                lines = values[offset::block_size]
                np.maximum(blocks[: len(lines)], lines, out=blocks[: len(lines)])
            values = blocks.T
        rows, columns = np.nonzero(values >= 0)
        block_metres = block_size * occupancy.cell
        points = occupancy.origin.apply((np.stack([columns, rows], axis=1) + 0.5) * block_metres)
        doublings = max(0, math.ceil(math.log2(block_metres / _MIN_CELL_METRES) - 1e-3))
        is_wall = values[rows, columns] > _WALL_THRESHOLD
        return _rasterize(points, is_wall, _MIN_CELL_METRES * 2**doublings)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "MapSignature":
        cell, keys, is_wall = float(arrays["cell"]), arrays["keys"], arrays["is_wall"]
        has_valid_types = keys.dtype == np.int64 and is_wall.dtype == bool and keys.ndim == 1
        if not (
            has_valid_types
            and keys.shape == is_wall.shape
            and _MIN_CELL_METRES <= cell < 1e9
            and (np.diff(keys) > 0).all()
        ):
            raise InputError("the map signature needs ascending int64 keys, and a bool for each")
        return cls(cell, keys, is_wall)

    def to_arrays(self) -> dict[str, Array]:
        return {"cell": np.array(self.cell), "keys": self.keys, "is_wall": self.is_wall}

    def is_same_location(self, other: "MapSignature") -> bool:
        """Return whether one map's walls agree with the other's where both are known.

        One direction suffices, so adding or removing any number of walls is an edit.
        """
        first, second = self._coarsen(other.cell), other._coarsen(self.cell)
        shared_count = np.count_nonzero(_contains(first.keys, second.keys))
        agreements = [first._compute_agreement(second), second._compute_agreement(first)]
        if conclusive := [agreement for agreement in agreements if agreement is not None]:
            is_partial = shared_count < _MIN_FULL_OVERLAP * max(len(first.keys), len(second.keys))
            return max(conclusive) >= (_MIN_PARTIAL_AGREEMENT if is_partial else _MIN_AGREEMENT)
        has_walls = min(first.is_wall.sum(), second.is_wall.sum()) >= _MIN_WALL_COUNT
        return not has_walls or bool(shared_count)

    def is_consistent_with_visits(self, points: Floats, visits: Floats) -> bool:
        """Return whether people can have made `visits` to (N, 2) `points` on this map."""
        if self.is_wall.sum() < _MIN_WALL_COUNT:
            return True
        keys = _compute_keys(points, self.cell)
        known_visits = visits[_contains(self.keys, keys)].sum()
        wall_visits = visits[_contains(self.keys[self.is_wall], keys)].sum()
        return bool(
            known_visits >= _MIN_KNOWN_VISIT_FRACTION * visits.sum()
            and wall_visits <= _MAX_WALL_VISIT_FRACTION * known_visits
        )

    def overlay(self, newer: "MapSignature") -> "MapSignature":
        """Return `newer`, plus the cells that only this map knows. If nothing changes, `self`."""
        old, new = self._coarsen(newer.cell), newer._coarsen(self.cell)
        kept = ~_contains(new.keys, old.keys)
        keys = np.concatenate([old.keys[kept], new.keys])
        is_wall = np.concatenate([old.is_wall[kept], new.is_wall])
        result = _rasterize(_compute_centres(keys, new.cell), is_wall, new.cell)
        is_equal = np.array_equal(result.keys, self.keys) and (result.is_wall == self.is_wall).all()
        return self if is_equal and result.cell == self.cell else result

    def _coarsen(self, cell: float) -> "MapSignature":
        if cell <= self.cell:
            return self
        return _rasterize(_compute_centres(self.keys, self.cell), self.is_wall, cell)

    def _compute_agreement(self, other: "MapSignature") -> float | None:
        """Return the chance-corrected fraction of walls next to one of `other`, if conclusive."""
        near_walls = np.sort((other.keys[other.is_wall, None] + _NEIGHBOUR_OFFSETS).ravel())
        is_near_wall = _contains(near_walls, self.keys)
        is_shared = is_near_wall | _contains(other.keys, self.keys)
        walls, free = is_shared & self.is_wall, is_shared & ~self.is_wall
        if walls.sum() < _MIN_WALL_COUNT:
            return None
        chance = is_near_wall[free].sum() / (free.sum() + 1)
        return float((is_near_wall[walls].mean() - chance) / (1 - chance))


def hash_map(occupancy: Grid) -> str:
    """Return the hash by which a format-1 site file names its map."""
    geometry = np.round([*occupancy.values.shape, occupancy.cell, *occupancy.origin], 3) + 0.0
    walls = np.packbits(occupancy.values > _WALL_THRESHOLD)
    return hashlib.sha256(geometry.tobytes() + walls.tobytes()).hexdigest()[:16]


def _rasterize(points: Floats, is_wall: Mask, cell: float) -> MapSignature:
    """Mark the cells that contain a wall point, doubling `cell` until few enough are known."""
    point_keys = _compute_keys(points, cell)
    ordered = np.sort(point_keys)
    keys = ordered[np.diff(ordered, prepend=-1) != 0]
    signature = MapSignature(cell, keys, _contains(np.sort(point_keys[is_wall]), keys))
    return signature if len(keys) <= _MAX_CELL_COUNT else signature._coarsen(2 * cell)


def _compute_keys(points: Floats, cell: float) -> Ints:
    cells = (np.floor(points / cell).astype(np.int64) + _AXIS_SIZE // 2) % _AXIS_SIZE
    keys: Ints = cells[:, 0] * _AXIS_SIZE + cells[:, 1]
    return keys


def _compute_centres(keys: Ints, cell: float) -> Floats:
    centres: Floats = (np.stack(np.divmod(keys, _AXIS_SIZE), axis=1) - _AXIS_SIZE // 2 + 0.5) * cell
    return centres


def _contains(sorted_keys: Ints, keys: Ints) -> Mask:
    if not len(sorted_keys):
        return np.zeros(len(keys), bool)
    found: Mask = sorted_keys.take(sorted_keys.searchsorted(keys), mode="clip") == keys
    return found
