"""Classification of windows by their true motion."""

from enum import IntEnum

import numpy as np

from traj_predictor.core.arrays import Floats, Ints
from traj_predictor.core.planar import to_complex
from traj_predictor.core.windows import Windows

# The thresholds are well above a lidar tracker's noise, so that static ghosts count as standing.
MOVING_SPEED = 0.4
STANDING_RADIUS = 1.0
_SPEED_SECONDS = 1.2


class Motion(IntEnum):
    STANDING = 0
    """Slower than `MOVING_SPEED` now, and within `STANDING_RADIUS` for the observed future."""
    STARTING = 1
    STOPPING = 2
    WALKING = 3


def classify_motion(windows: Windows) -> Ints:
    """Return each window's `Motion`."""
    end_indices = windows.history.shape[1] - 1 + windows.future_mask.sum(axis=1)
    is_moving_at_end = _compute_speeds_at(windows, end_indices) >= MOVING_SPEED
    displacements = np.abs(to_complex(windows.truth) - to_complex(windows.positions)[:, None])
    return np.where(
        compute_speeds(windows) >= MOVING_SPEED,
        np.where(is_moving_at_end, Motion.WALKING, Motion.STOPPING),
        np.where((displacements > STANDING_RADIUS).any(axis=1), Motion.STARTING, Motion.STANDING),
    )


def compute_speeds(windows: Windows) -> Floats:
    """Return (N,) current speeds in m/s. A track with no history uses its first future step."""
    uses_future = (windows.observed_step_count == 1) & windows.future_mask[:, 0]
    return _compute_speeds_at(windows, windows.history.shape[1] - 1 + uses_future)


def _compute_speeds_at(windows: Windows, end_indices: Ints) -> Floats:
    """Return the mean speeds up to `end_indices` of the concatenated history and future."""
    points = to_complex(np.concatenate([windows.history, windows.truth], axis=1))
    start_indices = np.maximum(
        end_indices - max(round(_SPEED_SECONDS / windows.step), 1),
        windows.history.shape[1] - windows.observed_step_count,
    )
    rows = np.arange(len(windows))
    distances = np.abs(points[rows, end_indices] - points[rows, start_indices])
    speeds: Floats = distances / (np.maximum(end_indices - start_indices, 1) * windows.step)
    return speeds
