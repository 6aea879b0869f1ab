"""Distances from people to the walls around them, as a network input."""

import math

import numpy as np

from traj_predictor.core.arrays import Floats
from traj_predictor.core.grid import Grid
from traj_predictor.core.planar import Points
from traj_predictor.site.walls import OCCUPIED_THRESHOLD

RAY_COUNT = 64
"""Rays are evenly spaced, anticlockwise from the x axis of the site frame."""
RAY_RANGE = 12.0
"""Metres. A ray that hits nothing has this length."""

_CELL = 0.1
_RADII = np.concatenate([np.arange(0, 2.4, 0.08), np.arange(2.4, RAY_RANGE + 0.1, 0.3)])
_MAX_CLEARANCE_CENTIMETRES = 255
_LOOKAHEAD_SECONDS, _LOOKAHEAD_MARGIN = 2.8, 0.8


class RayCaster:
    """Build it once for each map. Unknown cells, and all outside the map, are free."""

    def __init__(self, occupancy: Grid) -> None:
        from scipy.ndimage import distance_transform_edt  # Slow to import, and maps are optional.

        walls = downsample_walls(occupancy)
        occupied, cell = walls.values, walls.cell
        # With this padding a ray needs no bounds check: one that leaves a row ends in padding.
        self._padding = math.ceil(RAY_RANGE / cell) + 1
        centimetres = distance_transform_edt(~occupied) * 100 * cell if occupied.any() else np.inf
        clearance = np.full(occupied.shape, np.minimum(centimetres, _MAX_CLEARANCE_CENTIMETRES))
        clearance = np.pad(
            clearance.astype(np.uint8), self._padding, constant_values=_MAX_CLEARANCE_CENTIMETRES
        )
        self._shape, self._clearance = clearance.shape, clearance.ravel()
        self._origin = complex(occupancy.origin.x, occupancy.origin.y)
        self._to_cells = np.exp(-1j * occupancy.origin.yaw) / cell

        directions = np.exp(2j * np.pi * np.arange(RAY_COUNT) / RAY_COUNT)
        offsets = np.round(directions[:, None] * _RADII * self._to_cells)
        self._offsets = (offsets.imag * self._shape[1] + offsets.real).astype(np.intp)
        # A sample counts as a hit within half a spacing of a wall, so no thin wall is missed.
        half_spacings = np.diff(_RADII, append=RAY_RANGE + 0.3) / 2
        self._thresholds = (100 * np.maximum(half_spacings + 0.02, 1.05 * cell)).astype(np.uint8)

    def cast_rays(self, positions: Points) -> Floats:
        """(N, RAY_COUNT) metres from (N,) positions in the site frame.

        Tracks stray into walls, so a ray that starts in one ends at the next.
        """
        cells = (positions - self._origin) * self._to_cells + self._padding * (1 + 1j)
        # Positions often lie on cell borders, where round-off from a transform would decide.
        cells = cells.round(5)
        rows = cells.imag.clip(0, self._shape[0] - 1).astype(np.intp)
        columns = cells.real.clip(0, self._shape[1] - 1).astype(np.intp)
        indices = (rows * self._shape[1] + columns)[:, None, None] + self._offsets
        clearance = self._clearance.take(indices, mode="clip")
        is_hit = clearance <= self._thresholds
        is_entering = is_hit[..., 1:] > is_hit[..., :-1]
        # Beside a wall the first samples are hits already, so the wall itself must end the ray.
        is_entering |= (clearance[..., 1:] == 0) & (clearance[..., :-1] > 0)
        is_entering[..., -1] = True
        lengths: Floats = _RADII[1:].astype(np.float32).take(is_entering.argmax(axis=2))
        return lengths

    def cast_lookahead_rays(self, positions: Points, velocities: Points, rays: Floats) -> Floats:
        """Rays from where each person will soon be, which see round the next corner.

        That point is 2.8 s straight ahead, or 0.8 m before the wall that their own `rays` meet.
        """
        indices = np.rint(np.angle(velocities) * (RAY_COUNT / (2 * np.pi))).astype(np.intp)
        free_distances = rays[np.arange(len(rays)), indices] - _LOOKAHEAD_MARGIN
        distances = np.minimum(np.abs(velocities) * _LOOKAHEAD_SECONDS, free_distances).clip(min=0)
        return self.cast_rays(positions + distances * np.exp(indices * (2j * np.pi / RAY_COUNT)))


def downsample_walls(occupancy: Grid) -> Grid:
    """Return a mask of walls with cells of about 0.1 m or more. No wall is lost."""
    stride = max(round(_CELL / occupancy.cell), 1)
    occupied = occupancy.values >= OCCUPIED_THRESHOLD
    for axis, size in enumerate(occupied.shape):
        occupied = np.logical_or.reduceat(occupied, np.arange(0, size, stride), axis)
    return Grid(occupied, occupancy.cell * stride, occupancy.origin)
