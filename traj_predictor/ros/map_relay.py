"""Republishes the map in a form that RViz always displays."""

from nav_msgs.msg import OccupancyGrid
from rclpy.node import Node

from traj_predictor.ros.bringup import DISPLAY_MAP_TOPIC
from traj_predictor.ros.messages import now_of
from traj_predictor.ros.plumbing import qos
from traj_predictor.ros.plumbing.running import steady_timer
from traj_predictor.ros.plumbing.subscriptions import BufferedSubscription

_POLL_SECONDS = 0.5
# The header's stamp follows the 4-byte CDR encapsulation header.
_STAMP_START, _STAMP_END = 4, 12


class MapRelay:
    """Copies `map` to `display_map`, once that has a subscriber.

    RViz drops a latched map whose stamp is older than its TF buffer, and clears the map when the
    clock jumps back. So the copy has stamp 0, the latest transform, and is sent again after a jump.
    """

    def __init__(self, node: Node) -> None:
        self._node = node
        self._publisher = node.create_publisher(OccupancyGrid, DISPLAY_MAP_TOPIC, qos.LATCHED)
        self._subscription: BufferedSubscription | None = None
        self._serialized_map = b""
        self._last_time, self._has_jumped = 0.0, False
        steady_timer(node, _POLL_SECONDS, self._on_timer)

    def _on_timer(self) -> None:
        if self._subscription is None and self._publisher.get_subscription_count():
            self._subscription = BufferedSubscription(
                self._node, OccupancyGrid, "map", qos.LATCHED, self._on_map
            )
        # One period after the jump, so that RViz has already reset.
        if self._has_jumped and self._serialized_map:
            self._publisher.publish(self._serialized_map)
        now = now_of(self._node)
        self._last_time, self._has_jumped = now, now < self._last_time

    def _on_map(self) -> None:
        assert self._subscription
        data = self._subscription.take_messages()[-1]
        zero_stamp = bytes(_STAMP_END - _STAMP_START)
        self._serialized_map = b"".join([data[:_STAMP_START], zero_stamp, data[_STAMP_END:]])
        self._publisher.publish(self._serialized_map)
