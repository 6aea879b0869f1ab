import signal

import numpy as np
import pytest

pytest.importorskip("traj_predictor.msg")

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.qos import qos_profile_sensor_data
from rclpy.serialization import serialize_message
from rosgraph_msgs.msg import Clock
from std_msgs.msg import String
from support.live import PredictorClient, get_stamp, make_tracks
from traj_predictor.msg import (
    PersonClass,
    PersonClassArray,
    Prediction,
    PredictionArray,
)
from vision_msgs.msg import Detection3D, Detection3DArray, ObjectHypothesisWithPose
from visualization_msgs.msg import Marker, MarkerArray

from traj_predictor.core.limits import MAX_PEOPLE
from traj_predictor.ros.messages import make_header

ROS_MODULES = (
    "import sys; from traj_predictor.ros.predictor_node import main; main(); print(*sys.modules)"
)


def test_straight_track_is_extrapolated_with_exact_input_stamp(harness):
    node = PredictorClient(harness).connect()
    start = node.now
    forecast = node.send_straight_track(start)
    np.testing.assert_allclose(forecast.paths[0, 0, :, 0], 2.8 + forecast.times, atol=0.05)

    message = make_tracks(start + 3.2, {"a": (3.2, 0)})
    message.header.stamp.nanosec |= 0b1010101
    response = node.send_tracks(message)
    assert (response.status, response.header.frame_id) == (PredictionArray.STATUS_OK, "odom")
    report = node.wait_for_diagnostics(lambda report: "error 2 s ahead (m)" in report)
    # The first detection has no velocity, which affects the model and the baseline equally.
    assert 0.3 < float(report["error 2 s ahead, constant velocity (m)"]) < 0.7


def test_missing_input_reports_topic_candidates_and_recovery(harness):
    harness.node.create_publisher(Detection3DArray, "camera/people", 1)
    node = PredictorClient(harness)
    report = node.wait_for_diagnostics(lambda report: "camera/people" in report["message"])
    assert f"waiting for tracks on {harness.namespace}/tracked_people" in report["message"]
    assert report["level"] == DiagnosticStatus.ERROR
    assert node.wait_for_predictions(bool).status == PredictionArray.STATUS_NO_INPUT
    harness.wait_until(lambda: "waiting for tracks on" in node.process.output)

    # An empty track message is valid input, not a timeout.
    assert node.connect().send_tracks(make_tracks(node.now, {})).status == PredictionArray.STATUS_OK
    assert (
        node.wait_for_diagnostics(lambda received: received["level"] == DiagnosticStatus.OK)[
            "message"
        ]
        == "no people tracked"
    )
    harness.wait_until(lambda: "forecasting from" in node.process.output)


def test_repeated_stamp_triggers_input_timeout(harness):
    node = PredictorClient(harness, input_timeout=0.2).connect()
    repeated = make_tracks(node.now, {"a": (0, 0)})
    node.send_tracks(repeated)

    def has_stamp_diagnostic():
        node.track_publisher.publish(repeated)
        return any("do not advance" in str(report) for report in node.diagnostics)

    harness.wait_until(has_stamp_diagnostic)
    assert sum(received.status == received.STATUS_OK for received in node.predictions) == 1


def test_input_timeout_coasts_then_clears_forecasts_and_markers(harness):
    node = PredictorClient(harness, use_sim_time=True, input_timeout=0.5)
    harness.start_node("marker_node")
    marker_arrays = harness.subscribe(MarkerArray, "prediction_markers")
    clock = harness.connect_publisher(Clock, "clock")

    def find_predictions_at(seconds):
        clock.publish(Clock(clock=make_header(seconds, "").stamp))
        return next(
            (
                received
                for received in node.predictions
                if abs(get_stamp(received) - seconds) < 1e-3
            ),
            None,
        )

    harness.wait_until(lambda: find_predictions_at(102.8))
    node.connect().send_straight_track(100)
    coasting = harness.wait_until(lambda: find_predictions_at(103.8))
    assert coasting.status == PredictionArray.STATUS_NO_INPUT
    (person,) = coasting.predictions
    assert person.source == Prediction.SOURCE_COASTING
    assert person.position.x == pytest.approx(3.8, abs=0.05)
    markers = harness.wait_until(lambda: marker_arrays and marker_arrays[-1].markers)

    assert not harness.wait_until(lambda: find_predictions_at(105.0)).predictions
    harness.wait_until(
        lambda: any(m.action == Marker.DELETE for d in marker_arrays for m in d.markers)
    )
    last = {(m.ns, m.id): m.action for marker_array in marker_arrays for m in marker_array.markers}
    assert {marker.ns for marker in markers} >= {"people", "history", "paths", "uncertainty"}
    assert set(last.values()) == {Marker.DELETE}
    assert (
        node.wait_for_diagnostics(lambda received: received["status"] == "no_input")["level"]
        == DiagnosticStatus.ERROR
    )


