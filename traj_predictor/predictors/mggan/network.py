"""MG-GAN's encoders, generators, Path Mode Network and discriminator."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from traj_predictor.networks.layers.basic import build_mlp
from traj_predictor.networks.layers.encoders import LstmEncoder
from traj_predictor.networks.layers.motion import Inputs, Motion, compute_norms, rotate_vectors
from traj_predictor.networks.layers.neighbours import gather_rows, mask_logits
from traj_predictor.networks.layers.recurrence import StepResult, Tensors, scan_steps
from traj_predictor.networks.network import NetworkShape
from traj_predictor.predictors.common.scene_network import SceneNetwork

_EMBEDDING_SIZE = 16
_CHANNELS = 8
_PATCH_FEATURE_SIZE = 16


class MgGanNetwork(SceneNetwork):
    def __init__(
        self,
        shape: NetworkShape,
        *,
        generators: int,
        width: int,
        generator_width: int,
        latent: int,
        position: bool,
        **settings: Any,
    ) -> None:
        super().__init__(shape.window, position=position)
        window = shape.window
        self.encoder = _Encoder(self.codec.features, width, reads_map=bool(settings["map"]))
        self.start = nn.Linear(self.encoder.size + latent, generator_width)
        self.generators = _Generators(generators, generator_width, width, window.horizon)
        self.path_modes = build_mlp([self.encoder.size, 32, 32, generators])

    def forecast(self, inputs: Inputs) -> dict[str, Tensor]:
        """Return (N, G, S, T, 2) `offsets` and (N, G) `scores` for (N, G, S, latent) `noise`."""
        motion, condition = self.encode(inputs)
        noise = inputs["noise"].transpose(0, 1)
        count, _, samples, _ = noise.shape
        conditions = condition[None, :, None].expand(count, -1, samples, -1)
        outputs = self.generate(conditions.flatten(1, 2), noise.flatten(1, 2), slice(None))
        outputs = torch.unflatten(outputs, 1, (-1, samples)).transpose(0, 1).flatten(1, 2)
        offsets = torch.unflatten(self.decode_offsets(motion, outputs), 1, (count, samples))
        return {"offsets": offsets, "scores": self.path_modes(condition)}

    def encode(self, inputs: Inputs) -> tuple[Motion, Tensor]:
        motion = self.codec.encode(inputs)
        return motion, self.encoder(motion, inputs)

    def generate(self, conditions: Tensor, noise: Tensor, generators: slice) -> Tensor:
        """Return (G, R, T, 2) outputs of the selected `generators`, for R conditions each."""
        social = conditions[..., : self.encoder.width]
        initial_state = self.start(torch.cat([conditions, noise], dim=2))
        outputs: Tensor = self.generators(initial_state, social, generators)
        return outputs

    def decode_offsets(self, motion: Motion, outputs: Tensor) -> Tensor:
        return self.codec.integrate_velocities(
            motion, self.codec.decode_velocities(motion, outputs)
        )


class Discriminator(nn.Module):
    """Training only. `judge` is the real/fake head and `classify` identifies the generator."""

    def __init__(self, network: MgGanNetwork, horizon: int, generators: int) -> None:
        super().__init__()
        width, reads_map = network.encoder.width, network.encoder.scene is not None
        self.encoder = _Encoder(network.codec.features, width, reads_map=reads_map)
        self.future = build_mlp([2 * horizon, 64, 32], nn.LeakyReLU)
        self.judge = build_mlp([self.encoder.size + 32, 96, 1], nn.LeakyReLU)
        self.classify = build_mlp([self.encoder.size + 32, 96, generators], nn.LeakyReLU)

    def forward(self, condition: Tensor, outputs: Tensor) -> Tensor:
        """Return the input of both heads, for (N, T, 2) futures in generator output units."""
        return torch.cat([condition, self.future(outputs.flatten(1))], dim=1)


class _Encoder(nn.Module):
    """Concatenates the social, motion and map-patch encodings, in that order."""

    def __init__(self, features: int, width: int, *, reads_map: bool) -> None:
        super().__init__()
        self.width, self.size = width, 2 * width + _PATCH_FEATURE_SIZE * reads_map
        self.motion = LstmEncoder(features, width)
        self.social = _SocialAttention(width)
        self.scene = _PatchEncoder() if reads_map else None

    def forward(self, motion: Motion, inputs: Inputs) -> Tensor:
        ego_state = self.motion(motion.states[:, 1:])
        velocities = rotate_vectors(motion.current_velocity, motion.heading, inverse=True)[:, 0]
        neighbour_inputs = (inputs[name] for name in ("neighbours", "real", "gaps"))
        parts = [self.social(ego_state, velocities, *neighbour_inputs), ego_state]
        if self.scene is not None:
            parts.append(self.scene(inputs["patch"]))
        return torch.cat(parts, dim=1)


class _SocialAttention(nn.Module):
    """Attention over neighbours' states by distance, bearing and distance of closest approach."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.pair = build_mlp([3, 32, width])
        self.key = nn.Linear(width, width, bias=False)

    def forward(
        self,
        states: Tensor,
        velocities: Tensor,
        rows: Tensor,
        valid: Tensor,
        relative_positions: Tensor,
    ) -> Tensor:
        """Return (N, width), zero without neighbours. The vector inputs must share a frame."""
        ego_velocities = velocities[:, None]
        relative_velocities = gather_rows(velocities, rows) - ego_velocities
        distances = compute_norms(relative_positions)
        bearing_cosines = (ego_velocities * relative_positions).sum(dim=2) / (
            compute_norms(ego_velocities) * distances + 1e-3
        )
        closest_approach_times = -(relative_velocities * relative_positions).sum(dim=2) / (
            relative_velocities.square().sum(dim=2) + 1e-3
        )
        closest_distances = compute_norms(
            relative_positions
            + closest_approach_times.clamp(min=0)[..., None] * relative_velocities
        )
        pairs = self.pair(
            torch.stack([1 / (1 + distances), bearing_cosines, 1 / (1 + closest_distances)], dim=2)
        )
        scores = (pairs * gather_rows(self.key(states), rows)).sum(dim=2) + mask_logits(valid)
        return torch.sum(
            (scores.softmax(dim=1) * valid)[..., None] * gather_rows(states, rows), dim=1
        )


