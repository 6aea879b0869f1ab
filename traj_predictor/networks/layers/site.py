"""Encoders of the floor plan and of retrieved examples. Any network can add them to its state."""

import math

import torch
from torch import Tensor, nn

from traj_predictor.site.examples import EXAMPLE_COUNT, FORWARD_COUNT, HORIZON_FRACTIONS
from traj_predictor.site.rays import RAY_COUNT, RAY_RANGE

_LOCAL_RAY_COUNT = 44
_RAY_WIDTH = 128
_EXAMPLE_WIDTH = 48
_EXAMPLE_POOLS = 4


class RayEncoder(nn.Module):
    """Resamples rays around the heading, most densely ahead, and encodes their lengths."""

    offsets: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        turns = torch.linspace(-1, 1, _LOCAL_RAY_COUNT + 1)[:-1]
        offsets = (0.7 * turns + 0.3 * turns**3) * (RAY_COUNT / 2)
        self.register_buffer("offsets", offsets + RAY_COUNT, persistent=False)
        self.encode = nn.Sequential(nn.Linear(3 * _LOCAL_RAY_COUNT + 1, _RAY_WIDTH), nn.GELU())
        self.output = make_zero_linear(_RAY_WIDTH, width)

    def forward(self, rays: Tensor, heading: Tensor, speed: Tensor) -> Tensor:
        """From (N, RAY_COUNT) metres, an (N, 2) unit `heading` and (N, 1) `speed` in m/s."""
        angle = torch.atan2(heading[:, 1:], heading[:, :1])
        positions = angle * (RAY_COUNT / (2 * math.pi)) + self.offsets
        lower = positions.floor()
        indices = lower.long()
        before, after = (rays.gather(1, (indices + shift) % RAY_COUNT) for shift in (0, 1))
        lengths = before + (positions - lower) * (after - before)
        # Every code is 0 on open ground.
        proximity = 1 - lengths / RAY_RANGE
        codes = [2 * (-lengths).exp(), proximity, 2 * proximity * (-0.3 * lengths / speed).exp()]
        state: Tensor = self.output(self.encode(torch.cat([*codes, speed], dim=1)))
        return state


class ExampleEncoder(nn.Module):
    """Attention over retrieved examples, conditioned on the person's own motion."""

    seconds: Tensor
    horizon_indices: Tensor
    is_reversed: Tensor

    def __init__(self, width: int, motion_size: int, horizon_seconds: float) -> None:
        super().__init__()
        seconds = torch.tensor(HORIZON_FRACTIONS * horizon_seconds, dtype=torch.float32)
        is_reversed = (torch.arange(EXAMPLE_COUNT) >= FORWARD_COUNT).float()
        self.register_buffer("seconds", seconds[:, None], persistent=False)
        self.register_buffer("horizon_indices", torch.arange(len(seconds)) * 1.0, persistent=False)
        self.register_buffer("is_reversed", is_reversed[:, None], persistent=False)
        self.entry = nn.Linear(3 * len(seconds) + 7, _EXAMPLE_WIDTH)
        self.query = nn.Linear(motion_size, _EXAMPLE_WIDTH)
        self.direction = nn.Parameter(torch.zeros(_EXAMPLE_WIDTH))
        self.hidden = nn.Linear(_EXAMPLE_WIDTH, _EXAMPLE_WIDTH)
        self.attend = nn.Linear(_EXAMPLE_WIDTH, _EXAMPLE_POOLS)
        self.output = make_zero_linear(_EXAMPLE_POOLS * (_EXAMPLE_WIDTH + 2 * len(seconds)), width)

    def forward(
        self, vectors: Tensor, flags: Tensor, motion: Tensor, velocity: Tensor, speed: Tensor
    ) -> Tensor:
        """From the fields of `Examples` along the person's axes, and (N, 2) `velocity` in m/s."""
        is_known = (flags[..., :1] - self.horizon_indices).clamp(0, 1)
        offsets, difference = vectors[:, :, 0], vectors[:, :, 1] - velocity[:, None]
        # How each example departed from its own constant velocity, in units of the person's speed.
        departures = vectors[:, :, 2:] / self.seconds - vectors[:, :, 1:2]
        departures = (departures * (2 * is_known / speed[..., None])[..., None]).flatten(2)
        departures = departures.clamp(-6, 6)
        squares = [vector.square().sum(2, keepdim=True) for vector in (offsets, difference)]
        parts = [0.7 * offsets, 1.5 * difference, departures, is_known, flags[..., 1:]]
        parts += [(-squares[0]).exp(), (-4 * squares[1]).exp()]
        context = self.query(motion)[:, None] + self.is_reversed * self.direction
        encoded = self.hidden((self.entry(torch.cat(parts, dim=2)) + context).relu()).relu()
        values = torch.cat([encoded, departures], dim=2)
        state: Tensor = self.output(
            pool_by_attention(self.attend(encoded), is_known[..., 0], values)
        )
        return state


def pool_by_attention(logits: Tensor, mask: Tensor, values: Tensor) -> Tensor:
    """Return (N, P * D) from (N, K, P) `logits`, an (N, K) `mask` and (N, K, D) `values`."""
    weights = logits.clamp(max=20).exp().transpose(1, 2) * mask[:, None]
    # The 1 is the weight of attending to nothing.
    return ((weights / (1 + weights.sum(2, keepdim=True))) @ values).flatten(1)


def make_zero_linear(input_size: int, output_size: int) -> nn.Linear:
    """Return a layer that starts at zero, so that fine-tuning can add it to a trained network."""
    layer = nn.Linear(input_size, output_size)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
