"""Path clipping and line-of-sight queries against the walls of an occupancy map."""

import copy
import dataclasses
import math

import numpy as np

from traj_predictor.core.arrays import Array, Floats, Ints, Mask
from traj_predictor.core.grid import Grid
from traj_predictor.core.planar import Points, to_complex, to_xy
from traj_predictor.core.pose import Pose

OCCUPIED_THRESHOLD = 65
"""Minimum occupancy value of a wall cell. Unknown cells are not walls."""

_MAX_CLEARANCE_CELLS = 255
# A larger map's distance transform runs on blocks of cells, which bounds its time and memory.
_MAX_TRANSFORM_CELLS = 2**21
# A ray that is still free after this many steps counts as unobstructed.
_MAX_MARCH_STEPS = 512
# Alternatives to a blocked step, as complex factors ordered by deviation: deflect, shorten, stop.
_DEFLECTIONS = np.exp(1j * np.radians([20, -20, 40, -40, 60, -60, 80, -80]))
_CANDIDATE_MOVES = np.array([1, *_DEFLECTIONS * _DEFLECTIONS.real, 0.5, 0.25, 0])
_CANDIDATE_MOVES = _CANDIDATE_MOVES[np.argsort(np.abs(1 - _CANDIDATE_MOVES), kind="stable")]
# A delayed path catches up at no more than this multiple of its original speed.
_MAX_SPEED_FACTOR = 1.5


