"""Navigation-map rollouts on the GPU, using the CPU step function on a device-resident map."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from traj_predictor.core.arrays import Array, Floats
from traj_predictor.core.limits import MAX_PEOPLE
from traj_predictor.runtime.cuda_backend import CudaBackend
from traj_predictor.runtime.torch_backend import resolve_device
from traj_predictor.site.counts import COLUMN_STRIDE, NO_KEY, ROW_STRIDE, CellCounts
from traj_predictor.site.maps.dbn import Dbn
from traj_predictor.site.maps.navigation import MAX_MAP_BYTES, NavigationMap, pool_class_sums
from traj_predictor.site.maps.particles import Particles

_CELLS_PER_AXIS = COLUMN_STRIDE // ROW_STRIDE


class CudaRollout:
    """A `Backend` that maps initial states to `paths` and `scores`.

    Each person's (T, noise_size, samples) noise is a slice of `noise`, which stays on the GPU.
    """

    def __init__(
        self,
        dbn: Dbn,
        noise: Floats,
        noise_shape: tuple[int, int, int],
        example: Mapping[str, Array],
        max_people: int,
    ) -> None:
        self.pending_map: NavigationMap | None = dbn.navigation
        """A modified map, uploaded on the next call."""
        device = resolve_device("cuda")
        self._dbn = _ResidentDbn(dbn, device)
        self._noise, self._noise_shape = torch.tensor(noise, device=device), noise_shape
        self._noise_offsets = torch.arange(math.prod(noise_shape), device=device)
        self._backend = CudaBackend(self._run_rollouts, example, min(max_people, MAX_PEOPLE))

    def __call__(self, initial_states: Mapping[str, Array]) -> dict[str, Array]:
        if self.pending_map is not None:
            self._dbn.upload(self.pending_map.counts)
            self.pending_map = None
        return self._backend(initial_states)

    def _run_rollouts(
        self, positions: Tensor, velocities: Tensor, layers: Tensor, noise_starts: Tensor
    ) -> dict[str, Tensor]:
        horizon, noise_size, sample_count = self._noise_shape
        x, y = velocities.float().T
        points = torch.view_as_complex(positions.double())
        states = points, torch.atan2(y, x), torch.hypot(x, y), layers
        copies: list[Any] = [values[:, None].repeat(1, sample_count).flatten() for values in states]
        person_noise = self._noise[noise_starts[:, None] + self._noise_offsets].view(
            -1, *self._noise_shape
        )
        noise: Any = person_noise.permute(1, 2, 0, 3).reshape(horizon, noise_size, -1)
        trajectories = copies[0].new_empty(len(copies[0]), horizon)
        scores: Any = Particles(*copies).simulate(self._dbn.advance, noise, trajectories)
        paths = torch.view_as_real(trajectories).view(-1, sample_count, horizon, 2)
        return {"paths": paths, "scores": scores.view(-1, sample_count)}


class _ResidentDbn(Dbn):
    """Preallocates tables for the largest map, so that captured CUDA graph addresses stay valid."""

    _angular_distances: Any
    _cumulative: Any

    def __init__(self, dbn: Dbn, device: torch.device) -> None:
        super().__init__(dbn.navigation, dbn.settings)
        self._angular_distances = torch.tensor(self._angular_distances, device=device)
        self._cumulative = torch.tensor(self._cumulative, device=device)
        counts = dbn.navigation.counts
        rows = MAX_MAP_BYTES // (4 * counts.width) + 1
        self._keys = torch.full((rows,), NO_KEY, device=device)
        self._sums = torch.zeros(rows, counts.width, dtype=torch.float32, device=device)

    def upload(self, counts: CellCounts) -> None:
        self._keys.fill_(NO_KEY)
        self._keys[: len(counts)].copy_(torch.from_numpy(counts.keys))
        self._sums[: len(counts)].copy_(torch.from_numpy(counts.sums))

    def _lookup_sums(self, particles: Any) -> Floats:
        cells = (torch.view_as_real(particles.points) / self.navigation.counts.cell).floor().long()
        columns, rows = ((cells + _CELLS_PER_AXIS // 2) % _CELLS_PER_AXIS).T
        keys = columns * COLUMN_STRIDE + rows * ROW_STRIDE + particles.layers
        return pool_class_sums(self._lookup_keys, keys, self.settings.pooling)

    def _lookup_keys(self, keys: Any) -> Any:
        indices = torch.searchsorted(self._keys, keys)
        return self._sums[indices] * (self._keys[indices] == keys)[:, None]
