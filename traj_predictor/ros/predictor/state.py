"""The predictor node's state and logic, independent of rclpy."""

import threading
from collections import Counter, deque

import numpy as np

from traj_predictor.core.errors import InputError, ModelError
from traj_predictor.core.forecast import Forecast
from traj_predictor.core.observation import Observation
from traj_predictor.io.messages.observations import ObservationBuilder
from traj_predictor.io.messages.wire import Status
from traj_predictor.pipeline import Pipeline, PipelineSettings
from traj_predictor.ros.predictor.map_loader import MapLoader
from traj_predictor.ros.predictor.running_error import RunningError
from traj_predictor.ros.settings import PredictorSettings
from traj_predictor.ros.watchdog import InputWatchdog, make_empty_forecast
from traj_predictor.site.memory_session import MemorySession

# Enough to give a newly loaded model full histories from a 50 Hz tracker.
_OBSERVATION_BUFFER_SIZE = 160
_INPUT_TIMEOUT_PERIODS = 1.25


class PredictorState:
    """Produces a forecast and a status for each new observation, and after input times out."""

    def __init__(self, settings: PredictorSettings) -> None:
        self.settings = settings
        self.observation_builder = ObservationBuilder(settings)
        self.status = Status.NO_INPUT
        self._recent_observations: deque[Observation] = deque(maxlen=_OBSERVATION_BUFFER_SIZE)
        self._watchdog = InputWatchdog()
        self._has_new_observation = False
        self._save_thread: threading.Thread | None = None
        self._save_error = ""
        self._set_pipeline(_load_pipeline(settings, MemorySession()))
        self.map_loader = MapLoader(self.pipeline)

    @property
    def degraded_reason(self) -> str:
        """Why the last forecast used the Kalman filter for all tracks, or an empty string."""
        return self.pipeline.forecaster.degraded_reason

    @property
    def drops(self) -> Counter[str]:
        return self.observation_builder.drops + self.pipeline.tracks.drops

    @property
    def site_errors(self) -> dict[str, str]:
        """Why site memory is not reaching `site_file`, by cause."""
        session, settings = self.pipeline.memory_session, self.settings
        errors = {"file": self._save_error, "map": session.map_problem}
        is_saving = settings.site_file and settings.learn_site and session.has_owner
        if is_saving and self._recent_observations and self.pipeline.tracks.to_site is None:
            errors["frame"] = (
                "nothing can be saved to site_file: there is no transform from "
                f"{self.observation_builder.frames.fixed_frame} to site_frame {settings.site_frame}"
            )
        return {cause: error for cause, error in errors.items() if error}

    def reconfigure(self, settings: PredictorSettings) -> None:
        """Switch to another model or other pipeline settings.

        Site memory is kept. On failure, the state is unchanged.
        """
        if settings.site_file != self.settings.site_file:
            self.save_site()
        pipeline = _load_pipeline(settings, self.pipeline.memory_session)
        for observation in self._recent_observations:
            pipeline.tracks.observe(observation)
        pipeline.tracks.drops = self.pipeline.tracks.drops
        self.settings = settings
        self._set_pipeline(pipeline)
        self.map_loader.set_pipeline(pipeline)

    def save_site(self) -> None:
        """Save the site file. Errors are recorded, because a full disk must not stop the node."""
        try:
            self.pipeline.save_site()
            self._save_error = ""
        except (InputError, OSError) as error:
            self._save_error = f"site memory was not saved: {error}"

    def start_saving_site(self) -> None:
        """Run `save_site` on another thread, unless the previous call is still running."""
        if not (self._save_thread and self._save_thread.is_alive()):
            self._save_thread = threading.Thread(target=self.save_site, name="save_site")
            self._save_thread.start()

    def observe(self, now: float) -> None:
        """Pass all ready observations to the pipeline, after any map that is ready."""
        self.map_loader.apply_prepared_map()
        for observation in self.observation_builder.pop_ready(now):
            accepted = self.pipeline.take_in(observation)
            # A repeated message must not restart the input watchdog.
            if accepted and (
                accepted.ids or accepted.stamp > self.pipeline.tracks.timing.previous_stamp
            ):
                self._recent_observations.append(observation)
                self._watchdog.reset(now)
                self._has_new_observation = True

    def forecast(self) -> Forecast | None:
        """Forecast from the latest observation, or return None if it was already forecast."""
        if not self._has_new_observation:
            return None
        self._has_new_observation = False
        forecast = self.pipeline.forecast()
        self.status = Status.DEGRADED if self.degraded_reason else Status.OK
        return forecast

    def extrapolate(self, now: float) -> Forecast | None:
        """Return None before `input_timeout`, then extrapolated forecasts, then empty ones."""
        input_age = self._watchdog.get_elapsed(now)
        tracks, timeout = self.pipeline.tracks, self.settings.input_timeout
        if input_age <= timeout:
            return None
        # Between a slow tracker's messages, the status holds and subscribers still get forecasts.
        if input_age > tracks.clock.scale_timeout(timeout, _INPUT_TIMEOUT_PERIODS):
            no_transform = self.observation_builder.no_transform
            self.status = Status.NO_TRANSFORM if no_transform else Status.NO_INPUT
        if input_age <= tracks.gap_limit:
            # Relative to the tracker's stamp, because its clock may differ from the node's.
            return self.pipeline.forecast(tracks.stamp + input_age)
        return self.make_empty_forecast(now)

    def make_empty_forecast(self, stamp: float) -> Forecast:
        return make_empty_forecast(stamp, self.pipeline.times)

    def _set_pipeline(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self.running_error = RunningError()


def _load_pipeline(settings: PredictorSettings, memory_session: MemorySession) -> Pipeline:
    """Load a pipeline and run one forecast, to verify it and warm it up."""
    pipeline_settings = PipelineSettings.from_known_keys(settings.as_dict())
    pipeline = Pipeline.load(**pipeline_settings.as_dict() | {"site_file": ""})
    card = pipeline.predictor.card
    if card.site and not settings.site:
        raise ModelError(
            f"{settings.model} is valid only at the site {card.site!r}; "
            f"if the robot is there, set site:={card.site}"
        )
    for step in range(2):
        pipeline.tracks.observe(Observation(step * card.window.step, ["a"], np.zeros((1, 2))))
    pipeline.forecast()
    pipeline.reset()
    pipeline.forecaster.enable_error_fallback(
        f"{settings.model} is tied to a site, and there is no transform from "
        f"{settings.fixed_frame} to {settings.site_frame}"
    )
    # Last, because it detaches the memory from the running pipeline.
    pipeline.attach_memory(memory_session, pipeline_settings)
    return pipeline
