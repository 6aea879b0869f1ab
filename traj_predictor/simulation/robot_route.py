"""A random route for a robot through the areas where people walk."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.sparse.csgraph import connected_components, dijkstra

from traj_predictor.core.arrays import Floats
from traj_predictor.core.errors import InputError
from traj_predictor.core.grid import Grid, check_grid_size
from traj_predictor.core.planar import Points, compute_arc_lengths, to_xy
from traj_predictor.core.pose import Pose
from traj_predictor.simulation.routes import build_grid_graph
from traj_predictor.simulation.visibility import ClearanceMap

_CELL = 0.25
_MARGIN = 1.0
# The blocked band around a wall must be wider than the graph's longest edge, 2.24 cells.
_MIN_CLEARANCE = 0.4
_UNVISITED_COST = 4.0
_MAX_PAUSE = 4.0
_SMOOTHING_SECONDS = 0.3
_TIME_STEP = 0.1


def plan_robot_route(
    visits: Points, clearance: ClearanceMap, times: Floats, speed: float, rng: np.random.Generator
) -> tuple[Points, Floats]:
    """Return the robot's positions and headings at `times`, in seconds from 0.

    It drives at `speed` between waypoints drawn from `visits`, and pauses at each. The route does
    not depend on when the visits happened, and the robot does not yield to people.

    Raises:
        InputError: No visit is clear of the walls.
    """
    origin = Pose(float(visits.real.min()) - _MARGIN, float(visits.imag.min()) - _MARGIN)
    height, width = (
        int((np.ptp(values) + 2 * _MARGIN) / _CELL) + 1 for values in (visits.imag, visits.real)
    )
    check_grid_size(height, width)
    rows, columns = np.indices((height, width)).reshape(2, -1)
    centres = complex(origin.x, origin.y) + _CELL * (columns + 0.5 + 1j * (rows + 0.5))
    grid = Grid(np.arange(height * width).reshape(height, width), _CELL, origin)
    counts = np.bincount(grid.get_values(to_xy(visits), 0), minlength=len(centres))
    free = np.flatnonzero(clearance.get_clearances(centres) >= _MIN_CLEARANCE)
    costs = np.where(counts > 0, 1, _UNVISITED_COST).reshape(height, width)
    graph = build_grid_graph(costs).tocsr()[free][:, free]
    centres, counts = centres[free], counts[free]
    if not counts.any():
        raise InputError(
            f"cannot plan a robot route: no recorded position is {_MIN_CLEARANCE} m clear of the "
            "map's walls; check that the map and the recording share a frame"
        )
    _, components = connected_components(graph, directed=False)
    # The square root keeps a few standing people from attracting most waypoints.
    weights = np.sqrt(counts) * (components == np.bincount(components, counts).argmax())
    weights /= weights.sum()

    current = rng.choice(len(centres), p=weights)
    knot_times, knots = [0.0], [centres[current]]
    while speed and knot_times[-1] <= times[-1]:
        goal = rng.choice(len(centres), p=weights)
        _, successors = dijkstra(graph, directed=False, indices=goal, return_predecessors=True)
        cells = [current]
        while cells[-1] != goal:
            cells.append(int(successors[cells[-1]]))
        departure = knot_times[-1] + rng.uniform(0, _MAX_PAUSE)
        knot_times.extend(departure + compute_arc_lengths(to_xy(centres[cells])) / speed)
        knots.extend(centres[cells])
        current = goal

    clock = np.arange(0, times[-1] + 2 * _TIME_STEP, _TIME_STEP)
    path = gaussian_filter1d(np.interp(clock, knot_times, knots), _SMOOTHING_SECONDS / _TIME_STEP)
    positions = np.asarray(np.interp(times, clock, path), complex)
    steps = np.gradient(path)
    moving = np.abs(steps) > 1e-6
    if not moving.any():
        return positions, np.full(len(times), rng.uniform(-np.pi, np.pi))
    headings = np.interp(times, clock[moving], np.unwrap(np.angle(steps[moving])))
    return positions, headings
