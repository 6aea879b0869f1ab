"""A sampling planner for differential-drive robots in free space.

It is batched over robots, so that the example node and the navigation study share it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from traj_predictor.core.arrays import Floats
from traj_predictor.core.forecast import Forecast
from traj_predictor.core.planar import Points, to_xy
from traj_predictor.core.settings import setting
from traj_predictor.planning.contact import Contact
from traj_predictor.planning.costmap import RobotSettings
from traj_predictor.planning.risk import cumulative_risk
from traj_predictor.site.walls import Walls

STEP_SECONDS = 0.2

Hazard = Callable[[Floats, Floats], Floats]
"""Maps (R, C, S, 2) candidate paths and their (S,) times to (R, C, S) per-step costs."""

_BEARINGS = np.radians([0, 12, -12, 25, -25, 45, -45, 70, -70, 100, -100, 135, -135, 180])
_SPEED_FRACTIONS = np.array([1, 0.7, 0.35, 0])


@dataclass(frozen=True)
class PlannerSettings(RobotSettings):
    acceleration: float = setting(1.5, "Maximum acceleration, in m/s².", minimum=0.01, maximum=100)
    turn_rate: float = setting(2.0, "Maximum yaw rate, in rad/s.", minimum=0.01, maximum=100)
    look_ahead: float = setting(3.2, "Planning horizon, in seconds.", minimum=0.4, maximum=20)
    swerve: float = setting(1.6, "Seconds before a candidate turns to the goal.", minimum=0.2)
    patience: float = setting(
        1.0, "Time constant, in seconds, that discounts later collision risk.", minimum=0.1
    )
    goal_tolerance: float = setting(0.3, "Goal tolerance, in metres.", minimum=0.01, maximum=100)


class Robots(NamedTuple):
    """Robot states with any leading axes: complex positions (m), yaws (rad) and speeds (m/s)."""

    positions: Points
    yaws: Floats
    speeds: Floats

    def take(self, index: Any) -> "Robots":
        return Robots(self.positions[index], self.yaws[index], self.speeds[index])


def plan(
    robots: Robots, goals: Points, hazard: Hazard, cautions: Floats, settings: PlannerSettings
) -> Robots:
    """Select the lowest-cost candidate trajectory for each of R robots.

    The cost is the time to the goal plus `cautions` times the time-discounted `hazard`.

    Args:
        robots: (R,) current states.
        goals: (R,) goal positions, as complex numbers in metres.
        hazard: The per-step cost of the candidates, such as that of `forecast_hazard`.
        cautions: (R,) seconds of delay that are equivalent to one unit of `hazard`.
        settings: Kinematic limits and the planning horizon.

    Returns:
        (R, S) states, `STEP_SECONDS` apart, starting one step after the current state.
    """
    times = np.arange(1, round(settings.look_ahead / STEP_SECONDS) + 1) * STEP_SECONDS
    positions, yaws, speeds = _generate_candidates(robots, goals, times, settings)
    remaining = np.abs(positions - goals[:, None, None]) - settings.goal_tolerance
    # A candidate ends where it reaches the goal.
    active = np.ones(remaining.shape, bool)
    active[..., 1:] = ~np.logical_or.accumulate(remaining[..., :-1] <= 0, axis=2)
    last = active.sum(axis=2, keepdims=True) - 1
    remaining_time = np.take_along_axis(remaining, last, axis=2) / settings.robot_speed
    seconds = (times[last] + remaining_time)[..., 0]

    costs = (hazard(to_xy(positions), times) * active) @ np.exp(-times / settings.patience)
    best = (seconds + cautions[:, None] * costs).argmin(axis=1)
    rows, (bearing, fraction) = np.arange(len(best)), np.divmod(best, len(_SPEED_FRACTIONS))
    return Robots(positions[rows, best], yaws[rows, bearing, 0], speeds[rows, 0, fraction])


def forecast_hazard(
    forecast: Forecast,
    robot_radius: float,
    age: float = 0.0,
    contact: Contact = Contact.PASSING,
    walls: Walls | None = None,
) -> Hazard:
    """Make a `Hazard` whose per-step cost is the increase in collision probability.

    Args:
        forecast: The people's predicted paths.
        robot_radius: Metres.
        age: Seconds from `forecast.stamp` to the start of the candidate paths.
        contact: The contact model, as for `collision_risk`.
        walls: The map, as for `collision_risk`.

    Returns:
        A function for `plan`. It raises `InputError` as `collision_risk` does.
    """

    def compute_step_risks(paths: Floats, times: Floats) -> Floats:
        risks = cumulative_risk(forecast, paths, age + times, robot_radius, contact, walls)
        return np.diff(risks, prepend=0)

    return compute_step_risks


def _generate_candidates(
    robots: Robots, goals: Points, times: Floats, settings: PlannerSettings
) -> Robots:
    """Each candidate holds a bearing offset and a speed for `swerve`, then heads for the goal.

    Positions are (R, C, S); yaws and speeds broadcast to (R, bearings, speeds, S).
    """
    position, yaw, speed = robots.take(np.s_[:, None, None, None])
    goal_bearing = np.angle(goals.reshape(position.shape) - position)

    def compute_motion(seconds: Floats) -> tuple[Floats, Floats]:
        yaws, speeds = yaw, speed
        for duration, bearing, fraction in (
            (
                np.minimum(seconds, settings.swerve),
                _BEARINGS[:, None, None],
                _SPEED_FRACTIONS[:, None],
            ),
            (np.maximum(seconds - settings.swerve, 0), 0, 1),
        ):
            turn, change = settings.turn_rate * duration, settings.acceleration * duration
            yaws = yaws + ((goal_bearing + bearing - yaws + np.pi) % (2 * np.pi) - np.pi).clip(
                -turn, turn
            )
            speeds = speeds + (fraction * settings.robot_speed - speeds).clip(-change, change)
        return yaws, speeds

    yaws, speeds = compute_motion(times - STEP_SECONDS / 2)
    positions = position + (np.exp(1j * yaws) * (speeds * STEP_SECONDS)).cumsum(axis=-1)
    return Robots(positions.reshape(len(goals), -1, len(times)), *compute_motion(times))
