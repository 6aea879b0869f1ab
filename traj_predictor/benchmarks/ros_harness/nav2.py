"""Drives the installed Nav2 through episodes, one control cycle per step of simulated time."""

import cmath
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from action_msgs.msg import GoalStatus
from ament_index_python.packages import get_package_prefix
from geometry_msgs.msg import PoseStamped, Twist
from nav2_msgs.action import FollowPath
from nav2_msgs.srv import ClearEntireCostmap
from nav_msgs.msg import OccupancyGrid, Path
from rclpy.action import ActionClient
from std_msgs.msg import Float32
from std_srvs.srv import Trigger

from traj_predictor.benchmarks.navigation.driving.scenes import Scene
from traj_predictor.benchmarks.navigation.driving.setups import NAV2_PACKAGES, Setup
from traj_predictor.benchmarks.navigation.driving.world import Outcome, World
from traj_predictor.benchmarks.ros_harness.nodes import NodeHarness
from traj_predictor.benchmarks.ros_harness.simulated_robot import (
    FIXED_FRAME,
    STEP_SECONDS,
    SimulatedRobot,
)
from traj_predictor.core.pose import Pose
from traj_predictor.io.messages.wire import Status, serialize_forecast, split_seconds
from traj_predictor.io.settings import PREDICTIONS_TOPIC
from traj_predictor.msg import PredictionArray
from traj_predictor.planning.velocity_filter.route import Command
from traj_predictor.ros.messages import make_header, make_occupancy_grid, set_pose
from traj_predictor.ros.plumbing import qos
from traj_predictor.ros.velocity_filter_node import LIMIT_TOPIC

# Absolute names in Nav2's code and stock parameters, which must move into the namespace.
_GLOBAL_TOPICS = (
    "clock",
    "tf",
    "tf_static",
    "scan",
    "odom",
    "diagnostics",
    "local_costmap/published_footprint",
    "prediction_filter_info",
)
_STARTUP_TIMEOUT = 180.0
_STEP_TIMEOUT = 5.0
# Longer than the timeouts of the smoother and the filter, which resets them between episodes.
_PAUSE_STEPS = 100
_SETTLING_STEPS = 8


