"""The compared methods, their runs over one crowd, and the tuning of the baselines."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from traj_predictor.benchmarks.cache import get_or_compute
from traj_predictor.benchmarks.navigation import cost_providers
from traj_predictor.benchmarks.navigation.calibration import compute_risks_and_contacts
from traj_predictor.benchmarks.navigation.crowds import Crowd
from traj_predictor.benchmarks.navigation.curves import concatenate_outcomes, interpolate_rates
from traj_predictor.benchmarks.navigation.episodes import (
    PLANNER,
    CostProvider,
    Episodes,
    Outcomes,
    run_episodes,
    sample_episodes,
)
from traj_predictor.benchmarks.study import StudySettings
from traj_predictor.core.arrays import Floats
from traj_predictor.core.forecast import Forecast
from traj_predictor.models.kinematic import KalmanSettings
from traj_predictor.models.registry import find_model
from traj_predictor.planning.contact import Contact
from traj_predictor.runtime.model_file import Model, ModelCard

STATIC, CONSTANT_VELOCITY, KALMAN = BASELINES = (
    "people taken as static",
    "constant velocity",
    "Kalman",
)
RISK, COSTMAP, ORACLE = "ours, risk function", "ours, costmap", "true future"
METHODS = (*BASELINES, RISK, COSTMAP, ORACLE)
TEST_TUNED = "Kalman, tuned in hindsight"
"""Tuned on the reported crossings: an upper bound on what tuning could give the baseline."""

RISK_WEIGHTS = (0, 3, 6, 9, 13, 20, 30, 45, 70, 130, 400)
_COARSE_RISK_WEIGHTS = (0, 6, 12, 24, 48, 150)
# The costmap needs a grid per robot and frame, which is ten times slower, so it has fewer weights.
_COST_PROVIDERS: dict[str, tuple[Callable[[Sequence[Forecast]], CostProvider], Sequence[float]]] = {
    RISK: (cost_providers.make_risk_cost_provider, RISK_WEIGHTS),
    COSTMAP: (cost_providers.make_costmap_cost_provider, _COARSE_RISK_WEIGHTS),
}


class BaselineParameters(NamedTuple):
    """The tuned values of `KalmanSettings` and `PlannerSettings`."""

    acceleration_noise: float = 0.3
    noise_ratio: float = 1 / 6
    """position_noise / acceleration_noise, which alone determines the filter's mean path."""
    margin: float = 0.0
    """Metres added to the robot's radius."""
    discount_time: float = 1.4
    contact: Contact = Contact.STANDING


_SEARCH_SPACE: dict[str, Sequence[Any]] = {
    "contact": tuple(Contact),
    "acceleration_noise": (0.14, 0.2, 0.3, 0.45, 0.7, 1.1),
    "noise_ratio": (1 / 12, 1 / 6, 1 / 3),
    "discount_time": (1.0, 1.4, 2.0),
    "margin": (0.0, 0.1, 0.2),
}
# The oracle needs only a margin for the planner's discretisation.
_ORACLE_STD_SCALE, _ORACLE_MARGIN = 0.01, 0.05


@dataclasses.dataclass(frozen=True, eq=False)
class Scenario:
    """A crowd with its episodes and its tracker noise, which are the same for every method."""

    settings: StudySettings
    crowd: Crowd
    episode_count: int
    noise: float

    @functools.cached_property
    def episodes(self) -> Episodes:
        return sample_episodes(self.crowd, self.episode_count)

    def run_baseline(
        self,
        name: str,
        parameters: BaselineParameters,
        risk_weights: Sequence[float] = RISK_WEIGHTS,
    ) -> Outcomes:
        def make_provider() -> CostProvider:
            noises = KalmanSettings(
                1.0, 0.0 if name == CONSTANT_VELOCITY else parameters.noise_ratio
            )
            forecasts = self._compute_forecasts(
                Model(ModelCard("kalman", settings=noises.as_dict()))
            )
            if name == STATIC:
                forecasts = list(map(cost_providers.make_static_forecast, forecasts))
            return cost_providers.make_risk_cost_provider(
                forecasts, parameters.acceleration_noise, parameters.margin, parameters.contact
            )

        return self._run_episodes(
            (name, parameters), make_provider, risk_weights, parameters.discount_time
        )

    def run_model(self, name: str, model: Model) -> Outcomes:
        make_provider, risk_weights = _COST_PROVIDERS[name]
        return self._run_episodes(
            (name, model),
            lambda: make_provider(self._compute_forecasts(model)),
            risk_weights,
        )

    def compute_risks(self, model: Model) -> Floats:
        """(2, paths) `compute_risks_and_contacts` with this model's forecasts."""

        def run() -> object:
            return compute_risks_and_contacts(
                self.crowd, self.episodes, self._compute_forecasts(model)
            ).tolist()

        return self._get_or_compute(("risks", model), run)

    def run_oracle(self) -> Outcomes:
        def make_provider() -> CostProvider:
            tracked = enumerate(self._compute_forecasts(find_model("kalman")))
            forecasts = [cost_providers.make_oracle_forecast(self.crowd, *item) for item in tracked]
            return cost_providers.make_risk_cost_provider(
                forecasts, _ORACLE_STD_SCALE, _ORACLE_MARGIN
            )

        return self._run_episodes(ORACLE, make_provider, RISK_WEIGHTS)

    def _compute_forecasts(self, model: Model) -> list[Forecast]:
        return cost_providers.compute_forecasts(model, self.crowd.iter_observations(self.noise))

    def _run_episodes(
        self,
        method: object,
        make_provider: Callable[[], CostProvider],
        risk_weights: Sequence[float],
        discount_time: float = PLANNER.patience,
    ) -> Outcomes:
        planner = dataclasses.replace(PLANNER, patience=discount_time)

        def run() -> object:
            outcomes = run_episodes(
                self.crowd, self.episodes, make_provider(), risk_weights, planner
            )
            return np.round(outcomes, 3).tolist()

        return Outcomes(*self._get_or_compute((planner, method, risk_weights), run))

    def _get_or_compute(self, method_key: object, compute: Callable[[], object]) -> Floats:
        key = ("navigation", self.crowd, self.episode_count, self.noise, method_key)
        return np.array(get_or_compute(self.settings, key, compute))


def tune_baseline(name: str, scenarios: Sequence[Scenario]) -> BaselineParameters:
    """Coordinate search that minimises the collision rate at equal time to goal."""

    def score(parameters: BaselineParameters) -> float:
        outcomes = concatenate_outcomes(
            [
                scenario.run_baseline(name, parameters, _COARSE_RISK_WEIGHTS)
                for scenario in scenarios
            ]
        )
        uniform = np.full((1, outcomes.seconds.shape[1]), 1 / outcomes.seconds.shape[1])
        return float(interpolate_rates(outcomes.collisions, outcomes.seconds, uniform).prod())

    best = BaselineParameters()
    for setting, values in _SEARCH_SPACE.items():
        if setting != "noise_ratio" or name == KALMAN:
            best = min((best._replace(**{setting: value}) for value in values), key=score)
    return best
