"""The stamps and poses of a batch of consecutive frames."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from traj_predictor.core.arrays import Floats, Ints
from traj_predictor.core.planar import Points, to_complex, to_xy
from traj_predictor.core.pose import IDENTITY, Pose


@dataclass(frozen=True)
class Frames:
    """In the methods, `indices` holds the frame index of each row of `points`."""

    stamps: Floats
    robots: Sequence[Pose | None]
    site_poses: Sequence[Pose | None]

    @property
    def has_site_poses(self) -> bool:
        return any(self.site_poses)

    def get_site_pose(self, index: int) -> Pose:
        return Pose(*self._filled_site_poses[index].tolist())

    def transform_to_site(self, points: Floats, indices: Ints) -> Floats:
        """Transform (N, ..., 2) points from the input frame to the site frame."""
        translations, rotations = self._get_transforms(indices)
        return to_xy((to_complex(points).T * rotations + translations).T)

    def transform_from_site(self, points: Floats, indices: Ints) -> Floats:
        translations, rotations = self._get_transforms(indices)
        return to_xy(((to_complex(points).T - translations) / rotations).T)

    def compute_robot_distances(self, points: Floats, indices: Ints) -> Floats:
        """Return the distances of (N, 2) points to the robot, NaN where its pose is unknown."""
        robots = np.array([complex(*robot[:2]) if robot else np.nan for robot in self.robots])
        distances: Floats = np.abs(to_complex(points) - robots[indices])
        return distances

    @functools.cached_property
    def _filled_site_poses(self) -> Floats:
        """(frames, 3) poses. A missing one is the previous one, the first one or the identity."""
        latest = next(filter(None, self.site_poses), IDENTITY)
        return np.array([latest := pose or latest for pose in self.site_poses], float)

    def _get_transforms(self, indices: Ints) -> tuple[Points, Points]:
        x, y, yaw = self._filled_site_poses[indices].T
        return x + 1j * y, np.exp(1j * yaw)
