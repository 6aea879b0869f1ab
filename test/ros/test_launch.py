import os
import re
import signal
import subprocess
import time

import pytest

pytest.importorskip("traj_predictor.msg")
pytest.importorskip("launch_ros")

from ament_index_python import has_resource
from nav_msgs.msg import OccupancyGrid
from rcl_interfaces.srv import GetParameters
from support.live import get_stamp
from traj_predictor.msg import PredictionArray

from traj_predictor.ros.plumbing import qos

LAUNCH_COMMAND = ["ros2", "launch", "--noninteractive", "traj_predictor", "magni.launch.py"]


def test_demo_launches_and_arguments_override_parameter_file(harness, tmp_path):
    file = tmp_path / "robot.yaml"
    file.write_text("/**/predictor_node: {ros__parameters: {model: missing, modes: 3}}")
    arguments = {"demo": "true", "model": "kalman", "site": "007", "params_file": file}
    arguments["namespace"] = harness.namespace
    process = harness.start_process(
        [*LAUNCH_COMMAND, *(f"{name}:={value}" for name, value in arguments.items())]
    )
    predictions = harness.subscribe(PredictionArray, "playback/predictions")
    harness.wait_until(lambda: any(message.predictions for message in predictions))

    service = "playback/predictor_node/get_parameters"
    modes, site = harness.call_service(GetParameters, service, names=["modes", "site"]).values
    assert (modes.integer_value, site.string_value) == (3, "007")
    # Wait for the marker node: a process that is still importing does not exit cleanly.
    harness.wait_until(
        lambda: harness.node.count_publishers(f"{harness.namespace}/playback/prediction_markers")
    )
    assert process.stop(signal.SIGINT) == 0
    assert process.output.count("process has finished cleanly") == 3


def test_missing_rviz_fails_before_any_node_starts():
    if has_resource("packages", "rviz2"):
        pytest.skip("RViz2 is installed")
    command = ["ros2", "launch", "traj_predictor", "magni.launch.py", "rviz:=true"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode
    assert "needs RViz2" in result.stdout
    assert "process started" not in result.stdout


def test_crashed_node_is_respawned_but_a_misconfigured_one_is_not(harness):
    arguments = [
        "costmap:=true",
        "markers:=false",
        "model:=missing",
        f"namespace:={harness.namespace}",
    ]
    masks = harness.subscribe(OccupancyGrid, "prediction_mask", qos.LATCHED)
    process = harness.start_process([*LAUNCH_COMMAND, *arguments])

    def list_pids(name):
        return re.findall(rf"{name}-\d+\]: process started with pid \[(\d+)", process.output)

    harness.wait_until(lambda: masks and "exit code 1" in process.output)
    os.kill(int(list_pids("costmap_node")[0]), signal.SIGKILL)
    harness.wait_until(lambda: len(list_pids("costmap_node")) == 2)
    respawn_time = time.time()
    harness.wait_until(lambda: get_stamp(masks[-1]) > respawn_time)
    assert len(list_pids("predictor_node")) == 1
    assert process.stop(signal.SIGINT) == 0
