"""Rasterization of a forecast into one cost grid, for planners with no time dimension."""

import math
from dataclasses import dataclass

import numpy as np

from traj_predictor.core.arrays import Floats, Ints
from traj_predictor.core.forecast import Forecast
from traj_predictor.core.grid import Grid, check_grid_size
from traj_predictor.core.planar import Points, to_complex
from traj_predictor.core.pose import Pose
from traj_predictor.core.settings import Settings, setting
from traj_predictor.planning.contact import (
    Contact,
    ContactModes,
    compute_contact_modes,
    compute_contact_probability,
    compute_monomials,
)
from traj_predictor.planning.occlusion import find_separated, remove_separated_contacts
from traj_predictor.site.walls import Walls

BACKGROUND = -1
"""Nav2 skips this value, whereas a 0 would turn its unknown space into free space."""
MAX_COST = 99
"""Nav2 reads 100 as lethal, and a forecast must never put the robot in collision."""

# (knot spacing in metres, steps). Later steps have larger covariances, so their lattice is coarser.
_FINE_SPACING = 0.25
_LATTICES = ((_FINE_SPACING, slice(0, 3)), (2 * _FINE_SPACING, slice(3, None)))
_STEP_SECONDS = 0.4
_MAX_STEPS = 50
_HALF_SIDE_LIMITS = (5, 25)
_MIN_MODE_PROBABILITY = 0.003
_BATCH_ELEMENTS = 2**17
# Larger with walls, because tracing has a high fixed cost per batch.
_TRACED_BATCH_ELEMENTS = 2**20


@dataclass(frozen=True)
class RobotSettings(Settings):
    robot_radius: float = setting(0.3, "Robot radius, in metres.", minimum=0, maximum=10)
    robot_speed: float = setting(1.0, "Nominal robot speed, in m/s.", minimum=0.05, maximum=10)


