"""The map that a robot would have of a building: stale, coarse, partly unknown or misaligned."""

import numpy as np
from scipy import ndimage

from traj_predictor.core.grid import Grid
from traj_predictor.core.pose import Pose
from traj_predictor.simulation.buildings.layouts import CELL, Building, get_box


def sample_map(building: Building, rng: np.random.Generator) -> Grid:
    """Each kind of error is drawn independently, so some maps are exact and some have several."""
    occupied = ~building.floor
    if rng.random() < 0.6:
        # A laser sees only the surface of a wall.
        occupied &= ndimage.binary_dilation(building.floor, np.ones((3, 3)), iterations=2)
    closed_fraction = rng.choice([0, 0, 0, 0.4, 1])
    for door in building.doors:
        occupied[door] |= rng.random() < closed_fraction

    def sample_box(min_size: float, max_size: float) -> tuple[slice, slice]:
        row, column = np.asarray(rng.choice(np.argwhere(building.floor)))
        return get_box(complex(column, row) * CELL, complex(*rng.uniform(min_size, max_size, 2)))

    if rng.random() < 0.85:
        occupied |= building.furniture
    if rng.random() < 0.2:
        for _ in range(rng.integers(1, 7)):
            occupied[sample_box(0.2, 2.0)] = True
    if rng.random() < 0.15:
        occupied = ndimage.maximum_filter(occupied, int(rng.integers(3, 9)))
    values = occupied * np.int8(100)
    if rng.random() < 0.2:
        for _ in range(rng.integers(1, 4)):
            values[sample_box(4, 14)] = -1
    deviation = rng.choice([0.03, 0.12, 0.5], p=[0.6, 0.3, 0.1])
    x, y, yaw = (rng.normal(0, deviation, 3) * [1, 1, 0.03]).tolist()
    return Grid(values, CELL, Pose(x, y, yaw))
