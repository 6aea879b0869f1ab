import pytest

pytest.importorskip("traj_predictor.msg")
pytest.importorskip("torch")

from diagnostic_msgs.msg import DiagnosticStatus
from support.fake_gpu import FakeGpu
from support.live import PredictorClient, make_tracks
from traj_predictor.msg import Prediction, PredictionArray

from traj_predictor.ros.plumbing import qos
from traj_predictor.ros.predictor.state import PredictorState
from traj_predictor.ros.predictor_node import ForecastServer
from traj_predictor.ros.settings import PredictorSettings


def test_gpu_failure_is_reported_and_model_continues_on_cpu(harness, monkeypatch):
    monkeypatch.setattr("traj_predictor.runtime.cuda_backend.MAX_PEOPLE", 1)
    # The fake GPU exists only in this process, so the server runs on the harness node.
    with FakeGpu().install() as gpu:
        state = PredictorState(PredictorSettings(device="cuda", input_timeout=60))
        output = harness.node.create_publisher(PredictionArray, "predictions", qos.KEEP_LATEST)
        ForecastServer(harness.node, state, output)
        node = PredictorClient(harness, command=None).connect()
        node.send_tracks(make_tracks(node.now, {"a": (0, 0)}))
        assert (
            node.wait_for_diagnostics(lambda values: values["level"] == DiagnosticStatus.OK)[
                "device"
            ]
            == "cuda"
        )

        gpu.error = RuntimeError("CUDA error: unspecified launch failure\nFor debugging")
        response = node.send_tracks(make_tracks(node.now, {"a": (0, 0)}))
        report = node.wait_for_diagnostics(lambda values: values["device"] != "cuda")
    assert (response.status, response.predictions[0].source) == (0, Prediction.SOURCE_MODEL)
    cause = "the GPU failed: CUDA error: unspecified launch failure"
    assert report["level"] == DiagnosticStatus.WARN
    assert (report["message"], report["device"]) == (f"using the CPU: {cause}", f"cpu ({cause})")
