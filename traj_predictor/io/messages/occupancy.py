"""Conversion of nav_msgs/OccupancyGrid to Grid."""

from typing import Any

import numpy as np

from traj_predictor.core.errors import InputError
from traj_predictor.core.grid import Grid, check_grid_size, crop_large_map
from traj_predictor.core.limits import MAX_MAP_CELLS
from traj_predictor.io.tf_buffer import parse_pose

OCCUPANCY_TYPE = "nav_msgs/msg/OccupancyGrid"

# Metres. The cost of tracing a path grows with the number of cells that it crosses.
_MIN_RESOLUTION, _MAX_RESOLUTION = 0.001, 1000


def parse_occupancy_grid(message: Any) -> Grid:
    """Convert the message to a grid in the frame of its header."""
    info = message.info
    check_grid_size(info.height, info.width, max_cells=MAX_MAP_CELLS)
    if not 0 < len(message.data) == info.height * info.width:
        raise InputError(f"a map of {info.width} x {info.height} has {len(message.data)} cells")
    if not _MIN_RESOLUTION <= info.resolution <= _MAX_RESOLUTION:
        raise InputError(
            f"a map's resolution must be from {_MIN_RESOLUTION:g} to {_MAX_RESOLUTION:g} m, "
            f"not {info.resolution:g}"
        )
    values = np.array(message.data, np.int8).reshape(info.height, info.width)
    origin = parse_pose(info.origin).to_pose()
    return crop_large_map(Grid(values, float(info.resolution), origin))