def test_malformed_messages_are_counted_and_do_not_stop_node(harness):
    node = PredictorClient(harness).connect()
    start = node.now
    people = {str(number): (number, 0) for number in range(9)} | {"lost": (np.nan, 0)}
    assert len(node.request_forecast(make_tracks(start, people))) == 9

    crowd = {str(number): (number, 0) for number in range(MAX_PEOPLE + 1)}
    truncated = serialize_message(make_tracks(start + 0.1, people))[:60]
    for malformed, key, count in [
        (truncated, "dropped: unreadable message", "1"),
        (make_tracks(start + 0.2, {"a" * 300: (0, 0)}), "dropped: text too long", "1"),
        (make_tracks(start + 0.3, crowd), "dropped: unreadable message", "2"),
    ]:
        node.track_publisher.publish(malformed)
        report = node.wait_for_diagnostics(
            lambda report, key=key, count=count: report.get(key) == count
        )
    assert "limit of 2,000" in report["message"]
    assert report["dropped: invalid position"] == "1"
    assert len(node.request_forecast(make_tracks(start + 0.4, people))) == 9
    assert "Traceback" not in node.process.output


def test_field_paths_apply_to_native_message_type(harness):
    node = PredictorClient(harness, fields=["id=label"]).connect()
    assert node.request_forecast(make_tracks(node.now, {"a": (0, 0)}, labels=["b"])).ids == ["b"]


def test_best_effort_third_party_publisher_is_discovered(harness):
    node = PredictorClient(harness, topic="camera/people")
    node.connect(Detection3DArray, "camera/people", qos_profile_sensor_data)
    detection = Detection3D(id="7", results=[ObjectHypothesisWithPose()])
    detection.results[0].hypothesis.class_id = "forklift"
    detection.results[0].hypothesis.score = 0.9
    detection.bbox.center.position.x = 2.0

    def send_detection():
        header = make_header(node.now, "odom")
        node.track_publisher.publish(Detection3DArray(header=header, detections=[detection]))
        return node.predictions[-1].predictions

    (person,) = harness.wait_until(send_detection)
    assert (person.id, person.label) == ("7", "forklift")
    assert (person.position.x, person.radius) == pytest.approx((2.0, 1.2))

    # A reliable subscription would stop receiving from the best-effort publisher.
    reliable = harness.connect_publisher(Detection3DArray, "camera/people")
    for publisher in (reliable, node.track_publisher):
        node.track_publisher = publisher
        detection.id += "0"
        harness.wait_until(lambda: detection.id in [person.id for person in send_detection()])


def test_unsupported_message_type_is_reported(harness):
    node = PredictorClient(harness).connect(String)

    def has_logged_type():
        node.track_publisher.publish(String())
        return "std_msgs/msg/String" in node.process.output

    harness.wait_until(has_logged_type)


def test_classes_from_separate_topic_are_applied(harness):
    node = PredictorClient(harness).connect()
    classifier = harness.connect_publisher(PersonClassArray, "person_classes")
    classes = [
        PersonClass(id="a", label="Carrier-Box"),
        PersonClass(id="unmatched", label="person"),
    ]

    def request_label():
        return node.request_forecast(make_tracks(node.now, {"a": (0, 0)})).labels[0]

    def send_classes():
        classifier.publish(PersonClassArray(header=make_header(node.now, ""), classes=classes))
        return request_label()

    assert request_label() == ""
    assert harness.wait_until(send_classes) == "Carrier-Box"
    harness.wait_until(
        lambda: (
            send_classes() and any("'unmatched'" in str(received) for received in node.diagnostics)
        )
    )


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_exits_cleanly_with_final_empty_message(harness, number):
    node = PredictorClient(harness).connect()
    node.send_tracks(make_tracks(node.now, {"a": (0, 0)}))
    assert node.process.stop(number) == 0
    assert not node.wait_for_predictions(
        lambda received: received.status == received.STATUS_NO_INPUT
    ).predictions
    assert "Traceback" not in node.process.output


def test_default_model_imports_no_io_plotting_or_training_package(harness):
    node = PredictorClient(harness, ["python", "-c", ROS_MODULES], model="general").connect()
    assert node.send_straight_track(node.now, steps=3).sources.tolist() == [Prediction.SOURCE_MODEL]
    node.process.stop()
    loaded = set(node.process.output.split())
    assert "onnxruntime" in loaded
    assert not loaded & {"torch", "pandas", "rosbags", "matplotlib", "click", "rich", "sklearn"}
