"""A robot that follows its plan exactly, through the velocity filter. It needs no ROS."""

import cmath
import math
from collections.abc import Callable

import numpy as np

from traj_predictor.benchmarks.navigation.driving.scenes import TICK_SECONDS
from traj_predictor.benchmarks.navigation.driving.world import Outcome, World
from traj_predictor.core.forecast import Forecast
from traj_predictor.planning.velocity_filter.limiter import CommandLimiter
from traj_predictor.planning.velocity_filter.route import Command
from traj_predictor.planning.velocity_filter.selection import RobotState, SpeedSelector
from traj_predictor.planning.velocity_filter.settings import VelocityFilterSettings

TICKS_PER_DECISION = 2

_GOAL_TOLERANCE = 0.25
_LOOK_AHEAD_POINTS = 10


def follow_plan(
    world: World, settings: VelocityFilterSettings, get_forecast: Callable[[], Forecast] | None
) -> Outcome:
    """Drive by pure pursuit at `settings.robot_speed`. Without `get_forecast`, ignore people."""
    selector, limiter, plan = SpeedSelector(settings), CommandLimiter(settings), world.scene.plan
    speed_limit = math.inf
    while abs(plan[-1] - world.position) > _GOAL_TOLERANCE and not world.is_timed_out:
        index = min(int(np.abs(plan - world.position).argmin()) + _LOOK_AHEAD_POINTS, len(plan) - 1)
        target = complex(plan[index] - world.position) * cmath.exp(-1j * world.yaw)
        speed = settings.robot_speed
        command = Command(speed, 2 * speed * target.imag / abs(target) ** 2)
        if get_forecast and round(world.elapsed / TICK_SECONDS) % TICKS_PER_DECISION == 0:
            robot = RobotState(world.time, world.pose, command, limiter.speed)
            speed_limit = selector.select_speed(get_forecast(), 0, robot, plan).speed_limit
        scale = limiter.compute_scale(world.time, command, speed_limit)
        world.advance(Command(scale * speed, scale * command.yaw_rate), TICK_SECONDS)
    return world.get_outcome(has_arrived=not world.is_timed_out)
