"""The prediction pipeline, shared by the node, replay and evaluation."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from traj_predictor.core.errors import InputError, ModelError
from traj_predictor.core.forecast import Forecast, Source
from traj_predictor.core.grid import Grid
from traj_predictor.core.limits import MAX_MODES
from traj_predictor.core.observation import Observation
from traj_predictor.core.settings import setting
from traj_predictor.core.timing import is_due
from traj_predictor.core.windows import Windows
from traj_predictor.models.forecaster import Forecaster
from traj_predictor.models.predictor import Predictor
from traj_predictor.models.registry import find_model, load_predictor
from traj_predictor.runtime.backend import ComputeSettings
from traj_predictor.site.memory_session import MemorySession
from traj_predictor.site.walls import Walls
from traj_predictor.tracks.profiles import Profiles
from traj_predictor.tracks.tracks import ROBOT_ID, Tracks


@dataclass(frozen=True)
class PipelineSettings(ComputeSettings):
    model: str = setting("general", "A name from `traj-predictor models`, or a model file.")
    modes: int = setting(5, "Ranked paths per person.", minimum=1, maximum=MAX_MODES)
    horizon_seconds: float = setting(
        0.0,
        "Seconds to forecast, up to what the model was trained for. 0 is the model's own horizon: "
        "4.8 for the shipped models.",
        minimum=0,
        maximum=2000,
    )
    hidden_timeout: float = setting(
        5.0, "Maximum seconds for which a hidden person is forecast.", minimum=0, maximum=30
    )
    learn_site: bool = setting(True, "Update site memory online, if the model has one.")
    filter_modes: bool = setting(
        True, "Stabilize paths, ranks and mode ids over time, and calibrate probabilities online."
    )
    site: str = setting("", "The site's name. A model tied to a site requires it to match.")
    site_file: str = setting("", "File that stores site memory between runs. Empty disables it.")
    label_profiles: tuple[str, ...] = setting(
        (), 'Label profile overrides, each like "tugger: radius=0.9, predictor=kalman".'
    )


_MODES_SPEC = next(spec for spec in PipelineSettings.get_specs() if spec.name == "modes")


class Pipeline:
    """Maintains track histories and forecasts all tracks in one batch.

    Create one with `Pipeline.load` and call `update` for each tracker message. Times are in
    seconds, and positions are in metres in a fixed frame. An instance is not thread-safe.

    Args:
        predictor: The loaded prediction method.
        settings: The pipeline settings.

    Attributes:
        predictor: The `predictor` argument. `predictor.report()` returns diagnostics.
        forecaster: Ranks samples and applies the fallback; see `enable_error_fallback`.
        tracks: The track histories. `tracks.drops` counts dropped input by reason.
        times: The `times` of every forecast.
    """

    def __init__(self, predictor: Predictor, settings: PipelineSettings) -> None:
        card = predictor.card
        if card.site and settings.site not in ("", card.site):
            raise ModelError(
                f"the model is valid only at the site {card.site!r}, but site is {settings.site!r}"
            )
        self.predictor = predictor
        self.settings = settings
        profiles = Profiles(settings.label_profiles)
        self.tracks = Tracks(
            card.window, profiles, predictor.learning_steps, settings.hidden_timeout
        )
        step_count = _count_forecast_steps(predictor, settings.horizon_seconds)
        self.times = dataclasses.replace(card.window, horizon=step_count).times
        # A hidden person's path starts at the last detection, so it needs further steps.
        hidden_steps = math.ceil(settings.hidden_timeout / card.window.step)
        needed_steps = max(step_count + hidden_steps, card.window.horizon)
        predictor.horizon = min(needed_steps, predictor.max_horizon)
        self.attach_memory(MemorySession(), settings)
        self.forecaster = Forecaster(predictor, step_count)
        self.forecaster.warm_up(settings.modes)
        self.forecaster.filter_modes = settings.filter_modes
        self._learns = settings.learn_site and predictor.learning_steps > 0
        self._last_learning_stamp = -math.inf
        self._cached_windows: Windows | None = None

    @classmethod
    def load(cls, model: str | Path = "general", **settings: Any) -> "Pipeline":
        """Create a pipeline and run one warm-up forecast.

        Args:
            model: A name from `traj-predictor models`, or the path of a model file.
            **settings: Fields of `PipelineSettings`, such as `modes`, `device` and `site_file`.

        Raises:
            InputError: A setting is unknown or invalid, or `site_file` cannot be used.
            ModelError: The model is missing, corrupt, tied to another `site` or cannot run.
            SetupError: A required package or device is unavailable.
        """
        pipeline_settings = PipelineSettings.from_mapping({"model": model, **settings})
        return cls(load_predictor(find_model(model), pipeline_settings), pipeline_settings)

    def update(
        self,
        stamp: float,
        ids: Sequence[str],
        positions: ArrayLike,
        labels: Sequence[str] | None = None,
        actions: Sequence[str] | None = None,
        **optional: Any,
    ) -> Forecast:
        """Call `observe` with these arguments and return `forecast()`."""
        self.observe(stamp, ids, positions, labels, actions, **optional)
        return self.forecast()

    def observe(
        self,
        stamp: float,
        ids: Sequence[str],
        positions: ArrayLike,
        labels: Sequence[str] | None = None,
        actions: Sequence[str] | None = None,
        **optional: Any,
    ) -> None:
        """Add one tracker message of N detections to the track histories.

        Invalid detections, and those older than their own track, are dropped and counted in
        `tracks.drops`. A stamp more than 1 s before the latest one restarts all tracks. If the next
        message shows that a stamp was stray, the state before it is restored.

        Args:
            stamp: Measurement time in seconds.
            ids: N track ids, stable across messages.
            positions: (N, 2) positions in metres, in a frame that does not move with the robot.
            labels: N class labels. An empty string means unknown.
            actions: N action names. An empty string means unknown.
            **optional: The other fields of `Observation`: `confidences`, `observed`, `headings`,
                `robot`, `to_site` and `velocities`.

        Raises:
            InputError: An argument has the wrong type or shape, or exceeds a size limit. The
                pipeline's state is unchanged.
        """
        unchecked: Any = positions
        self.take_in(Observation(stamp, ids, unchecked, labels, actions, **optional))

    def take_in(self, observation: Observation) -> Observation | None:
        """Like `observe`, for an `Observation`.

        Returns:
            The accepted detections, or None if the message is late and has nothing new.
        """
        tracks, predictor = self.tracks, self.predictor
        replay_count = tracks.replay_count
        accepted = tracks.observe(observation)
        self._cached_windows = None
        self.forecaster.apply_timing(tracks.timing)
        if tracks.replay_count != replay_count:
            # In a replay, the learned state would leak the future into the forecasts.
            self.memory_session.hide_learned()
            predictor.forget()
        if tracks.timing.confirms_rewind:
            # From the first stamp after the rewind, so that a replay learns at the same stamps.
            self._last_learning_stamp = float(tracks.table.start_times.min(initial=tracks.stamp))
        # Learning cannot be rolled back, so it waits until a jump of the stamps is confirmed.
        is_learning = self._learns and not tracks.clock.has_pending_jump
        if is_learning and is_due(tracks.stamp, self._last_learning_stamp, tracks.settings.step):
            self._last_learning_stamp = tracks.stamp
            self._cached_windows = tracks.windows(tracks.history_steps)
            windows, table = tracks.limit_to_segments(self._cached_windows), tracks.table
            learning_mask = windows.visible & ~(table.ignored | table.kinematic)
            learning_mask &= windows.ids != ROBOT_ID
            self.forecaster.learn(windows if learning_mask.all() else windows.take(learning_mask))
        return accepted

    def forecast(self, stamp: float | None = None, modes: int | None = None) -> Forecast:
        """Forecast all visible and hidden people whose label profile is not `ignore`.

        Args:
            stamp: Forecast time in seconds; by default, that of the latest observation. For a later
                time, tracks are extrapolated and marked `Source.COASTING` until `gap_limit`.
            modes: Maximum number of paths per person; by default, `settings.modes`.

        Returns:
            The forecast in the input frame. It is empty if there are no tracks.

        Raises:
            InputError: `stamp` is not finite or precedes the latest observation, or `modes` is out
                of range.
            ModelError: The model cannot run and the forecaster's error fallback is disabled.
        """
        tracks, table = self.tracks, self.tracks.table
        modes = self.settings.modes if modes is None else _MODES_SPEC.validate_value(modes)
        if stamp is None:
            stamp = tracks.stamp if tracks.stamp > -math.inf else 0.0
        elif not tracks.stamp <= stamp < math.inf:
            raise InputError(
                f"stamp must be finite and at least the latest observation's, {tracks.stamp}, "
                f"not {stamp}"
            )
        if self._cached_windows is None:
            windows = tracks.windows()
        else:
            windows = self._cached_windows.truncate_history(tracks.settings.history)
        ages = stamp - windows.stamps
        radii, existence = table.radii.copy(), tracks.compute_existence(stamp)
        variances = tracks.compute_velocity_variances()
        # Until a rewind is confirmed, the learned state is kept and may contain the future.
        kinematic = table.kinematic | (self._learns and tracks.clock.has_pending_rewind)
        excluded = table.ignored | (existence == 0)
        if excluded.any():
            included = ~excluded
            windows, ages, radii = windows.take(included), ages[included], radii[included]
            kinematic, existence = kinematic[included], existence[included]
            variances = variances[included]

        forecast = self.forecaster(
            stamp, windows, radii, kinematic, modes, velocity_variances=variances
        )
        forecast.existence_probabilities[:] = existence
        if ages.any():
            forecast = forecast.advance(ages)
            forecast.sources[~windows.visible | (stamp > tracks.stamp)] = Source.COASTING
        if ROBOT_ID in forecast.ids:
            forecast = forecast.take(np.flatnonzero(windows.ids != ROBOT_ID))
        return forecast

    def set_map(self, occupancy: Grid | None) -> None:
        """Set the occupancy map. While observations have `to_site`, paths avoid its walls.

        Args:
            occupancy: A grid of ROS occupancy values in the map frame, or None to remove the map.

        Raises:
            InputError: `site_file` was recorded at another location; an edited or extended map is
                the same location. The new map still applies, and the file is set aside until its
                own map is set again.
        """
        self.prepare_map(occupancy)()

    def prepare_map(self, occupancy: Grid | None) -> Callable[[], None]:
        """Do the slow part of `set_map`. It may run on another thread while forecasts continue.

        Returns:
            A fast function that applies the map and raises as `set_map` does. Call it on the
            pipeline's thread, before the next `prepare_map`.
        """
        apply_to_predictor = self.predictor.prepare_map(occupancy)
        walls = Walls(occupancy) if occupancy else None
        apply_to_memory = self.memory_session.prepare_map(occupancy) if occupancy else None

        def apply_map() -> None:
            apply_to_predictor()
            self.forecaster.walls = walls
            if apply_to_memory:
                apply_to_memory()

        return apply_map

    def attach_memory(self, session: MemorySession, settings: PipelineSettings) -> None:
        """Continue with the site memory of another pipeline, which must not be used afterwards.

        Args:
            session: The other pipeline's `memory_session`.
            settings: Supplies `site` and `site_file`.

        Raises:
            InputError: `site_file` cannot be used. Both pipelines are unchanged.
        """
        owner = self.predictor.memory_owner or self.predictor.memory
        session.configure(owner, settings.site, settings.site_file)
        self.memory_session = session
        self.settings = dataclasses.replace(
            self.settings, site=settings.site, site_file=settings.site_file
        )

    def save_site(self) -> bool:
        """Add what was learned since the last call to `site_file`.

        Only data observed with `to_site` is saved, because other frames may drift. Other writers'
        data is kept. It may run on another thread.

        Returns:
            Whether `site_file` holds the current memory. False if there is nothing to save.

        Raises:
            InputError: `site_file` cannot be written. The next call saves the same data.
        """
        return self.memory_session.save()

    def reset(self) -> None:
        """Clear the tracks and the clock. Site memory is kept."""
        self.tracks.reset()
        self.forecaster.reset_mode_filters()
        self._cached_windows = None
        self._last_learning_stamp = -math.inf


def _count_forecast_steps(predictor: Predictor, horizon_seconds: float) -> int:
    """Return the number of steps that covers `horizon_seconds`, or the model's own for 0."""
    window = predictor.card.window
    if not horizon_seconds:
        return window.horizon
    step_count = max(math.ceil(horizon_seconds / window.step - 1e-6), 1)
    if step_count > predictor.max_horizon:
        raise InputError(
            f"horizon_seconds is {horizon_seconds:g}, but the model was trained for at most "
            f"{predictor.max_horizon * window.step:g} s"
        )
    return step_count
