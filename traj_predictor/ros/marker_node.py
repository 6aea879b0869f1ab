"""Node that publishes predictions as RViz markers."""

from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Vector3
from rclpy.node import Node
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from traj_predictor.core.forecast import Forecast
from traj_predictor.io.messages.markers import (
    MARKERS_TOPIC,
    MarkerBuilder,
    MarkerSettings,
    MarkerSpec,
)
from traj_predictor.io.messages.predictions import forecast_of
from traj_predictor.io.settings import PREDICTIONS_TOPIC
from traj_predictor.msg import PredictionArray
from traj_predictor.ros.map_relay import MapRelay
from traj_predictor.ros.messages import make_duration, make_header, now_of, set_pose
from traj_predictor.ros.plumbing import qos
from traj_predictor.ros.plumbing.parameters import declare_settings
from traj_predictor.ros.plumbing.running import await_delivery, run_node, steady_timer
from traj_predictor.ros.plumbing.subscriptions import BufferedSubscription

# Seconds. A stamp further from the node's clock may lie outside RViz's TF buffer.
_MAX_STAMP_OFFSET = 2.0


class MarkerArrayBuilder:
    """Converts forecasts to rclpy MarkerArray messages."""

    def __init__(self, settings: MarkerSettings) -> None:
        self._drawing = MarkerBuilder(settings)
        self._lifetime = make_duration(self._drawing.lifetime)

    def build_markers(self, forecast: Forecast, frame: str) -> MarkerArray:
        header, shapes = make_header(forecast.stamp, frame), self._drawing.build_markers(forecast)
        return MarkerArray(markers=[self._make_marker(shape, header) for shape in shapes])

    def build_deletions(self) -> MarkerArray:
        shapes = self._drawing.build_deletions()
        return MarkerArray(markers=[self._make_marker(shape, Header()) for shape in shapes])

    def _make_marker(self, shape: MarkerSpec, header: Header) -> Marker:
        marker = Marker(
            header=header,
            ns=shape.namespace,
            id=shape.marker_id,
            type=int(shape.marker_type),
            action=int(shape.action),
            scale=Vector3(**dict(zip("xyz", shape.scale, strict=True))),
            color=ColorRGBA(**dict(zip("rgba", shape.rgba, strict=True))),
            lifetime=self._lifetime,
            points=[Point(x=x, y=y) for x, y in shape.points],
            text=shape.text,
        )
        set_pose(shape.pose, marker.pose.position, marker.pose.orientation)
        marker.pose.position.z = shape.height
        return marker


class MarkerNode(Node):
    """Publishes markers for the latest predictions at `marker_rate`, if there is a subscriber."""

    def __init__(self) -> None:
        super().__init__("marker_node")
        settings = declare_settings(self, MarkerSettings)
        self._builder = MarkerArrayBuilder(settings)
        self._marker_publisher = self.create_publisher(MarkerArray, MARKERS_TOPIC, 10)
        self._pending_message: bytes | None = None
        self._subscription = BufferedSubscription(
            self, PredictionArray, PREDICTIONS_TOPIC, qos.KEEP_LATEST, self._on_predictions
        )
        self._map_relay = MapRelay(self)
        steady_timer(self, 1 / settings.marker_rate, self._publish_markers)

    def destroy_node(self) -> None:
        self._marker_publisher.publish(self._builder.build_deletions())
        await_delivery(self._marker_publisher)
        super().destroy_node()

    def _on_predictions(self) -> None:
        self._pending_message = self._subscription.take_messages()[-1]

    def _publish_markers(self) -> None:
        if self._pending_message is None or not self._marker_publisher.get_subscription_count():
            return
        serialized, self._pending_message = self._pending_message, None
        message = self._subscription.deserialize(serialized)
        forecast = forecast_of(message)
        markers = self._builder.build_markers(forecast, message.header.frame_id)
        if abs(now_of(self) - forecast.stamp) > _MAX_STAMP_OFFSET:
            for marker in markers.markers:
                marker.header.stamp = Time()  # Selects the latest transform.
        self._marker_publisher.publish(markers)


def main() -> None:
    run_node(MarkerNode)
