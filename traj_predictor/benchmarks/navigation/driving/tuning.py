"""Tunes the velocity filter, and a Kalman filter with it, on replayed episodes."""

import functools
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from traj_predictor.benchmarks.cache import get_or_compute
from traj_predictor.benchmarks.navigation.cost_providers import scale_deviations
from traj_predictor.benchmarks.navigation.driving.follower import TICKS_PER_DECISION, follow_plan
from traj_predictor.benchmarks.navigation.driving.forecasting import SceneForecaster
from traj_predictor.benchmarks.navigation.driving.scenes import TICK_SECONDS, WARM_UP_TICKS, Scene
from traj_predictor.benchmarks.navigation.driving.world import Outcome, World
from traj_predictor.benchmarks.study import StudySettings
from traj_predictor.core.forecast import Forecast
from traj_predictor.core.observation import Observation
from traj_predictor.planning.velocity_filter.route import Command
from traj_predictor.planning.velocity_filter.settings import VelocityFilterSettings
from traj_predictor.runtime.model_file import Model

Tuning = TypeVar("Tuning", bound=VelocityFilterSettings)
SearchSpace = Sequence[tuple[str, Sequence[object]]]

MAX_DELAY = 0.25

# The score of 100% more time to the goal, in contacts per episode: up to `MAX_DELAY`, and beyond.
_DELAY_COST, _EXCESS_DELAY_COST = 1.0, 3.0
_SENSOR = VelocityFilterSettings(robot_speed=0.35)


class FilterEvaluator:
    """Runs filter settings on fixed replayed episodes.

    All settings share each episode's tracker messages, and so its forecasts. The tracker's sensor
    therefore does not move with the robot: it follows the plan at 0.35 m/s.
    """

    def __init__(self, study: StudySettings, scenes: Sequence[Scene]) -> None:
        self._study, self._scenes = study, scenes
        self._forecasts: dict[str, list[list[Forecast]]] = {}

    def evaluate(
        self, settings: VelocityFilterSettings, model: Model | None = None, std_scale: float = 1.0
    ) -> Outcome:
        """Return the mean outcome. Without `model`, the robot ignores people."""

        def run_episode(index: int) -> Outcome:
            world = World(self._scenes[index], settings.robot_radius)
            if model is None:
                return follow_plan(world, settings, None)
            forecasts = iter(self._get_forecasts(model)[index])
            return follow_plan(
                world, settings, lambda: scale_deviations(next(forecasts), std_scale)
            )

        def run() -> list[float]:
            outcomes = list(map(run_episode, range(len(self._scenes))))
            return list(np.mean(outcomes, axis=0))

        names = [scene.name for scene in self._scenes]
        key = ("velocity-filter", names, model, std_scale, settings)
        return Outcome(*get_or_compute(self._study, key, run))

    def tune(
        self, start: Tuning, search_space: SearchSpace, evaluate: Callable[[Tuning], Outcome]
    ) -> Tuning:
        """Coordinate search for the fewest contacts at a delay of about `MAX_DELAY` at most."""
        unfiltered_seconds = self.evaluate(start).seconds

        def compute_score(tuning: Tuning) -> float:
            outcome = evaluate(tuning)
            delay = outcome.seconds / unfiltered_seconds - 1
            delay_cost = _DELAY_COST * delay + _EXCESS_DELAY_COST * max(delay - MAX_DELAY, 0)
            return outcome.moving_contacts + outcome.has_contact + delay_cost

        best = start
        for name, values in search_space:
            candidates = [best.from_mapping(best.as_dict() | {name: value}) for value in values]
            best = min([best, *candidates], key=compute_score)
        return best

    @functools.cached_property
    def _observations(self) -> list[list[list[Observation]]]:
        return list(map(_record_observations, self._scenes))

    def _get_forecasts(self, model: Model) -> list[list[Forecast]]:
        if (key := repr(model.card)) not in self._forecasts:
            forecaster, self._forecasts[key] = SceneForecaster(model), []
            for scene, batches in zip(self._scenes, self._observations, strict=True):
                forecaster.start_episode(scene)
                self._forecasts[key].append(list(map(forecaster.compute_forecast, batches)))
        return self._forecasts[key]


def _record_observations(scene: Scene) -> list[list[Observation]]:
    """Return the messages that arrive before each decision, up to the time limit."""
    world = World(scene, _SENSOR.robot_radius)
    follow_plan(world, _SENSOR, None)
    while not world.is_timed_out:
        world.advance(Command(), TICK_SECONDS)
    messages = world.take_observations()
    starts = range(WARM_UP_TICKS, len(messages), TICKS_PER_DECISION)
    return [messages[:WARM_UP_TICKS], *(messages[n : n + TICKS_PER_DECISION] for n in starts)]
