"""The Dynamic Bayesian Network that propagates particles over a navigation map."""

from dataclasses import dataclass

import numpy as np

from traj_predictor.core.arrays import Floats, Ints, Mask
from traj_predictor.core.planar import to_xy
from traj_predictor.core.settings import setting
from traj_predictor.site.maps.navigation import (
    MOVES,
    STARTS,
    STOPS,
    VISITS,
    WAITS,
    NavigationMap,
    PatchSettings,
    compute_routing_scores,
)
from traj_predictor.site.maps.numpy_or_torch import (
    clamp_min,
    compute_row_offsets,
    get_array_module,
    take_rows,
)
from traj_predictor.site.maps.particles import TWO_PI, Particles, to_uniform, wrap_angles

NOISE_SIZE = 4
"""Standard normal values per particle and step."""

_HEADING_STEPS = 256
# At this move count, a direction's speed distribution gets half of its full weight.
_HALF_WEIGHT_MOVES = 2.0
# Stop and start priors for a patch without counts, as pseudo-counts over two steps.
_PRIOR_STOPS, _PRIOR_STARTS, _PRIOR_STEPS = 0.02, 0.2, 2.0


@dataclass(frozen=True)
class DbnSettings(PatchSettings):
    persistence: float = setting(
        4.0, "Log-weight penalty per radian from the current heading.", minimum=0, maximum=12
    )
    turn_gain: float = setting(
        0.4, "Fraction of the turn to the sampled direction made per step.", minimum=0, maximum=1
    )
    speed_gain: float = setting(
        0.2, "Fraction of the change to the sampled speed made per step.", minimum=0, maximum=1
    )
    stop_gain: float = setting(
        1.0, "Factor on the estimated stop probability.", minimum=0, maximum=10
    )
    routing: float = setting(
        1.0,
        "How much a high routing score flattens the direction distribution.",
        minimum=0,
        maximum=2,
    )
    prior: float = setting(0.1, "Pseudo-count added to every direction.", minimum=1e-3, maximum=1e3)
    pooling: float = setting(
        0.05, "Weight of the all-classes counts added to each class.", minimum=0, maximum=100
    )
    position_noise: float = setting(
        0.02, "Position noise per step, in metres.", minimum=0, maximum=10
    )


class Dbn:
    """Samples each particle's next velocity from its current patch and moves the particle.

    The GPU runs the same code on tensors, so it uses only operations common to NumPy and torch.
    """

    def __init__(self, navigation: NavigationMap, settings: DbnSettings) -> None:
        self.navigation = navigation
        self.settings = settings
        bins = settings.directions
        headings = np.arange(_HEADING_STEPS) * TWO_PI / _HEADING_STEPS
        angular_distances = np.abs(wrap_angles(headings[:, None] - np.arange(bins) * TWO_PI / bins))
        # The last row is for stationary particles, which have no heading.
        self._angular_distances = np.vstack([angular_distances, np.zeros(bins)]).astype(np.float32)
        self._cumulative = np.tri(bins, dtype=np.float32)

    def advance(
        self, particles: Particles, noise: Floats, goal_bias: Floats | None = None
    ) -> Floats:
        """Advance one step with (NOISE_SIZE, M) `noise`. Return the start patches' visit counts.

        `goal_bias` is (M, directions) log-weights, as returned by `compute_goal_bias`.
        """
        xp, settings, sums = get_array_module(noise), self.settings, self._lookup_sums(particles)
        standing = particles.speeds < settings.stop_speed
        heading_indices = xp.where(standing, _HEADING_STEPS, _quantize_headings(particles.headings))

        weights = xp.log(sums[:, self.navigation.directions] + settings.prior)
        weights -= settings.persistence * take_rows(self._angular_distances, heading_indices)
        if goal_bias is not None:
            weights += goal_bias
        weights *= (2 - settings.routing * compute_routing_scores(sums))[:, None]
        cumulative = self._cumulative @ xp.exp(weights, out=weights).T
        bin_draw, stop_draw, within_bin = to_uniform(noise[:3])
        bin_indices = (cumulative[:-1] < bin_draw * cumulative[-1]).sum(axis=0)

        within_bin -= 0.5
        sampled_headings = (xp.asarray(bin_indices, dtype=xp.float32) + within_bin) * (
            TWO_PI / settings.directions
        )
        turns = wrap_angles(sampled_headings - particles.headings)
        particles.headings += xp.where(standing, turns, settings.turn_gain * turns)
        speeds = clamp_min(
            self._sample_speeds(sums, bin_indices, particles, noise[1]), settings.stop_speed
        )
        particles.speeds = speeds * (stop_draw >= self._compute_stop_probabilities(sums, standing))
        particles.move(self.navigation.step, settings.position_noise * noise[2:])
        return sums[:, VISITS]

    def compute_goal_bias(self, bearings: Floats, strength: float) -> Floats:
        """Return direction log-weights for goals at the (M,) `bearings`."""
        return -strength * self._angular_distances.take(_quantize_headings(bearings), axis=0)

    def _lookup_sums(self, particles: Particles) -> Floats:
        return self.navigation.get_sums(
            to_xy(particles.points), particles.layers, self.settings.pooling
        )

    def _sample_speeds(
        self, sums: Floats, bin_indices: Ints, particles: Particles, noise: Floats
    ) -> Floats:
        """Blend towards a speed sampled from the direction's moment-matched Gamma distribution."""
        navigation = self.navigation
        indices = compute_row_offsets(sums) + bin_indices
        moves = sums.take(indices + navigation.directions.start)
        mean = sums.take(indices + navigation.speeds.start) / (moves + 1e-6)
        square = sums.take(indices + navigation.squared_speeds.start) / (moves + 1e-6)
        # Wilson-Hilferty approximation: the cube root of a Gamma variable is nearly normal.
        variance = clamp_min(square / (mean * mean + 1e-6) - 1, 0) / 9
        root = clamp_min(1 - variance + noise * get_array_module(noise).sqrt(variance), 0)
        gain = self.settings.speed_gain * moves / (moves + _HALF_WEIGHT_MOVES)
        speeds: Floats = particles.speeds + gain * (mean * root * root * root - particles.speeds)
        return speeds

    def _compute_stop_probabilities(self, sums: Floats, standing: Mask) -> Floats:
        """Stops and waits are counted separately, so one long wait does not stop all traffic."""
        stops, starts = sums[:, STOPS], sums[:, STARTS]
        stopping = (stops + _PRIOR_STOPS) / (stops + sums[:, MOVES] + _PRIOR_STEPS)
        starting = (starts + _PRIOR_STARTS) / (starts + sums[:, WAITS] + _PRIOR_STEPS)
        stopping *= self.settings.stop_gain
        probabilities: Floats = get_array_module(sums).where(standing, 1 - starting, stopping)
        return probabilities


def _quantize_headings(headings: Floats) -> Ints:
    xp = get_array_module(headings)
    steps: Ints = xp.asarray((headings * (_HEADING_STEPS / TWO_PI)).round(), dtype=xp.int64)
    return steps & (_HEADING_STEPS - 1)
