"""A 2D grid of square cells with the layout of a ROS occupancy map."""

from dataclasses import dataclass

import numpy as np

from traj_predictor.core.arrays import Array, Floats, Ints, Mask
from traj_predictor.core.errors import InputError
from traj_predictor.core.limits import MAX_COORDINATE, MAX_GRID_CELLS, MAX_MAP_CELLS
from traj_predictor.core.pose import IDENTITY, Pose


@dataclass(frozen=True)
class Grid:
    """A grid indexed as `values[row, column]`, with columns along x and rows along y.

    An occupancy map uses the ROS values: 0 (free) to 100 (occupied), and -1 (unknown).
    """

    values: Array
    cell: float
    """Cell size in metres."""
    origin: Pose = IDENTITY
    """Pose of the outer corner of cell [0, 0]."""

    def __post_init__(self) -> None:
        check_grid_size(*self.values.shape[:2], max_cells=MAX_MAP_CELLS)
        if not 0 < self.cell < np.inf:
            raise InputError(f"a map's cell size must be positive and finite, not {self.cell}")
        if not all(abs(value) < MAX_COORDINATE for value in self.origin):
            raise InputError(
                f"a map's origin must be finite and within {MAX_COORDINATE:g} m, not {self.origin}"
            )

    def locate_cells(self, points: Floats) -> tuple[Ints, Ints, Mask]:
        """Return rows, columns and an in-bounds mask for (..., 2) `points`. Indices are clamped."""
        cells = np.floor(self.origin.invert().apply(points) / self.cell).astype(np.int64)
        rows = np.clip(cells[..., 1], 0, self.values.shape[0] - 1)
        columns = np.clip(cells[..., 0], 0, self.values.shape[1] - 1)
        return rows, columns, (rows == cells[..., 1]) & (columns == cells[..., 0])

    def get_values(self, points: Floats, fill_value: float) -> Array:
        """Return the cell value at each point, or `fill_value` out of bounds.

        The grid must be 2D.
        """
        rows, columns, inside = self.locate_cells(points)
        return np.where(inside, self.values[rows, columns], fill_value)


def crop_large_map(occupancy: Grid) -> Grid:
    """Remove the unknown border of a map above `MAX_GRID_CELLS`. SLAM preallocates such borders.

    Smaller maps keep their extent, which stored site files identify them by.
    """
    if occupancy.values.size <= MAX_GRID_CELLS:
        return occupancy
    rows, columns = (np.flatnonzero(occupancy.values.max(axis=axis) >= 0) for axis in (1, 0))
    if not len(rows):
        return Grid(occupancy.values[:1, :1].copy(), occupancy.cell, occupancy.origin)
    values = occupancy.values[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].copy()
    x, y = occupancy.origin.apply(np.array([columns[0], rows[0]]) * occupancy.cell).tolist()
    return Grid(values, occupancy.cell, Pose(x, y, occupancy.origin.yaw))


def check_grid_size(rows: int, columns: int, *, max_cells: int = MAX_GRID_CELLS) -> None:
    """Raise `InputError` above `max_cells`. Call it before allocating or decoding a grid."""
    if rows * columns > max_cells:
        raise InputError(
            f"a map of {columns} x {rows} cells is past the limit of {max_cells:,} cells"
        )
