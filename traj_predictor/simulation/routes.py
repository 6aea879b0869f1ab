"""Vector fields over a hall: the direction to each station, and the wall normals."""

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import dijkstra

from traj_predictor.core.arrays import Floats, Ints
from traj_predictor.core.planar import Points
from traj_predictor.simulation.layout import Layout, compute_cell_centres

_CELL = 0.15
# 16-connectivity reduces the bias of routes towards multiples of 45 degrees.
_MOVES = ((0, 1), (1, 0), (1, 1), (1, -1), (1, 2), (1, -2), (2, 1), (2, -1))
_COST_DECAY_DISTANCE = 0.3
_SMOOTHING_CELLS = 1.5


class Routes:
    """Look-up tables over the floor, indexed by `get_cell_indices(points)`."""

    def __init__(self, layout: Layout) -> None:
        self.centres = compute_cell_centres(layout.size, _CELL)
        clearance = layout.compute_clearance(self.centres)
        self.clearance = clearance.ravel()
        self.wall_normals = compute_gradient_directions(clearance).ravel()
        """Unit vectors that point away from the nearest wall."""
        costs = 1 + 6 * np.exp(-np.maximum(clearance, -_COST_DECAY_DISTANCE) / _COST_DECAY_DISTANCE)
        lengths = dijkstra(
            build_grid_graph(costs),
            directed=False,
            indices=self.get_cell_indices(np.array(layout.stations)),
        )
        self.goal_directions = np.stack(
            [-compute_gradient_directions(row.reshape(costs.shape)).ravel() for row in lengths]
        )
        """(stations, cells) unit vectors along the lowest-cost route."""

    def get_cell_indices(self, points: Points) -> Ints:
        rows, columns = (points.imag / _CELL).astype(int), (points.real / _CELL).astype(int)
        return np.asarray(np.ravel_multi_index((rows, columns), self.centres.shape, mode="clip"))


def normalize_vectors(vectors: Points) -> Points:
    directions: Points = vectors / (np.abs(vectors) + 1e-9)
    return directions


def compute_gradient_directions(field: Floats) -> Points:
    """Return unit vectors along the smoothed gradient of `field`."""
    along_y, along_x = np.gradient(gaussian_filter(field, _SMOOTHING_CELLS, mode="nearest"))
    return normalize_vectors(np.asarray(along_x + 1j * along_y))


def build_grid_graph(costs: Floats) -> coo_matrix:
    """Return the 16-connected graph of a grid, with edges weighted by length and cell cost."""
    rows, columns = np.indices(costs.shape).reshape(2, -1)
    height, width = costs.shape
    starts, ends, lengths = [], [], []
    for up, right in _MOVES:
        start = np.flatnonzero(
            (rows + up < height) & (columns + right >= 0) & (columns + right < width)
        )
        start = start[np.isfinite(costs.flat[start] + costs.flat[start + up * width + right])]
        end = start + up * width + right
        starts.append(start)
        ends.append(end)
        lengths.append(np.hypot(up, right) * (costs.flat[start] + costs.flat[end]))
    edges = np.concatenate(starts), np.concatenate(ends)
    return coo_matrix((np.concatenate(lengths), edges), shape=(costs.size, costs.size))
