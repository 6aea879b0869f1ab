"""Conversion of observed offsets to network states, and of network outputs to offsets."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from traj_predictor.core.windows import WindowSettings
from traj_predictor.networks.layers.basic import Standardiser

Inputs = Mapping[str, Tensor]

_VELOCITY_AVERAGING_SECONDS = 0.4


class Motion(NamedTuple):
    """The observed motion of N people in the model frame."""

    states: Tensor
    """(N, H, F) standardised features."""
    velocities: Tensor
    """(N, H - 1, 2) in m/s."""
    current_velocity: Tensor
    """(N, 1, 2) in m/s."""
    heading: Tensor
    """(N, 1, 2) unit vector along the model frame's x axis, in the input frame."""


def compute_differences(sequence: Tensor) -> Tensor:
    """Return first differences along the second-to-last axis."""
    return sequence[..., 1:, :] - sequence[..., :-1, :]


def count_velocity_steps(window: WindowSettings) -> int:
    """Return the number of steps averaged for the current velocity; one short step is too noisy."""
    return min(max(round(_VELOCITY_AVERAGING_SECONDS / window.step), 1), window.history - 1)


def compute_norms(vectors: Tensor) -> Tensor:
    """Return norms along the last axis. An epsilon keeps them positive and differentiable."""
    return (vectors.square().sum(dim=-1) + 1e-14).sqrt()


def normalize_vectors(vectors: Tensor) -> Tensor:
    """Return (..., 2) unit vectors. A zero vector maps to the x axis."""
    biased = torch.cat([vectors[..., :1] + 1e-4, vectors[..., 1:]], dim=-1)
    return biased / compute_norms(biased)[..., None]


def rotate_vectors(vectors: Tensor, heading: Tensor, *, inverse: bool = False) -> Tensor:
    """Rotate `vectors` into the frame whose x axis is `heading`, or out of it if `inverse`."""
    # Avoids matmul, whose reduced precision in training keeps only three digits.
    x, y = vectors[..., :1], vectors[..., 1:]
    perpendicular = torch.cat([-y, x] if inverse else [y, -x], dim=-1)
    return vectors * heading[..., :1] + perpendicular * heading[..., 1:]


class MotionCodec(nn.Module):
    """Encodes velocity, and optionally position and head orientation, as network states.

    Networks predict the residual from the current velocity. An untrained network is therefore close
    to constant velocity, and speeds outside the training range extrapolate.
    """

    centre: Tensor
    departure: Tensor
    """(T, 1) RMS velocity residual per future step, which scales the network outputs."""

    def __init__(
        self,
        window: WindowSettings,
        *,
        frame: str,
        position: bool,
        head_orientation: bool,
        **_: Any,
    ) -> None:
        super().__init__()
        self.step = window.step
        self._is_heading_aligned = frame == "heading"
        self._uses_position = position
        self._uses_gaze = head_orientation
        self._recent_step_count = count_velocity_steps(window)
        self._heading_start_step = max(window.history - 1 - 2 * self._recent_step_count, 0)
        self.features = 2 + 2 * position + 4 * self._is_heading_aligned + 2 * head_orientation
        self.standardise = Standardiser(window.history, self.features)
        # float64, because the site frame may be UTM.
        self.register_buffer("centre", torch.zeros(2, dtype=torch.float64))
        self.register_buffer("departure", torch.ones(window.horizon, 1))

    def fit(self, examples: Inputs) -> None:
        """Fit the normalisation statistics to training inputs and their `future` offsets."""
        if self._uses_position:
            self.centre.copy_(examples["position"].mean(dim=0))
        motion = self._compute_raw_motion(examples)
        self.standardise.fit(motion.states)
        residuals = self.differentiate_offsets(motion, examples["future"]) - motion.current_velocity
        self.departure.copy_(residuals.square().mean(dim=(0, 2)).sqrt().clamp(min=0.02)[:, None])

    def encode(self, inputs: Inputs) -> Motion:
        motion = self._compute_raw_motion(inputs)
        return motion._replace(states=self.standardise(motion.states))

    def decode_velocities(self, motion: Motion, outputs: Tensor) -> Tensor:
        """Convert (N, S, T, 2) network outputs to velocities in the model frame."""
        return motion.current_velocity[:, None] + outputs * self.departure

    def integrate_velocities(self, motion: Motion, velocities: Tensor) -> Tensor:
        """Convert (N, S, T, 2) velocities to input-frame offsets from the current position."""
        return rotate_vectors(
            velocities.cumsum(dim=2), motion.heading[:, None] * self.step, inverse=True
        )

    def differentiate_offsets(self, motion: Motion, offsets: Tensor) -> Tensor:
        """Invert `integrate_velocities` for one (N, T, 2) path per person."""
        return rotate_vectors(
            compute_differences(functional.pad(offsets, (0, 0, 1, 0))), motion.heading / self.step
        )

    def _compute_raw_motion(self, inputs: Inputs) -> Motion:
        history = inputs["history"]
        recent_displacement = -history[:, self._heading_start_step, None]
        heading = normalize_vectors(
            recent_displacement
            if self._is_heading_aligned
            else torch.zeros_like(recent_displacement)
        )
        velocities = rotate_vectors(compute_differences(history), heading / self.step)
        channels = [functional.pad(velocities, (0, 0, 1, 0))]
        if self._uses_position:
            channels.append(history + (inputs["position"] - self.centre).float()[:, None])
        if self._is_heading_aligned:
            # Rotation discards the absolute heading, which a model with a position input needs.
            channels.append(
                heading.expand_as(history)
                if self._uses_position
                else rotate_vectors(history, heading)
            )
            # Softsign, because raw accelerations reveal the tracker's noise level.
            accelerations = compute_differences(velocities) * 10
            channels.append(functional.pad(accelerations / (1 + accelerations.abs()), (0, 0, 2, 0)))
        if self._uses_gaze:
            channels.append(rotate_vectors(inputs["gaze"], heading))
        current_velocity = velocities[:, -self._recent_step_count :].mean(dim=1, keepdim=True)
        return Motion(torch.cat(channels, dim=2), velocities, current_velocity, heading)
