"""Sizes the mask from the Nav2 costmaps that subscribe to it."""

import dataclasses

from nav_msgs.msg import OccupancyGrid
from rclpy.node import Node

from traj_predictor.core.errors import InputError
from traj_predictor.planning.costmap import CostGridSettings
from traj_predictor.ros.plumbing import qos
from traj_predictor.ros.plumbing.running import ThrottledLogger, steady_timer

_DISCOVERY_SECONDS = 1.0


class MaskSizer:
    """Enlarges `settings` to the cell count of each costmap that subscribes to `mask_topic`.

    For a new mask, KeepoutFilter updates only as many costmap cells as the mask has, counted from
    the costmap's origin. Stale costs would remain in the other cells.
    """

    def __init__(self, node: Node, mask_topic: str, settings: CostGridSettings) -> None:
        self.settings = settings
        self._node, self._mask_topic = node, mask_topic
        self._throttled_logger = ThrottledLogger(node)
        self._costmap_topics: set[str] = set()
        steady_timer(node, _DISCOVERY_SECONDS, self._discover_costmaps)

    def _discover_costmaps(self) -> None:
        # A Nav2 costmap is a node in its own namespace, in which it publishes `costmap`.
        subscribers = self._node.get_subscriptions_info_by_topic(self._mask_topic)
        topics = {f"{info.node_namespace.rstrip('/')}/costmap" for info in subscribers}
        # The intersection also excludes the placeholder namespace of an undiscovered node.
        topics &= {
            name
            for name, types in self._node.get_topic_names_and_types()
            if types == ["nav_msgs/msg/OccupancyGrid"]
        }
        for topic in topics - self._costmap_topics:
            self._node.create_subscription(OccupancyGrid, topic, self._on_costmap, qos.LATCHED)
        self._costmap_topics |= topics

    def _on_costmap(self, costmap: OccupancyGrid) -> None:
        cell_count = max(costmap.info.width, costmap.info.height)
        if cell_count <= self.settings.cells:
            return
        size = cell_count * self.settings.costmap_resolution
        try:
            self.settings = dataclasses.replace(self.settings, costmap_size=size)
        except InputError as error:
            self._throttled_logger.warn(
                f"cannot enlarge the mask to the {cell_count} cells per side of Nav2's costmap, "
                f"so stale costs can remain in it: {error}"
            )
        else:
            self._node.get_logger().info(f"raised costmap_size to {size:g} m for Nav2's costmap")
