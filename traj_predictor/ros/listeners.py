"""Subscribers to TF and the map, for nodes that evaluate predictions."""

import functools
import math

from nav_msgs.msg import OccupancyGrid
from rclpy.node import Node
from tf2_msgs.msg import TFMessage

from traj_predictor.core.errors import format_error
from traj_predictor.core.pose import Pose
from traj_predictor.io.messages.adapter import normalize_frame_id
from traj_predictor.io.messages.occupancy import parse_occupancy_grid
from traj_predictor.io.settings import MessageSettings
from traj_predictor.io.tf_buffer import FrameResolver, NoTransformError
from traj_predictor.ros.messages import now_of
from traj_predictor.ros.plumbing import qos
from traj_predictor.ros.plumbing.global_tf import append_global_tf_hint
from traj_predictor.ros.plumbing.running import REPEAT_SECONDS, ThrottledLogger
from traj_predictor.ros.plumbing.subscriptions import BufferedSubscription
from traj_predictor.ros.plumbing.worker import LatestJobWorker
from traj_predictor.site.walls import Walls, warm_up_walls


class TransformListener:
    """Subscribes to TF. Once a lookup has succeeded, /tf is only read by the next lookup."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._frames = FrameResolver(MessageSettings())
        self._lookup_failed = True
        self._tf_subscription = BufferedSubscription(
            node, TFMessage, "/tf", qos.TF, self._read_tf, lambda: self._lookup_failed
        )
        self._tf_static_subscription = BufferedSubscription(
            node, TFMessage, "/tf_static", qos.TF_STATIC, self._read_tf
        )

    def lookup_pose(self, parent: str, child: str) -> Pose:
        """Return the pose of `child` in `parent`, or raise `NoTransformError`.

        The latest transform is used regardless of its age, because there is no better estimate.
        """
        self._read_tf()
        self._lookup_failed = True
        try:
            transform = self._frames.buffer.lookup(
                normalize_frame_id(parent), normalize_frame_id(child), now_of(self._node), math.inf
            )
        except NoTransformError as error:
            raise NoTransformError(append_global_tf_hint(self._node, str(error))) from error
        self._lookup_failed = False
        return transform.to_pose()

    def _read_tf(self) -> None:
        logger = self._node.get_logger()
        for subscription in (self._tf_static_subscription, self._tf_subscription):
            is_static = subscription is self._tf_static_subscription
            for message in map(subscription.deserialize, subscription.take_messages()):
                for problem in self._frames.add(message, static=is_static):
                    logger.warning(problem, throttle_duration_sec=REPEAT_SECONDS)


class WallsListener:
    """Subscribes to `map`, and builds its `Walls` on another thread."""

    def __init__(self, node: Node, transforms: TransformListener) -> None:
        self._logger, self._throttled_logger = node.get_logger(), ThrottledLogger(node)
        warm_up_walls()
        self._transforms = transforms
        self._worker = LatestJobWorker[tuple[str, Walls]]("map")
        self._frame_and_walls: tuple[str, Walls] | None = None
        self._subscription = BufferedSubscription(
            node, OccupancyGrid, "map", qos.LATCHED, self._on_map
        )

    def lookup_walls(self, frame: str) -> Walls | None:
        """Return the last valid map's walls in `frame`, or None without a map or a transform."""
        try:
            self._frame_and_walls = self._worker.take_result() or self._frame_and_walls
        except Exception as error:  # noqa: BLE001 - a malformed map must not stop the output.
            self._logger.warning(f"ignoring a map: {format_error(error)}")
        if self._frame_and_walls is None:
            return None
        map_frame, walls = self._frame_and_walls
        try:
            to_map = self._transforms.lookup_pose(map_frame, frame)
        except NoTransformError as error:
            self._throttled_logger.warn(f"{error}; ignoring the map's walls")
            return None
        self._throttled_logger.log_recovery("using the map's walls")
        return walls.to_frame(to_map)

    def _on_map(self) -> None:
        serialized = self._subscription.take_messages()[-1]
        self._worker.submit(functools.partial(self._build_walls, serialized))

    def _build_walls(self, serialized: bytes) -> tuple[str, Walls]:
        message = self._subscription.deserialize(serialized)
        return message.header.frame_id, Walls(parse_occupancy_grid(message))
