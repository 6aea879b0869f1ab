"""The planner's cost function for each compared method."""

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np

from traj_predictor.benchmarks.navigation.crowds import FRAME_SECONDS, Crowd
from traj_predictor.benchmarks.navigation.episodes import PLANNER, CostProvider
from traj_predictor.core.arrays import Floats
from traj_predictor.core.forecast import Forecast
from traj_predictor.core.observation import Observation
from traj_predictor.core.planar import Points, to_xy
from traj_predictor.models.registry import load_predictor
from traj_predictor.pipeline import Pipeline, PipelineSettings
from traj_predictor.planning.contact import Contact
from traj_predictor.planning.costmap import MAX_COST, CostGridSettings, cost_grid
from traj_predictor.planning.sampling import STEP_SECONDS, Hazard, forecast_hazard
from traj_predictor.runtime.model_file import Model


def compute_forecasts(model: Model, observations: Iterable[Observation]) -> list[Forecast]:
    """One forecast per frame. Replayed people do not react, so all episodes share the forecasts."""
    pipeline = Pipeline(load_predictor(model), PipelineSettings())
    forecasts = []
    for observation in observations:
        pipeline.take_in(observation)
        forecasts.append(pipeline.forecast())
    return forecasts


def scale_deviations(forecast: Forecast, std_scale: float) -> Forecast:
    return dataclasses.replace(forecast, covariances=forecast.covariances * std_scale**2)


def make_static_forecast(forecast: Forecast) -> Forecast:
    paths = np.broadcast_to(forecast.positions[:, None, None], forecast.paths.shape)
    return dataclasses.replace(forecast, paths=paths)


def make_oracle_forecast(crowd: Crowd, frame: int, forecast: Forecast) -> Forecast:
    """Replace a one-mode forecast by the recorded future. Ended tracks hold their position."""
    forecast = forecast.take(
        np.flatnonzero(np.isin(forecast.ids, crowd.get_present_indices(frame).astype(str)))
    )
    frames = np.minimum(frame + np.arange(len(forecast.times) + 1), len(crowd.positions) - 1)
    positions = crowd.positions[frames[:, None], np.array(forecast.ids, int)]
    last_valid = np.maximum.accumulate(np.isfinite(positions) * np.arange(len(frames))[:, None])
    paths = to_xy(np.take_along_axis(positions, last_valid, axis=0).T)
    return dataclasses.replace(forecast, positions=paths[:, 0], paths=paths[:, None, 1:])


def make_risk_cost_provider(
    forecasts: Sequence[Forecast],
    std_scale: float = 1.0,
    margin: float = 0.0,
    contact: Contact = Contact.PASSING,
) -> CostProvider:
    """`std_scale` scales standard deviations. `margin` adds metres to the robot's radius."""

    def make_cost_function(frame: int, _: Points) -> Hazard:
        scaled = scale_deviations(forecasts[frame], std_scale)
        return forecast_hazard(scaled, PLANNER.robot_radius + margin, contact=contact)

    return make_cost_function


def make_costmap_cost_provider(forecasts: Sequence[Forecast]) -> CostProvider:
    """Each robot sums its own grid's costs along a candidate, as Nav2's MPPI controller does."""
    settings = CostGridSettings(
        robot_radius=PLANNER.robot_radius,
        robot_speed=PLANNER.robot_speed,
        costmap_size=2 * PLANNER.robot_speed * (PLANNER.look_ahead + FRAME_SECONDS),
        costmap_resolution=0.1,
    )

    def make_cost_function(frame: int, robots: Points) -> Hazard:
        def compute_costs(paths: Floats, _: Floats) -> Floats:
            # An episode's robots share a position, and so a grid, until their plans diverge.
            positions, grid_indices = np.unique(robots, return_inverse=True)
            grids = [
                cost_grid(forecasts[frame], position, settings) for position in to_xy(positions)
            ]
            costs = np.array(
                [grids[n].get_values(path, 0) for n, path in zip(grid_indices, paths, strict=True)]
            )
            step_costs: Floats = costs.clip(min=0) * (STEP_SECONDS / MAX_COST)
            return step_costs

        return compute_costs

    return make_cost_function