class _PatchEncoder(nn.Module):
    """Two convolutions, then channel attention at each spatial position."""

    def __init__(self) -> None:
        super().__init__()
        self.convolve = nn.Sequential(
            nn.Conv2d(2, _CHANNELS, 4, stride=2, padding=1),
            nn.LeakyReLU(),
            nn.Conv2d(_CHANNELS, _CHANNELS, 4, stride=2, padding=1),
        )
        self.attend = build_mlp([_CHANNELS, 2 * _CHANNELS, _CHANNELS])
        for layer in self.convolve:
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight)

    def forward(self, patch: Tensor) -> Tensor:
        feature_map = self.convolve(patch).flatten(2).transpose(1, 2)
        weighted: Tensor = (self.attend(feature_map).softmax(dim=2) * feature_map).sum(dim=2)
        return weighted


class _Generators(nn.Module):
    """G autoregressive LSTMs with stacked weights, evaluated by batched matmul."""

    def __init__(self, count: int, width: int, social: int, horizon: int) -> None:
        super().__init__()
        self.horizon = horizon
        self.embed = _StackedLinear(count, 2, _EMBEDDING_SIZE)
        self.gates = _StackedLinear(count, _EMBEDDING_SIZE + width, 4 * width)
        self.from_hidden = _StackedLinear(count, width, _EMBEDDING_SIZE)
        self.from_social = _StackedLinear(count, social, _EMBEDDING_SIZE)
        self.read = _StackedLinear(count, _EMBEDDING_SIZE, 2)
        with torch.no_grad():
            self.gates.bias[..., :width] += 1
            # Give each generator a different initial direction to break symmetry.
            angles = 2 * math.pi * torch.arange(count)[:, None] / count
            self.read.bias.copy_(torch.stack([angles.cos(), angles.sin()], dim=2) * (count > 1))

    def forward(self, initial_state: Tensor, social: Tensor, selection: slice) -> Tensor:
        embed, gates, from_hidden, read = (
            layer.select_weights(selection)
            for layer in (self.embed, self.gates, self.from_hidden, self.read)
        )
        from_social = _apply_linear(self.from_social.select_weights(selection), social)
        width = initial_state.shape[2]

        def step(state: Tensors, _: Tensors) -> StepResult:
            hidden, cell, output = state
            gate_input = torch.cat([_apply_linear(embed, output), hidden], dim=2)
            gate_logits, candidate = torch.split(
                _apply_linear(gates, gate_input), [3 * width, width], dim=2
            )
            forget_gate, input_gate, output_gate = gate_logits.sigmoid().chunk(3, dim=2)
            cell = forget_gate * cell + input_gate * torch.tanh(candidate)
            hidden = output_gate * torch.tanh(cell)
            output = _apply_linear(read, (_apply_linear(from_hidden, hidden) + from_social).relu())
            return [hidden, cell, output], [output]

        # The cell state also starts from the condition, or the first step would discard most of it.
        state = [torch.tanh(initial_state), initial_state, torch.zeros_like(initial_state[..., :2])]
        (outputs,) = scan_steps(step, state, [initial_state.new_zeros(self.horizon, 1)])[1]
        return outputs.permute(1, 2, 0, 3)


class _StackedLinear(nn.Module):
    """The weights of `count` linear layers."""

    def __init__(self, count: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = (3 / inputs) ** 0.5
        self.weight = nn.Parameter(torch.empty(count, inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(count, 1, outputs))

    def select_weights(self, selection: slice) -> tuple[Tensor, Tensor]:
        return self.weight[selection], self.bias[selection]


def _apply_linear(layer: tuple[Tensor, Tensor], values: Tensor) -> Tensor:
    return torch.baddbmm(layer[1], values, layer[0])
