"""End-to-end pipelines on a GPU: forecasts, memory transfers and failure handling."""

import subprocess
import sys

import numpy as np
import pytest
from support.commands import run_command

from traj_predictor.models.predictor import make_synthetic_crowd
from traj_predictor.pipeline import Pipeline
from traj_predictor.simulation.workshop import WorkshopSettings, simulate

torch = pytest.importorskip("torch")

BOTH_BACKENDS = pytest.mark.parametrize("model", ["general", "magni-navmap"])


@pytest.fixture(scope="module")
def scene():
    return list(simulate(WorkshopSettings(duration=4, rate=2.5, people=5)))


def collect_forecasts(pipeline, observations):
    return [pipeline.take_in(observation) and pipeline.forecast() for observation in observations]


def test_general_matches_the_cpu(scene, gpu):
    cpu, cuda = (collect_forecasts(Pipeline.load(device=name), scene) for name in ("cpu", "cuda"))
    for expected, actual in zip(cpu, cuda, strict=True):
        np.testing.assert_allclose(actual.probabilities, expected.probabilities, atol=1e-3)
        np.testing.assert_allclose(actual.paths, expected.paths, atol=1e-3)


@pytest.mark.parametrize("model", ["navmap", "magni-navmap"])
def test_navmap_matches_the_cpu_after_learning_and_reset(model, scene, gpu):
    def sample_paths(pipeline):
        for index, observation in enumerate(scene):
            pipeline.take_in(observation)
            if index == 1:
                early = pipeline.tracks.windows()
        learned = pipeline.predictor.predict(early, 1)
        pipeline.predictor.forget()
        return learned.paths, pipeline.predictor.predict(early, 1).paths

    def compute_match_fraction(first, second):
        return np.isclose(first, second, atol=1e-3).all(axis=(2, 3)).mean()

    pipeline = Pipeline.load(model, device="cuda")
    cpu, cuda = sample_paths(Pipeline.load(model)), sample_paths(pipeline)
    assert compute_match_fraction(*cpu) < 0.9
    # Round-off can change one sampled step, and with it the rest of that path.
    assert min(map(compute_match_fraction, cpu, cuda)) > 0.98
    assert pipeline.predictor.report()["device"] == "cuda"


@BOTH_BACKENDS
def test_forecast_needs_one_upload_one_replay_and_one_download(model, small_graphs):
    gpu, predictor = small_graphs, Pipeline.load(model, device="cuda").predictor
    assert gpu.captures == 2
    for person_count in (1, 17, 32):
        gpu.transfers, gpu.captures, gpu.replays = [], 0, 0
        predictor.predict(make_synthetic_crowd(predictor.card.window, person_count), 5)
        assert (gpu.transfers, gpu.captures, gpu.replays) == (["in", "out"], 0, 1)


def test_result_is_not_overwritten_by_the_next_call(gpu):
    predictor = Pipeline.load(device="cuda").predictor
    card = predictor.card
    first, second = (
        predictor.inputs(card, make_synthetic_crowd(card.window, n), 5) for n in (3, 4)
    )
    paths = predictor.run(first)["paths"]
    snapshot = paths.copy()
    predictor.run(second)
    np.testing.assert_array_equal(paths, snapshot)


@BOTH_BACKENDS
def test_gpu_failure_falls_back_to_the_cpu_and_is_reported(model, scene, small_graphs, caplog):
    pipeline = Pipeline.load(model, device="cuda")
    assert (pipeline.predictor.report()["device"], pipeline.predictor.gpu_fault) == ("cuda", "")
    small_graphs.error = RuntimeError("CUDA error: unspecified launch failure\nFor debugging")
    expected, actual = (
        collect_forecasts(item, scene[:3]) for item in (Pipeline.load(model), pipeline)
    )
    np.testing.assert_array_equal(
        [item.paths for item in actual], [item.paths for item in expected]
    )
    fault = "the GPU failed: CUDA error: unspecified launch failure"
    assert pipeline.predictor.report()["device"] == f"cpu ({fault})"
    assert pipeline.predictor.gpu_fault == fault
    assert caplog.messages == [f"{fault}; falling back to the CPU"]


def test_process_survives_a_real_cuda_error():
    """A CUDA error corrupts the context until the process exits, so this uses a subprocess."""
    if not torch.cuda.is_available():
        pytest.skip("there is no CUDA GPU")
    script = """
import numpy as np, torch
from traj_predictor.pipeline import Pipeline

cpu, cuda = Pipeline.load(), Pipeline.load(device="cuda")
for step in range(6):
    if step == 3:
        assert cuda.predictor.on_gpu
        torch.zeros(1, device="cuda")[torch.ones(1, dtype=torch.long, device="cuda")]
    expected, actual = (item.update(0.4 * step, ["a"], [[0.5 * step, 0]]) for item in (cpu, cuda))
    np.testing.assert_allclose(actual.paths, expected.paths, atol=1e-3)
print(cuda.predictor.report()["device"])
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "cpu (the GPU failed: CUDA error" in process.stdout


def test_gpu_benchmark_times_only_networks_and_navmap(small_graphs, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "fake GPU")
    models = ["--model", "general", "--model", "navmap", "--model", "kalman"]
    stdout = run_command("benchmark", "gpu", *models, "--people", 2, "--calls", 1, "--markdown")
    rows = [line.strip("| ").split(" | ") for line in stdout.splitlines() if " | 2 | " in line]
    assert [(row[0], row[2] == "-") for row in rows] == [("general", False), ("navmap", True)]
    assert all(float(row[-1]) < 0.01 for row in rows)
