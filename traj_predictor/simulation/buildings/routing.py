"""Shortest routes through a building, followed by line of sight."""

import numpy as np
from scipy import ndimage
from scipy.sparse.csgraph import connected_components, dijkstra

from traj_predictor.core.arrays import Floats, Ints
from traj_predictor.core.planar import Points
from traj_predictor.simulation.buildings.layouts import CELL, Building
from traj_predictor.simulation.routes import build_grid_graph, compute_gradient_directions

_STRIDE = 2
_ROUTE_CELL = CELL * _STRIDE
# Above half of the longest edge of the graph, so that no edge crosses a wall.
_MIN_CLEARANCE = 0.28
_WAYPOINT_LEVELS = 7
_SIGHT_FRACTIONS = np.linspace(0, 1, 25)[1:]


class Router:
    """Routes to each exit and then each destination of a building, in that order."""

    def __init__(self, building: Building) -> None:
        clearance = (ndimage.distance_transform_edt(building.free) - 0.5) * CELL
        self._shape = clearance.shape
        self._clearance = clearance.ravel()
        self._wall_normals = compute_gradient_directions(clearance).ravel()

        coarse = clearance[::_STRIDE, ::_STRIDE]
        cost = np.where(coarse < _MIN_CLEARANCE, np.inf, 1 + 3 * np.exp(-coarse / 0.3))
        graph = build_grid_graph(cost)
        components = connected_components(graph, directed=False)[1].reshape(cost.shape)
        reachable = components == np.bincount(components.ravel()).argmax()
        nearest = ndimage.distance_transform_edt(
            ~reachable, return_distances=False, return_indices=True
        )
        nodes = np.ravel_multi_index(tuple(nearest), cost.shape)
        nodes = nodes.repeat(_STRIDE, 0).repeat(_STRIDE, 1)
        self._nodes = nodes[: self._shape[0], : self._shape[1]].ravel()
        rows, columns = np.indices(cost.shape).reshape(2, -1)
        self._node_points = (columns + 1j * rows) * _ROUTE_CELL + CELL * (0.5 + 0.5j)
        self.reachable_points: Points = self._node_points[reachable.ravel()]

        goal_nodes = self._find_nodes(np.array(building.exits + building.destinations))
        self.goals: Points = self._node_points[goal_nodes]
        _, successors = dijkstra(graph, False, goal_nodes, return_predecessors=True)
        # Level k holds the node that lies 2**k edges further along the route.
        levels = [np.where(successors < 0, np.arange(cost.size), successors)]
        while len(levels) < _WAYPOINT_LEVELS:
            levels.append(np.take_along_axis(levels[-1], levels[-1], axis=1))
        self._waypoints = np.stack(levels[1:], axis=2)

    def get_clearance(self, points: Points) -> Floats:
        """Metres to the nearest obstacle."""
        clearance: Floats = self._clearance[self._find_cells(points)]
        return clearance

    def get_wall_normals(self, points: Points) -> Points:
        """Unit vectors that point away from the nearest obstacle."""
        return self._wall_normals[self._find_cells(points)]

    def find_waypoints(self, points: Points, goals: Ints, margins: Floats) -> Points:
        """The furthest route point that each pedestrian can reach with `margins` of clearance."""
        waypoints = self._node_points[self._waypoints[goals, self._find_nodes(points)]]
        lines = points[:, None, None] + (waypoints - points[:, None])[..., None] * _SIGHT_FRACTIONS
        required = np.minimum(margins, self.get_clearance(points) - 0.05)
        blocked = self.get_clearance(lines).min(axis=2) < required[:, None]
        visible_count = np.logical_and.accumulate(~blocked[:, 1:], axis=1).sum(axis=1)
        selected: Points = waypoints[np.arange(len(points)), visible_count]
        return selected

    def _find_cells(self, points: Points) -> Ints:
        indices = (points.imag / CELL).astype(int), (points.real / CELL).astype(int)
        return np.asarray(np.ravel_multi_index(indices, self._shape, mode="clip"))

    def _find_nodes(self, points: Points) -> Ints:
        nodes: Ints = self._nodes[self._find_cells(points)]
        return nodes
