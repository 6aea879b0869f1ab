"""The predictor and its markers, on live topics or on a playback in a namespace of its own."""

from pathlib import Path
from typing import Any

from ament_index_python import get_package_share_directory, has_resource
from launch.actions import DeclareLaunchArgument, EmitEvent, GroupAction, OpaqueFunction, Shutdown
from launch.events import matches_action
from launch.events.process import ProcessExited, ShutdownProcess
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchContext, LaunchDescription
from traj_predictor.core.errors import SetupError
from traj_predictor.ros.bringup import build_launch_plan, list_launch_arguments

_RESPAWN_DELAY_SECONDS = 0.5
_STARTUP_ERROR_STATUS = 1


def generate_launch_description() -> LaunchDescription:
    arguments = [
        DeclareLaunchArgument(
            spec.name,
            default_value="",
            description=spec.description
            + (f" [{spec.default}]" if spec.default not in ("", ()) else ""),
        )
        for spec in list_launch_arguments()
    ]
    # In a group, so that an including file's later includes do not inherit these empty values.
    return LaunchDescription([GroupAction([*arguments, OpaqueFunction(function=_create_nodes)])])


def _create_nodes(context: LaunchContext) -> list[Node]:
    config = Path(get_package_share_directory("traj_predictor"), "config")
    plan = build_launch_plan(context.launch_configurations, config)
    common_options = {"namespace": plan.namespace, "output": "screen"}
    # Planners keep the last mask or obstacles of a node that has crashed.
    respawn_options = {
        "respawn": True,
        "respawn_delay": _RESPAWN_DELAY_SECONDS,
        "on_exit": _cancel_respawn_after_startup_error,
    }
    if plan.is_playback:
        # Only for playback: Shutdown also stops a robot's launch file that includes this one.
        common_options["on_exit"] = Shutdown()
        respawn_options = {}
    nodes = [
        Node(
            package="traj_predictor",
            executable=name,
            name=name,
            parameters=[
                *plan.parameter_files,
                {key: _make_typed_parameter(value) for key, value in values.items()},
            ],
            remappings=plan.remappings,
            **common_options,
            **respawn_options,
        )
        for name, values in plan.nodes.items()
    ]
    if plan.rviz_arguments:
        if not has_resource("packages", "rviz2"):
            # `launch` would fail only after starting the other nodes, and leave them running.
            raise SetupError("rviz:=true needs RViz2: sudo apt install ros-$ROS_DISTRO-rviz2")
        clock = [{"use_sim_time": plan.use_sim_time}]
        rviz = {"package": "rviz2", "executable": "rviz2", "arguments": plan.rviz_arguments}
        nodes.append(
            Node(**rviz, parameters=clock, remappings=plan.rviz_remappings, **common_options)
        )
    return nodes


def _cancel_respawn_after_startup_error(event: ProcessExited, _: LaunchContext) -> list[EmitEvent]:
    """A node that rejects its parameters or its model would fail again on every restart."""
    if event.returncode != _STARTUP_ERROR_STATUS:
        return []
    return [EmitEvent(event=ShutdownProcess(process_matcher=matches_action(event.action)))]


def _make_typed_parameter(value: Any) -> ParameterValue:
    """Without its type, `launch` would read text such as "007" or "a: b" as YAML."""
    return ParameterValue(value, value_type=list[str] if isinstance(value, list) else type(value))
