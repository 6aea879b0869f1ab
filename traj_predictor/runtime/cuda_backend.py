"""The CUDA back end: one host-to-device copy, one CUDA graph replay and one copy back."""

import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from traj_predictor.core.arrays import Array
from traj_predictor.core.limits import MAX_PEOPLE
from traj_predictor.runtime.model_file import Model
from traj_predictor.runtime.packing import (
    BufferLayout,
    RowType,
    get_bucket_size,
    get_row_types,
    list_bucket_sizes,
    pad_into,
)
from traj_predictor.runtime.torch_backend import (
    TensorFunction,
    load_network,
    resolve_device,
    run_eagerly,
)

# CUDA libraries initialize lazily, which must not happen during graph capture.
_WARM_UP_RUNS = 3


def open_cuda_backend(model: Model, reference: str, example: Mapping[str, Array]) -> "CudaBackend":
    device = resolve_device("cuda")
    return CudaBackend(load_network(model, reference).to(device), example, MAX_PEOPLE)


class CudaBackend:
    """Runs `step` on inputs shaped like `example`, with CUDA graphs for up to `max_rows` rows.

    A graph records memory addresses, so tensors that `step` reads must not be reallocated.
    """

    def __init__(self, step: TensorFunction, example: Mapping[str, Array], max_rows: int) -> None:
        self._step, self._device = step, resolve_device("cuda")
        self._input_types = get_row_types(example)
        buckets = list_bucket_sizes(max_rows)
        inputs = _DeviceBuffer(self._input_types, buckets[0], self._device)
        outputs = _DeviceBuffer(get_row_types(self._run_eagerly(example)), buckets[0], self._device)
        gc.collect()  # Freeing an earlier model's graphs during capture would invalidate it.
        # No graph keeps a result in the pool, so all share the largest graph's working memory.
        pool, stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()  # type: ignore[no-untyped-call]
        with torch.no_grad(), _disable_cudnn():
            self._graphs = {
                rows: _CapturedGraph(
                    step, inputs.get_view(rows), outputs.get_view(rows), pool, stream
                )
                for rows in buckets
            }

    def __call__(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        rows = len(next(iter(inputs.values())))
        graph = self._graphs.get(get_bucket_size(rows))
        if graph is None or get_row_types(inputs) != self._input_types:
            return self._run_eagerly(inputs)
        return {name: values[:rows] for name, values in graph.run(inputs).items()}

    def _run_eagerly(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        with _disable_cudnn():
            return run_eagerly(self._step, inputs, self._device)


class _PackedTensors(NamedTuple):
    """A device buffer and the named tensor views into it."""

    packing: BufferLayout
    memory: Tensor
    tensors: dict[str, Tensor]

    def allocate_host_buffer(self) -> tuple[Tensor, dict[str, Array]]:
        """Allocate pinned memory with the same layout. This is cheap: torch caches freed blocks."""
        memory = torch.empty(self.packing.size, dtype=torch.uint8, device="cpu", pin_memory=True)
        return memory, self.packing.make_views(memory.numpy())


class _DeviceBuffer:
    """Device memory for the largest bucket. Smaller buckets use a prefix of it."""

    def __init__(self, types: Mapping[str, RowType], rows: int, device: torch.device) -> None:
        self._types = types
        self._memory = torch.zeros(BufferLayout(types, rows).size, dtype=torch.uint8, device=device)

    def get_view(self, rows: int) -> _PackedTensors:
        packing = BufferLayout(self._types, rows)
        memory, tensors = self._memory[: packing.size], {}
        for name, (dtype, shape) in self._types.items():
            torch_type = torch.from_numpy(np.empty(0, dtype)).dtype
            tensors[name] = memory[packing.spans[name]].view(torch_type).view(rows, *shape)
        return _PackedTensors(packing, memory, tensors)


class _CapturedGraph:
    def __init__(
        self,
        step: TensorFunction,
        inputs: _PackedTensors,
        outputs: _PackedTensors,
        pool: Any,
        stream: torch.cuda.Stream,
    ) -> None:
        self._inputs, self._outputs = inputs, outputs
        self._staged, self._staged_arrays = inputs.allocate_host_buffer()

        def run_step() -> None:
            for name, result in step(**inputs.tensors).items():
                outputs.tensors[name].copy_(result)

        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(_WARM_UP_RUNS):
                run_step()
        torch.cuda.current_stream().wait_stream(stream)
        self._graph = torch.cuda.CUDAGraph()
        # Thread-local capture lets other threads, such as a detector's, keep using the GPU.
        with torch.cuda.graph(self._graph, pool, stream, capture_error_mode="thread_local"):
            run_step()
        # The first replay uploads the graph. Do it here to keep it out of forecast latency.
        self._graph.replay()
        outputs.allocate_host_buffer()  # Likewise for the first pinned allocation of this size.

    def run(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        pad_into(self._staged_arrays, arrays)
        self._inputs.memory.copy_(self._staged, non_blocking=True)
        self._graph.replay()
        # The caller owns this memory. Copying out of a shared buffer would dominate the latency.
        memory, results = self._outputs.allocate_host_buffer()
        memory.copy_(self._outputs.memory)  # Blocking: the only synchronization.
        return results


@contextmanager
def _disable_cudnn() -> Iterator[None]:
    """Disable cuDNN, which by default runs RNNs and convolutions at TF32 (3-digit) precision."""
    was_enabled, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = was_enabled
