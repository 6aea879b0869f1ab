"""Inference back end selection."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from traj_predictor.core.arrays import Array
from traj_predictor.core.imports import import_optional
from traj_predictor.core.settings import Settings, setting
from traj_predictor.runtime.model_file import Model

Backend = Callable[[Mapping[str, Array]], dict[str, Array]]
"""Maps named inputs to named outputs, each with one row per person. Requires at least one row."""


@dataclass(frozen=True)
class ComputeSettings(Settings):
    device: str = setting(
        "cpu",
        "Device for networks and navmap sampling. auto benchmarks both at load time.",
        choices=("cpu", "cuda", "auto"),
    )
    threads: int = setting(1, "CPU threads for a network.", minimum=1, maximum=256)


def open_backend(model: Model, network: str, compute: ComputeSettings) -> Backend:
    """Return the CPU back end: ONNX Runtime, or torch for a model without an exported graph."""
    if model.graph is not None:
        from traj_predictor.runtime.onnx_backend import OnnxBackend

        return OnnxBackend(model.graph, compute.threads)
    reference = "traj_predictor.runtime.torch_backend:TorchBackend"
    backend_class = import_optional("running a model with no graph", reference, extra="gpu")
    instance: Backend = backend_class(model, network, "cpu")
    return instance
