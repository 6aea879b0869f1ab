"""Particle state for simulation on navigation maps and maps of dynamics."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from traj_predictor.core.arrays import Floats, Ints, Mask
from traj_predictor.core.planar import Points, to_complex
from traj_predictor.site.maps.numpy_or_torch import get_array_module

TWO_PI = 2 * math.pi


@dataclass(slots=True)
class Particles:
    """M particles. Positions are double precision for UTM; the rest is single precision for speed.

    On a GPU the arrays are tensors, so the methods use only operations common to NumPy and torch.
    """

    points: Points
    headings: Floats
    speeds: Floats
    layers: Ints | None
    """Each particle's class layer, or None if no class is known."""

    @classmethod
    def from_tracks(
        cls, positions: Floats, velocities: Floats, layers: Ints, count: int
    ) -> "Particles":
        """Create `count` consecutive particles for each of N tracks."""
        motion = to_complex(velocities).astype(np.complex64).repeat(count)
        classes = layers.repeat(count) if layers.any() else None
        return cls(to_complex(positions).repeat(count), np.angle(motion), np.abs(motion), classes)

    def take(self, rows: Mask) -> "Particles":
        layers = None if self.layers is None else self.layers[rows]
        return Particles(self.points[rows], self.headings[rows], self.speeds[rows], layers)

    def move(self, seconds: float, jitter: Floats | tuple[float, float] = (0.0, 0.0)) -> None:
        xp, metres = get_array_module(self.points), seconds * self.speeds
        x, y = self.points.real, self.points.imag
        x += metres * xp.cos(self.headings) + jitter[0]
        y += metres * xp.sin(self.headings) + jitter[1]

    def simulate(
        self, advance: Callable[["Particles", Floats], Floats], noise: Floats, paths: Points
    ) -> Floats:
        """Fill (M, T) `paths` using (T, noise size, M) `noise`. Return the summed step scores."""
        scores: Floats = get_array_module(noise).zeros_like(self.speeds)
        for step, values in enumerate(noise):
            scores += advance(self, values)
            paths[:, step] = self.points
        return scores


def wrap_angles(angles: Floats) -> Floats:
    """Wrap `angles` to [-pi, pi]."""
    wrapped_angles: Floats = angles - TWO_PI * (angles * (1 / TWO_PI)).round()
    return wrapped_angles


def to_uniform(normal: Floats) -> Floats:
    """Derive nearly independent uniform values in [0, 1) from the low digits of `normal`."""
    scaled = abs(normal) * 256
    fractions: Floats = scaled - get_array_module(scaled).floor(scaled)
    return fractions