class Walls:
    """Wall collision queries for one map. Positions and paths are in the map frame.

    A path that starts inside a wall, because of a tracking or localization error, may leave it.
    """

    def __init__(self, occupancy: Grid) -> None:
        self._grid = occupancy
        # A border of free cells represents the area outside the map.
        free = np.pad(occupancy.values < OCCUPIED_THRESHOLD, 1, constant_values=True)
        self._rows, self._columns = free.shape
        self._clearance = _compute_clearance(free).ravel()

    def to_frame(self, to_map: Pose) -> "Walls":
        """Return a view for positions in the frame whose pose in the map frame is `to_map`."""
        origin = self._grid.origin
        x, y = to_map.invert().apply(np.array(origin[:2])).tolist()
        view = copy.copy(self)
        view._grid = dataclasses.replace(self._grid, origin=Pose(x, y, origin.yaw - to_map.yaw))
        return view

    def find_occupied(self, points: Points) -> Mask:
        """Return a mask of the complex `points` that lie in a wall cell."""
        return np.asarray(self._get_clearance(self._to_cells(points)) == 0)

    def find_obstructed(self, starts: Points, ends: Points) -> Mask:
        """Return a mask of the segments between complex points that touch a wall cell.

        Rays advance by their clearance, so long ones cost less than in `find_crossings`.
        """
        starts, ends = self._to_cells(starts), self._to_cells(ends)
        steps = ends - starts
        lengths = _compute_chebyshev_lengths(steps)
        # Otherwise the free squares around both ends cover the segment.
        uncertain = lengths + 2 >= self._get_clearance(starts) + self._get_clearance(ends)
        obstructed = np.zeros(steps.shape, bool)
        obstructed[uncertain] = self._march_rays(
            np.broadcast_to(starts, steps.shape)[uncertain], steps[uncertain], lengths[uncertain]
        )
        return obstructed

    def find_crossings(self, positions: Floats, paths: Floats) -> Mask:
        """Return an (N, K) mask of (N, K, T, 2) `paths` from (N, 2) `positions` that hit a wall."""
        knots = self._to_grid_points(positions, paths)
        return np.asarray(self._find_blocked_steps(knots[..., :-1], knots[..., 1:]).any(axis=2))

    def clip_paths(self, positions: Floats, paths: Floats) -> Floats:
        """Return `paths`, with colliding paths sliding along the wall or stopping before it."""
        knots = self._to_grid_points(positions, paths)
        blocked_steps = self._find_blocked_steps(knots[..., :-1], knots[..., 1:])
        crossing = blocked_steps.any(axis=2)
        if not crossing.any():
            return paths
        knots = knots[crossing]
        max_lengths = _MAX_SPEED_FACTOR * np.abs(np.diff(knots, axis=1))
        rows = np.arange(len(knots))
        for step in range(int(blocked_steps.any(axis=(0, 1)).argmax()), paths.shape[2]):
            current = knots[:, step, None]
            moves = (knots[:, step + 1, None] - current) * _CANDIDATE_MOVES
            ends = current + moves * np.minimum(
                max_lengths[:, step, None] / (np.abs(moves) + 1e-9), 1
            )
            # All these steps are near a wall, so the clearance pre-check would not save time.
            starts = current.repeat(len(_CANDIDATE_MOVES))
            blocked = self._trace_rays(starts, ends.ravel() - starts)
            best = blocked.reshape(ends.shape).argmin(axis=1)
            knots[:, step + 1] = ends[rows, best]
        clipped = paths.copy()
        clipped[crossing] = self._grid.origin.apply(
            to_xy((knots[:, 1:] - 1 - 1j) * self._grid.cell)
        )
        return clipped

    def _to_grid_points(self, positions: Floats, paths: Floats) -> Points:
        """Return (N, K, 1 + T) points in cell coordinates of the padded map."""
        knots = np.empty((*paths.shape[:2], paths.shape[2] + 1), complex)
        knots[..., 0], knots[..., 1:] = to_complex(positions)[:, None], to_complex(paths)
        return self._to_cells(knots)

    def _to_cells(self, points: Points) -> Points:
        origin = self._grid.origin
        scale = np.exp(-1j * origin.yaw) / self._grid.cell
        return np.asarray((points - complex(origin.x, origin.y)) * scale + (1 + 1j))

    def _get_clearance(self, cells: Points) -> Ints:
        return np.asarray(self._clearance.take(np.add(*self._compute_offsets(cells))), np.int16)

    def _march_rays(self, points: Points, steps: Points, remaining: Floats) -> Mask:
        """Return a mask of the rays that hit a wall. `remaining` is their Chebyshev length."""
        obstructed, active = np.zeros(len(points), bool), np.arange(len(points))
        directions, table = steps / np.maximum(remaining, 1e-9), self._clearance
        last_rows, last_columns = self._compute_offsets(points)
        for _ in range(_MAX_MARCH_STEPS):
            if not len(active):
                break
            rows, columns = self._compute_offsets(points)
            clearance = table.take(rows + columns)
            # A diagonal move between two wall cells crosses a thin diagonal wall.
            beside = table.take(rows + last_columns) | table.take(last_rows + columns)
            obstructed[active] = hit = (clearance == 0) | (beside == 0)
            kept = np.flatnonzero(~hit & (remaining > 0))
            advance = np.minimum(np.maximum(clearance[kept] - 1, 1), remaining[kept])
            active, directions = active[kept], directions[kept]
            points, remaining = points[kept] + advance * directions, remaining[kept] - advance
            last_rows, last_columns = rows[kept], columns[kept]
        return obstructed

    def _find_blocked_steps(self, starts: Points, ends: Points) -> Mask:
        """Return a mask of steps that enter a wall. Only steps that start near one are traced."""
        steps = ends - starts
        near = self._get_clearance(starts) <= _compute_chebyshev_lengths(steps) + 1
        blocked_steps = np.zeros(near.shape, bool)
        if near.any():
            blocked_steps[near] = self._trace_rays(starts[near], steps[near])
        return blocked_steps

    def _trace_rays(self, starts: Points, steps: Points) -> Mask:
        """Trace all `steps` in one flat array, in segments shorter than a cell."""
        # The map size bounds the segment count.
        segment_counts = (
            np.minimum(_compute_chebyshev_lengths(steps), max(self._rows, self._columns)).astype(
                np.intp
            )
            + 1
        )
        counts = segment_counts + 1
        first_indices = counts.cumsum() - counts
        sample_indices = np.arange(counts.sum()) - first_indices.repeat(counts)
        points = starts.repeat(counts) + sample_indices * (steps / segment_counts).repeat(counts)
        rows, columns = self._compute_offsets(points)
        free = self._clearance.take(rows + columns) > 0
        # Both cells beside a diagonal move must be free, or paths would cross thin diagonal walls.
        passable = free[1:] & (self._clearance.take(rows[:-1] + columns[1:]) > 0)
        passable &= self._clearance.take(rows[1:] + columns[:-1]) > 0
        entering: Mask = np.logical_or.reduceat(
            free[:-1] & ~passable & (sample_indices[1:] > 0), first_indices
        )
        return entering

    def _compute_offsets(self, points: Points) -> tuple[Ints, Ints]:
        """Return the row and column contributions to each point's flat cell index."""
        rows = np.minimum(np.maximum(points.imag, 0), self._rows - 1).astype(np.intp)
        columns = np.minimum(np.maximum(points.real, 0), self._columns - 1).astype(np.intp)
        return rows * self._columns, columns


def warm_up_walls() -> None:
    """Import SciPy now: on a map thread, the import would compete with callbacks for the GIL."""
    _compute_clearance(np.ones((1, 1), bool))


def _compute_clearance(free: Mask) -> Array:
    """Return a uint8 lower bound of each cell's Chebyshev distance to a wall, 0 only in walls."""
    from scipy.ndimage import distance_transform_cdt  # Lazy: slow to import; maps are optional.

    stride = math.ceil(math.sqrt(free.size / _MAX_TRANSFORM_CELLS))
    free_blocks = free[::stride, ::stride].copy()
    for row, column in np.ndindex(stride, stride):
        cells = free[row::stride, column::stride]
        free_blocks[: cells.shape[0], : cells.shape[1]] &= cells
    blocks = distance_transform_cdt(free_blocks, "chessboard")
    blocks[blocks < 0] = _MAX_CLEARANCE_CELLS
    bounds = ((blocks - 1) * stride + 1).clip(1, _MAX_CLEARANCE_CELLS).astype(np.uint8)
    clearance = bounds.repeat(stride, axis=1)[:, : free.shape[1]].repeat(stride, axis=0)
    return np.asarray(clearance[: len(free)] * free)


def _compute_chebyshev_lengths(steps: Points) -> Floats:
    return np.asarray(np.maximum(np.abs(steps.real), np.abs(steps.imag)))
