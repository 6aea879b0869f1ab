"""A fake CUDA device that computes on the CPU and rejects the operations that CUDA rejects.

It tracks the device of each tensor. Graph capture records torch operations with their tensor
addresses, and replay repeats them without the calling Python code. Streams and kernels are not
simulated.
"""

import contextlib
import sys
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_CUDA = torch.device("cuda", 0)
# These accept indices or a source on the host, or only inspect shapes.
_MIXED_DEVICE_OPERATIONS = {
    "copy_",
    "__setitem__",
    "__getitem__",
    "__set__",
    "_has_compatible_shallow_copy_type",
}
_SYNCHRONIZING_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class FakeGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.transfers = []
        """"in" or "out" for each copy, plus " unpinned" for pageable host memory."""
        self.captures = self.replays = 0
        self.error = None
        """Raised by every replay."""
        self._capturing = False

    @contextlib.contextmanager
    def install(self):
        def make_mock(*_):
            return mock.MagicMock()

        replacements = dict.fromkeys(
            ["Stream", "stream", "current_stream", "synchronize"], make_mock
        )
        replacements |= {"graph_pool_handle": make_mock, "is_current_stream_capturing": bool}
        replacements |= {"_lazy_init": make_mock, "is_available": lambda: True}
        replacements |= {"CUDAGraph": lambda: _FakeGraph(self), "graph": self._capture}
        # In a CUDA build of torch, optimizers would query the real driver through this function.
        no_accelerator = mock.patch("torch.accelerator.current_accelerator", return_value=None)
        with mock.patch.multiple(torch.cuda, **replacements), no_accelerator, self:
            yield self

    @contextlib.contextmanager
    def _capture(self, graph, pool, stream, capture_error_mode):
        self.captures += 1
        self._capturing = True
        try:
            with graph:
                yield
        finally:
            self._capturing = False

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        keywords, name = dict(keywords or {}), function.__name__
        if name == "_parse_to":
            return function(*arguments, **keywords)
        tensors = _find_tensors((arguments, list(keywords.values())))
        to_gpu = from_gpu = any(map(_is_on_gpu, tensors))
        if name == "__get__" and from_gpu and function.__self__.__name__ == "device":
            return _CUDA
        if name == "to" and isinstance(arguments[1:] and arguments[1], str | torch.device):
            keywords["device"], arguments = arguments[1], arguments[:1] + arguments[2:]
            keywords |= dict(zip(["dtype", "non_blocking"], arguments[1:], strict=False))
            arguments = arguments[:1]
        if name == "cpu":
            function, name, keywords = torch.Tensor.to, "to", {"device": "cpu"}
        if keywords.get("device") is not None:
            to_gpu, keywords["device"] = torch.device(keywords["device"]).type == "cuda", "cpu"
        if name == "to" and to_gpu != from_gpu:
            keywords["copy"] = True
            self._record_transfer(to_gpu, None)
        elif name in ("tensor", "new_tensor") and to_gpu:
            self._record_transfer(to_gpu, None)
        elif from_gpu:
            to_gpu &= self._check_devices(name, tensors)
        pinned = keywords.pop("pin_memory", False)
        result = function(*arguments, **keywords)
        for tensor in _find_tensors(result):
            tensor.untyped_storage().__dict__.setdefault("on_gpu", to_gpu)
            tensor.untyped_storage().__dict__.setdefault("pinned", pinned)
        return result

    def _check_devices(self, name, tensors):
        """Validate a call with a GPU operand, and return whether its result is on the GPU."""
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert a cuda tensor to numpy")
        on_host = [tensor for tensor in tensors if tensor.dim() and not _is_on_gpu(tensor)]
        if on_host and name in _MIXED_DEVICE_OPERATIONS:
            if name == "__getitem__" and not _is_on_gpu(tensors[0]):
                raise RuntimeError("indices on cuda cannot index a tensor on the cpu")
            self._record_transfer(_is_on_gpu(tensors[0]), on_host[0])
        elif on_host and not _is_called_by_optimiser():
            raise RuntimeError(f"{name} expected all tensors to be on the same device")
        return name != "copy_" or _is_on_gpu(tensors[0])

    def _record_transfer(self, to_gpu, host):
        if self._capturing:
            raise RuntimeError("cannot copy between the host and the GPU during a capture")
        pinned = host is not None and getattr(host.untyped_storage(), "pinned", False)
        self.transfers.append(("in" if to_gpu else "out") + " unpinned" * (not pinned))


class _FakeGraph(TorchDispatchMode):
    def __init__(self, gpu):
        super().__init__()
        self._gpu, self._calls = gpu, []

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        synchronizes = _SYNCHRONIZING_TAGS.intersection(operation.tags)
        if operation is torch.ops.aten.index.Tensor:
            synchronizes = any(index.dtype == torch.bool for index in _find_tensors(arguments[1]))
        # Lists that are used as indices become tensors on the host.
        if synchronizes or (operation is torch.ops.aten.lift_fresh.default and arguments[0].dim()):
            raise RuntimeError(f"{operation} needs the host during a capture")
        result = operation(*arguments, **(keywords or {}))
        if not operation.is_view:
            self._calls.append((operation, arguments, keywords or {}, _find_tensors(result)))
        return result

    def replay(self):
        if self._gpu.error:
            raise self._gpu.error
        self._gpu.replays += 1
        with torch._C.DisableTorchFunction(), torch.no_grad():
            for operation, arguments, keywords, destinations in self._calls:
                results = _find_tensors(operation(*arguments, **keywords))
                for destination, result in zip(destinations, results, strict=True):
                    if destination.data_ptr() != result.data_ptr():
                        destination.copy_(result)


def _find_tensors(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def _is_on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def _is_called_by_optimiser():
    """Optimisers and gradient clipping query the device in C++, which bypasses the fake."""
    frame = sys._getframe()
    while frame := frame.f_back:
        if frame.f_globals["__name__"].startswith(("torch.optim", "torch.nn.utils.clip_grad")):
            return True
    return False
