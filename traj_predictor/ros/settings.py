"""Parameters of each node. Does not import rclpy, so the CLI can read the same parameter file."""

import dataclasses
from dataclasses import dataclass

from traj_predictor.core.settings import Settings, setting
from traj_predictor.io.messages.markers import MarkerSettings
from traj_predictor.io.settings import InputSettings, MessageSettings
from traj_predictor.pipeline import PipelineSettings
from traj_predictor.planning.costmap import CostGridSettings
from traj_predictor.planning.velocity_filter.settings import VelocityFilterSettings


@dataclass(frozen=True)
class PredictorSettings(MessageSettings, PipelineSettings):
    autostart: bool = setting(True, "Configure and activate without a lifecycle manager.")
    input_timeout: float = setting(
        0.5,
        "Seconds without a new track message before the status becomes NO_INPUT; raised for a slow "
        "tracker.",
        minimum=0.05,
        maximum=60,
    )
    site_save_interval: float = setting(
        60.0, "Seconds between writes of site_file.", minimum=1, maximum=86_400
    )
    reliability: str = setting(
        "auto",
        "QoS reliability of the input topics. auto is reliable if all publishers are.",
        choices=("auto", "best_effort"),
    )


@dataclass(frozen=True)
class PlayerSettings(InputSettings):
    recording: str = setting(
        "", "Bag, table or dataset file to play. Empty plays the simulated workshop."
    )
    speed: float = setting(
        1.0,
        "Playback rate relative to real time. 0 waits for each message's forecast.",
        minimum=0,
        maximum=1000,
    )
    loop: bool = setting(False, "Restart at the end of the recording.")


def _copy_message_setting(name: str) -> str:
    (field,) = (
        candidate for candidate in dataclasses.fields(MessageSettings) if candidate.name == name
    )
    return setting(str(field.default), **field.metadata)


@dataclass(frozen=True)
class FeedSettings(Settings):
    """Parameters of a node that subscribes to `predictions` through `Feed`."""

    fixed_frame: str = _copy_message_setting("fixed_frame")
    predictions_timeout: float = setting(
        1.0,
        "Seconds without a message on predictions before the forecast is no longer valid.",
        minimum=0.05,
        maximum=60,
    )


@dataclass(frozen=True)
class CostmapSettings(CostGridSettings, FeedSettings):
    robot_frame: str = _copy_message_setting("robot_frame")
    costmap_rate: float = setting(5.0, "Mask publishing rate in Hz.", minimum=0.1, maximum=60)
    blind_speed_limit: float = setting(
        0.0,
        "Nav2 speed limit, in percent, while the predictions are not valid. 0 disables it.",
        minimum=0,
        maximum=100,
    )


@dataclass(frozen=True)
class VelocityFilterNodeSettings(VelocityFilterSettings, FeedSettings):
    robot_frame: str = _copy_message_setting("robot_frame")


@dataclass(frozen=True)
class ExportSwitches(Settings):
    autoware_objects: bool = setting(False, "Publish Autoware's PredictedObjects.")
    teb_obstacles: bool = setting(False, "Publish TEB's ObstacleArrayMsg.")
    mpc_obstacles: bool = setting(False, "Publish mpc_planner's ObstacleArray.")
    best_paths: bool = setting(False, "Publish each person's most probable path as a Path.")

    @property
    def exports(self) -> bool:
        return any(getattr(self, name) for name in ExportSwitches.get_names())


@dataclass(frozen=True)
class ExportSettings(FeedSettings, ExportSwitches):
    min_existence: float = setting(
        0.2,
        "Hidden people with a lower existence probability are left out of the exports that have no "
        "field for it.",
        minimum=0,
        maximum=1,
    )
    mpc_steps: int = setting(
        30, "Number of horizon steps: mpc_planner's N.", minimum=1, maximum=1000
    )
    mpc_step: float = setting(
        0.2, "Seconds per step: mpc_planner's integrator_step.", minimum=0.001, maximum=10
    )


NODE_SETTINGS: dict[str, type[Settings]] = {
    "predictor_node": PredictorSettings,
    "marker_node": MarkerSettings,
    "player_node": PlayerSettings,
    "costmap_node": CostmapSettings,
    "velocity_filter_node": VelocityFilterNodeSettings,
    "export_node": ExportSettings,
}
