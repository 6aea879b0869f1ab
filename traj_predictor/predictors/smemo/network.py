"""The SMEMO network, its ablations, and its baselines."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from traj_predictor.networks.layers.basic import build_mlp
from traj_predictor.networks.layers.motion import Inputs, Motion, compute_differences
from traj_predictor.networks.layers.recurrence import StepResult, Tensors, scan_steps
from traj_predictor.networks.network import NetworkShape
from traj_predictor.predictors.common.scene_network import SceneNetwork, select_motion_rows
from traj_predictor.predictors.smemo.memory import PrivateMemory, SharedMemory, StatePool

_EMBEDDING_SIZE = 32
_POSITION_SCALE_METRES = 5.0
_MLP_WIDTH = 80


class EncoderOutput(NamedTuple):
    """The encoding of N people, from which any head can be decoded."""

    motion: Motion
    final_state: Tensor
    """(N, width) the state after the last observed step."""
    motion_context: Tensor
    """(T, N, width) the decoder input from the person's own motion."""
    readings: Tensor
    """(T, N, K, slot width)."""
    attention: Tensor | None = None
    """(N, K, M) mean read weight on each neighbour."""

    def select_rows(self, rows: Tensor) -> "EncoderOutput":
        """Return the fields that decoding needs for the people in `rows`."""
        motion_context = self.motion_context.index_select(1, rows)
        readings = self.readings.index_select(1, rows)
        return EncoderOutput(
            select_motion_rows(self.motion, rows), self.final_state[rows], motion_context, readings
        )


class SmemoNetwork(SceneNetwork):
    """Outputs are not fed back, so any subset of heads can be decoded independently."""

    def __init__(
        self,
        shape: NetworkShape,
        *,
        variant: str,
        explainable: bool,
        heads: int,
        width: int,
        slots: int,
        slot_width: int,
        fixed_keys: bool,
        position: bool,
        **_: Any,
    ) -> None:
        super().__init__(shape.window, position=position)
        window = shape.window
        self.variant, self.heads, self.horizon = variant, heads, window.horizon
        self.slot_width = slot_width
        features = self.codec.features
        self.direct = self.social = None
        if variant in ("linear", "mlp"):
            width, hidden = window.history * features, [_MLP_WIDTH] * (variant == "mlp")
            self.direct = build_mlp([width, *hidden, heads * window.horizon * 2])
        else:
            self.embed = nn.Sequential(nn.Linear(features, _EMBEDDING_SIZE), nn.ReLU())
            self.motion = nn.GRU(_EMBEDDING_SIZE, width)
            self.decoder = _Decoder(width, heads, slot_width)
        self.classify = build_mlp([width, 64, heads])

        memory: SharedMemory | PrivateMemory | StatePool
        if variant in ("smemo", "memory-reset", "state-pooling"):
            if variant == "state-pooling":
                memory = StatePool(width, heads, slot_width)
            elif explainable:
                memory = PrivateMemory(width, heads, slot_width)
            else:
                memory = SharedMemory(width, heads, slots, slot_width, fixed_keys=fixed_keys)
            self.social = _SocialStream(memory, features, width, slot_width, window.horizon)

    def forecast(self, inputs: Inputs) -> dict[str, Tensor]:
        """Return (N, K, T, 2) `offsets`, (N, K) `scores` and, if explainable, `attention`."""
        encoded = self.encode(inputs)
        outputs = {"offsets": self.decode(encoded), "scores": self.classify(encoded.final_state)}
        return outputs if encoded.attention is None else outputs | {"attention": encoded.attention}

    def encode(self, inputs: Inputs) -> EncoderOutput:
        motion = self.codec.encode(inputs)
        states = motion.states
        zero_readings = states.new_zeros(self.horizon, states.shape[0], self.heads, self.slot_width)
        if self.direct is not None:
            return EncoderOutput(motion, states.flatten(1), zero_readings, zero_readings)
        embedded = self.embed(states[:, 1:].transpose(0, 1))
        if self.variant == "gru":
            final_state = self.motion(embedded)[0][-1]
            return EncoderOutput(
                motion, final_state, final_state.expand(self.horizon, -1, -1), zero_readings
            )

        stream = self.motion(functional.pad(embedded, (0, 0, 0, 0, 0, self.horizon)))[0]
        final_state, motion_context = stream[-self.horizon - 1], stream[-self.horizon :]
        if self.social is not None:
            reset = self.variant == "memory-reset"
            return EncoderOutput(
                motion, final_state, motion_context, *self.social(states, inputs, reset=reset)
            )
        if self.variant == "random-reading":
            noise = (
                inputs["noise"].transpose(0, 1) if "noise" in inputs else zero_readings.normal_()
            )
            return EncoderOutput(motion, final_state, motion_context, torch.special.ndtr(noise))
        return EncoderOutput(motion, final_state, motion_context, zero_readings)

    def decode(self, encoded: EncoderOutput, heads: Tensor | None = None) -> Tensor:
        """Return (N, K, T, 2) offsets of all heads, or of the (N, K) indices in `heads`."""
        if self.direct is None:
            outputs = self.decoder(encoded, heads)
        else:
            outputs = self.direct(encoded.final_state).unflatten(1, (self.heads, self.horizon, 2))
            if heads is not None:
                outputs = outputs.take_along_dim(heads[..., None, None], dim=1)
        return self.codec.integrate_velocities(
            encoded.motion, self.codec.decode_velocities(encoded.motion, outputs)
        )


