"""Applies a speed limit to a stream of velocity commands, within acceleration limits."""

import math

from traj_predictor.planning.velocity_filter.route import MIN_SPEED, Command
from traj_predictor.planning.velocity_filter.settings import VelocityFilterSettings

IDLE_SECONDS = 1.0
"""After this long without a command, the robot is assumed to have stopped."""

_FIRST_INTERVAL = 0.05


class CommandLimiter:
    """Computes one factor for all components of a command, which preserves its curvature.

    Attributes:
        speed: The speed of the last scaled command, in m/s.
    """

    def __init__(self, settings: VelocityFilterSettings) -> None:
        self._settings = settings
        self._stamp = -math.inf
        self._scale, self.speed, self._yaw_rate = 1.0, 0.0, 0.0

    def compute_scale(self, stamp: float, command: Command, speed_limit: float) -> float:
        """Return the factor, from 0 to 1, for `command`. It is 0 if the command is not finite."""
        settings, interval = self._settings, stamp - self._stamp
        if not 0 <= interval <= IDLE_SECONDS:
            interval, self._scale, self.speed, self._yaw_rate = _FIRST_INTERVAL, 1.0, 0.0, 0.0
        self._stamp = stamp
        speed, yaw_rate = command.speed, abs(command.yaw_rate)
        if not math.isfinite(speed + yaw_rate):
            self._scale = self.speed = self._yaw_rate = 0.0
            return 0.0

        scale = 1.0 if speed <= max(speed_limit, MIN_SPEED) else speed_limit / speed
        if speed > MIN_SPEED and self._scale < 1:
            scale = min(scale, (self.speed + settings.max_acceleration * interval) / speed)
        if yaw_rate:
            # Bounded by the last factor: the controller's own yaw rate changes are not smoothed.
            change = settings.max_angular_acceleration * interval
            scale = min(scale, max((self._yaw_rate + change) / yaw_rate, self._scale))
            scale = max(scale, min((self._yaw_rate - change) / yaw_rate, self._scale))
        if speed > MIN_SPEED:
            scale = max(scale, (self.speed - settings.max_deceleration * interval) / speed)
        self._scale = scale = min(scale, 1.0)
        self.speed, self._yaw_rate = scale * speed, scale * yaw_rate
        return scale
