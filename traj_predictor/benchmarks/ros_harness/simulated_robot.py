"""The ROS interface of a simulated robot: its clock, pose, odometry and lidar, and `cmd_vel`."""

import math
from array import array

import numpy as np
from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import LaserScan
from tf2_msgs.msg import TFMessage

from traj_predictor.benchmarks.navigation.driving.world import SCAN_ANGLES, SCAN_RANGE, World
from traj_predictor.benchmarks.ros_harness.nodes import NodeHarness
from traj_predictor.core.pose import IDENTITY
from traj_predictor.planning.velocity_filter.route import Command
from traj_predictor.ros.messages import make_header, make_time, make_transform, set_pose
from traj_predictor.ros.plumbing import qos

FIXED_FRAME, ROBOT_FRAME = "odom", "base_link"
STEP_SECONDS = 0.05


class SimulatedRobot:
    """Attributes:
    command: The latest message on `cmd_vel`.
    command_count: The number of those messages.
    step_count: The number of `STEP_SECONDS` on the clock.
    """

    def __init__(self, harness: NodeHarness) -> None:
        node = harness.node
        self.command, self.command_count, self.step_count = Command(), 0, 20
        self._clock_publisher = node.create_publisher(Clock, "clock", 1)
        self._tf_publisher = node.create_publisher(TFMessage, "tf", qos.TF)
        self._odometry_publisher = node.create_publisher(Odometry, "odom", 10)
        self._scan_publisher = node.create_publisher(LaserScan, "scan", 10)
        node.create_subscription(Twist, "cmd_vel", self._on_command, 1)
        links = (("map", FIXED_FRAME), (ROBOT_FRAME, "base_footprint"))
        node.create_publisher(TFMessage, "tf_static", qos.TF_STATIC).publish(
            TFMessage(transforms=[make_transform(IDENTITY, 0, *link) for link in links])
        )

    @property
    def stamp(self) -> float:
        return self.step_count * STEP_SECONDS

    def publish_step(self, world: World) -> None:
        """Advance the clock by one step, and publish the state of `world` with that stamp."""
        self.step_count += 1
        transform = make_transform(world.pose, self.stamp, FIXED_FRAME, ROBOT_FRAME)
        self._tf_publisher.publish(TFMessage(transforms=[transform]))
        odometry = Odometry(header=transform.header, child_frame_id=ROBOT_FRAME)
        set_pose(world.pose, odometry.pose.pose.position, odometry.pose.pose.orientation)
        twist, (velocity, yaw_rate) = odometry.twist.twist, world.command
        twist.linear.x, twist.linear.y, twist.angular.z = velocity.real, velocity.imag, yaw_rate
        self._odometry_publisher.publish(odometry)
        if self.step_count % 2 == 0:
            self._scan_publisher.publish(self._make_scan(world))
        # Last, because it starts the cycles that read the others.
        self._clock_publisher.publish(Clock(clock=make_time(self.stamp)))

    def _make_scan(self, world: World) -> LaserScan:
        return LaserScan(
            header=make_header(self.stamp, ROBOT_FRAME),
            angle_min=float(SCAN_ANGLES[0]),
            angle_max=float(SCAN_ANGLES[-1]),
            angle_increment=math.tau / len(SCAN_ANGLES),
            # Above the longest ray, so that rays without a return still clear the costmap.
            range_max=2 * SCAN_RANGE,
            ranges=array("f", world.compute_scan().astype(np.float32).tobytes()),
        )

    def _on_command(self, message: Twist) -> None:
        self.command = Command(complex(message.linear.x, message.linear.y), message.angular.z)
        self.command_count += 1
