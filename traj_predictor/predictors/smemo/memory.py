"""Content-addressed working memories. Within a step, all reads precede all writes."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from traj_predictor.networks.layers.basic import is_exporting
from traj_predictor.networks.layers.motion import Inputs
from traj_predictor.networks.layers.neighbours import gather_rows, mask_logits

_PRIVATE_SLOTS = 5
# Large enough for the initial addressing to distinguish slots.
_INITIAL_KEY_STRENGTH = 4.0


class MemoryAccess(NamedTuple):
    """The result of one read/write step."""

    memory: Tensor
    readings: Tensor
    """(N, K, slot width)."""
    weights: Tensor
    """(N, K, slots read)."""


class _MemoryHeads(nn.Module):
    """K read heads and one write head, driven by a controller's state."""

    blank: Tensor
    """(slots, slot width) initial memory contents."""

    def __init__(self, width: int, heads: int, slots: int, slot_width: int) -> None:
        super().__init__()
        self.keys = nn.Linear(width, (heads + 1) * slot_width)
        self.strengths = nn.Linear(width, heads + 1)
        self.writing = nn.Linear(width, 2 * slot_width)
        nn.init.constant_(self.strengths.bias, _INITIAL_KEY_STRENGTH)
        bound = (slots + slot_width) ** -0.5
        self.register_buffer("blank", torch.empty(slots, slot_width).uniform_(-bound, bound))

    def initialize_memory(self, inputs: Inputs) -> Tensor:
        return self.blank.expand(inputs["scenes"].shape[0], -1, -1)

    def _compute_queries(self, controller: Tensor) -> Tensor:
        """Return (N, K + 1, slot width) unit keys times their strengths; the write head is last."""
        keys = self.keys(controller).unflatten(1, (-1, self.blank.shape[1]))
        strengths = functional.softplus(self.strengths(controller))[..., None]
        scaled: Tensor = keys * (strengths * _compute_inverse_norms(keys))
        return scaled

    def _compute_updates(self, controller: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (N, slots, slot width) erase and add terms for (N, slots) write `weights`."""
        erase, add = self.writing(controller)[:, None].chunk(2, dim=2)
        return weights[..., None] * erase.sigmoid(), weights[..., None] * add


class SharedMemory(_MemoryHeads):
    """One memory per scene, stored in the row of the scene's index."""

    def __init__(
        self, width: int, heads: int, slots: int, slot_width: int, *, fixed_keys: bool
    ) -> None:
        super().__init__(width, heads, slots, slot_width)
        self._fixed_keys = fixed_keys

    def initialize_memory(self, inputs: Inputs) -> Tensor:
        # A static graph cannot have data-dependent shapes; the person count bounds the scene count.
        initial_memory = super().initialize_memory(inputs)
        in_graph = is_exporting() or initial_memory.device.type != "cpu"
        return initial_memory if in_graph else initial_memory[: inputs["scenes"][-1] + 1]

    def forward(
        self, memory: Tensor, controller: Tensor, write_mask: Tensor, inputs: Inputs
    ) -> MemoryAccess:
        scenes = inputs["scenes"]
        if self._fixed_keys:
            keys = self.blank * _compute_inverse_norms(self.blank)
        else:
            keys = (memory * _compute_inverse_norms(memory)).index_select(0, scenes)
        weights = (self._compute_queries(controller) @ keys.transpose(-2, -1)).softmax(dim=2)
        readings = weights[:, :-1] @ memory.index_select(0, scenes)
        updates = self._compute_updates(controller, weights[:, -1] * write_mask)
        erase, add = (compute_scene_maxima(update, scenes, memory) for update in updates)
        return MemoryAccess(memory - erase * memory + add, readings, weights[:, :-1])


class PrivateMemory(_MemoryHeads):
    """People write private slots and read their neighbours', so reads are attributable."""

    def __init__(self, width: int, heads: int, slot_width: int) -> None:
        super().__init__(width, heads, _PRIVATE_SLOTS, slot_width)

    def forward(
        self, memory: Tensor, controller: Tensor, write_mask: Tensor, inputs: Inputs
    ) -> MemoryAccess:
        rows, valid = inputs["neighbours"], inputs["real"]
        queries, keys = self._compute_queries(controller), memory * _compute_inverse_norms(memory)
        readable = valid[..., None].expand(-1, -1, _PRIVATE_SLOTS).flatten(1)[:, None]
        scores = queries[:, :-1] @ gather_rows(keys, rows).flatten(1, 2).transpose(1, 2)
        weights = (scores + mask_logits(readable)).softmax(dim=2) * readable
        readings = weights @ gather_rows(memory, rows).flatten(1, 2)
        write_weights = (queries[:, -1:] * keys).sum(dim=2).softmax(dim=1)
        erase, add = self._compute_updates(controller, write_weights * write_mask)
        return MemoryAccess(memory - erase * memory + add, readings, weights)

    @staticmethod
    def sum_by_neighbour(weights: Tensor) -> Tensor:
        """Sum the read `weights` over each neighbour's slots."""
        return torch.unflatten(weights, -1, (-1, _PRIVATE_SLOTS)).sum(dim=-1)


class StatePool(nn.Module):
    """The ablation without memory: people read the scene's max-pooled controller states."""

    def __init__(self, width: int, heads: int, slot_width: int) -> None:
        super().__init__()
        self.heads = heads
        self.read = nn.Linear(width, slot_width)

    def initialize_memory(self, inputs: Inputs) -> Tensor:
        return torch.zeros_like(inputs["places"])

    def forward(
        self, memory: Tensor, controller: Tensor, write_mask: Tensor, inputs: Inputs
    ) -> MemoryAccess:
        scenes = inputs["scenes"]
        # Shift by 1, because GRU states exceed -1 and the maxima are clamped at 0.
        pooled = compute_scene_maxima((controller + 1) * write_mask, scenes, controller) - 1
        readings = self.read(pooled).index_select(0, scenes)[:, None].expand(-1, self.heads, -1)
        return MemoryAccess(memory, readings, readings)


def compute_scene_maxima(values: Tensor, scenes: Tensor, template: Tensor) -> Tensor:
    """Return the elementwise maximum over the people of scene `s` in row `s`, clamped at 0."""
    flat = values.flatten(1)
    floor = torch.zeros_like(template).flatten(1)
    return floor.scatter_reduce(0, scenes[:, None].expand_as(flat), flat, "amax").reshape_as(
        template
    )


def _compute_inverse_norms(vectors: Tensor) -> Tensor:
    return ((vectors * vectors).sum(dim=-1, keepdim=True) + 1e-6).rsqrt()
