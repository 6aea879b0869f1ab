import numpy as np
import pytest

from traj_predictor.core.errors import SetupError
from traj_predictor.runtime.device_selection import DeviceSelector

PROBE_INPUTS = {"x": np.arange(20.0)}


def compute_double(inputs):
    return {"y": 2 * inputs["x"]}


def raise_out_of_memory(inputs):
    raise RuntimeError("CUDA error: out of memory\nCompile with TORCH_USE_CUDA_DSA")


@pytest.mark.parametrize(("gpu_seconds", "device"), [(0.001, "cuda"), (0.003, "cpu")])
def test_auto_selects_the_faster_device(gpu_seconds, device, monkeypatch):
    def run_on_gpu(inputs):
        devices_called.append("cuda")
        return compute_double(inputs)

    def run_on_cpu(inputs):
        devices_called.append("cpu")
        return compute_double(inputs)

    def measure_fake_seconds(function, calls):
        function()
        return gpu_seconds if devices_called[-1] == "cuda" else 0.002

    devices_called = []
    monkeypatch.setattr(
        "traj_predictor.runtime.device_selection.measure_median_seconds", measure_fake_seconds
    )
    selector = DeviceSelector("auto", run_on_cpu, lambda: run_on_gpu, PROBE_INPUTS)
    devices_called.clear()
    selector(PROBE_INPUTS)
    assert devices_called == [device]
    assert selector.summary.startswith(f"{device} (at loading, cpu took 2.00 ms")


@pytest.mark.parametrize(
    ("run_on_gpu", "cause"),
    [
        (raise_out_of_memory, "the GPU failed: CUDA error: out of memory"),
        (lambda inputs: {"y": 2.02 * inputs["x"]}, "disagree on this model's y"),
        (lambda inputs: {"y": np.nan * inputs["x"]}, "disagree on this model's y"),
    ],
)
def test_failed_gpu_check_raises_for_cuda_and_selects_the_cpu_for_auto(run_on_gpu, cause):
    with pytest.raises(SetupError, match=f"{cause}; use device cpu$"):
        DeviceSelector("cuda", compute_double, lambda: run_on_gpu, PROBE_INPUTS)
    selector = DeviceSelector("auto", compute_double, lambda: run_on_gpu, PROBE_INPUTS)
    assert selector(PROBE_INPUTS)["y"][1] == 2
    assert cause in selector.summary
    assert not selector.fault
