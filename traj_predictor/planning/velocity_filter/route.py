"""The path that the robot is about to drive: its plan, or else the commanded arc."""

import cmath
from typing import NamedTuple

import numpy as np

from traj_predictor.core.arrays import Array, Floats
from traj_predictor.core.planar import Points, compute_arc_lengths, to_xy
from traj_predictor.core.pose import Pose

MIN_SPEED = 0.02
"""A slower command, in m/s, is a stop or a rotation in place."""

_MAX_PLAN_OFFSET = 1.0
# The distance over which the robot is assumed to return to its plan, in metres.
_REJOIN_DISTANCE = 2.0
_DIRECTION_DISTANCE = 0.5
_MAX_ARC_ANGLE = np.pi / 2


class Command(NamedTuple):
    """A planar velocity in the robot's frame: x + iy in m/s, and the yaw rate in rad/s."""

    velocity: complex = 0j
    yaw_rate: float = 0.0

    @property
    def speed(self) -> float:
        return abs(self.velocity)


class Route(NamedTuple):
    points: Points
    """The first point is the robot's position."""
    distances: Floats
    """The arc length at each point."""
    is_plan: bool

    def interpolate(self, distances: Floats) -> Points:
        points: Points = np.interp(distances, self.distances, self.points)
        return points


def build_route(pose: Pose, command: Command, plan: Points | None, length: float) -> Route:
    """Return the rest of `plan` if the robot follows it, or else `length` metres of the arc.

    A plan outlives its goal, so it is ignored when it is finished, more than 1 m away, or opposed
    to the commanded direction, as during a recovery or teleoperation.
    """
    position = complex(pose.x, pose.y)
    velocity = command.velocity * cmath.exp(1j * pose.yaw) if command.speed > MIN_SPEED else 0j
    if plan is not None and (route := _join_plan(position, plan)):
        direction = route.interpolate(np.array([_DIRECTION_DISTANCE]))[0] - position
        if (direction * velocity.conjugate()).real >= 0:
            return route
    if not velocity:
        return Route(np.array([position]), np.zeros(1), is_plan=False)
    distances = np.linspace(0, length, 41)
    # A tight turn does not last, so the arc continues straight after a quarter turn.
    angles = (distances[:-1] + distances[1] / 2) * command.yaw_rate / command.speed
    directions = np.exp(1j * angles.clip(-_MAX_ARC_ANGLE, _MAX_ARC_ANGLE))
    steps = velocity / command.speed * directions * distances[1]
    return Route(position + np.append(0, steps.cumsum()), distances, is_plan=False)


def _join_plan(position: complex, plan: Points) -> Route | None:
    if len(plan) < 2:
        return None
    segments = np.diff(plan)
    fractions = ((position - plan[:-1]) * segments.conj()).real / (np.abs(segments) ** 2 + 1e-12)
    projections = plan[:-1] + fractions.clip(0, 1) * segments
    index = np.abs(projections - position).argmin()
    points, offset = np.append(projections[index], plan[index + 1 :]), position - projections[index]
    distances = compute_arc_lengths(to_xy(points))
    if abs(offset) > _MAX_PLAN_OFFSET or distances[-1] < _DIRECTION_DISTANCE:
        return None
    knots = np.union1d(distances, min(_REJOIN_DISTANCE, distances[-1]))
    joined: Array = np.interp(knots, distances, points)
    joined += offset * np.maximum(1 - knots / _REJOIN_DISTANCE, 0)
    return Route(joined, compute_arc_lengths(to_xy(joined)), is_plan=True)
