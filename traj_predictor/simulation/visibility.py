"""Line of sight from a 2D lidar, past walls and people."""

import math

import numpy as np
from scipy.ndimage import distance_transform_edt

from traj_predictor.core.arrays import Floats, Ints, Mask
from traj_predictor.core.grid import Grid
from traj_predictor.core.planar import Points, to_xy
from traj_predictor.site.rays import downsample_walls

_CELL = 0.1
_MAX_CLEARANCE = 2.0
# Recorded people do not avoid a simulated robot. One who overlaps it would occlude everyone.
_MIN_OCCLUDER_DISTANCE = 0.5


class ClearanceMap:
    """The distance to the nearest wall, in cells of about 0.1 m. Without a map, all is free."""

    def __init__(self, occupancy: Grid | None) -> None:
        self._grid = Grid(np.full((1, 1), _MAX_CLEARANCE), _CELL)
        if occupancy is None:
            return
        walls = downsample_walls(occupancy)
        if walls.values.any():
            clearances = distance_transform_edt(~walls.values) * walls.cell
            self._grid = Grid(clearances, walls.cell, walls.origin)

    def get_clearances(self, points: Points) -> Floats:
        """Return the distances in metres. A point outside the map gets its nearest cell's."""
        rows, columns, inside = self._grid.locate_cells(to_xy(points))
        clearances = self._grid.values[rows, columns]
        return np.where(inside, clearances, np.maximum(clearances, self._grid.cell))

    def cast_rays(self, origins: Points, directions: Points, lengths: Floats) -> Floats:
        """Return the distance to the first wall along each unit direction, at most `lengths`."""
        cell = self._grid.cell
        distances = np.zeros(len(origins))
        active = np.arange(len(origins))
        while len(active):
            clearances = self.get_clearances(
                origins[active] + directions[active] * distances[active]
            )
            active, clearances = active[clearances > 0], clearances[clearances > 0]
            # Clearances are between cell centres, so they overestimate by up to a cell diagonal.
            distances[active] += np.maximum(clearances - math.sqrt(2) * cell, cell / 2)
            active = active[distances[active] < lengths[active]]
        return np.minimum(distances, lengths)


def find_occluded_people(frames: Ints, offsets: Points, radius: float) -> Mask:
    """Return a mask of the rows whose centre is behind another row's disc in the same frame.

    `offsets` are positions relative to the sensor.
    """
    distances = np.abs(offsets)
    # One sorted axis holds the bearings of all frames, so that each shadow is an index range.
    bearings = frames * 8 * math.pi + np.angle(offsets)
    order = np.argsort(bearings)
    bearings, distances = bearings[order], distances[order]
    occluders = np.flatnonzero(distances > max(_MIN_OCCLUDER_DISTANCE, radius))
    half_angles = np.arcsin(radius / distances[occluders])
    occluded = np.zeros(len(frames), bool)
    for wrap in (-math.tau, 0, math.tau):
        starts = np.searchsorted(bearings, bearings[occluders] + wrap - half_angles)
        counts = np.searchsorted(bearings, bearings[occluders] + wrap + half_angles) - starts
        rows = np.arange(counts.sum()) + (starts - counts.cumsum() + counts).repeat(counts)
        occluded[order[rows[distances[rows] > distances[occluders].repeat(counts)]]] = True
    return occluded
