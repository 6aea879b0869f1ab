"""Launches one predictor per robot, each with its own namespace and TF tree.

    ros2 launch examples/fleet.launch.py robots:=amr1,amr2

Arguments of magni.launch.py, such as model:=kalman, apply to every robot.
"""

from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch.actions import (
    DeclareLaunchArgument,
    GroupAction,
    IncludeLaunchDescription,
    OpaqueFunction,
)
from launch.launch_description_sources import PythonLaunchDescriptionSource

from launch import LaunchContext, LaunchDescription


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument("robots", description="Comma-separated robot namespaces."),
            DeclareLaunchArgument(
                "site_folder", default_value="", description="Directory for the robots' site files."
            ),
            OpaqueFunction(function=_create_robot_groups),
        ]
    )


def _create_robot_groups(context: LaunchContext) -> list[GroupAction]:
    launch_file = Path(get_package_share_directory("traj_predictor"), "launch", "magni.launch.py")
    site_directory = context.launch_configurations["site_folder"]
    if site_directory:
        Path(site_directory).expanduser().mkdir(parents=True, exist_ok=True)
    groups = []
    for robot in context.launch_configurations["robots"].replace(",", " ").split():
        # Use one site file per robot, because concurrent writers would overwrite each other.
        site_file = (
            str(Path(site_directory, f"{robot.strip('/').replace('/', '_')}.site"))
            if site_directory
            else ""
        )
        arguments = {"namespace": robot, "site_file": site_file}
        source = PythonLaunchDescriptionSource(str(launch_file))
        groups.append(
            GroupAction([IncludeLaunchDescription(source, launch_arguments=arguments.items())])
        )
    return groups
