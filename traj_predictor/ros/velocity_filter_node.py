"""Node that slows Nav2's velocity commands so that people pass first."""

import math
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from geometry_msgs.msg import Twist, TwistStamped
from nav_msgs.msg import Path
from rclpy.node import Node
from rclpy.publisher import Publisher
from std_msgs.msg import Float32
from visualization_msgs.msg import MarkerArray

from traj_predictor.core.arrays import Floats
from traj_predictor.core.errors import InputError, format_error
from traj_predictor.core.forecast import Forecast
from traj_predictor.core.planar import Points, to_complex
from traj_predictor.io.tf_buffer import NoTransformError
from traj_predictor.planning.velocity_filter.limiter import IDLE_SECONDS, CommandLimiter
from traj_predictor.planning.velocity_filter.route import Command
from traj_predictor.planning.velocity_filter.selection import RobotState, SpeedSelector
from traj_predictor.ros.feed import Feed
from traj_predictor.ros.listeners import TransformListener, WallsListener
from traj_predictor.ros.messages import make_header, make_time, now_of
from traj_predictor.ros.nav2_parameters import FILTER_INPUT_TOPIC, FILTER_OUTPUT_TOPIC
from traj_predictor.ros.plumbing import qos
from traj_predictor.ros.plumbing.parameters import declare_settings
from traj_predictor.ros.plumbing.running import (
    ThrottledLogger,
    await_delivery,
    run_node,
    steady_timer,
)
from traj_predictor.ros.plumbing.subscriptions import BufferedSubscription, DynamicSubscription
from traj_predictor.ros.settings import VelocityFilterNodeSettings
from traj_predictor.ros.velocity_markers import build_decision_markers, build_fallback_markers
from traj_predictor.site.walls import Walls

LIMIT_TOPIC, MARKERS_TOPIC = "velocity_filter_limit", "velocity_filter_markers"

_COMMAND_TYPES = {"geometry_msgs/msg/Twist": Twist, "geometry_msgs/msg/TwistStamped": TwistStamped}
_DISCOVERY_SECONDS = 0.5
# Between the forecasts of a slow tracker, commands trigger the ratings.
_MAX_RATING_INTERVAL = 0.22
_RATING_TIMEOUT = 1.0
_NO_PREDICTIONS = "no valid predictions"


class _Rating(NamedTuple):
    """The inputs of one rating. The worker thread reads nothing else that can change."""

    forecast: Forecast
    age: float
    frame: str
    robot: RobotState
    plan: Points | None
    walls: Walls | None


