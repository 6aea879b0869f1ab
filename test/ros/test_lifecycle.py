import signal
import sys

import numpy as np
import pytest

pytest.importorskip("traj_predictor.msg")

from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import DescribeParameters
from support.live import PredictorClient, make_tracks

from traj_predictor.models.registry import find_model
from traj_predictor.ros.settings import PredictorSettings
from traj_predictor.runtime.model_file import write_model


def request_transition(harness, transition):
    request = Transition(id=getattr(Transition, f"TRANSITION_{transition}"))
    return harness.call_service(
        ChangeState, "predictor_node/change_state", transition=request
    ).success


def get_state(harness):
    return harness.call_service(GetState, "predictor_node/get_state").current_state.label


def test_lifecycle_transitions_recover_from_invalid_requests(harness):
    node = PredictorClient(harness, autostart=False, model="missing.model")
    assert get_state(harness) == "unconfigured"
    assert not request_transition(harness, "ACTIVATE")
    assert not request_transition(harness, "CONFIGURE")
    assert "there is no model file missing.model" in node.process.output
    assert node.set_parameter("model", "kalman").successful
    assert request_transition(harness, "CONFIGURE")
    assert not node.predictions

    assert request_transition(harness, "ACTIVATE")
    assert len(node.connect().request_forecast(make_tracks(node.now, {"a": (0, 0)}))) == 1
    assert request_transition(harness, "DEACTIVATE")
    assert not node.wait_for_predictions(
        lambda message: message.status == message.STATUS_NO_INPUT
    ).predictions
    harness.wait_until(lambda: not node.track_publisher.get_subscription_count())

    assert request_transition(harness, "ACTIVATE")
    harness.wait_until(node.track_publisher.get_subscription_count)
    assert "b" in node.request_forecast(make_tracks(node.now, {"b": (5, 0)})).ids
    assert request_transition(harness, "ACTIVE_SHUTDOWN")
    assert get_state(harness) == "finalized"
    assert node.process.stop() == 0


def test_model_swap_keeps_histories_and_rejects_invalid_model(harness, tmp_path):
    node = PredictorClient(harness).connect()
    assert get_state(harness) == "active"
    start = node.now
    node.send_straight_track(start)
    corrupt = tmp_path / "corrupt.model"
    write_model(find_model("kalman"), corrupt)
    corrupt.write_bytes(corrupt.read_bytes()[:-30])

    result = node.set_parameter("model", str(corrupt))
    assert not result.successful
    assert "damaged" in result.reason
    assert not node.set_parameter("modes", 1000).successful
    assert not node.set_parameter("fixed_frame", "map").successful
    assert node.wait_for_diagnostics()["model"] == "kalman"

    assert node.set_parameter("model", "constant-velocity").successful
    forecast = node.request_forecast(make_tracks(start + 3.2, {"a": (3.2, 0.4)}))
    expected = np.array([3.2, 0.4]) + forecast.times[:, None]
    np.testing.assert_allclose(forecast.paths[0, 0], expected, atol=1e-3)


def test_parameters_have_descriptors_and_typo_is_reported(harness):
    node = PredictorClient(harness, fixed_frme="map")
    names = PredictorSettings.get_names()
    response = harness.call_service(
        DescribeParameters, "predictor_node/describe_parameters", names=names
    )
    described = {descriptor.name: descriptor for descriptor in response.descriptors}
    assert all(described[name].description for name in names)
    assert described["modes"].integer_range[0].to_value == 100
    assert "did you mean fixed_frame?" in node.process.output


@pytest.mark.parametrize(
    ("executable", "parameters", "expected_error"),
    [
        ("predictor_node", {"model": "missing.model"}, "there is no model file missing.model"),
        ("predictor_node", {"modes": 0}, "modes must be between 1 and 100"),
        ("predictor_node", {"model": "kalman", "topic": "my people"}, "my people"),
        ("player_node", {"recording": "missing.csv"}, "missing.csv"),
    ],
)
def test_startup_failure_logs_one_line(harness, executable, parameters, expected_error):
    process = harness.start_node(executable, parameters)
    assert process.popen.wait(60) == 1
    (line,) = [line for line in process.output.splitlines() if "[INFO]" not in line]
    assert expected_error in line


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_interrupts_a_slow_startup(harness, signal_number):
    code = (
        "import time; from traj_predictor.ros.plumbing.running import run_node;"
        "run_node(lambda: print('loading', flush=True) or time.sleep(3600))"
    )
    process = harness.start_node([sys.executable, "-c", code])
    harness.wait_until(lambda: "loading" in process.output)
    assert process.stop(signal_number) == 0
