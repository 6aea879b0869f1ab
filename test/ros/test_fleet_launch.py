from pathlib import Path

import pytest

pytest.importorskip("traj_predictor.msg")
pytest.importorskip("launch_ros")

from rcl_interfaces.srv import GetParameters
from support.recordings import make_two_person_recording
from traj_predictor.msg import PredictionArray, TrackedPersonArray

from traj_predictor.ros.messages import make_tracked_person_array

EXAMPLE = Path(__file__).parents[2] / "examples" / "fleet.launch.py"


def test_each_robot_has_separate_predictor_and_site_file(harness, tmp_path):
    robots = f"robots:={harness.namespace}/one,{harness.namespace}/two"
    shared = ["model:=kalman", "markers:=false", f"site_folder:={tmp_path}/new"]
    harness.start_process(["ros2", "launch", "--noninteractive", str(EXAMPLE), robots, *shared])
    received = {
        robot: harness.subscribe(PredictionArray, f"{robot}/predictions")
        for robot in ("one", "two")
    }
    harness.wait_until(lambda: all(received.values()))
    tracks = harness.connect_publisher(TrackedPersonArray, "two/tracked_people")
    for observation in make_two_person_recording():
        tracks.publish(make_tracked_person_array(observation, "odom"))
    harness.wait_until(lambda: any(message.predictions for message in received["two"]))
    assert not any(message.predictions for message in received["one"])

    for robot in received:
        service = f"{robot}/predictor_node/get_parameters"
        model, file = harness.call_service(
            GetParameters, service, names=["model", "site_file"]
        ).values
        assert model.string_value == "kalman"
        assert file.string_value.endswith(f"_{robot}.site")