class VelocityFilterNode(Node):
    """Scales each command to the latest speed limit, which a worker thread computes."""

    def __init__(self) -> None:
        super().__init__("velocity_filter_node")
        self._settings = settings = declare_settings(self, VelocityFilterNodeSettings)
        self._commands = DynamicSubscription(
            self, FILTER_INPUT_TOPIC, self._on_command, reliable=True
        )
        if self._commands.name == self.resolve_topic_name(FILTER_OUTPUT_TOPIC):
            raise InputError(f"the input and output topics are both {self._commands.name}")
        self._command_publisher: Publisher | None = None
        self._last_output: Any = None
        self._command, self._command_stamp = Command(), -math.inf
        self._limiter, self._selector = CommandLimiter(settings), SpeedSelector(settings)

        self._feed = Feed(self, settings, self._request_rating)
        self._transforms = TransformListener(self)
        self._walls_listener = WallsListener(self, self._transforms)
        self._plan: tuple[str, Floats] = ("", np.empty((0, 2)))
        self._plan_subscription = BufferedSubscription(
            self, Path, "plan", qos.KEEP_LATEST, self._on_plan
        )

        self._worker = ThreadPoolExecutor(1, "rating")
        self._jobs: dict[str, Future[None]] = {}
        self._request_stamp = -math.inf
        self._stamp_and_limit = (-math.inf, math.inf)
        self._fallback_logger, self._plan_logger = ThrottledLogger(self), ThrottledLogger(self)
        self._limit_publisher = self.create_publisher(Float32, LIMIT_TOPIC, 10)
        self._marker_publisher = self.create_publisher(MarkerArray, MARKERS_TOPIC, 10)
        steady_timer(self, _DISCOVERY_SECONDS, self._connect_commands)

    def destroy_node(self) -> None:
        self._worker.shutdown(cancel_futures=True)
        if self._command_publisher and self._last_output is not None:
            stop = _scale_message(self._last_output, 0.0)
            if isinstance(stop, TwistStamped):
                stop.header.stamp = make_time(now_of(self))
            self._command_publisher.publish(stop)
            await_delivery(self._command_publisher)
        super().destroy_node()

    def _connect_commands(self) -> None:
        """Publish the type that the input has: Twist or TwistStamped."""
        self._commands.update_subscription()
        if not (type_name := self._commands.type_name):
            return
        if type_name not in _COMMAND_TYPES:
            self._commands.close()
            raise InputError(
                f"{self._commands.name} has type {type_name}, expected Twist or TwistStamped"
            )
        message_type, publisher = _COMMAND_TYPES[type_name], self._command_publisher
        if publisher is None or publisher.msg_type is not message_type:
            if publisher:
                self.destroy_publisher(publisher)
            self._last_output = None
            self._command_publisher = self.create_publisher(message_type, FILTER_OUTPUT_TOPIC, 1)

    def _on_command(self) -> None:
        subscription = self._commands.subscription
        assert subscription
        assert self._command_publisher
        message, now = subscription.deserialize(subscription.take_messages()[-1]), now_of(self)
        twist = getattr(message, "twist", message)
        command = Command(complex(twist.linear.x, twist.linear.y), twist.angular.z)
        stamp, speed_limit = self._stamp_and_limit
        if abs(now - stamp) > _RATING_TIMEOUT:
            speed_limit = self._settings.fallback_speed
            reason = "the rating is overdue" if self._feed.is_ok else _NO_PREDICTIONS
            self._warn_of_fallback(reason)
        scale = self._limiter.compute_scale(now, command, speed_limit)
        self._last_output = _scale_message(message, scale)
        self._command_publisher.publish(self._last_output)

        self._command = command if math.isfinite(command.speed + command.yaw_rate) else Command()
        self._command_stamp = now
        if abs(now - self._request_stamp) > _MAX_RATING_INTERVAL:
            self._request_rating()

    def _on_plan(self) -> None:
        self._submit_job(self._parse_plan, self._plan_subscription.take_messages()[-1])

    def _parse_plan(self, serialized: bytes) -> None:
        message = self._plan_subscription.deserialize(serialized)
        positions = [stamped.pose.position for stamped in message.poses]
        points = np.array([(position.x, position.y) for position in positions]).reshape(-1, 2)
        self._plan = message.header.frame_id, points[np.isfinite(points).all(axis=1)]

    def _request_rating(self) -> None:
        feed, now = self._feed, now_of(self)
        self._request_stamp = now
        if not feed.is_ok:
            self._submit_job(self._apply_fallback, _NO_PREDICTIONS)
            return
        try:
            pose = self._transforms.lookup_pose(feed.frame, self._settings.robot_frame)
        except NoTransformError as error:
            self._submit_job(self._apply_fallback, str(error))
            return
        is_idle = abs(now - self._command_stamp) > IDLE_SECONDS
        command, speed = (Command(), 0.0) if is_idle else (self._command, self._limiter.speed)
        robot = RobotState(now, pose, command, speed)
        walls = self._walls_listener.lookup_walls(feed.frame)
        rating = _Rating(feed.forecast, feed.age, feed.frame, robot, self._lookup_plan(), walls)
        self._submit_job(self._rate_profiles, rating)

    def _lookup_plan(self) -> Points | None:
        frame, points = self._plan
        if not len(points):
            return None
        try:
            to_forecast = self._transforms.lookup_pose(self._feed.frame, frame)
        except NoTransformError as error:
            self._plan_logger.warn(f"{error}; rating the commanded arc instead of the plan")
            return None
        return to_complex(to_forecast.apply(points))

    def _submit_job(self, job: Any, argument: object) -> None:
        """Run `job(argument)` on the worker, replacing a call of `job` that has not started."""
        if pending := self._jobs.get(job.__name__):
            pending.cancel()
        self._jobs[job.__name__] = self._worker.submit(job, argument)

    def _rate_profiles(self, rating: _Rating) -> None:
        try:
            decision = self._selector.select_speed(
                rating.forecast, rating.age, rating.robot, rating.plan, rating.walls
            )
        except Exception as error:  # noqa: BLE001 - any failure must limit the speed.
            self._apply_fallback(format_error(error))
            return
        self._set_limit(rating.robot.stamp, decision.speed_limit)
        self._fallback_logger.log_recovery("rating predictions again; fallback_speed is lifted")
        if self._marker_publisher.get_subscription_count():
            header = make_header(0, rating.frame)
            self._marker_publisher.publish(build_decision_markers(decision, header))

    def _apply_fallback(self, reason: str) -> None:
        speed = self._settings.fallback_speed
        self._set_limit(now_of(self), speed)
        self._warn_of_fallback(reason)
        header = make_header(0, self._settings.robot_frame)
        self._marker_publisher.publish(build_fallback_markers(speed, reason, header))

    def _warn_of_fallback(self, reason: str) -> None:
        speed = self._settings.fallback_speed
        self._fallback_logger.warn(f"{reason}; limiting the speed to fallback_speed, {speed:g} m/s")

    def _set_limit(self, stamp: float, speed_limit: float) -> None:
        self._stamp_and_limit = stamp, speed_limit
        self._limit_publisher.publish(Float32(data=speed_limit))


def _scale_message(message: Any, scale: float) -> Any:
    """Multiply all velocities of a Twist or TwistStamped by `scale` in place, and return it."""
    twist = getattr(message, "twist", message)
    for vector in (twist.linear, twist.angular):
        # A product would keep NaN.
        values = (vector.x, vector.y, vector.z)
        vector.x, vector.y, vector.z = (scale * value if scale else 0.0 for value in values)
    return message


def main() -> None:
    run_node(VelocityFilterNode)
