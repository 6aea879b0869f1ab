"""Prediction from maps of dynamics, plain or conditioned on class (de Almeida et al., 2024)."""

import math
from dataclasses import dataclass

import numpy as np

from traj_predictor.core.arrays import Floats, Ints, Mask
from traj_predictor.core.errors import InputError
from traj_predictor.core.planar import to_xy
from traj_predictor.core.settings import setting
from traj_predictor.core.windows import Windows
from traj_predictor.predictors.common.rollouts import RolloutPredictor, RolloutSettings
from traj_predictor.runtime.backend import ComputeSettings
from traj_predictor.runtime.model_file import Model
from traj_predictor.site.counts import CellCounts
from traj_predictor.site.maps import dynamics
from traj_predictor.site.maps.particles import TWO_PI, Particles, to_uniform, wrap_angles

PREFIX = "mixtures."

_OFF_MAP_SCORE = math.log(1e-5)
_NO_MIXTURE = np.array([1, 0, 0, 1, 0, 1], np.float32)[:, None, None]


@dataclass(frozen=True)
class ModSettings(RolloutSettings):
    cell: float = setting(0.4, "Cell size in metres.", minimum=0.05, maximum=50)
    components: int = setting(6, "Gaussian components per cell.", minimum=1, maximum=12)
    choice: str = setting(
        "nearest",
        "Component selection per step: nearest to the velocity, or sampled by weight.",
        choices=("nearest", "weight"),
    )
    stop_speed: float = setting(
        0.25, "Speed in m/s below which a particle decelerates to rest.", minimum=0, maximum=10
    )
    turn_beta: float = setting(
        2.0,
        "Decay rate of a sampled heading's gain with its squared difference.",
        minimum=0,
        maximum=100,
    )
    speed_beta: float = setting(
        0.05,
        "Decay rate of a sampled speed's gain with its squared difference.",
        minimum=0,
        maximum=100,
    )
    turn_gain: float = setting(0.4, "Maximum gain of a sampled heading.", minimum=0, maximum=1)
    speed_gain: float = setting(0.4, "Maximum gain of a sampled speed.", minimum=0, maximum=1)
    sharpness: float = setting(
        0.4, "Exponent of a path's mean density in its weight.", minimum=0, maximum=20
    )
    popularity: float = setting(
        4.0, "Exponent of the mean traffic along a path in its weight.", minimum=0, maximum=20
    )


class MapOfDynamics(RolloutPredictor):
    settings_type = ModSettings
    trainer = "traj_predictor.predictors.mod.training:train"
    noise_size = 2

    def __init__(self, model: Model, compute: ComputeSettings) -> None:
        super().__init__(model, compute)
        self._settings = settings = ModSettings.from_mapping(model.card.settings)
        self._mixtures = CellCounts(settings.cell, dynamics.PARAMETER_COUNT * settings.components)
        self._mixtures.add_arrays(model.weights, PREFIX)
        stored = self._mixtures.sums.reshape(-1, dynamics.PARAMETER_COUNT, settings.components)
        if (stored[:, [dynamics.HEADING_DEVIATION, dynamics.SPEED_DEVIATION]] <= 0).any():
            raise InputError(f"{PREFIX}sums must have positive heading and speed deviations")

    def _advance(self, particles: Particles, noise: Floats) -> Floats:
        settings = self._settings
        mixtures, mapped = self._lookup_mixtures(to_xy(particles.points), particles.layers)
        count = len(mapped)
        flat_indices = self._select_components(
            mixtures, particles, to_uniform(noise[0])
        ) * count + np.arange(count)
        components = mixtures.reshape(dynamics.PARAMETER_COUNT, -1).take(flat_indices, axis=1)
        _, heading, speed, heading_deviation, slope, speed_deviation = components

        heading_noise = heading_deviation * noise[0]
        turns = wrap_angles(heading + heading_noise - particles.headings)
        speed_changes = (
            np.abs(speed + slope * heading_noise + speed_deviation * noise[1]) - particles.speeds
        )
        gain = np.exp(-settings.turn_beta * turns * turns) * mapped * settings.turn_gain
        particles.headings += np.arctan2(gain * np.sin(turns), gain * np.cos(turns) + 1 - gain)
        gain = (
            np.exp(-settings.speed_beta * speed_changes * speed_changes)
            * mapped
            * settings.speed_gain
        )
        # No component models stationary people, so they would drift without this damping.
        stopping = particles.speeds < settings.stop_speed
        particles.speeds += np.where(stopping, -0.5 * particles.speeds, gain * speed_changes)
        particles.move(self.card.window.step)

        areas = TWO_PI * heading_deviation * speed_deviation
        densities = np.where(mapped, -0.5 * (noise**2).sum(axis=0) - np.log(areas), _OFF_MAP_SCORE)
        traffic = (mixtures[dynamics.WEIGHT] * mixtures[dynamics.SPEED]).sum(axis=0)
        scores: Floats = settings.sharpness * densities + settings.popularity * np.log1p(traffic)
        return scores

    def _compute_weights(self, scores: Floats) -> Floats:
        weights: Floats = np.exp(scores - scores.max(axis=1, keepdims=True))
        return weights

    def _is_off_map(self, windows: Windows) -> Mask:
        return ~self._lookup_mixtures(windows.positions, None)[1]

    def _lookup_mixtures(self, points: Floats, layers: Ints | None) -> tuple[Floats, Mask]:
        """Return (PARAMETERS, components, M) mixtures and the mask of mapped points.

        A cell with no mixture for the class falls back to the all-class layer.
        """
        cells = self._mixtures.compute_keys(points)
        rows = self._mixtures.get_sums(cells if layers is None else cells + layers)
        deviation = dynamics.HEADING_DEVIATION * self._settings.components
        if layers is not None:
            missing = np.flatnonzero(rows[:, deviation] == 0)
            rows[missing] = self._mixtures.get_sums(cells[missing])
        mapped = rows[:, deviation] > 0
        mixtures = np.ascontiguousarray(rows.T).reshape(dynamics.PARAMETER_COUNT, -1, len(rows))
        mixtures[..., ~mapped] = _NO_MIXTURE
        return mixtures, mapped

    def _select_components(
        self, mixtures: Floats, particles: Particles, uniform_noise: Floats
    ) -> Ints:
        if self._settings.choice == "nearest":
            distances = dynamics.compute_squared_distances(
                mixtures, particles.headings, particles.speeds
            )
            nearest: Ints = distances.argmin(axis=0)
            return nearest
        cumulative = np.tri(self._settings.components, dtype=np.float32) @ mixtures[dynamics.WEIGHT]
        sampled: Ints = (cumulative[:-1] < uniform_noise * cumulative[-1]).sum(axis=0)
        return sampled
