"""Live input from several topics."""

import pytest

pytest.importorskip("traj_predictor.msg")

from geometry_msgs.msg import Point, Pose, PoseStamped
from support.live import PredictorClient
from visualization_msgs.msg import Marker, MarkerArray

from traj_predictor.io.messages.predictions import forecast_of
from traj_predictor.ros.messages import make_header


def test_named_and_wildcard_topics_are_forecast_together(harness):
    client = PredictorClient(harness, topic="a/pose,mocap/*/pose,markers", marker_namespace="body")
    client.connect(PoseStamped, "a/pose")
    body_publisher = harness.connect_publisher(PoseStamped, "mocap/b/pose", 10)
    marker_publisher = harness.connect_publisher(MarkerArray, "markers", 10)
    header = make_header(client.now, "odom")
    poses = [Pose(position=Point(x=x)) for x in (1.0, 5.0, 9.0)]
    client.track_publisher.publish(PoseStamped(header=header, pose=poses[0]))
    body_publisher.publish(PoseStamped(header=header, pose=poses[1]))
    markers = [Marker(header=header, ns=name, id=3, pose=poses[2]) for name in ("body", "text")]
    marker_publisher.publish(MarkerArray(markers=markers))

    message = client.wait_for_predictions(lambda candidate: len(candidate.predictions) == 3)
    forecast, namespace = forecast_of(message), harness.node.get_namespace()
    assert message.header.stamp == header.stamp
    assert dict(zip(forecast.ids, forecast.positions[:, 0], strict=True)) == {
        f"{namespace}/a/pose": 1,
        f"{namespace}/mocap/b/pose": 5,
        f"{namespace}/markers/3": 9,
    }
