"""Lifecycle node that subscribes to tracked people and publishes ranked path predictions."""

import dataclasses
import functools
import time
from collections import deque

from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from nav_msgs.msg import OccupancyGrid
from rcl_interfaces.msg import SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.publisher import Publisher
from rclpy.qos_overriding_options import QoSOverridingOptions

from traj_predictor.core.errors import InputError, format_error
from traj_predictor.core.forecast import Forecast
from traj_predictor.core.grid import Grid
from traj_predictor.io.messages.adapter import get_header, get_stamp_and_frame, normalize_frame_id
from traj_predictor.io.messages.occupancy import parse_occupancy_grid
from traj_predictor.io.messages.wire import Status, serialize_forecast
from traj_predictor.io.settings import PREDICTIONS_TOPIC
from traj_predictor.msg import PredictionArray
from traj_predictor.pipeline import PipelineSettings
from traj_predictor.ros.messages import make_header, make_occupancy_grid, now_of
from traj_predictor.ros.plumbing import qos
from traj_predictor.ros.plumbing.global_tf import append_global_tf_hint
from traj_predictor.ros.plumbing.lifecycle import ManagedNode
from traj_predictor.ros.plumbing.parameters import declare_settings
from traj_predictor.ros.plumbing.running import (
    ThrottledLogger,
    await_delivery,
    run_node,
    steady_timer,
)
from traj_predictor.ros.plumbing.subscriptions import BufferedSubscription
from traj_predictor.ros.predictor.diagnostics import DiagnosticsReporter
from traj_predictor.ros.predictor.inputs import InputSubscriptions
from traj_predictor.ros.predictor.state import PredictorState
from traj_predictor.ros.settings import PredictorSettings

_SITE_PUBLISH_SECONDS = 3.0
_WATCHDOG_SECONDS = 0.1
_DIAGNOSTICS_SECONDS = 1.0


class SiteTopics:
    """Subscribes to the occupancy map, and periodically publishes and saves the site memory."""

    def __init__(self, node: Node, state: PredictorState) -> None:
        self._node, self._state = node, state
        self._map_subscription = BufferedSubscription(
            node, OccupancyGrid, "map", qos.LATCHED, self._on_map
        )
        self._visits_publisher = node.create_publisher(OccupancyGrid, "site_memory", qos.LATCHED)
        self._timers = [
            steady_timer(node, _SITE_PUBLISH_SECONDS, self._publish_visits),
            steady_timer(node, state.settings.site_save_interval, state.start_saving_site),
        ]

    def close(self) -> None:
        self._state.save_site()
        if problem := self._state.site_errors.get("file"):
            self._node.get_logger().error(problem)
        self._map_subscription.close()
        self._node.destroy_publisher(self._visits_publisher)
        for timer in self._timers:
            self._node.destroy_timer(timer)

    def _on_map(self) -> None:
        serialized = self._map_subscription.take_messages()[-1]
        self._state.map_loader.submit(functools.partial(self._parse_map, serialized))

    def _parse_map(self, serialized: bytes) -> Grid:
        message = self._map_subscription.deserialize(serialized)
        frame, expected_frame = message.header.frame_id, self._state.settings.site_frame
        if normalize_frame_id(frame) != normalize_frame_id(expected_frame):
            raise InputError(f"its frame_id is {frame!r}, but site_frame is {expected_frame!r}")
        return parse_occupancy_grid(message)

    def _publish_visits(self) -> None:
        pipeline, settings = self._state.pipeline, self._state.settings
        has_subscriber = self._visits_publisher.get_subscription_count() > 0
        if has_subscriber and (visits := pipeline.predictor.site_visits()):
            frame = settings.site_frame if pipeline.tracks.to_site else settings.fixed_frame
            self._visits_publisher.publish(
                make_occupancy_grid(visits, make_header(now_of(self._node), frame))
            )


