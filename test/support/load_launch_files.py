"""Evaluate the launch files with mocked ROS modules, and check what they import.

`ros2 launch` runs under the system's Python, which has NumPy and PyYAML but none of the pip
dependencies. This is a script because that environment has no pytest either.
"""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

# Imported before the baseline of sys.modules is recorded, which allows them.
import numpy  # noqa: F401
import yaml  # noqa: F401

ROOT = Path(__file__).parents[2]
ROS_MODULES = [
    "ament_index_python",
    "ament_index_python.packages",
    "launch",
    "launch.actions",
    "launch.events",
    "launch.events.process",
    "launch.launch_description_sources",
    "launch_ros",
    "launch_ros.actions",
    "launch_ros.parameter_descriptions",
]


def evaluate_launch_file(path, **arguments):
    """Return the actions that the file's OpaqueFunction creates for these arguments."""
    runpy.run_path(str(path))["generate_launch_description"]()
    create_actions = sys.modules["launch.actions"].OpaqueFunction.call_args.kwargs["function"]
    return create_actions(SimpleNamespace(launch_configurations=arguments))


def list_executables(**arguments):
    nodes = evaluate_launch_file(ROOT / "launch" / "magni.launch.py", **arguments)
    return {node["executable"] for node in nodes}


def list_imported_packages():
    return {name.partition(".")[0] for name in sys.modules}


def main():
    sys.modules.update({name: MagicMock() for name in ROS_MODULES})
    sys.modules["launch_ros.actions"].Node = dict
    sys.modules["ament_index_python"].get_package_share_directory = lambda _: ROOT
    sys.modules["ament_index_python.packages"].get_package_share_directory = lambda _: ROOT
    allowed = list_imported_packages() | sys.stdlib_module_names | {"traj_predictor"}

    assert list_executables(demo="true") == {"predictor_node", "marker_node", "player_node"}
    executables = list_executables(topic="/people", modes="3", costmap="true", rviz="true")
    assert {"predictor_node", "costmap_node", "rviz2"} <= executables
    fleet_file = ROOT / "examples" / "fleet.launch.py"
    assert len(evaluate_launch_file(fleet_file, robots="a,b", site_folder="")) == 2

    unexpected = list_imported_packages() - allowed
    assert not unexpected, f"the launch files import {sorted(unexpected)}"


if __name__ == "__main__":
    main()
