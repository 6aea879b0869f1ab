import dataclasses
import math
import sys
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("traj_predictor.msg")
autoware = pytest.importorskip("autoware_perception_msgs.msg")
teb = pytest.importorskip("costmap_converter_msgs.msg")
mpc = pytest.importorskip("mpc_planner_msgs.msg")

from nav_msgs.msg import Path as PathMessage
from rosgraph_msgs.msg import Clock
from support.forecasts import make_straight_forecast
from support.live import get_stamp, make_prediction_array
from traj_predictor.msg import PredictionArray

from traj_predictor.core.errors import SetupError
from traj_predictor.core.forecast import Source
from traj_predictor.ros.bringup import build_launch_plan
from traj_predictor.ros.exports import AutowareExporter, BestPathExporter, TebExporter
from traj_predictor.ros.messages import make_header, make_time
from traj_predictor.ros.settings import ExportSettings

UUID = "00112233445566778899aabbccddeeff"
TYPES = {
    "autoware_objects": autoware.PredictedObjects,
    "teb_obstacles": teb.ObstacleArrayMsg,
    "mpc_obstacles": mpc.ObstacleArray,
    "best_paths": PathMessage,
}


def approx_xy(point):
    return pytest.approx([point.x, point.y], abs=1e-4)


def get_yaw(pose):
    return 2 * math.atan2(pose.orientation.z, pose.orientation.w)


def check_autoware(message):
    pedestrian, bike = message.objects
    assert bytes(pedestrian.object_id.uuid).hex() == UUID != bytes(bike.object_id.uuid).hex()
    assert [item.classification[0].label for item in (pedestrian, bike)] == [7, 6]
    assert (pedestrian.shape.type, pedestrian.shape.dimensions.x) == (1, pytest.approx(0.6))
    motion = pedestrian.kinematics
    first_mode, second_mode = motion.predicted_paths
    assert (first_mode.confidence, second_mode.confidence) == (0.75, 0.25)
    assert first_mode.time_step.nanosec == 400_000_000
    assert approx_xy(first_mode.path[0].position) == [0.25, 0.5]
    assert approx_xy(first_mode.path[4].position) == [2.1, 2.1]
    assert approx_xy(motion.initial_twist_with_covariance.twist.linear) == [math.hypot(0.5, 1), 0]
    assert get_yaw(motion.initial_pose_with_covariance.pose) == pytest.approx(math.atan2(1, 0.5))


def check_teb(message):
    pedestrian, bike = message.obstacles
    (centre,) = pedestrian.polygon.points
    assert approx_xy(centre) == [0.25, 0.5]
    assert approx_xy(pedestrian.velocities.twist.linear) == [0.5, 1]
    assert (pedestrian.radius, pedestrian.id, bike.id) == (pytest.approx(0.3), 0, 1)


def check_mpc(message):
    pedestrian = message.obstacles[0]
    (gaussian,) = pedestrian.gaussians
    poses = gaussian.mean.poses
    assert list(pedestrian.probabilities) == [1]
    assert len(poses) == len(gaussian.major_semiaxis) == len(gaussian.minor_semiaxis) == 40
    assert approx_xy(pedestrian.pose.position) == [0.25, 0.5]
    assert approx_xy(poses[0].pose.position) == [0.325, 0.65]
    assert approx_xy(poses[-1].pose.position) == [3.25, 6.5]
    # Two seconds after the stamp, the modes lie 4 m apart along x.
    axes = gaussian.major_semiaxis[9], gaussian.minor_semiaxis[9], math.sin(get_yaw(poses[9].pose))
    assert axes == pytest.approx([math.sqrt(3 + 0.05**2), 0.05, 0], abs=1e-4)


def test_exports_are_advanced_to_current_time_and_empty_after_expiry(harness):
    received = {name: harness.subscribe(message_type, name) for name, message_type in TYPES.items()}
    parameters = {"use_sim_time": True, "mpc_steps": 40, "mpc_step": 0.15}
    harness.start_node("export_node", parameters | dict.fromkeys(TYPES, True))
    clock, predictions = (
        harness.connect_publisher(Clock, "clock"),
        harness.connect_publisher(PredictionArray, "predictions"),
    )

    def wait_for_export(seconds, name, predicate=lambda message: True):
        def find_message():
            clock.publish(Clock(clock=make_time(seconds)))
            return next(
                (m for m in received[name] if get_stamp(m) == seconds and predicate(m)), None
            )

        return harness.wait_until(find_message)

    wait_for_export(100.5, "best_paths")
    forecast = make_straight_forecast(
        [[0, 0], [5, 5]], [[[1, 1], [-1, 1]]] * 2, (0.75, 0.25), stamp=100
    )
    forecast = dataclasses.replace(forecast, ids=[UUID, "b"], labels=["Carrier-Box", "Bike"])
    predictions.publish(make_prediction_array(forecast, "world"))
    check_autoware(wait_for_export(100.5, "autoware_objects", lambda message: message.objects))
    check_teb(wait_for_export(100.5, "teb_obstacles", lambda message: message.obstacles))
    check_mpc(wait_for_export(100.5, "mpc_obstacles", lambda message: message.obstacles))
    path = wait_for_export(
        100.5, "best_paths", lambda path: path.poses and path.poses[0].pose.position.x > 5
    )
    assert (path.header.frame_id, get_stamp(path.poses[5])) == ("world", 102.5)
    assert approx_xy(path.poses[5].pose.position) == [7.5, 7.5]

    wait_for_export(105, "autoware_objects", lambda message: not message.objects)
    wait_for_export(105, "teb_obstacles", lambda message: not message.obstacles)
    wait_for_export(105, "mpc_obstacles", lambda message: not message.obstacles)
    wait_for_export(105, "best_paths", lambda message: not message.poses)


def test_existence_is_exported_or_drops_unlikely_hidden_people():
    forecast = dataclasses.replace(
        make_straight_forecast(np.zeros((3, 2)), np.ones((3, 2))),
        existence_probabilities=np.array([0.125, 0.125, 0.5]),
        sources=np.array([Source.MODEL, Source.COASTING, Source.COASTING]),
    )
    assert TebExporter(ExportSettings()).select_people(forecast).ids == ["person 0", "person 2"]
    exporter = AutowareExporter(ExportSettings())
    (message,) = exporter.build_messages(exporter.select_people(forecast), make_header(0, "odom"))
    assert [item.existence_probability for item in message.objects] == [0.125, 0.125, 0.5]


def test_numeric_ids_are_stable_and_reused():
    exporter = BestPathExporter(ExportSettings())
    numbers = [exporter.assign_numeric_ids(list(ids)) for ids in ("abc", "cb", "dce")]
    assert numbers == [[0, 1, 2], [2, 1], [0, 2, 1]]


def test_missing_package_fails_only_its_exporter(monkeypatch):
    monkeypatch.setitem(sys.modules, "costmap_converter_msgs.msg", None)
    assert BestPathExporter(ExportSettings()).message_type is PathMessage
    with pytest.raises(SetupError, match="teb_obstacles needs the ROS package costmap_converter"):
        TebExporter(ExportSettings())


def test_export_argument_starts_node_and_node_requires_an_export(harness):
    plan = build_launch_plan({"teb_obstacles": "true"}, Path("config"))
    assert plan.nodes["export_node"] == {"teb_obstacles": True}
    process = harness.start_node("export_node")
    assert process.popen.wait(60) == 1
    assert "no export is enabled" in process.output
