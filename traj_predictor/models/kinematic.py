"""The two kinematic baselines. The Kalman filter is also the fallback of all other models."""

import dataclasses
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from traj_predictor.core.arrays import Floats
from traj_predictor.core.limits import MAX_HORIZON
from traj_predictor.core.settings import Settings, setting
from traj_predictor.core.windows import Windows, WindowSettings
from traj_predictor.models.predictor import Predictor, Samples
from traj_predictor.runtime.backend import ComputeSettings
from traj_predictor.runtime.model_file import Model

# Velocity standard deviation of a track with one detection, in m/s per axis.
_UNKNOWN_VELOCITY_DEVIATION = 0.8


@dataclass(frozen=True)
class ConstantVelocitySettings(Settings):
    acceleration_noise: float = setting(
        0.3, "Process noise: the velocity deviation after one second, in m/s.", minimum=1e-3
    )


@dataclass(frozen=True)
class KalmanSettings(ConstantVelocitySettings):
    position_noise: float = setting(0.03, "Position measurement deviation, in metres.", minimum=0)


class Kalman(Predictor):
    """A constant-velocity Kalman filter. The step is fixed, so its gains are precomputed."""

    settings_type: ClassVar[type[Settings]] = KalmanSettings
    trainer = "traj_predictor.training.kinematic:train"
    needs_training = False
    min_history = 1

    def __init__(self, model: Model, compute: ComputeSettings) -> None:
        super().__init__(model, compute)
        settings = self.settings_type.from_mapping(self.card.settings).as_dict()
        # Nothing is trained for a horizon, so any is supported.
        self.max_horizon = MAX_HORIZON
        self._filter_settings = settings
        self._prepare_gains()

    def _prepare_gains(self) -> None:
        window = dataclasses.replace(self.card.window, horizon=self.horizon)
        self._gains, variances = compute_gains(window, **self._filter_settings)
        self._covariances = (variances[..., None, None] * np.eye(2)).astype(np.float32)

    def predict(self, windows: Windows, modes: int) -> Samples:  # noqa: ARG002
        if self._gains.shape[1] != self.horizon:
            self._prepare_gains()
        origin = windows.history[:, -1:]
        paths = origin + self._gains[windows.observed_step_count - 1] @ (windows.history - origin)
        covariances = self._covariances[windows.observed_step_count - 1]
        return Samples(paths[:, None], np.ones((len(windows), 1)), covariances[:, None])


class ConstantVelocity(Kalman):
    """Extrapolates the last step: the Kalman filter with zero measurement noise."""

    settings_type = ConstantVelocitySettings


def compute_gains(
    window: WindowSettings, acceleration_noise: float, position_noise: float = 0.0
) -> tuple[Floats, Floats]:
    """Return (T, H) history-to-path weights and (T,) variances for each observed step count."""
    step, history = window.step, window.history
    transition = np.array([[1, step], [0, 1]])
    process_noise = acceleration_noise**2 * step * np.outer([step, 1], [step, 1])
    measurement_variance = position_noise**2
    identity = np.eye(history)

    gains = np.empty((history, window.horizon, history))
    variances = np.empty((history, window.horizon))
    for observed_count in range(1, history + 1):
        second_index = history - max(observed_count - 1, 1)
        state = np.stack(
            [identity[second_index], (identity[second_index] - identity[second_index - 1]) / step]
        )
        covariance = measurement_variance * np.array([[1, 1 / step], [1 / step, 2 / step**2]])
        if observed_count == 1:
            covariance[1, 1] += _UNKNOWN_VELOCITY_DEVIATION**2
        for index in range(second_index + 1, history):
            state, covariance = (
                transition @ state,
                transition @ covariance @ transition.T + process_noise,
            )
            gain = covariance[:, 0] / (covariance[0, 0] + measurement_variance)
            state = state + np.outer(gain, identity[index] - state[0])
            covariance = covariance - np.outer(gain, covariance[0])
        for lead_step in range(window.horizon):
            state, covariance = (
                transition @ state,
                transition @ covariance @ transition.T + process_noise,
            )
            gains[observed_count - 1, lead_step], variances[observed_count - 1, lead_step] = (
                state[0],
                covariance[0, 0],
            )
    return gains, variances
