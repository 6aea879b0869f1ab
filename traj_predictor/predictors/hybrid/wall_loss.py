"""Finding the paths of a training batch that cross a wall of their own recording's map."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from traj_predictor.core.arrays import Array, Ints, Mask
from traj_predictor.core.grid import Grid
from traj_predictor.core.planar import Points, to_xy
from traj_predictor.site.rays import downsample_walls
from traj_predictor.training.dataset import Batch

_SAMPLES_PER_STEP = 3


class MapAtlas:
    """The walls of all maps in one flat array. Index 0 of its tables is an empty map."""

    def __init__(self, maps: Mapping[int, Grid]) -> None:
        grids = [Grid(np.zeros((1, 1), bool), 1.0), *map(downsample_walls, maps.values())]
        self._indices = np.zeros(max(maps, default=0) + 2, int)
        self._indices[list(maps)] = np.arange(1, len(grids))
        self.walls = np.concatenate([grid.values.ravel() for grid in grids])
        self._shapes = np.array([grid.values.shape[::-1] for grid in grids])
        self._starts = np.cumsum([0, *self._shapes.prod(axis=1)[:-1]])
        self._origins = np.array([complex(grid.origin.x, grid.origin.y) for grid in grids])
        self._to_cells = np.array([np.exp(-1j * grid.origin.yaw) / grid.cell for grid in grids])

    def locate_rows(
        self, recordings: Ints, positions: Points, axes: Points, is_mirrored: Mask
    ) -> dict[str, Array]:
        """Return the inputs of `find_crossings`. A row whose position is NaN gets the empty map.

        `axes` and `is_mirrored` are those of the rows' `Augmenter`.
        """
        indices = self._indices.take(recordings, mode="clip") * ~np.isnan(positions)
        to_cells, unit_vectors = self._to_cells[indices], np.array([1, 1j]) / axes[:, None]
        unit_vectors = np.where(is_mirrored[:, None], unit_vectors.conj(), unit_vectors)
        origins = (np.nan_to_num(positions) - self._origins[indices]) * to_cells
        rows = np.column_stack([unit_vectors * to_cells[:, None], origins])
        return {
            "map_transform": to_xy(rows).astype(np.float32),
            "map_shape": self._shapes[indices].astype(np.float32),
            "map_start": self._starts[indices],
        }


def find_crossings(paths: Tensor, rotation: Tensor, batch: Batch) -> Tensor:
    """Return (N, K) which of (N, K, T * 2) `paths` touch a wall.

    The paths are offsets in metres, which were multiplied by the (N, 2, 2) `rotation`.
    """
    step_count = paths.shape[2] // 2
    times = torch.arange(step_count * _SAMPLES_PER_STEP + 1, device=paths.device)
    steps = torch.arange(1, step_count + 1, device=paths.device)[:, None]
    interpolation = (1 - (times / _SAMPLES_PER_STEP - steps).abs()).relu()
    to_cells = rotation.transpose(1, 2) @ batch["map_transform"][:, :2]
    cells = paths.reshape(len(paths), -1, 2) @ to_cells
    columns, rows = (
        (torch.unflatten(cells[..., axis], 1, (-1, step_count)) @ interpolation)
        .add_(batch["map_transform"][:, 2, axis, None, None])
        .clamp_(min=0)
        .minimum(batch["map_shape"][:, axis, None, None] - 1)
        .floor_()
        for axis in (0, 1)
    )
    indices = (rows * batch["map_shape"][:, :1, None] + columns).long()
    return batch["map_walls"][indices + batch["map_start"][:, None, None]].any(2)