class ForecastServer:
    """The subscriptions, timers and publishers that exist while the node is active."""

    def __init__(self, node: Node, state: PredictorState, prediction_publisher: Publisher) -> None:
        self._node, self._state, self._prediction_publisher = node, state, prediction_publisher
        self._inputs = InputSubscriptions(
            node,
            state.settings,
            self._process_inputs,
            reliable=state.settings.reliability == "auto",
            is_waiting_for_tf=lambda: state.observation_builder.has_pending,
        )
        self._site_topics = SiteTopics(node, state)
        self._stamps: deque[tuple[float, Time]] = deque(maxlen=32)
        self._reporter = DiagnosticsReporter(state, self._inputs)
        self._throttled_logger = ThrottledLogger(node)
        self._diagnostics_publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._watchdog_timer = steady_timer(node, _WATCHDOG_SECONDS, self._on_watchdog_timer)
        self._diagnostics_timer = steady_timer(
            node, _DIAGNOSTICS_SECONDS, self._publish_diagnostics
        )

    def close(self) -> None:
        """Publish an empty NO_INPUT message, so that subscribers discard the last forecast."""
        self._state.status = Status.NO_INPUT
        self._publish_forecast(self._state.make_empty_forecast(now_of(self._node)))
        await_delivery(self._prediction_publisher)
        self._inputs.close()
        self._site_topics.close()
        self._node.destroy_publisher(self._diagnostics_publisher)
        for timer in (self._watchdog_timer, self._diagnostics_timer):
            self._node.destroy_timer(timer)

    def _process_inputs(self) -> bool:
        """Process all queued messages. Return whether a forecast was published."""
        start_time, state = time.perf_counter(), self._state
        now = now_of(self._node)
        for received in self._inputs.take_messages(now):
            state.observation_builder.add(received)
            if received.role == "tracks":
                self._reporter.count_message()
                if seconds := get_stamp_and_frame(received.message)[0]:
                    self._stamps.appendleft((seconds, get_header(received.message).stamp))
                state.observe(now)
        state.observe(now)
        forecast = state.forecast()
        if forecast is not None:
            self._publish_forecast(forecast)
            self._reporter.record_forecast(forecast, time.perf_counter() - start_time, now)
            state.running_error.add_forecast(forecast, state.pipeline.tracks)
            self._watchdog_timer.reset()
        return forecast is not None

    def _on_watchdog_timer(self) -> None:
        """Publish an extrapolated or empty forecast. Each new forecast resets this timer."""
        self._inputs.update_subscriptions()
        if self._process_inputs():
            return
        if (forecast := self._state.extrapolate(now_of(self._node))) is not None:
            self._publish_forecast(forecast)

    def _publish_forecast(self, forecast: Forecast) -> None:
        state = self._state
        # Reuse the input stamp: a float loses nanoseconds, and message_filters needs exact stamps.
        matching_stamps = (exact for seconds, exact in self._stamps if seconds == forecast.stamp)
        stamp = next(((exact.sec, exact.nanosec) for exact in matching_stamps), None)
        frame = state.observation_builder.frames.fixed_frame
        self._prediction_publisher.publish(serialize_forecast(forecast, frame, state.status, stamp))

    def _publish_diagnostics(self) -> None:
        self._inputs.update_subscriptions()
        node, now = self._node, now_of(self._node)
        status = self._reporter.build_status(now)
        status.name = f"{node.get_fully_qualified_name().lstrip('/')}: forecasts"
        status.hardware_id = self._state.settings.device
        # The level is unchanged, because tracks in fixed_frame need no TF.
        status.message = append_global_tf_hint(node, status.message)
        if not now:
            status.message += "; use_sim_time is set, but no /clock message was received"
        self._diagnostics_publisher.publish(
            DiagnosticArray(header=make_header(now, ""), status=[status])
        )
        if status.level == DiagnosticStatus.OK:
            tracks, predictions = self._inputs.tracks.name, self._prediction_publisher.topic_name
            self._throttled_logger.log_recovery(f"forecasting from {tracks} on {predictions}")
        else:
            self._throttled_logger.warn(status.message)


class PredictorNode(ManagedNode):
    """Configuring loads the model; activating subscribes to the inputs."""

    def __init__(self) -> None:
        super().__init__("predictor_node")
        self._settings = declare_settings(self, PredictorSettings, PipelineSettings.get_names())
        self._predictor_state: PredictorState | None = None
        self._server: ForecastServer | None = None
        self._prediction_publisher = self.create_publisher(
            PredictionArray,
            PREDICTIONS_TOPIC,
            qos.KEEP_LATEST,
            qos_overriding_options=QoSOverridingOptions.with_default_policies(),
        )
        self.add_on_set_parameters_callback(self._on_set_parameters)
        if self._settings.autostart:
            self.start()

    def configure(self) -> None:
        self._predictor_state = PredictorState(self._settings)
        self.get_logger().info(f"loaded the model {self._settings.model}")

    def activate(self) -> None:
        assert self._predictor_state
        self._server = ForecastServer(self, self._predictor_state, self._prediction_publisher)

    def deactivate(self) -> None:
        if self._server:
            self._server.close()
        self._server = None

    def clean_up(self) -> None:
        self._predictor_state = None

    def _on_set_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        changes = {p.name: p.value for p in parameters if p.name in PipelineSettings.get_names()}
        try:
            settings = dataclasses.replace(self._settings, **changes)
            if changes and self._predictor_state:
                self._predictor_state.reconfigure(settings)
                self.get_logger().info(f"loaded the model {settings.model}")
        except Exception as error:  # noqa: BLE001 - keep the current model on any failure.
            self.get_logger().error(f"parameter change rejected: {format_error(error)}")
            return SetParametersResult(successful=False, reason=format_error(error))
        self._settings = settings
        return SetParametersResult(successful=True)


def main() -> None:
    run_node(PredictorNode)
