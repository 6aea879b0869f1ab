"""The compared configurations of Nav2 and of this package's nodes."""

import copy
from dataclasses import dataclass
from typing import Any

from traj_predictor.benchmarks.navigation.cost_providers import scale_deviations
from traj_predictor.benchmarks.navigation.driving.forecasting import TUNED_KALMAN, SceneForecaster
from traj_predictor.benchmarks.navigation.driving.scenes import CROSSING
from traj_predictor.core.errors import InputError
from traj_predictor.core.forecast import Forecast
from traj_predictor.planning.velocity_filter.settings import VelocityFilterSettings
from traj_predictor.ros.nav2_parameters import (
    FILTER_INPUT_TOPIC,
    connect_mask,
    connect_velocity_filter,
    get_section,
)
from traj_predictor.runtime.model_file import Model

STOCK, FILTER, KALMAN_FILTER, MASK, FILTER_AND_MASK = SETUP_NAMES = (
    "stock",
    "filter",
    "kalman-filter",
    "mask",
    "filter-and-mask",
)
NAV2_PACKAGES = {
    "controller_server": "nav2_controller",
    "velocity_smoother": "nav2_velocity_smoother",
    "collision_monitor": "nav2_collision_monitor",
    "lifecycle_manager": "nav2_lifecycle_manager",
}
"""The package of each executable."""
CONTROLLER_PLUGINS = {
    "rpp": "nav2_regulated_pure_pursuit_controller::RegulatedPurePursuitController"
}

_CONTROL_RATE = 20.0


@dataclass(frozen=True)
class Setup:
    nav2_parameters: dict[str, Any]
    node_parameters: dict[str, dict[str, Any]]
    """The parameters of each of this package's nodes that runs."""
    robot_radius: float
    model: Model | None
    std_scale: float

    def make_forecaster(self) -> SceneForecaster | None:
        return SceneForecaster(self.model) if self.model else None

    def scale_forecast(self, forecast: Forecast) -> Forecast:
        return scale_deviations(forecast, self.std_scale)


def build_setup(
    name: str,
    nav2_parameters: dict[str, Any],
    controller: str,
    model: Model,
    settings: VelocityFilterSettings,
) -> Setup:
    """Return the setup `name`. `controller` is a key of `CONTROLLER_PLUGINS`, or empty."""
    parameters = _adapt_to_simulation(nav2_parameters, controller)
    robot = {"robot_radius": settings.robot_radius, "robot_speed": settings.robot_speed}
    nodes, std_scale = {}, 1.0
    if name == KALMAN_FILTER:
        model, std_scale = TUNED_KALMAN.make_model(), TUNED_KALMAN.std_scale
        settings = VelocityFilterSettings.from_known_keys(TUNED_KALMAN.as_dict() | robot)
    if name in (FILTER, KALMAN_FILTER, FILTER_AND_MASK):
        connect_velocity_filter(parameters)
        nodes["velocity_filter_node"] = VelocityFilterSettings.from_known_keys(
            settings.as_dict()
        ).as_dict()
    if name in (MASK, FILTER_AND_MASK):
        connect_mask(parameters)
        nodes["costmap_node"] = robot
    return Setup(parameters, nodes, settings.robot_radius, model if nodes else None, std_scale)


def _adapt_to_simulation(nav2_parameters: dict[str, Any], controller: str) -> dict[str, Any]:
    """Return the sections of the nodes that run, without what refers to a site or to hardware."""
    names = ("controller_server", "velocity_smoother", "collision_monitor")
    parameters = copy.deepcopy(
        {name: nav2_parameters.get(name) for name in (*names, "local_costmap")}
    )
    server, smoother, monitor = sections = [get_section(parameters, name) for name in names]
    for section in sections:
        section.update(enable_stamped_cmd_vel=False, bond_heartbeat_period=0.0)
    rates = server.get("controller_frequency", 20), smoother.get("smoothing_frequency", 20)
    if rates != (_CONTROL_RATE, _CONTROL_RATE):
        raise InputError(
            f"controller_frequency and smoothing_frequency must be {_CONTROL_RATE:g}, got {rates}"
        )
    # The simulation waits for the monitor's output in every step, also while the robot stands.
    monitor.update(
        cmd_vel_in_topic=FILTER_INPUT_TOPIC,
        cmd_vel_out_topic="cmd_vel",
        stop_pub_timeout=10 * CROSSING.time_limit,
    )
    if controller:
        server["controller_plugins"] = ["FollowPath"]
        server["FollowPath"] = {"plugin": CONTROLLER_PLUGINS[controller]}
    if "visualize" in server.get("FollowPath", {}):
        server["FollowPath"]["visualize"] = False
    costmap = get_section(parameters, "local_costmap", "local_costmap")
    for name in costmap.pop("filters", []):
        costmap.pop(name, None)
    return parameters
