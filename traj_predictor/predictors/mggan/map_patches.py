"""Heading-aligned occupancy patches around each person."""

import dataclasses

import numpy as np

from traj_predictor.core.arrays import Floats
from traj_predictor.core.grid import Grid
from traj_predictor.core.planar import to_complex, to_xy
from traj_predictor.core.windows import Windows

PATCH_SHAPE = (2, 16, 16)
"""The channels are occupancy in [0, 1] and a validity mask. Columns advance along the heading."""


class MapPatches:
    def __init__(self, occupancy: Grid, cell: float) -> None:
        from scipy.ndimage import maximum_filter  # Slow to import, and only needed with a map.

        # Dilate the map, so that thin walls cannot fall between sample points.
        span = min(max(round(cell / occupancy.cell), 1), max(occupancy.values.shape))
        self._map = dataclasses.replace(occupancy, values=maximum_filter(occupancy.values, span))
        ticks = (np.arange(PATCH_SHAPE[1]) - (PATCH_SHAPE[1] - 1) / 2) * cell
        self._points = ticks + 1j * ticks[:, None]

    def __call__(self, windows: Windows) -> Floats:
        """Return (N, *PATCH_SHAPE) patches for `windows` in the map frame."""
        recent = to_complex(windows.history[:, -3:])
        heading = np.exp(1j * np.angle(recent[:, -1] - recent[:, 0] + 1e-4))
        points = recent[:, -1, None, None] + heading[:, None, None] * self._points
        values = self._map.get_values(to_xy(points), fill_value=-1)
        return np.stack([np.maximum(values, 0) / 100, values >= 0], axis=1).astype(np.float32)
