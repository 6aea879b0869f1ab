"""Each model on a CUDA GPU: its speed beside the CPU and eager torch, and its memory.

`benchmark latency --device cuda` times the whole update.
"""

import functools
import gc
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from traj_predictor.benchmarks.study import Study
from traj_predictor.benchmarks.timing import SpeedSettings, describe_hardware
from traj_predictor.core.errors import SetupError
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.models.predictor import NeuralPredictor, Predictor, make_synthetic_crowd
from traj_predictor.models.registry import find_model, load_predictor
from traj_predictor.runtime.backend import ComputeSettings
from traj_predictor.runtime.device_selection import measure_median_seconds
from traj_predictor.runtime.model_file import Model
from traj_predictor.runtime.torch_backend import TorchBackend, resolve_device

_MODES = 20
_TIME_BUDGET_SECONDS = 0.3


@dataclass(frozen=True)
class GpuSettings(SpeedSettings):
    calls: int = setting(100, "Timed calls for each crowd, at most.", minimum=1, maximum=100_000)


def run(settings: GpuSettings) -> Iterator[Table]:
    crowd_sizes, device = settings.parse_crowd_sizes(), resolve_device("cuda")
    speeds, memories = [], []
    for name in settings.list_models():
        model = find_model(name)
        before, start_time = _get_reserved_bytes(), time.perf_counter()
        predictor = load_predictor(model, ComputeSettings(device="cuda"))
        if predictor.on_gpu:
            seconds, reserved = time.perf_counter() - start_time, _get_reserved_bytes() - before
            memories.append([name, f"{seconds:.2f}", f"{reserved / 1e6:.0f}"])
            speeds += [
                [name, *row]
                for row in _measure_speeds(model, predictor, crowd_sizes, settings.calls)
            ]
        if predictor.gpu_fault:
            raise SetupError(f"{name}: {predictor.gpu_fault}")
        del predictor

    machine = (
        f"{torch.cuda.get_device_name(device)}, torch {torch.__version__}; {describe_hardware()}"
    )
    yield Table(
        "Median wall time in ms, copies included",
        [
            *("model", "people", "step: eager", "step: graph", "eager / graph"),
            *("predict: cpu", "predict: cuda", "mean difference m"),
        ],
        speeds,
        "A step is the network alone, on the GPU. predict adds the features, and for navmap it is "
        f"the sampling. The difference is between the two devices' paths. {machine}.",
    )
    yield Table(
        "Loading",
        ["model", "seconds", "GPU MB"],
        memories,
        "Memory is what torch reserved for weights, buffers and graphs, without CUDA's own "
        "context. The first model's time includes starting CUDA.",
    )


def _measure_speeds(
    model: Model, cuda: Predictor, crowd_sizes: list[int], calls: int
) -> Iterator[list[str]]:
    cpu = load_predictor(model)
    for people in crowd_sizes:
        crowd = make_synthetic_crowd(model.card.window, people)
        steps = ["-"] * 3
        if isinstance(cuda, NeuralPredictor):
            inputs = cuda.inputs(model.card, crowd, _MODES)
            eager, graph = (
                _measure_median(functools.partial(backend, inputs), calls)
                for backend in (TorchBackend(model, cuda.network, "cuda"), cuda.run)
            )
            steps = [_format_ms(eager), _format_ms(graph), f"{eager / graph:.1f}"]
        on_cpu, on_gpu = (
            functools.partial(predictor.predict, crowd, _MODES) for predictor in (cpu, cuda)
        )
        difference = np.linalg.norm(on_cpu().paths - on_gpu().paths, axis=-1).mean()
        predict_times = _measure_median(on_cpu, calls), _measure_median(on_gpu, calls)
        yield [f"{people:,}", *steps, *map(_format_ms, predict_times), f"{difference:.1e}"]


def _measure_median(function: Callable[[], object], calls: int) -> float:
    """The median wall time, over fewer than `calls` calls if they exceed the time budget."""
    budget_calls = int(_TIME_BUDGET_SECONDS / measure_median_seconds(function, 1))
    return measure_median_seconds(function, min(max(budget_calls, 1), calls))


def _get_reserved_bytes() -> int:
    gc.collect()
    torch.cuda.empty_cache()
    return torch.cuda.memory_reserved()


def _format_ms(seconds: float) -> str:
    return f"{seconds * 1000:.3f}"


STUDY = Study(GpuSettings, run)