@dataclass(frozen=True)
class CostGridSettings(RobotSettings):
    costmap_size: float = setting(
        10.0, "Side length, in metres. Raised to fit Nav2's costmap.", minimum=1, maximum=1000
    )
    costmap_resolution: float = setting(
        0.05, "Cell size, in metres. No coarser than Nav2's costmap.", minimum=0.01, maximum=1
    )
    arrival_slack: float = setting(
        1.5,
        "Decay time, in seconds, of a step's cost with its offset from the robot's arrival.",
        minimum=0.1,
        maximum=60,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_grid_size(self.cells, self.cells)

    @property
    def cells(self) -> int:
        return math.ceil(self.costmap_size / self.costmap_resolution - 1e-6)


def make_empty_grid(centre: Floats, settings: CostGridSettings) -> Grid:
    """Return a background grid, snapped to whole cells so that costs do not shift with `centre`."""
    cell, cells = settings.costmap_resolution, settings.cells
    x, y = np.round(centre / cell - cells / 2) * cell
    return Grid(np.full((cells, cells), BACKGROUND, np.int8), cell, Pose(float(x), float(y)))


def cost_grid(
    forecast: Forecast,
    robot: Floats | None,
    settings: CostGridSettings,
    age: float = 0.0,
    walls: Walls | None = None,
) -> Grid:
    """Rasterize a forecast into a square cost grid centred on the robot.

    A cell's cost is the contact probability in percent for a robot centred there, maximized over
    the forecast steps. Each step is weighted by its time difference to the robot's earliest
    arrival. Cells in contact with a person's current position have `MAX_COST`. All costs are
    scaled by the person's existence probability.

    Args:
        forecast: The people's predicted paths.
        robot: (2,) position in metres, in the forecast's frame. With None, the grid is centred on
            the people's median position and all steps have the same weight.
        settings: Grid size and resolution, and the robot's radius and speed.
        age: Seconds since `forecast.stamp`. Past the forecast's horizon the grid is empty.
        walls: The map in the forecast's frame, as for `collision_risk`.

    Returns:
        A grid of int8 costs from 1 to `MAX_COST`, and `BACKGROUND` elsewhere.
    """
    if not len(forecast):
        return make_empty_grid(np.zeros(2) if robot is None else robot, settings)
    grid = make_empty_grid(
        np.median(forecast.positions, axis=0) if robot is None else robot, settings
    )
    if age < forecast.times[-1]:
        _rasterize_futures(grid, forecast, robot, settings, age, walls)
        _rasterize_current_positions(
            grid, forecast.advance(age) if age > 0 else forecast, settings.robot_radius, walls
        )
    return grid


def _rasterize_futures(
    grid: Grid,
    forecast: Forecast,
    robot: Floats | None,
    settings: CostGridSettings,
    age: float,
    walls: Walls | None,
) -> None:
    steps = min((forecast.times[-1] - age) / _STEP_SECONDS, _MAX_STEPS)
    times = np.arange(1, steps + 1e-6) * _STEP_SECONDS
    if not len(times):
        return
    # Cells beyond `half_side` are unreachable within the horizon, so their weight is negligible.
    half_side = settings.robot_speed * (times[-1] + 3 * settings.arrival_slack)
    middle = settings.cells // 2
    half = min(math.ceil(np.clip(half_side, *_HALF_SIDE_LIMITS) / grid.cell), middle)
    window = slice(middle - half, settings.cells - middle + half)
    cells = (np.arange(settings.cells)[window] + 0.5 - middle) * grid.cell
    centre = np.add(grid.origin[:2], middle * grid.cell)
    modes = compute_contact_modes(
        Contact.STANDING,
        forecast,
        age + times,
        settings.robot_radius,
        centre,
        np.full(2, half * grid.cell),
        walls,
    )

    max_probabilities = np.zeros((len(cells), len(cells)), np.float32)
    for spacing, step_slice in _LATTICES:
        (xs, x_weights), (ys, y_weights) = (
            _build_lattice(cells, start, spacing) for start in centre
        )
        offsets = (xs + 1j * ys[:, None]).ravel()
        probabilities = _compute_probabilities(modes, step_slice, offsets, complex(*centre), walls)
        if robot is not None:
            arrivals = np.abs(offsets) / settings.robot_speed
            probabilities *= np.exp(
                -np.abs(times[step_slice, None] - arrivals) / settings.arrival_slack
            )
        knots = probabilities.max(axis=0, initial=0).reshape(len(ys), len(xs))
        if walls and spacing > _FINE_SPACING:
            knots = _refine_lattice(knots, complex(xs[0], ys[0]) + complex(*centre), walls)
            x_weights, y_weights = (
                _compute_linear_weights((cells - first) / _FINE_SPACING, np.arange(count))
                for first, count in zip((xs[0], ys[0]), knots.shape[::-1], strict=True)
            )
        np.maximum(max_probabilities, y_weights @ knots @ x_weights.T, out=max_probabilities)
    costs = (MAX_COST * max_probabilities + 0.5).astype(np.int8)
    grid.values[window, window] = costs - (costs == 0)


def _build_lattice(offsets: Floats, centre: float, spacing: float) -> tuple[Floats, Floats]:
    """Return knots that span the increasing `offsets`, and the linear interpolation matrix.

    The knots are fixed in the world frame, so that costs do not flicker as the robot moves.
    """
    steps = (centre + offsets) / spacing
    knots = np.arange(math.floor(steps[0]), math.ceil(steps[-1]) + 1)
    return knots * spacing - centre, _compute_linear_weights(steps, knots)


def _compute_linear_weights(points: Floats, knots: Ints) -> Floats:
    return np.asarray(np.maximum(1 - np.abs(points[:, None] - knots), 0), np.float32)


def _refine_lattice(values: Floats, first_knot: complex, walls: Walls) -> Floats:
    """Halve the spacing to `_FINE_SPACING`, without interpolating across walls."""
    rows, columns = np.indices(2 * np.array(values.shape) - 1)
    # The four corners of the enclosing coarse cell, which coincide on its edges.
    corner_rows = (rows + np.array([0, 0, 1, 1])[:, None, None]) // 2
    corner_columns = (columns + np.array([0, 1, 0, 1])[:, None, None]) // 2
    visible = ~walls.find_obstructed(
        first_knot + _FINE_SPACING * (columns + 1j * rows),
        first_knot + 2 * _FINE_SPACING * (corner_columns + 1j * corner_rows),
    )
    sums = (values[corner_rows, corner_columns] * visible).sum(axis=0)
    return np.asarray(sums / np.maximum(visible.sum(axis=0), 1), np.float32)


def _compute_probabilities(
    modes: ContactModes, steps: slice, offsets: Points, centre: complex, walls: Walls | None
) -> Floats:
    """Return (S, P) contact probabilities, summed over people and clipped to 1."""
    significant = modes.weights > _MIN_MODE_PROBABILITY
    quadratics, origins = modes.quadratics[steps, significant], modes.origins[steps, significant]
    weights, monomials = modes.weights[significant], compute_monomials(offsets.real, offsets.imag)
    probabilities = np.zeros((len(quadratics), len(offsets)), np.float32)
    batch_elements = _TRACED_BATCH_ELEMENTS if walls else _BATCH_ELEMENTS
    batch_size = max(batch_elements // max(probabilities.size, 1), 1)
    for start in range(0, len(weights), batch_size):
        batch = slice(start, start + batch_size)
        half_logits = quadratics[:, batch] @ monomials
        if walls:
            remove_separated_contacts(
                half_logits, weights[batch], walls, origins[:, batch], centre + offsets
            )
        probabilities += compute_contact_probability(weights[batch], half_logits)
    return probabilities.clip(0, 1)


def _rasterize_current_positions(
    grid: Grid, forecast: Forecast, robot_radius: float, walls: Walls | None
) -> None:
    values = grid.values
    centres = (forecast.positions - grid.origin[:2]) / grid.cell - 0.5
    radii = (forecast.radii + robot_radius)[:, None] / grid.cell
    starts = np.ceil(centres - radii).clip(0, len(values)).astype(int)
    ends = np.floor(centres + radii + 1).clip(0, len(values)).astype(int)
    costs = np.rint(MAX_COST * forecast.existence_probabilities).astype(np.int8)
    positions = to_complex(forecast.positions)
    for person in np.flatnonzero((starts < ends).all(axis=1) & (costs > 0)):
        (left, bottom), (right, top) = starts[person], ends[person]
        x = np.arange(left, right) - centres[person, 0]
        y = np.arange(bottom, top)[:, None] - centres[person, 1]
        in_contact = x * x + y * y <= radii[person] ** 2
        if walls:
            robots = positions[person] + (x + 1j * y)[in_contact] * grid.cell
            people = np.full_like(robots, positions[person])
            in_contact[in_contact] = ~find_separated(walls, people, robots)
        patch = values[bottom:top, left:right]
        np.maximum(patch, costs[person], out=patch, where=in_contact)
