import dataclasses
import itertools
import sys

import numpy as np
import pytest

pytest.importorskip("traj_predictor.msg")

import rclpy
from rosgraph_msgs.msg import Clock
from support.live import PredictorClient, get_stamp, make_tracks
from tf2_msgs.msg import TFMessage

from traj_predictor.core.forecast import Source
from traj_predictor.core.pose import Pose
from traj_predictor.io.messages.predictions import forecast_of
from traj_predictor.io.recordings import open_recording
from traj_predictor.models.registry import find_model
from traj_predictor.pipeline import Pipeline
from traj_predictor.ros.messages import make_time, make_transform
from traj_predictor.ros.plumbing import qos
from traj_predictor.runtime.model_file import write_model

SLOW_NODE = """
import time
from traj_predictor.pipeline import Pipeline
from traj_predictor.ros.predictor_node import main
forecast = Pipeline.forecast
Pipeline.forecast = lambda *arguments: time.sleep(0.3) or forecast(*arguments)
main()
"""


def make_tf(pose, stamp, parent="odom", child="base_link"):
    return TFMessage(transforms=[make_transform(pose, stamp, parent, child)])


def make_robot_frame_tracks(robot, stamp, positions):
    relative = robot.invert().apply(np.array(list(positions.values()), float))
    return make_tracks(stamp, dict(zip(positions, relative, strict=True)), "base_link")


def start_predictor_with_tf(harness, **parameters):
    node = PredictorClient(harness, transform_wait=5, **parameters).connect()
    return node, harness.connect_publisher(TFMessage, "tf")


def test_stationary_person_is_invariant_to_robot_motion_and_map_jump(harness):
    node, transforms = start_predictor_with_tf(harness)
    start = node.now
    for step in range(30):
        stamp, robot = start + step / 10, Pose(step / 10, 0, step / 15)
        transforms.publish(make_tf(Pose(1.0 if step > 20 else 0.0), stamp, "map", "odom"))
        transforms.publish(make_tf(robot, stamp))
        forecast = node.request_forecast(make_robot_frame_tracks(robot, stamp, {"a": (3, 2)}))
        assert np.abs(forecast.paths - (3, 2)).max() < 0.01


def test_namespaced_nodes_report_unused_global_tf(harness):
    node, costmap = PredictorClient(harness), harness.start_node("costmap_node")
    robot = rclpy.create_node("robot", context=harness.node.context)
    robot.create_publisher(TFMessage, "/tf", qos.TF)
    expected = f"{harness.namespace}/tf has no publisher but /tf does: launch with tf_topic:=/tf"
    try:
        node.wait_for_diagnostics(lambda report: expected in str(report))
        harness.wait_until(lambda: expected in costmap.output)
        harness.connect_publisher(TFMessage, "tf")
        harness.wait_until(lambda: "tf_topic" not in str(node.diagnostics[-1]))
    finally:
        robot.destroy_node()


def test_missing_transform_is_reported_and_not_replaced_by_identity(harness):
    node = PredictorClient(harness).connect()

    def send_and_get_latest():
        node.track_publisher.publish(make_tracks(node.now, {"a": (1, 0)}, "camera"))
        return node.predictions[-1]

    harness.wait_until(
        lambda: send_and_get_latest().status == send_and_get_latest().STATUS_NO_TRANSFORM
    )
    harness.wait_until(
        lambda: (
            send_and_get_latest() and any("camera" in str(report) for report in node.diagnostics)
        )
    )
    assert not any(message.predictions for message in node.predictions)

    mount = harness.connect_publisher(TFMessage, "tf_static", qos.LATCHED)
    mount.publish(make_tf(Pose(0, 5, np.pi / 2), 0, "odom", "camera"))
    (person,) = harness.wait_until(lambda: send_and_get_latest().predictions)
    assert (person.position.x, person.position.y) == pytest.approx((0, 6), abs=1e-6)


def test_published_paths_are_exact_in_utm_coordinates(harness):
    node, origin = PredictorClient(harness, model="constant-velocity").connect(), (5e5, 5.4e6)
    for step, stamp in enumerate(node.now + 0.4 * np.arange(4)):
        forecast = node.request_forecast(make_tracks(stamp, {"a": np.add(origin, 0.2 * step)}))
    expected = np.outer(0.6 + 0.5 * forecast.times, (1, 1))
    np.testing.assert_allclose(forecast.paths[0, 0] - origin, expected, atol=1e-3)


