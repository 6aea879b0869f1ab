"""Node that publishes a recording, or the simulated workshop, as tracker output."""

import dataclasses
import sys
import time

from nav_msgs.msg import OccupancyGrid
from rclpy.node import Node
from rosgraph_msgs.msg import Clock
from tf2_msgs.msg import TFMessage

from traj_predictor.core.errors import InputError, TrajPredictorError
from traj_predictor.core.grid import Grid
from traj_predictor.core.observation import Observation, Recording
from traj_predictor.core.pose import Pose
from traj_predictor.core.timing import StreamClock
from traj_predictor.io.messages.adapter import to_seconds
from traj_predictor.io.recordings import open_with_map
from traj_predictor.io.settings import PREDICTIONS_TOPIC, TRACKS_TOPIC
from traj_predictor.msg import PredictionArray, TrackedPersonArray
from traj_predictor.ros import messages
from traj_predictor.ros.plumbing import qos
from traj_predictor.ros.plumbing.parameters import declare_settings
from traj_predictor.ros.plumbing.running import run_node, steady_timer
from traj_predictor.ros.settings import PlayerSettings
from traj_predictor.simulation.workshop import WorkshopSettings, layout_of, simulate

_TICK_SECONDS = 0.02
# The clock skips longer gaps in the recording. This is also the delay before a loop restarts.
_MAX_GAP_SECONDS = 3.0
# Seconds to wait for a forecast at speed 0. The predictor does not respond to a dropped message.
_RESPONSE_TIMEOUT = 2.0
_MAX_ROS_SECONDS = 2**31 - 1


class PlayerNode(Node):
    """All topic names are relative, including clock and TF. The default namespace is `playback`."""

    def __init__(self) -> None:
        super().__init__("player_node", namespace="playback")
        self._settings = settings = declare_settings(self, PlayerSettings)
        self._recording, occupancy = _open_source(settings)
        self._track_publisher = self.create_publisher(TrackedPersonArray, TRACKS_TOPIC, 50)
        self._clock_publisher = self.create_publisher(Clock, "clock", 1)
        self._tf_publisher = self.create_publisher(TFMessage, "tf", 100)
        self._tf_static_publisher = self.create_publisher(TFMessage, "tf_static", qos.LATCHED)
        if occupancy is not None:
            header = messages.make_header(0, settings.site_frame)
            map_publisher = self.create_publisher(OccupancyGrid, "map", qos.LATCHED)
            map_publisher.publish(messages.make_occupancy_grid(occupancy, header))
        if not settings.speed:
            self.create_subscription(
                PredictionArray, PREDICTIONS_TOPIC, self._on_predictions, qos.KEEP_LATEST
            )
        self._to_site: Pose | None = None
        self._has_started = False
        self._last_tick_time = self._last_send_time = 0.0
        self._restart_playback()
        steady_timer(self, _TICK_SECONDS, self._on_timer)
        self.get_logger().info(
            f"playing {self._recording.name} "
            f"once {self._track_publisher.topic_name} has a subscriber"
        )

    def _restart_playback(self) -> None:
        self._observations, self._stream_clock = iter(self._recording), StreamClock()
        self._next_observation = self._read_observation()
        if self._next_observation is None:
            raise InputError(f"{self._recording.name} contains no tracks")
        self._sim_time = self._last_sent_stamp = self._next_observation.stamp
        self._publish_site_transform(self._next_observation)

    def _read_observation(self) -> Observation | None:
        observation = next(self._observations, None)
        if observation and not 0 <= observation.stamp < _MAX_ROS_SECONDS:
            raise InputError(
                f"stamp {observation.stamp} s is outside the ROS time range [0, {_MAX_ROS_SECONDS})"
            )
        if observation:
            stamp = self._stream_clock.advance(observation.stamp).stamp
            observation = dataclasses.replace(observation, stamp=stamp)
        return observation

    def _on_timer(self) -> None:
        now, speed = time.monotonic(), self._settings.speed
        # Capped so that a stall delays the playback instead of causing a burst of messages.
        elapsed, self._last_tick_time = min(now - self._last_tick_time, 5 * _TICK_SECONDS), now
        self._has_started = self._has_started or self._track_publisher.get_subscription_count() > 0
        if self._next_observation is None:
            self._sim_time += elapsed * (speed or 1)
            if self._settings.loop and self._sim_time > self._last_sent_stamp + _MAX_GAP_SECONDS:
                self._restart_playback()
        elif self._has_started and speed:
            while self._next_observation and self._next_observation.stamp <= self._sim_time:
                self._publish_next()
        elif self._has_started and now - self._last_send_time > _RESPONSE_TIMEOUT:
            self._publish_next()
        self._clock_publisher.publish(Clock(clock=messages.make_time(self._sim_time)))
        if self._has_started and self._next_observation:
            self._sim_time += elapsed * speed

    def _on_predictions(self, response: PredictionArray) -> None:
        is_forecast = response.status in (response.STATUS_OK, response.STATUS_DEGRADED)
        stamp = to_seconds(response.header.stamp)
        if self._next_observation and is_forecast and stamp > self._last_sent_stamp - 1e-6:
            self._publish_next()

    def _publish_next(self) -> None:
        assert self._next_observation
        stamp = self._next_observation.stamp
        if not self._settings.speed:
            self._sim_time = stamp
            self._clock_publisher.publish(Clock(clock=messages.make_time(stamp)))
        self._publish_observation(self._next_observation)
        self._last_sent_stamp, self._last_send_time = stamp, time.monotonic()
        try:
            self._next_observation = self._read_observation()
        except (TrajPredictorError, OSError) as error:
            self.get_logger().fatal(str(error))
            sys.exit(1)
        if self._next_observation is None:
            self.get_logger().info(f"reached the end of {self._recording.name}")
        elif (
            not -self._stream_clock.max_lateness
            <= self._next_observation.stamp - stamp
            <= _MAX_GAP_SECONDS
        ):
            self._sim_time = self._next_observation.stamp

    def _publish_observation(self, observation: Observation) -> None:
        settings = self._settings
        self._publish_site_transform(observation)
        if observation.robot:
            robot = messages.make_transform(
                observation.robot, observation.stamp, settings.fixed_frame, settings.robot_frame
            )
            self._tf_publisher.publish(TFMessage(transforms=[robot]))
        if observation.observed is not None:
            observation = observation.take(observation.observed.nonzero()[0].tolist())
        self._track_publisher.publish(
            messages.make_tracked_person_array(observation, settings.fixed_frame)
        )

    def _publish_site_transform(self, observation: Observation) -> None:
        pose, settings = observation.to_site, self._settings
        if pose and pose != self._to_site and settings.site_frame != settings.fixed_frame:
            self._to_site = pose
            site = messages.make_transform(
                pose, observation.stamp, settings.site_frame, settings.fixed_frame
            )
            self._tf_static_publisher.publish(TFMessage(transforms=[site]))


def _open_source(settings: PlayerSettings) -> tuple[Recording, Grid | None]:
    if settings.recording:
        return open_with_map(settings.recording, settings)
    workshop = WorkshopSettings()
    return simulate(workshop), layout_of(workshop).occupancy


def main() -> None:
    run_node(PlayerNode)
