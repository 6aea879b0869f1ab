"""Client that sends tracks to a predictor node and collects its output over DDS."""

import itertools

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rclpy.serialization import deserialize_message
from traj_predictor.msg import PredictionArray, TrackedPersonArray

from traj_predictor.core.observation import Observation
from traj_predictor.io.messages.adapter import to_seconds
from traj_predictor.io.messages.predictions import forecast_of
from traj_predictor.io.messages.wire import Status, serialize_forecast
from traj_predictor.ros.messages import make_tracked_person_array, now_of


def make_tracks(stamp, positions_by_id, frame="odom", labels=None):
    """Build a TrackedPersonArray from a mapping of ids to (x, y)."""
    positions = np.array(list(positions_by_id.values()), float).reshape(-1, 2)
    return make_tracked_person_array(
        Observation(stamp, list(positions_by_id), positions, labels), frame
    )


def make_prediction_array(forecast, frame, status=Status.OK):
    """Build the PredictionArray that the predictor node would publish for `forecast`."""
    return deserialize_message(serialize_forecast(forecast, frame, status), PredictionArray)


class PredictorClient:
    """`input_timeout` defaults to 60 s, so that a stall of the host does not cause a timeout."""

    def __init__(self, harness, command="predictor_node", **parameters):
        """With `command=None`, connect to a predictor that is already running."""
        self.harness = harness
        parameters = {"model": "kalman", "input_timeout": 60, **parameters}
        self.process = harness.start_node(command, parameters) if command else None
        self.predictions = harness.subscribe(PredictionArray, "predictions")
        self.diagnostics = harness.subscribe(DiagnosticArray, "diagnostics")
        self.track_publisher = None

    @property
    def now(self):
        return now_of(self.harness.node)

    def connect(self, message_type=TrackedPersonArray, topic="tracked_people", qos=100):
        self.harness.wait_until(lambda: self.predictions)
        self.track_publisher = self.harness.connect_publisher(message_type, topic, qos)
        return self

    def send_tracks(self, message):
        """Publish a track message and return the PredictionArray that has the same stamp."""
        self.predictions.clear()
        self.track_publisher.publish(message)
        stamp, forecast_statuses = message.header.stamp, (Status.OK, Status.DEGRADED)
        response = self.wait_for_predictions(
            lambda candidate: (
                candidate.header.stamp == stamp and candidate.status in forecast_statuses
            )
        )
        # Discard earlier messages, so that later waits cannot match them.
        self.predictions[:] = [response]
        return response

    def request_forecast(self, message):
        return forecast_of(self.send_tracks(message))

    def wait_for_predictions(self, predicate):
        return self.harness.wait_until(lambda: next(filter(predicate, self.predictions), None))

    def wait_for_diagnostics(self, predicate=lambda report: True):
        """Return the next matching diagnostics as a dict of its values, `level` and `message`."""
        self.diagnostics.clear()
        return self.harness.wait_until(
            lambda: next(filter(predicate, map(_flatten_diagnostics, self.diagnostics)), None)
        )

    def set_parameter(self, name, value):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        service = "predictor_node/set_parameters"
        return self.harness.call_service(SetParameters, service, parameters=parameters).results[0]

    def send_straight_track(self, start, steps=8, step=0.4):
        """Send one person moving at 1 m/s along x, and return the last forecast."""
        for seconds in itertools.islice(itertools.count(0, step), steps):
            forecast = self.request_forecast(make_tracks(start + seconds, {"a": (seconds, 0)}))
        return forecast


def get_stamp(message):
    return to_seconds(message.header.stamp)


def _flatten_diagnostics(message):
    (status,) = message.status
    values = {pair.key: pair.value for pair in status.values}
    return values | {"level": status.level, "message": status.message}
