"""CPU or GPU selection, with fallback to the CPU on GPU errors."""

import logging
import statistics
import timeit
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from traj_predictor.core.arrays import Array
from traj_predictor.core.errors import SetupError
from traj_predictor.core.imports import import_optional
from traj_predictor.runtime.backend import Backend

_TIMED_CALLS = 15
_TOLERANCE = 2e-3
# Below 1, because round-off can change a random draw or a nearest-class assignment.
_MIN_MATCH_FRACTION = 0.9


class DeviceSelector:
    """A `Backend` for the devices "cuda" and "auto".

    The GPU is used only if its outputs on `probe_inputs` match those of the CPU.
    """

    def __init__(
        self,
        device: str,
        cpu_backend: Backend,
        open_gpu: Callable[[], Backend],
        probe_inputs: Mapping[str, Array],
    ) -> None:
        self.fault = ""
        """The runtime error that disabled the GPU, or an empty string."""
        self.on_gpu = False
        self._reason = ""
        self._cpu = cpu_backend
        try:
            # Keep this reference: freeing pinned memory after a CUDA error can abort the process.
            self._gpu = open_gpu()
            _check_agreement(cpu_backend(probe_inputs), self._gpu(probe_inputs))
            self.on_gpu = device == "cuda" or self._is_gpu_faster(probe_inputs)
        except SetupError as error:
            if device == "cuda":
                raise
            self._reason = str(error)
        except RuntimeError as error:  # The base class of torch's CUDA errors.
            self._reason = _format_gpu_error(error)
            if device == "cuda":
                raise SetupError(f"{self._reason}; use device cpu") from error

    @property
    def summary(self) -> str:
        device, reason = "cuda" if self.on_gpu else "cpu", self.fault or self._reason
        return f"{device} ({reason})" if reason else device

    def __call__(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        if self.on_gpu:
            try:
                return self._gpu(inputs)
            except RuntimeError as error:
                # Disable the GPU permanently: most CUDA errors persist until the process exits.
                self.on_gpu, self.fault = False, _format_gpu_error(error)
                logging.getLogger(__name__).warning("%s; falling back to the CPU", self.fault)
        return self._cpu(inputs)

    def _is_gpu_faster(self, probe_inputs: Mapping[str, Array]) -> bool:
        cpu_seconds = measure_median_seconds(lambda: self._cpu(probe_inputs), _TIMED_CALLS)
        gpu_seconds = measure_median_seconds(lambda: self._gpu(probe_inputs), _TIMED_CALLS)
        self._reason = (
            f"at loading, cpu took {cpu_seconds * 1000:.2f} ms and cuda {gpu_seconds * 1000:.2f} ms"
        )
        return gpu_seconds < cpu_seconds


def create_gpu_backend(reference: str, *arguments: object) -> Any:
    """Instantiate the back end "module:name". It is imported lazily because it needs torch."""
    return import_optional("running on a GPU", reference, extra="gpu")(*arguments)


def measure_median_seconds(function: Callable[[], object], call_count: int) -> float:
    """Return the median wall-clock duration of `call_count` calls."""
    return statistics.median(timeit.repeat(function, number=1, repeat=call_count))


def _check_agreement(expected: Mapping[str, Array], actual: Mapping[str, Array]) -> None:
    for name, values in expected.items():
        matches = np.isclose(actual[name], values, rtol=_TOLERANCE, atol=_TOLERANCE)
        if matches.sum() < _MIN_MATCH_FRACTION * matches.size:
            raise SetupError(f"the GPU and the CPU disagree on this model's {name}; use device cpu")


def _format_gpu_error(error: RuntimeError) -> str:
    cause = str(error).strip().partition("\n")[0]
    return f"the GPU failed: {cause}"
