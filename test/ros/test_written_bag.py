import numpy as np
import pytest

pytest.importorskip("traj_predictor.msg")
mcap_reader = pytest.importorskip("mcap.reader")

from nav_msgs.msg import OccupancyGrid
from rclpy.serialization import deserialize_message
from support.recordings import make_two_person_recording
from traj_predictor.msg import PredictionArray
from visualization_msgs.msg import Marker, MarkerArray

from traj_predictor.core.grid import Grid
from traj_predictor.io.bags.forecasts import ForecastBagWriter
from traj_predictor.io.bags.writing import open_bag_writer
from traj_predictor.io.messages.markers import MarkerSettings
from traj_predictor.io.settings import MessageSettings
from traj_predictor.pipeline import Pipeline


def test_rclpy_deserializes_forecasts_markers_and_map_from_written_bag(tmp_path):
    path, pipeline = tmp_path / "forecasts.mcap", Pipeline.load("kalman")
    with open_bag_writer(path, compress=True) as bag:
        writer = ForecastBagWriter(
            bag, MessageSettings(), MarkerSettings(), Grid(np.array([[0, 100]]), 0.5)
        )
        for observation in make_two_person_recording():
            writer.write(pipeline.take_in(observation), pipeline.forecast())
    with path.open("rb") as file:
        last = {
            channel.topic: message.data
            for _, channel, message in mcap_reader.make_reader(file).iter_messages()
        }

    assert list(deserialize_message(last["/map"], OccupancyGrid).data) == [0, 100]
    people = deserialize_message(last["/predictions"], PredictionArray).predictions
    markers = deserialize_message(last["/prediction_markers"], MarkerArray).markers
    assert [m.text for m in markers if m.ns == "labels"] == ["a person", "b"]
    lines = [m for m in markers if m.ns == "paths"]
    assert [(m.type, m.header.frame_id) for m in lines] == [(Marker.LINE_STRIP, "odom")] * 2
    for line, person in zip(lines, people, strict=True):
        points = np.ravel([(point.x, point.y) for point in line.points[1:]])
        np.testing.assert_allclose(points, person.positions, atol=1e-5)
