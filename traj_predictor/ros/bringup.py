"""Node configuration for magni.launch.py.

This module does not import `launch`, so tests can start the same nodes without it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from traj_predictor.core.errors import InputError
from traj_predictor.core.settings import Settings, SettingSpec, setting
from traj_predictor.io.settings import CLASS_TOPIC, PREDICTIONS_TOPIC, TRACKS_TOPIC
from traj_predictor.ros.nav2_parameters import FILTER_INPUT_TOPIC, FILTER_OUTPUT_TOPIC
from traj_predictor.ros.settings import NODE_SETTINGS, ExportSwitches


@dataclass(frozen=True)
class LaunchSettings(ExportSwitches):
    params_file: str = setting("", "Parameter file that overrides config/magni.yaml.")
    namespace: str = setting("", "The namespace of all nodes.")
    use_sim_time: bool = setting(False, "Use simulated time from /clock.")
    demo: bool = setting(False, "Play the simulated workshop.")
    markers: bool = setting(True, "Start the marker node.")
    costmap: bool = setting(False, "Start the costmap node, for Nav2.")
    velocity_filter: bool = setting(False, "Start the velocity filter, for Nav2.")
    rviz: bool = setting(False, "Start RViz2.")
    predictions_topic: str = setting(PREDICTIONS_TOPIC, "Output topic for predictions.")
    map_topic: str = setting("map", "Topic of the site's occupancy map.")
    tf_topic: str = setting("tf", "TF topic. Static transforms use this name plus _static.")
    velocity_input_topic: str = setting(FILTER_INPUT_TOPIC, "The velocity filter's input.")
    velocity_output_topic: str = setting(FILTER_OUTPUT_TOPIC, "The velocity filter's output.")
    plan_topic: str = setting("plan", "Topic of the robot's global path, for the velocity filter.")


DISPLAY_MAP_TOPIC = "display_map"
"""The marker node's copy of the map, for RViz."""

NAMESPACE_REMAPPINGS = [
    (f"/{topic}", topic) for topic in ("clock", "tf", "tf_static", "diagnostics")
]
"""Remappings that move the global topics into a node's namespace."""

# Optional executables, each with the LaunchSettings attribute that enables it.
_NODE_SWITCHES = {
    "marker_node": "markers",
    "costmap_node": "costmap",
    "velocity_filter_node": "velocity_filter",
    "export_node": "exports",
}

# The player applies the topic, field and label mappings, so the predictor must not repeat them.
_PLAYBACK_OVERRIDES = {
    "topic": TRACKS_TOPIC,
    "class_topic": CLASS_TOPIC,
    "fields": [""],
    "class_fields": [""],
    "label_names": [""],
    "autostart": True,
    # Playback must not update the robot's site memory file.
    "site_file": "",
}


@dataclass(frozen=True)
class LaunchPlan:
    namespace: str
    parameter_files: list[str]
    nodes: dict[str, dict[str, Any]]
    """Parameter overrides by executable name. They take precedence over `parameter_files`."""
    remappings: list[tuple[str, str]]
    is_playback: bool
    use_sim_time: bool
    rviz_arguments: list[str] | None
    rviz_remappings: list[tuple[str, str]]


def list_launch_arguments() -> list[SettingSpec]:
    """Return the launch file's settings followed by those of all nodes, without duplicates."""
    classes: list[type[Settings]] = [LaunchSettings, *NODE_SETTINGS.values()]
    return list({spec.name: spec for settings in classes for spec in settings.get_specs()}.values())


def build_launch_plan(arguments: Mapping[str, str], config_directory: Path) -> LaunchPlan:
    """Resolve launch arguments into the nodes to start and their parameters.

    Args:
        arguments: Launch argument values as strings. A missing or empty value does not override the
            parameter files.
        config_directory: The directory that contains magni.yaml and magni.rviz.

    Raises:
        InputError: A value is invalid, `params_file` does not exist, or both `demo` and `recording`
            are set.
    """
    overrides = {
        spec.name: spec.validate_value(arguments[spec.name])
        for spec in list_launch_arguments()
        if arguments.get(spec.name)
    }
    overrides = {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in overrides.items()
    }
    launch_settings = LaunchSettings.from_known_keys(overrides)
    files = [config_directory / "magni.yaml"]
    if launch_settings.params_file:
        files.append(Path(launch_settings.params_file).expanduser())
        if not files[-1].is_file():
            # `launch` would only log a warning and continue with the defaults.
            raise InputError(f"params_file {launch_settings.params_file} does not exist")
    if launch_settings.demo and "recording" in overrides:
        raise InputError("demo:=true and recording:=PATH are mutually exclusive")

    is_playback = launch_settings.demo or "recording" in overrides
    names = [
        "predictor_node",
        *(node for node, switch in _NODE_SWITCHES.items() if getattr(launch_settings, switch)),
    ]
    clock_parameters = (
        {"use_sim_time": True} if is_playback else _select_keys(overrides, ["use_sim_time"])
    )
    nodes = {
        name: _select_keys(overrides, NODE_SETTINGS[name].get_names()) | clock_parameters
        for name in names
    }
    namespace = [launch_settings.namespace.rstrip("/")]
    if is_playback:
        namespace.append("playback")
        nodes["predictor_node"] |= _PLAYBACK_OVERRIDES
        demo_parameters = {"recording": "", "loop": True} if launch_settings.demo else {}
        player_overrides = _select_keys(overrides, NODE_SETTINGS["player_node"].get_names())
        nodes["player_node"] = demo_parameters | player_overrides
        remappings = NAMESPACE_REMAPPINGS
    else:
        remappings = [
            ("/tf", launch_settings.tf_topic),
            ("/tf_static", f"{launch_settings.tf_topic}_static"),
            (PREDICTIONS_TOPIC, launch_settings.predictions_topic),
            ("map", launch_settings.map_topic),
            (FILTER_INPUT_TOPIC, launch_settings.velocity_input_topic),
            (FILTER_OUTPUT_TOPIC, launch_settings.velocity_output_topic),
            ("plan", launch_settings.plan_topic),
        ]
    frame_arguments = ["-f", overrides["fixed_frame"]] if "fixed_frame" in overrides else []
    rviz_arguments = ["-d", str(config_directory / "magni.rviz"), *frame_arguments]
    return LaunchPlan(
        namespace="/".join(filter(None, namespace)),
        parameter_files=list(map(str, files)),
        nodes=nodes,
        remappings=remappings,
        is_playback=is_playback,
        use_sim_time=is_playback or launch_settings.use_sim_time,
        rviz_arguments=rviz_arguments if launch_settings.rviz else None,
        # The first matching rule applies.
        rviz_remappings=[("map", DISPLAY_MAP_TOPIC)] * launch_settings.markers + remappings,
    )


def _select_keys(values: Mapping[str, Any], names: list[str]) -> dict[str, Any]:
    return {name: values[name] for name in names if name in values}
