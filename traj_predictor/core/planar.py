"""2D points as complex numbers, so that rotation and distance are single array operations."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from traj_predictor.core.arrays import Floats

Points: TypeAlias = NDArray["np.complexfloating[Any, Any]"]  # Quoted for NumPy 1.21.


def to_complex(xy: Floats) -> Points:
    """Convert (..., 2) coordinates to (...) complex numbers, without copying if possible."""
    return np.ascontiguousarray(xy, np.float64).view(np.complex128)[..., 0]


def to_xy(points: Points) -> Floats:
    """Convert (...) complex numbers to (..., 2) coordinates, without copying if possible."""
    return np.ascontiguousarray(points)[..., None].view(np.float64)


def compute_arc_lengths(path: Floats) -> Floats:
    """Return the (P,) cumulative length of a (P, 2) path."""
    return np.append(0.0, np.abs(np.diff(to_complex(path))).cumsum())


def resample_path(path: Floats, count: int) -> Floats:
    """Return `count` points equally spaced along `path`, including both ends."""
    arc_lengths = compute_arc_lengths(path)
    return to_xy(np.interp(np.linspace(0, arc_lengths[-1], count), arc_lengths, to_complex(path)))
