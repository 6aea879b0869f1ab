"""Node that converts predictions into a mask for Nav2's KeepoutFilter."""

import numpy as np
from nav_msgs.msg import OccupancyGrid
from rclpy.node import Node

from traj_predictor.core.arrays import Floats
from traj_predictor.core.errors import SetupError
from traj_predictor.core.grid import Grid
from traj_predictor.io.tf_buffer import NoTransformError
from traj_predictor.planning.costmap import cost_grid, make_empty_grid
from traj_predictor.ros.feed import Feed
from traj_predictor.ros.listeners import TransformListener, WallsListener
from traj_predictor.ros.mask_size import MaskSizer
from traj_predictor.ros.messages import make_header, make_occupancy_grid, now_of
from traj_predictor.ros.plumbing import qos
from traj_predictor.ros.plumbing.parameters import declare_settings
from traj_predictor.ros.plumbing.running import (
    ThrottledLogger,
    await_delivery,
    import_messages,
    run_node,
    steady_timer,
)
from traj_predictor.ros.settings import CostmapSettings

_KEEPOUT_TYPE = 0
_NO_LIMIT = 0.0


class CostmapNode(Node):
    """Publishes `prediction_mask`.

    Nav2 keeps the last mask indefinitely, so every mask is complete and an empty one is published
    at shutdown.
    """

    def __init__(self) -> None:
        super().__init__("costmap_node")
        self._settings = settings = declare_settings(self, CostmapSettings)
        self._feed = Feed(self, settings)
        self._transforms = TransformListener(self)
        self._walls_listener = WallsListener(self, self._transforms)
        self._throttled_logger = ThrottledLogger(self)
        self._mask_publisher = self.create_publisher(OccupancyGrid, "prediction_mask", qos.LATCHED)
        self._sizer = MaskSizer(self, "prediction_mask", settings)
        self._publish_filter_info()
        if settings.blind_speed_limit:
            self._limit_type = import_messages("nav2_msgs", "blind_speed_limit").SpeedLimit
            self._limit_publisher = self.create_publisher(self._limit_type, "speed_limit", 10)
            # A limit published by a previous process may still be active.
            self._is_limit_active = True
            steady_timer(self, 1 / settings.costmap_rate, self._update_speed_limit)
        steady_timer(self, 1 / settings.costmap_rate, self._update_mask)

    def destroy_node(self) -> None:
        self._publish_mask(make_empty_grid(np.zeros(2), self._sizer.settings))
        await_delivery(self._mask_publisher)
        super().destroy_node()

    def _publish_filter_info(self) -> None:
        try:
            nav2 = import_messages("nav2_msgs", "publishing prediction_filter_info")
        except SetupError as error:
            # The mask is still usable by planners other than Nav2.
            self.get_logger().warning(str(error))
            return
        info = nav2.CostmapFilterInfo(
            header=make_header(now_of(self), self._feed.frame),
            type=_KEEPOUT_TYPE,
            # Fully qualified: Nav2 resolves a relative name in its costmap's namespace.
            filter_mask_topic=self._mask_publisher.topic_name,
            base=0.0,
            multiplier=1.0,
        )
        self.create_publisher(type(info), "prediction_filter_info", qos.LATCHED).publish(info)

    def _update_mask(self) -> None:
        feed = self._feed
        robot, walls = self._lookup_robot_position(), self._walls_listener.lookup_walls(feed.frame)
        self._publish_mask(cost_grid(feed.forecast, robot, self._sizer.settings, feed.age, walls))

    def _lookup_robot_position(self) -> Floats | None:
        robot_frame = self._settings.robot_frame
        try:
            pose = self._transforms.lookup_pose(self._feed.frame, robot_frame)
        except NoTransformError as error:
            self._throttled_logger.warn(
                f"{error}; centring the mask on the people and ignoring the robot's arrival time"
            )
            return None
        self._throttled_logger.log_recovery(f"the mask is centred on {robot_frame}")
        return np.array(pose[:2])

    def _publish_mask(self, grid: Grid) -> None:
        self._mask_publisher.publish(
            make_occupancy_grid(grid, make_header(now_of(self), self._feed.frame))
        )

    def _update_speed_limit(self) -> None:
        """Republish an active limit, but clear it only once: Nav2 applies the last message."""
        needs_limit = not self._feed.is_ok
        has_subscriber = self._limit_publisher.get_subscription_count() > 0
        if has_subscriber and (needs_limit or self._is_limit_active):
            self._is_limit_active = needs_limit
            limit = self._limit_type(
                header=make_header(now_of(self), self._feed.frame),
                percentage=True,
                speed_limit=self._settings.blind_speed_limit if needs_limit else _NO_LIMIT,
            )
            self._limit_publisher.publish(limit)


def main() -> None:
    run_node(CostmapNode)