class _SocialStream(nn.Module):
    """One controller per person. Controllers interact only through the memory."""

    def __init__(
        self,
        memory: SharedMemory | PrivateMemory | StatePool,
        features: int,
        width: int,
        slot_width: int,
        horizon: int,
    ) -> None:
        super().__init__()
        self.memory, self.horizon, self.slot_width = memory, horizon, slot_width
        self.embed = nn.Sequential(nn.Linear(features + 4, _EMBEDDING_SIZE), nn.ReLU())
        self.controller = nn.GRUCell(_EMBEDDING_SIZE + slot_width, width)
        self.first = nn.Parameter(torch.zeros(width))

    def forward(self, states: Tensor, inputs: Inputs, *, reset: bool) -> Tensors:
        """Return the readings of the future steps and, for a `PrivateMemory`, the attention."""
        history, horizon = inputs["history"], self.horizon
        positions = (history + inputs["places"][:, None]) / _POSITION_SCALE_METRES
        features = torch.cat(
            [states[:, 1:], positions[:, 1:], 2 * compute_differences(history)], dim=2
        )
        embedded = functional.pad(self.embed(features.transpose(0, 1)), (0, 0, 0, 0, 0, horizon))
        tracked = inputs["tracked"].T[1:, :, None]
        write_masks = torch.cat([tracked, tracked[-1:].expand(horizon, -1, -1)])
        steps = torch.arange(len(write_masks), device=history.device)
        initial_memory = self.memory.initialize_memory(inputs)
        is_explainable = isinstance(self.memory, PrivateMemory)

        def step(state: Tensors, step_inputs: Tensors) -> StepResult:
            controller, reading, memory = state
            observed, write_mask, is_reset_step = step_inputs
            controller = self.controller(torch.cat([observed, reading], dim=1), controller)
            memory = torch.where(is_reset_step, initial_memory, memory) if reset else memory
            memory, readings, weights = self.memory(memory, controller, write_mask, inputs)
            outputs = [readings, weights] if is_explainable else [readings]
            return [controller, readings.mean(dim=1), memory], outputs

        person_count = history.shape[0]
        initial_state = [
            self.first.expand(person_count, -1),
            history.new_zeros(person_count, self.slot_width),
            initial_memory,
        ]
        outputs = scan_steps(step, initial_state, [embedded, write_masks, steps == len(tracked)])[1]
        readings, *weights = (output[-horizon:] for output in outputs)
        return [
            readings,
            *(PrivateMemory.sum_by_neighbour(step_weights.mean(dim=0)) for step_weights in weights),
        ]


class _Decoder(nn.Module):
    """One GRU with a state for each head."""

    def __init__(self, width: int, heads: int, slot_width: int) -> None:
        super().__init__()
        self.from_motion = nn.Linear(width, 3 * width)
        self.gates = nn.Linear(width + slot_width, 2 * width, bias=False)
        self.candidate = nn.Linear(width + slot_width, width, bias=False)
        self.first = nn.Linear(width, width)
        self.head_states = nn.Parameter(0.5 * torch.randn(heads, width))
        self.head_readings = nn.Parameter(torch.randn(heads, slot_width))
        self.read = nn.Linear(width, 2)

    def forward(self, encoded: EncoderOutput, heads: Tensor | None) -> Tensor:
        readings = encoded.readings + self.head_readings
        head_states: Tensor = self.head_states
        width = head_states.shape[1]
        if heads is not None:
            readings = readings.take_along_dim(heads[None, :, :, None], dim=2)
            head_states = head_states[heads]

        # A custom GRU cell, so that the motion gates are computed once for all heads.
        def step(state: Tensors, step_inputs: Tensors) -> StepResult:
            (hidden,), (motion_gates, reading) = state, step_inputs
            gate_input = torch.cat([hidden, reading], dim=2)
            gates = (self.gates(gate_input) + motion_gates[:, None, : 2 * width]).sigmoid()
            reset_gate, update_gate = gates.chunk(2, dim=2)
            candidate_input = torch.cat([reset_gate * hidden, reading], dim=2)
            candidate = torch.tanh(
                self.candidate(candidate_input) + motion_gates[:, None, 2 * width :]
            )
            hidden = hidden + update_gate * (candidate - hidden)
            return [hidden], [self.read(hidden)]

        initial_state = torch.tanh(self.first(encoded.final_state)[:, None] + head_states)
        (outputs,) = scan_steps(
            step, [initial_state], [self.from_motion(encoded.motion_context), readings]
        )[1]
        return outputs.permute(1, 2, 0, 3)
