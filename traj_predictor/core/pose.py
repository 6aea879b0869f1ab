"""Planar poses, which also serve as transforms between frames."""

import math
from typing import NamedTuple

import numpy as np

from traj_predictor.core.arrays import Floats


class Pose(NamedTuple):
    """The pose of a child frame in its parent frame, in metres and radians."""

    x: float = 0.0
    y: float = 0.0
    yaw: float = 0.0

    @property
    def rotation(self) -> Floats:
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        return np.array([[cos, -sin], [sin, cos]])

    def apply(self, points: Floats) -> Floats:
        """Transform (..., 2) points from the child frame to the parent frame."""
        if self == IDENTITY:
            return points
        transformed: Floats = points.reshape(-1, 2) @ self.rotation.T + (self.x, self.y)
        return transformed.reshape(points.shape)

    def invert(self) -> "Pose":
        x, y = -self.rotation.T @ (self.x, self.y)
        return Pose(float(x), float(y), -self.yaw)


IDENTITY = Pose()
