"""Drives a differential-drive robot to `goal_pose`, avoiding the people on `predictions`.

    python3 examples/sampling_planner.py --ros-args -p robot_speed:=0.5 -p caution:=40.0

This is the planner of `traj-predictor benchmark navigation`. It ignores static obstacles, so run it
in a simulator or in open space. It subscribes to `odom` and publishes `cmd_vel`.
"""

import math
from dataclasses import dataclass

import numpy as np
from geometry_msgs.msg import PoseStamped, Twist
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data

from traj_predictor.core.errors import InputError
from traj_predictor.core.settings import setting
from traj_predictor.planning.sampling import (
    STEP_SECONDS,
    PlannerSettings,
    Robots,
    forecast_hazard,
    plan,
)
from traj_predictor.ros.feed import Feed
from traj_predictor.ros.messages import now_of
from traj_predictor.ros.plumbing.parameters import declare_settings
from traj_predictor.ros.plumbing.running import (
    REPEAT_SECONDS,
    await_delivery,
    run_node,
    steady_timer,
)
from traj_predictor.ros.settings import FeedSettings

_ODOMETRY_TIMEOUT = 0.5


@dataclass(frozen=True)
class ExampleSettings(PlannerSettings, FeedSettings):
    caution: float = setting(
        40.0, "Cost of one collision, in seconds of delay.", minimum=0, maximum=1e6
    )


class SamplingPlanner(Node):
    def __init__(self) -> None:
        super().__init__("sampling_planner")
        self._settings = declare_settings(self, ExampleSettings)
        self._feed = Feed(self, self._settings)
        self._odometry = Odometry()
        self._last_odometry_time = -math.inf
        self._goal: PoseStamped | None = None
        self._command_publisher = self.create_publisher(Twist, "cmd_vel", 1)
        self.create_subscription(Odometry, "odom", self._on_odometry, qos_profile_sensor_data)
        self.create_subscription(PoseStamped, "goal_pose", self._on_goal, 1)
        steady_timer(self, STEP_SECONDS, self._publish_command)

    def destroy_node(self) -> None:
        self._command_publisher.publish(Twist())
        await_delivery(self._command_publisher)
        super().destroy_node()

    def _on_odometry(self, odometry: Odometry) -> None:
        self._odometry, self._last_odometry_time = odometry, now_of(self)

    def _on_goal(self, goal: PoseStamped) -> None:
        self._goal = goal

    def _publish_command(self) -> None:
        if self._goal is None:
            return
        try:
            command = self._compute_command(self._goal)
        except InputError as error:
            self.get_logger().warning(f"stopping: {error}", throttle_duration_sec=REPEAT_SECONDS)
            command = Twist()
        self._command_publisher.publish(command)

    def _compute_command(self, goal: PoseStamped) -> Twist:
        settings, feed, odometry = self._settings, self._feed, self._odometry
        if not feed.is_ok:
            raise InputError("the predictions are stale or their status is not OK")
        if not 0 <= now_of(self) - self._last_odometry_time <= _ODOMETRY_TIMEOUT:
            raise InputError(f"no odometry in the last {_ODOMETRY_TIMEOUT} s")
        if {goal.header.frame_id, odometry.header.frame_id} != {feed.frame}:
            raise InputError(f"the goal and the odometry must be in the frame {feed.frame!r}")

        pose, command = odometry.pose.pose, Twist()
        position, goal_position = (complex(p.position.x, p.position.y) for p in (pose, goal.pose))
        if not math.isfinite(abs(goal_position - position)):
            raise InputError("the goal or the odometry is not finite")
        if abs(goal_position - position) <= settings.goal_tolerance:
            self._goal = None
            return command
        yaw = 2 * math.atan2(pose.orientation.z, pose.orientation.w)
        robot = Robots(
            np.array([position]), np.array([yaw]), np.array([odometry.twist.twist.linear.x])
        )
        hazard = forecast_hazard(feed.current(), settings.robot_radius)
        best = plan(
            robot, np.array([goal_position]), hazard, np.array([settings.caution]), settings
        )
        command.linear.x = float(best.speeds[0, 0])
        command.angular.z = float(best.yaws[0, 0] - yaw) / STEP_SECONDS
        return command


if __name__ == "__main__":
    run_node(SamplingPlanner)
