"""Edits of a Nav2 parameter file that connect this package. Does not import rclpy."""

from pathlib import Path
from typing import Any

import yaml

from traj_predictor.core.errors import InputError

FILTER_INPUT_TOPIC, FILTER_OUTPUT_TOPIC = "cmd_vel_smoothed", "cmd_vel_filtered"

_MASK_FILTER = "prediction_filter"
_MIN_COSTMAP_SIDE = 8


def read_parameters(path: Path) -> dict[str, Any]:
    try:
        parameters = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(parameters, dict):
        raise InputError(f"{path} must be a mapping from node names to parameters")
    return parameters


def get_section(parameters: dict[str, Any], *names: str) -> dict[str, Any]:
    """Return the `ros__parameters` below the nested keys `names`."""
    section = parameters
    for name in (*names, "ros__parameters"):
        if not isinstance(section.get(name), dict):
            raise InputError(f"the Nav2 parameters have no {'.'.join(names)}.ros__parameters")
        section = section[name]
    return section


def connect_velocity_filter(parameters: dict[str, Any]) -> None:
    """Make the collision monitor read the filter's output, in place."""
    monitor = get_section(parameters, "collision_monitor")
    topic = monitor.get("cmd_vel_in_topic", FILTER_INPUT_TOPIC)
    if topic not in (FILTER_INPUT_TOPIC, FILTER_OUTPUT_TOPIC):
        raise InputError(
            f"collision_monitor's cmd_vel_in_topic is {topic!r}, expected {FILTER_INPUT_TOPIC!r}; "
            f"set it to {FILTER_OUTPUT_TOPIC!r} and launch with velocity_input_topic:={topic}"
        )
    monitor["cmd_vel_in_topic"] = FILTER_OUTPUT_TOPIC


def connect_mask(parameters: dict[str, Any], namespace: str = "") -> None:
    """Add the mask to the local costmap's filters and enlarge that costmap, in place."""
    costmap = get_section(parameters, "local_costmap", "local_costmap")
    costmap["filters"] = list(dict.fromkeys([*costmap.get("filters", []), _MASK_FILTER]))
    costmap[_MASK_FILTER] = {
        "plugin": "nav2_costmap_2d::KeepoutFilter",
        "enabled": True,
        "filter_info_topic": "/" + f"{namespace}/prediction_filter_info".lstrip("/"),
    }
    for name in ("width", "height"):
        costmap[name] = max(costmap.get(name, 0), _MIN_COSTMAP_SIDE)
