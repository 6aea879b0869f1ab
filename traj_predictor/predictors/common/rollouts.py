"""Base of `navmap` and `mod`, which roll out many particles per person over a map."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from traj_predictor.core.arrays import Array, Floats, Ints, Mask
from traj_predictor.core.grid import Grid
from traj_predictor.core.planar import to_xy
from traj_predictor.core.settings import Settings, setting
from traj_predictor.core.windows import Windows
from traj_predictor.models.encoding import compute_noise_offsets, encode_labels, get_noise
from traj_predictor.models.predictor import Predictor, Samples
from traj_predictor.runtime.backend import ComputeSettings
from traj_predictor.runtime.model_file import Model
from traj_predictor.site.maps.particles import Particles
from traj_predictor.site.walls import Walls

# Larger batches exceed the CPU cache.
_PARTICLES_PER_CPU_BATCH = 4000
_PARTICLES_PER_GPU_BATCH = 100_000
_WALL_CROSSING_WEIGHT = 1e-3


@dataclass(frozen=True)
class RolloutSettings(Settings):
    samples: int = setting(100, "Paths simulated per person.", minimum=1, maximum=1000)
    use_class: bool = setting(True, "Keep a map per label in addition to the all-class map.")
    tuning_rounds: int = setting(
        0,
        "Rounds of search for the motion settings with the lowest validation ADE.",
        minimum=0,
        maximum=20,
    )


class RolloutPredictor(Predictor):
    """Simulates `samples` paths per person, and down-weights those that cross a wall."""

    in_site_frame = True
    noise_size: ClassVar[int]
    """Standard normal values per particle and step."""

    def __init__(self, model: Model, compute: ComputeSettings) -> None:
        super().__init__(model, compute)
        self.labels = model.card.labels
        self._rollout_settings = RolloutSettings.from_known_keys(model.card.settings)
        self._walls: Walls | None = None

    @classmethod
    def is_tied_to_site(cls, settings: Mapping[str, object]) -> bool:  # noqa: ARG003
        return True

    def set_map(self, occupancy: Grid | None) -> None:
        self._walls = None if occupancy is None else Walls(occupancy)

    def predict(self, windows: Windows, modes: int) -> Samples:  # noqa: ARG002
        batch_size = self._get_batch_size(on_gpu=self.on_gpu)
        if len(windows) <= batch_size:
            return self._sample_paths(windows)
        batches = (slice(start, start + batch_size) for start in range(0, len(windows), batch_size))
        return Samples.concatenate([self._sample_paths(windows.take(batch)) for batch in batches])

    def get_layers(self, windows: Windows) -> Ints:
        return encode_labels(
            windows.labels, self.labels if self._rollout_settings.use_class else ()
        )

    @abstractmethod
    def _advance(self, particles: Particles, noise: Floats) -> Floats:
        """Advance `particles` one step with (noise_size, M) `noise`; return their step scores."""

    @abstractmethod
    def _compute_weights(self, scores: Floats) -> Floats:
        """Return unnormalised path weights for (N, S) mean step scores."""

    @abstractmethod
    def _is_off_map(self, windows: Windows) -> Mask:
        """Return the mask of people whose position the map does not cover."""

    @property
    def _noise_shape(self) -> tuple[int, int, int]:
        return self.card.window.horizon, self.noise_size, self._rollout_settings.samples

    def _get_batch_size(self, *, on_gpu: bool) -> int:
        particles = _PARTICLES_PER_GPU_BATCH if on_gpu else _PARTICLES_PER_CPU_BATCH
        return max(particles // self._rollout_settings.samples, 1)

    def _build_initial_states(self, windows: Windows) -> dict[str, Array]:
        return {
            "positions": windows.positions,
            "velocities": (windows.positions - windows.history[:, -2]) / windows.step,
            "layers": self.get_layers(windows),
            "noise_starts": compute_noise_offsets(windows),
        }

    def _run_rollouts(self, initial_states: Mapping[str, Array]) -> dict[str, Array]:
        """The CPU `Backend`: return (N, S, T, 2) `paths` and their (N, S) summed `scores`."""
        horizon, noise_size, sample_count = self._noise_shape
        particles = Particles.from_tracks(
            initial_states["positions"],
            initial_states["velocities"],
            initial_states["layers"],
            sample_count,
        )
        noise = get_noise(initial_states["noise_starts"], self._noise_shape).transpose(1, 2, 0, 3)
        trajectories = np.empty((len(particles.points), horizon), complex)
        scores = particles.simulate(
            self._advance, noise.reshape(horizon, noise_size, -1), trajectories
        )
        paths = to_xy(trajectories.reshape(-1, sample_count, horizon))
        return {"paths": paths, "scores": scores.reshape(-1, sample_count)}

    def _sample_paths(self, windows: Windows) -> Samples:
        rollouts = (self.placement or self._run_rollouts)(self._build_initial_states(windows))
        paths = rollouts["paths"]
        weights = self._compute_weights(rollouts["scores"].astype(float) / self.card.window.horizon)
        # Walls are in the site frame, so they cannot be applied without `to_site`.
        if self._walls is not None and windows.to_site is not None:
            weights[self._walls.find_crossings(windows.positions, paths)] *= _WALL_CROSSING_WEIGHT
        weights /= weights.sum(axis=1, keepdims=True)
        return Samples(paths, weights, declined=self._is_off_map(windows))