class Nav2Driver:
    """Starts Nav2's controller server, velocity smoother and collision monitor for one setup."""

    def __init__(self, harness: NodeHarness, setup: Setup) -> None:
        self._harness, self._setup, node = harness, setup, harness.node
        self._robot = SimulatedRobot(harness)
        self._forecaster = setup.make_forecaster()
        self._controller_commands = harness.subscribe(Twist, "cmd_vel_nav")
        self._limits = harness.subscribe(Float32, LIMIT_TOPIC)
        self._predictions_publisher = node.create_publisher(
            PredictionArray, PREDICTIONS_TOPIC, qos.KEEP_LATEST
        )
        self._plan_publisher = node.create_publisher(Path, "plan", 1)
        self._map_publisher = node.create_publisher(OccupancyGrid, "map", qos.LATCHED)
        self._action_client = ActionClient(node, FollowPath, "follow_path")
        self._clear_client = node.create_client(
            ClearEntireCostmap, "local_costmap/clear_entirely_local_costmap"
        )
        self._scene: Scene | None = None
        self._start_nodes()

    def run_episode(self, scene: Scene) -> Outcome:
        """Follow the scene's plan. After an abort, clear the costmap and retry, as Nav2 does."""
        world = World(scene, self._setup.robot_radius)
        if self._scene is None:
            self._wait_until_active(world)
        self._reset(world)
        abort_count, status = -1, GoalStatus.STATUS_ABORTED
        while status == GoalStatus.STATUS_ABORTED:
            abort_count += 1
            status = self._follow_path(world)
        outcome = world.get_outcome(has_arrived=status == GoalStatus.STATUS_SUCCEEDED)
        return outcome._replace(abort_count=abort_count)

    def _start_nodes(self) -> None:
        harness = self._harness
        remappings = [(f"/{name}", f"{harness.namespace}/{name}") for name in _GLOBAL_TOPICS]
        file = harness.write_parameter_file({harness.namespace: self._setup.nav2_parameters})
        for name, package in NAV2_PACKAGES.items():
            parameters: Mapping[str, Any] = {"use_sim_time": True}
            if name == "lifecycle_manager":
                managed = [other for other in NAV2_PACKAGES if other != name]
                parameters = {"autostart": True, "node_names": managed, "bond_timeout": 0.0}
            # As in nav2_bringup.
            wiring = [] if name == "collision_monitor" else [("cmd_vel", "cmd_vel_nav")]
            harness.start_node(
                [f"{get_package_prefix(package)}/lib/{package}/{name}"],
                parameters,
                files=[file],
                remappings=remappings + wiring,
            )
        for name, parameters in self._setup.node_parameters.items():
            harness.start_node(name, {**parameters, "use_sim_time": True})

    def _wait_until_active(self, world: World) -> None:
        """The costmap activates only once it has a transform, so the clock must run."""
        client = self._harness.node.create_client(Trigger, "lifecycle_manager/is_active")
        responses: list[Any] = []

        def is_active() -> bool:
            self._robot.publish_step(world)
            self._spin_until(lambda: False, 0.25)
            # Repeated, because a request that is sent during discovery can stay unanswered.
            if client.service_is_ready():
                responses.append(client.call_async(Trigger.Request()))
            subscriber_count = self._predictions_publisher.get_subscription_count()
            return (
                any(response.done() and response.result().success for response in responses)
                and subscriber_count == len(self._setup.node_parameters)
                and self._harness.node.count_publishers(self._get_monitor_input()) > 0
                and self._action_client.server_is_ready()
            )

        self._harness.wait_until(is_active, _STARTUP_TIMEOUT)

    def _get_monitor_input(self) -> str:
        monitor = self._setup.nav2_parameters["collision_monitor"]["ros__parameters"]
        return f"{self._harness.namespace}/{monitor['cmd_vel_in_topic']}"

    def _reset(self, world: World) -> None:
        """Move the robot to its start, and let every node see the scene before the episode."""
        scene = world.scene
        if self._forecaster:
            self._forecaster.start_episode(scene)
            if scene.occupancy and not (self._scene and self._scene.occupancy is scene.occupancy):
                header = make_header(0, "map")
                self._map_publisher.publish(make_occupancy_grid(scene.occupancy, header))
        self._scene = scene
        self._plan_publisher.publish(self._make_path(world))
        self._robot.step_count += _PAUSE_STEPS + self._robot.step_count % 2
        for step in range(2 * _SETTLING_STEPS):
            if step == _SETTLING_STEPS:
                self._clear_costmap()
            self._publish_step(world)
            self._spin_until(lambda: False, STEP_SECONDS)
        self._robot.command = Command()

    def _follow_path(self, world: World) -> int:
        """Return the goal's final status, which is CANCELED at the time limit."""
        harness, robot = self._harness, self._robot
        self._controller_commands.clear()
        request = self._action_client.send_goal_async(FollowPath.Goal(path=self._make_path(world)))
        harness.wait_until(request.done)
        result = request.result().get_result_async()
        first_count = last_count = robot.command_count

        def is_cycle_complete() -> bool:
            # The smoother is silent until it has had a command.
            is_forwarded = robot.command_count > last_count or robot.command_count == first_count
            return result.done() or (bool(self._controller_commands) and is_forwarded)

        while not world.is_timed_out:
            self._spin_until(is_cycle_complete, _STEP_TIMEOUT)
            if result.done():
                if result.result().status == GoalStatus.STATUS_ABORTED:
                    self._clear_costmap()
                    self._advance(world)
                return int(result.result().status)
            self._controller_commands.clear()
            last_count = robot.command_count
            self._advance(world)
        request.result().cancel_goal_async()
        while not self._spin_until(result.done, 0.25):
            robot.publish_step(world)
        return int(GoalStatus.STATUS_CANCELED)

    def _advance(self, world: World) -> None:
        world.advance(self._robot.command, STEP_SECONDS)
        self._publish_step(world)

    def _publish_step(self, world: World) -> None:
        self._robot.publish_step(world)
        if not self._forecaster or self._robot.step_count % 2:
            return
        forecast = self._forecaster.compute_forecast(world.take_observations())
        stamp = split_seconds(self._robot.stamp - world.time + forecast.stamp)
        self._limits.clear()
        self._predictions_publisher.publish(
            serialize_forecast(self._setup.scale_forecast(forecast), FIXED_FRAME, Status.OK, stamp)
        )
        if "velocity_filter_node" in self._setup.node_parameters:
            self._spin_until(lambda: bool(self._limits), _STEP_TIMEOUT)

    def _clear_costmap(self) -> None:
        response = self._clear_client.call_async(ClearEntireCostmap.Request())
        self._spin_until(response.done, _STEP_TIMEOUT)

    def _make_path(self, world: World) -> Path:
        """The rest of the plan. Controllers search for the robot only near a path's start."""
        plan = world.scene.plan
        plan = plan[min(int(np.abs(plan - world.position).argmin()), len(plan) - 2) :]
        header, poses = make_header(0, "map"), []
        for point, direction in zip(plan, np.gradient(plan), strict=True):
            poses.append(stamped := PoseStamped(header=header))
            pose = Pose(point.real, point.imag, cmath.phase(direction))
            set_pose(pose, stamped.pose.position, stamped.pose.orientation)
        return Path(header=header, poses=poses)

    def _spin_until(self, condition: Callable[[], bool], timeout: float) -> bool:
        """Like `wait_until`, without polling, and returning False on a timeout."""
        deadline = time.monotonic() + timeout
        while not condition() and (remaining := deadline - time.monotonic()) > 0:
            self._harness.executor.spin_once(remaining)
        return condition()
