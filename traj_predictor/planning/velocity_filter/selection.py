"""Rates stop-and-go speed profiles along a route by their delay and their timed contact risk."""

import bisect
import itertools
import math
from typing import NamedTuple

import numpy as np

from traj_predictor.core.arrays import Floats
from traj_predictor.core.forecast import Forecast
from traj_predictor.core.planar import Points, to_xy
from traj_predictor.core.pose import Pose
from traj_predictor.planning.contact import Contact
from traj_predictor.planning.risk import cumulative_risk
from traj_predictor.planning.velocity_filter.limiter import IDLE_SECONDS
from traj_predictor.planning.velocity_filter.route import MIN_SPEED, Command, build_route
from traj_predictor.planning.velocity_filter.settings import VelocityFilterSettings
from traj_predictor.site.walls import Walls

_STEP_SECONDS = 0.2
_TIMES = np.arange(1, 23) * _STEP_SECONDS
_STEP_INDICES = np.arange(len(_TIMES))
# (P, S) fractions of the cruising speed. Each profile slows once; the first is the unfiltered one.
_PROFILES = np.array(
    [np.ones(len(_TIMES))]
    + [
        np.where((start <= _STEP_INDICES) & (start + length > _STEP_INDICES), fraction, 1)
        for start, length, fraction in itertools.product(
            (0, 1, 2, 4, 6, 9, 12), (3, 6, 10, 15, len(_TIMES)), (0, 0.5)
        )
    ]
)
# The time in which a controller that follows a plan is assumed to return to `robot_speed`.
_RECOVERY_SECONDS = 1.0
_MOVING_SPEED = 0.1
# Margins on the progress checker's limits, for curved paths and for a robot that lags its profile.
_PROGRESS_RADIUS_FACTOR, _PROGRESS_TIMEOUT_FACTOR = 1.2, 0.85
_PROGRESS_TOLERANCE = 0.05


class RobotState(NamedTuple):
    stamp: float
    pose: Pose
    """In the forecast's frame."""
    command: Command
    """The controller's latest command, before filtering."""
    speed: float
    """The filter's latest output speed, in m/s."""


class Decision(NamedTuple):
    speed_limit: float
    """In m/s. Infinite if commands pass unchanged."""
    path: Points
    """The positions of the unfiltered robot, 0.2 s apart."""
    risk: float
    """The contact probability along `path`."""
    conflict_index: int
    """The index into `path` at which the risk increases most."""

    @property
    def conflict_seconds(self) -> float:
        return float(_TIMES[self.conflict_index])


class SpeedSelector:
    """Selects the speed limit that starts the best profile. Call it several times per second."""

    def __init__(self, settings: VelocityFilterSettings) -> None:
        self._settings = settings
        self._progress = _ProgressHistory(settings)
        self._discounts = np.exp(-_TIMES / settings.risk_discount_time)

    def select_speed(
        self,
        forecast: Forecast,
        age: float,
        robot: RobotState,
        plan: Points | None,
        walls: Walls | None = None,
    ) -> Decision:
        """Rate all profiles against `forecast`, which is `age` seconds old.

        `plan` is the robot's global path. It and `walls` are in the forecast's frame, or None.
        """
        settings, commanded_speed = self._settings, robot.command.speed
        route = build_route(robot.pose, robot.command, plan, commanded_speed * _TIMES[-1] + 0.1)
        cruising_speed = max(commanded_speed, settings.robot_speed * route.is_plan, MIN_SPEED)
        ceilings = np.interp(_TIMES, [0, _RECOVERY_SECONDS], [commanded_speed, cruising_speed])
        speeds = self._compute_speeds(robot.speed, np.minimum(_PROFILES * cruising_speed, ceilings))
        distances = speeds.cumsum(axis=1) * _STEP_SECONDS
        paths = route.interpolate(distances)

        radius = settings.robot_radius + settings.contact_margin
        contact = Contact[settings.contact_model.upper()]
        risks = cumulative_risk(forecast, to_xy(paths), age + _TIMES, radius, contact, walls)
        # A profile ends where the route does.
        is_active = distances - speeds * _STEP_SECONDS < route.distances[-1]
        step_risks = np.diff(risks, prepend=0) * is_active
        weights = np.interp(speeds, [0, _MOVING_SPEED], [settings.standing_risk_weight, 1])
        # Risk in the first step is unavoidable. Without this, no profile would brake for it.
        weights[_PROFILES[:, 0] == 0, 0] = settings.standing_risk_weight
        costs = settings.risk_weight * (step_risks * weights) @ self._discounts
        costs -= distances[:, -1] / cruising_speed

        shortfalls = (self._progress.update(robot) - distances).max(axis=1).clip(min=0)
        costs[shortfalls > shortfalls.min() + _PROGRESS_TOLERANCE] = math.inf
        fraction = _PROFILES[costs.argmin(), 0]
        return Decision(
            math.inf if fraction == 1 else float(fraction * cruising_speed),
            paths[0],
            float(step_risks[0].sum()),
            int(step_risks[0].argmax()),
        )

    def _compute_speeds(self, speed: float, targets: Floats) -> Floats:
        """Return the (P, S) mean speed in each step, following `targets` within the limits."""
        increase = self._settings.max_acceleration * _STEP_SECONDS
        decrease = self._settings.max_deceleration * _STEP_SECONDS
        speeds = [np.full(len(targets), speed)]
        for target in targets.T:
            speeds.append(
                np.minimum(np.maximum(target, speeds[-1] - decrease), speeds[-1] + increase)
            )
        knots = np.array(speeds).T
        means: Floats = (knots[:, 1:] + knots[:, :-1]) / 2
        return means


class _ProgressHistory:
    """The distance driven over time, since the controller last started to command motion.

    The progress checker's reference pose is not published, so every time window must satisfy it.
    """

    def __init__(self, settings: VelocityFilterSettings) -> None:
        self._radius = settings.progress_radius * _PROGRESS_RADIUS_FACTOR
        self._timeout = settings.progress_timeout * _PROGRESS_TIMEOUT_FACTOR
        self._stamps: list[float] = []
        self._distances: list[float] = []
        self._position, self._last_active_stamp = 0j, -math.inf

    def update(self, robot: RobotState) -> Floats:
        """Record `robot`, and return the distance that it must drive by each of `_TIMES`."""
        position = complex(robot.pose.x, robot.pose.y)
        if 0 <= robot.stamp - self._last_active_stamp <= IDLE_SECONDS:
            self._stamps.append(robot.stamp)
            self._distances.append(self._distances[-1] + abs(position - self._position))
        else:
            self._stamps, self._distances = [robot.stamp], [0.0]
        self._position = position
        if robot.command != Command():
            self._last_active_stamp = robot.stamp
        expired = slice(max(bisect.bisect(self._stamps, robot.stamp - self._timeout) - 1, 0))
        del self._stamps[expired], self._distances[expired]
        window_starts = np.interp(
            robot.stamp + _TIMES - self._timeout, self._stamps, self._distances, left=-math.inf
        )
        required: Floats = window_starts + self._radius - self._distances[-1]
        return required
