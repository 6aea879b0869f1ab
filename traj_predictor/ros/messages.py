"""Builders of ROS messages from observations, poses and grids."""

import math
from array import array

import numpy as np
from builtin_interfaces.msg import Duration, Time
from geometry_msgs.msg import Point, Quaternion, TransformStamped, Vector3
from nav_msgs.msg import OccupancyGrid
from rclpy.node import Node
from std_msgs.msg import Header

from traj_predictor.core.grid import Grid
from traj_predictor.core.observation import Observation
from traj_predictor.core.pose import Pose
from traj_predictor.io.messages.wire import NANOSECONDS, split_seconds
from traj_predictor.msg import TrackedPerson, TrackedPersonArray


def now_of(node: Node) -> float:
    """Return the time of the node's clock in seconds; simulated time if `use_sim_time` is set."""
    return float(node.get_clock().now().nanoseconds / NANOSECONDS)


def make_time(seconds: float) -> Time:
    whole_seconds, nanoseconds = split_seconds(seconds)
    return Time(sec=whole_seconds, nanosec=nanoseconds)


def make_duration(seconds: float) -> Duration:
    time = make_time(seconds)
    return Duration(sec=time.sec, nanosec=time.nanosec)


def make_header(seconds: float, frame: str) -> Header:
    return Header(stamp=make_time(seconds), frame_id=frame)


def make_tracked_person_array(observation: Observation, frame: str) -> TrackedPersonArray:
    empty_strings = [""] * len(observation.ids)
    people = [
        TrackedPerson(id=track_id, position=Point(x=x, y=y), label=label, action=action)
        for track_id, (x, y), label, action in zip(
            observation.ids,
            np.asarray(observation.positions, float).tolist(),
            empty_strings if observation.labels is None else observation.labels,
            empty_strings if observation.actions is None else observation.actions,
            strict=True,
        )
    ]
    # Subscribers treat a zero stamp as unset, so use 1 ns instead.
    header = make_header(observation.stamp or 1 / NANOSECONDS, frame)
    return TrackedPersonArray(header=header, people=people)


def make_transform(pose: Pose, stamp: float, parent: str, child: str) -> TransformStamped:
    message = TransformStamped(header=make_header(stamp, parent), child_frame_id=child)
    set_pose(pose, message.transform.translation, message.transform.rotation)
    return message


def make_occupancy_grid(grid: Grid, header: Header) -> OccupancyGrid:
    """Convert `grid`, whose values must be integers in [-1, 100], to an OccupancyGrid."""
    message = OccupancyGrid(header=header, data=array("b", grid.values.astype(np.int8).tobytes()))
    info = message.info
    info.map_load_time, info.resolution = header.stamp, float(grid.cell)
    info.height, info.width = grid.values.shape
    set_pose(grid.origin, info.origin.position, info.origin.orientation)
    return message


def set_pose(pose: Pose, position: Point | Vector3, orientation: Quaternion) -> None:
    """Write the planar `pose` into the message fields `position` and `orientation`, in place."""
    position.x, position.y = float(pose.x), float(pose.y)
    orientation.z, orientation.w = math.sin(pose.yaw / 2), math.cos(pose.yaw / 2)