def test_late_transforms_are_awaited_and_slow_model_skips_to_latest(harness):
    node, transforms = start_predictor_with_tf(harness, command=[sys.executable, "-c", SLOW_NODE])
    stamps = node.now + np.arange(40) / 30
    robots = [Pose(0, step / 30, step / 60) for step in range(40)]
    node.predictions.clear()
    for step in range(42):
        if step < 40:
            node.track_publisher.publish(
                make_robot_frame_tracks(robots[step], stamps[step], {"a": (step / 30, 4)})
            )
        if step >= 2:
            transforms.publish(make_tf(robots[step - 2], stamps[step - 2]))
    newest = node.wait_for_predictions(
        lambda received: abs(get_stamp(received) - stamps[-1]) < 1e-5
    )
    np.testing.assert_allclose(forecast_of(newest).positions, [(39 / 30, 4)], atol=0.01)
    assert sum(received.status == received.STATUS_OK for received in node.predictions) < 20


def test_simulated_time_jumps_and_zero_stamps_are_handled(harness):
    node, transforms = start_predictor_with_tf(harness, use_sim_time=True)
    clock = harness.connect_publisher(Clock, "clock")

    def play(start, offset):
        for step in range(8):
            stamp, robot = start + 0.4 * step, Pose(offset, 0.2 * step)
            clock.publish(Clock(clock=make_time(stamp)))
            transforms.publish(make_tf(robot, stamp))
            forecast = node.request_forecast(
                make_robot_frame_tracks(robot, stamp, {"a": (0.4 * step, 1)})
            )
        return forecast.paths

    first = play(100, offset=0)
    # The robot's offset differs in each pass, so a stale transform would change the paths.
    np.testing.assert_allclose(play(100, offset=3), first, atol=1e-3)
    np.testing.assert_allclose(play(5000, offset=6), first, atol=1e-3)

    def send_unstamped():
        clock.publish(Clock(clock=make_time(6000)))
        message = make_tracks(1, {"b": (0, 0)})
        message.header.stamp.sec = 0
        node.track_publisher.publish(message)
        return [
            received
            for received in node.predictions
            if get_stamp(received) == 6000 and received.predictions
        ]

    assert forecast_of(harness.wait_until(send_unstamped)[0]).ids == ["b"]


def test_site_specific_model_requires_site_name_and_transform(harness, tmp_path):
    model = find_model("constant-velocity")
    site_model = dataclasses.replace(model, card=dataclasses.replace(model.card, site="lab"))
    write_model(site_model, tmp_path / "lab.model")
    node = PredictorClient(harness).connect()
    assert "site:=lab" in node.set_parameter("model", str(tmp_path / "lab.model")).reason
    assert node.set_parameter("site", "lab").successful
    assert node.set_parameter("model", str(tmp_path / "lab.model")).successful

    def send_person():
        return node.send_tracks(make_tracks(node.now, {"a": (0, 0)}))

    degraded = send_person()
    assert (degraded.status, degraded.predictions[0].source) == (
        degraded.STATUS_DEGRADED,
        Source.FALLBACK,
    )
    assert node.wait_for_diagnostics(
        lambda report: "no transform from odom to map" in report["message"]
    )
    harness.connect_publisher(TFMessage, "tf_static", qos.LATCHED).publish(
        make_tf(Pose(), 0, "map", "odom")
    )
    harness.wait_until(lambda: send_person().status == degraded.STATUS_OK)


def test_navwareset_forecasts_match_between_robot_and_world_frames(harness, data):
    recording = open_recording(data / "navwareset/13_robot_and_participants.csv.gz")
    node, transforms = start_predictor_with_tf(harness, model="general")
    world = Pipeline.load("general")
    max_error, robots = 0.0, []
    for observation in itertools.islice(recording, 1000):
        expected = world.update(
            observation.stamp, observation.ids, observation.positions, robot=observation.robot
        )
        transforms.publish(make_tf(observation.robot, observation.stamp))
        positions = dict(zip(observation.ids, observation.positions, strict=True))
        live = node.request_forecast(
            make_robot_frame_tracks(observation.robot, observation.stamp, positions)
        )
        assert live.ids == expected.ids
        max_error = max(
            max_error, np.abs(live.paths - expected.paths)[live.probabilities > 0].max()
        )
        robots.append(observation.robot)
    assert np.linalg.norm(np.ptp(robots, axis=0)[:2]) > 2
    assert np.ptp(robots, axis=0)[2] > 1
    assert max_error < 0.01
