"""The hybrid network: neighbour attention, a residual MLP and non-autoregressive path heads."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from traj_predictor.networks.layers.site import (
    ExampleEncoder,
    RayEncoder,
    make_zero_linear,
    pool_by_attention,
)
from traj_predictor.networks.network import Network, NetworkShape
from traj_predictor.predictors.hybrid.features import (
    encode_features,
    get_feature_constants,
    rotate_vectors,
)
from traj_predictor.site.memory import FEATURE_SHAPE

_NEIGHBOUR_INPUTS = 12
_NEIGHBOUR_WIDTH = 48
_POOLS = 2
_KNOTS = 3
_FOURIER_FEATURES = 48


class HybridNetwork(Network):
    """Each mode count in `head_sets` has its own heads: best-of-20 heads are poor top-1 paths."""

    cumulative: Tensor
    knot_weights: Tensor
    log_steps: Tensor

    def __init__(
        self,
        shape: NetworkShape,
        *,
        width: int,
        blocks: int,
        head_sets: tuple[str, ...],
        position: bool,
        dropout: float,
        floor_plan: bool = False,
        lookahead_rays: bool = False,
        site_examples: bool = False,
        obstacle_features: bool = False,
        extra_steps: int = 0,
        **_: Any,
    ) -> None:
        """The defaults are those of a card from release 0.1.0, which lacks these settings."""
        super().__init__()
        history, horizon = shape.window.history, shape.window.horizon
        self.heads = sum(map(int, head_sets))
        ego_input_size = 5 * history - 6 + 2 * math.prod(FEATURE_SHAPE)
        self.neighbours = _NeighbourPool(obstacle_features)
        # `place` is the pose encoder's name in stored weights.
        self.place = _PoseEncoder(width) if position else None
        self.entry = nn.Linear(ego_input_size + _POOLS * _NEIGHBOUR_WIDTH, width)
        self.labels = nn.Embedding(shape.labels + 1, width)
        self.actions = nn.Embedding(shape.actions + 1, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width),
                nn.Linear(width, width),
                nn.GELU(),
                nn.Dropout(dropout),
                nn.Linear(width, width),
            )
            for _ in range(blocks)
        )
        self.norm = nn.LayerNorm(width)
        self.steps = nn.Linear(width, self.heads * horizon * 2)
        self.spreads = nn.Linear(width, self.heads * _KNOTS * 2)
        self.scores = nn.Linear(width, self.heads)
        self._step, self._motion_size = shape.window.step, 2 * (history - 1)
        self.rays = RayEncoder(width) if floor_plan else None
        self.lookahead_rays = RayEncoder(width) if floor_plan and lookahead_rays else None
        self.examples = (
            ExampleEncoder(width, self._motion_size + 1, horizon * self._step)
            if site_examples
            else None
        )
        self.extension = (
            _Extension(width, self.heads, horizon, extra_steps) if extra_steps else None
        )
        self.constants = nn.Module()
        for name, values in get_feature_constants(history).items():
            self.constants.register_buffer(name, torch.tensor(values), persistent=False)
        for layer in (self.labels, self.actions, self.spreads, self.scores):
            nn.init.zeros_(layer.weight)
        with torch.no_grad():
            self.steps.weight *= 0.2
            self.steps.bias.copy_(
                (0.3 * torch.randn(self.heads, 1, 2)).expand(-1, horizon, -1).ravel()
            )

        log_steps = torch.arange(1, horizon + 1).log()
        knot_coordinates = log_steps / max(math.log(horizon), 1) * (_KNOTS - 1)
        interpolation_weights = (
            1 - (knot_coordinates - torch.arange(_KNOTS)[:, None]).abs()
        ).clamp(min=0)
        both_axes = torch.eye(2)
        cumulative = torch.ones(horizon, horizon).triu()
        self.register_buffer("cumulative", torch.kron(cumulative, both_axes), persistent=False)
        self.register_buffer(
            "knot_weights", torch.kron(interpolation_weights, both_axes), persistent=False
        )
        self.register_buffer("log_steps", log_steps.repeat_interleave(2), persistent=False)

    def forward(
        self,
        history: Tensor,
        observed_step_count: Tensor,
        neighbours: Tensor,
        neighbour_mask: Tensor,
        labels: Tensor,
        actions: Tensor,
        counts: Tensor,
        position: Tensor | None = None,
        has_position: Tensor | None = None,
        robot_mask: Tensor | None = None,
        example_vectors: Tensor | None = None,
        example_flags: Tensor | None = None,
        rays: Tensor | None = None,
        lookahead_rays: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """From the arrays of `AgentInputs`.

        Returns:
            (N, heads, T * 2) `paths` and `variances` in the local frame, (N, heads) `scores`, and
            (N, 2) `frames`: the local x axis in metres. With `extra_steps`, also `extra_paths` and
            `extra_variances`, which continue the first two.
        """
        inputs = {
            "history": history,
            "observed_step_count": observed_step_count,
            "neighbours": neighbours,
            "neighbour_mask": neighbour_mask,
            "counts": counts,
        }
        if position is not None and has_position is not None:
            inputs |= {"position": position, "has_position": has_position}
        features = encode_features(inputs, dict(self.constants.named_buffers()), self._step)
        own, rotation, scale = features["own"], features["rotation"], features["scale"]
        speed = scale / self._step
        local_neighbours = None if robot_mask is None else rotate_vectors(neighbours, rotation)
        pooled = self.neighbours(features["others"], neighbour_mask, local_neighbours, robot_mask)
        state = self.entry(torch.cat([own, pooled], dim=1))
        state = state + self.labels(labels) + self.actions(actions)
        if self.place is not None:
            state = state + self.place(features["pose"])
        if self.rays is not None:
            state = state + self.rays(rays, features["heading"], speed)
        if self.lookahead_rays is not None:
            state = state + self.lookahead_rays(lookahead_rays, features["heading"], speed)
        if self.examples is not None:
            motion = torch.cat([own[:, : self._motion_size], speed], dim=1)
            vectors = rotate_vectors(example_vectors, rotation)
            state = state + self.examples(vectors, example_flags, motion, own[:, :2] * speed, speed)
        for block in self.blocks:
            state = state + block(state)
        state = self.norm(state)

        changes = self.steps(state).unflatten(1, (self.heads, -1)) @ (0.5 * self.cumulative)
        elapsed_steps = self.cumulative.view(-1, 2, len(self.cumulative)).sum(0)
        knots = self.spreads(state).unflatten(1, (self.heads, -1)).clamp(-10, 10)
        outputs = {
            "paths": changes + (own[:, :2] @ elapsed_steps)[:, None],
            "variances": (knots @ self.knot_weights + (2 * self.log_steps - 4)).exp(),
            "scores": self.scores(state),
            "frames": features["heading"] * scale,
        }
        if self.extension is not None:
            outputs |= self.extension(state, outputs["paths"], outputs["variances"])
        return outputs


class _Extension(nn.Module):
    """Continues each path past the horizon, with a velocity that is linear between a few knots."""

    path_weights: Tensor
    variance_weights: Tensor

    def __init__(self, width: int, heads: int, horizon: int, steps: int) -> None:
        super().__init__()
        self.knots = make_zero_linear(width, heads * (_KNOTS + 1) * 2)
        self._horizon = horizon
        counts = torch.arange(1.0, steps + 1)
        knots = torch.arange(1, _KNOTS + 1)[:, None]
        changes = (1 - (counts / steps * _KNOTS - knots).abs()).clamp(min=0).cumsum(1)
        # The rows weigh the last position, the last step, and the changes of that step.
        path_weights = torch.cat([torch.ones(1, steps), counts[None], 0.5 * changes])
        # The rows weigh the last log variance, and the exponent of time in its growth.
        growth = torch.stack([torch.ones(steps), (1 + counts / horizon).log()])
        for name, weights in (("path_weights", path_weights), ("variance_weights", growth)):
            self.register_buffer(name, torch.kron(weights, torch.eye(2)), persistent=False)

    def forward(self, state: Tensor, paths: Tensor, variances: Tensor) -> dict[str, Tensor]:
        knots = self.knots(state).unflatten(1, (paths.shape[1], -1))
        # Detached, so that the far future costs the near future no accuracy.
        last = paths[..., -2:].detach()
        step = last - paths[..., -4:-2].detach() if self._horizon > 1 else last
        log_variances = torch.cat(
            [variances[..., -2:].detach().log(), knots[..., :2].clamp(-2, 3) + 2], dim=2
        )
        return {
            "extra_paths": torch.cat([last, step, knots[..., 2:]], dim=2) @ self.path_weights,
            "extra_variances": (log_variances @ self.variance_weights).exp(),
        }


class _NeighbourPool(nn.Module):
    def __init__(self, obstacle_features: bool) -> None:
        super().__init__()
        self.encode = nn.Sequential(
            nn.Linear(_NEIGHBOUR_INPUTS, _NEIGHBOUR_WIDTH),
            nn.ReLU(),
            nn.Linear(_NEIGHBOUR_WIDTH, _NEIGHBOUR_WIDTH),
            nn.ReLU(),
        )
        self.attend = nn.Linear(_NEIGHBOUR_WIDTH, _POOLS)
        self.obstacles = make_zero_linear(6, _NEIGHBOUR_WIDTH) if obstacle_features else None

    def forward(
        self, others: Tensor, present: Tensor, neighbours: Tensor, robot_mask: Tensor
    ) -> Tensor:
        """`neighbours` and `robot_mask` are read only with `obstacle_features`."""
        encoded = self.encode[0](others)
        if self.obstacles is not None:
            ahead, aside = neighbours[:, :, 0].unbind(2)
            is_standing = (-100 * neighbours[:, :, 2].square().sum(2)).exp()
            is_in_path = (-1.5 * aside.square()).exp() * (3 * ahead).sigmoid()
            side = (3 * aside).tanh() * is_in_path
            parts = [robot_mask, is_standing, is_in_path, side, 0.3 * ahead, aside.tanh()]
            encoded = encoded + self.obstacles(2 * torch.stack(parts, dim=2))
        encoded = self.encode[2](encoded.relu()).relu()
        return pool_by_attention(self.attend(encoded), present, encoded)


class _PoseEncoder(nn.Module):
    """Random Fourier features of position and heading, for a model tied to one site."""

    waves: Tensor
    """(4, _FOURIER_FEATURES) frequencies."""

    def __init__(self, width: int) -> None:
        super().__init__()
        waves = torch.randn(4, _FOURIER_FEATURES)
        waves[:2] *= torch.logspace(-1, 0.2, _FOURIER_FEATURES)
        waves[2:] *= 0.5
        self.register_buffer("waves", waves)
        self.mix = nn.Linear(2 * _FOURIER_FEATURES + 3, width)
        # Zero initialisation lets a site-independent model be fine-tuned with a position input.
        nn.init.zeros_(self.mix.weight)
        nn.init.zeros_(self.mix.bias)

    def forward(self, pose: Tensor) -> Tensor:
        """`pose` is (N, 5): x, y, the cosine and sine of the heading, and a validity flag."""
        # Avoids matmul, whose reduced precision in training is too coarse for positions.
        phases = (pose[:, :4, None] * self.waves).sum(1)
        code: Tensor = self.mix(torch.cat([phases.sin(), phases.cos(), pose[:, 2:]], dim=1))
        return code * pose[:, 4:]
