"""The compared sources of forecasts."""

from collections.abc import Iterable
from dataclasses import dataclass

from traj_predictor.benchmarks.navigation.driving.scenes import Scene
from traj_predictor.core.forecast import Forecast
from traj_predictor.core.observation import Observation
from traj_predictor.core.settings import setting
from traj_predictor.models.registry import load_predictor
from traj_predictor.pipeline import Pipeline, PipelineSettings
from traj_predictor.planning.velocity_filter.settings import VelocityFilterSettings
from traj_predictor.runtime.model_file import Model, ModelCard


@dataclass(frozen=True)
class KalmanTuning(VelocityFilterSettings):
    """The filter's settings and those of the Kalman baseline, which are tuned together."""

    position_noise: float = setting(0.03, "Sets the Kalman filter's mean path.", minimum=0)
    std_scale: float = setting(1.0, "Scales its standard deviations.", minimum=0)

    def make_model(self) -> Model:
        return Model(ModelCard("kalman", settings={"position_noise": self.position_noise}))


TUNED_KALMAN = KalmanTuning(
    risk_weight=10,
    risk_discount_time=1.2,
    standing_risk_weight=0.5,
    contact_margin=0.1,
    contact_model="standing",
    std_scale=0.5,
)
"""Selected with `traj-predictor benchmark velocity-filter`."""


class SceneForecaster:
    """Runs the predictor node's pipeline. Nothing that it learns outlasts an episode."""

    def __init__(self, model: Model) -> None:
        self._pipeline = Pipeline(load_predictor(model), PipelineSettings())
        self._scene: Scene | None = None

    def start_episode(self, scene: Scene) -> None:
        self._pipeline.reset()
        self._pipeline.predictor.forget()
        if not (self._scene and self._scene.occupancy is scene.occupancy):
            self._pipeline.set_map(scene.occupancy)
        self._scene = scene

    def compute_forecast(self, observations: Iterable[Observation]) -> Forecast:
        for observation in observations:
            self._pipeline.take_in(observation)
        return self._pipeline.forecast()
