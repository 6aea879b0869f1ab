"""Measures a node's round-trip latency from a separate process."""

import math
import struct
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from rclpy.serialization import deserialize_message, serialize_message
from tf2_msgs.msg import TFMessage

from traj_predictor.benchmarks.ros_harness.nodes import NodeHarness
from traj_predictor.core.forecast import Forecast
from traj_predictor.core.observation import Observation
from traj_predictor.core.pose import IDENTITY
from traj_predictor.io.messages.predictions import forecast_of
from traj_predictor.io.messages.wire import NANOSECONDS
from traj_predictor.io.settings import PREDICTIONS_TOPIC, TRACKS_TOPIC
from traj_predictor.msg import PredictionArray, TrackedPersonArray
from traj_predictor.ros.messages import make_tracked_person_array, make_transform
from traj_predictor.ros.plumbing import qos

# Both message types start with a 4-byte CDR encapsulation header, followed by header.stamp.
_STAMP = struct.Struct("<4xiI")
_HISTORY_OFFSETS_SECONDS = (4, 3, 2, 1)


class CyclicTracks:
    """Pre-serialized track messages that repeat periodically.

    `observations` must be evenly spaced from time 0, and end at their initial positions.
    """

    def __init__(self, observations: Sequence[Observation]) -> None:
        self._frames = [
            serialize_message(make_tracked_person_array(o, "odom")) for o in observations
        ]
        self._period_nanoseconds = observations[1].stamp * NANOSECONDS

    def serialize_at(self, stamp: int) -> bytes:
        """Return the message for `stamp` in nanoseconds, with that stamp in its header."""
        frame: bytes = self._frames[int(stamp / self._period_nanoseconds) % len(self._frames)]
        return frame[:4] + _STAMP.pack(*divmod(stamp, NANOSECONDS))[4:] + frame[_STAMP.size :]


class LatencyMeter:
    """Stamps tracks with the send time, and computes the latency from each response's stamp.

    Messages stay serialized, so this process's serialization time is not measured.
    """

    def __init__(self, harness: NodeHarness, namespace: str, tracks: CyclicTracks) -> None:
        self.latencies: list[float] = []
        self._harness, self._cyclic_tracks = harness, tracks
        self._pending_stamps: set[int] = set()
        self._last_response = b""
        node = harness.node
        self._track_publisher = node.create_publisher(
            TrackedPersonArray, f"{namespace}/{TRACKS_TOPIC}", 10
        )
        self._tf_publisher = node.create_publisher(TFMessage, f"{namespace}/tf", qos.TF)
        node.create_subscription(
            PredictionArray,
            f"{namespace}/{PREDICTIONS_TOPIC}",
            self._on_predictions,
            qos.KEEP_LATEST,
            raw=True,
        )

    def connect(self) -> None:
        """Publish tracks until the first response arrives."""
        self._harness.wait_until(lambda: self._send_tracks() and self.latencies)

    def set_tracks(self, tracks: CyclicTracks) -> None:
        """Switch tracks. Backdated stamps reset the node and fill the new tracks' histories."""
        self._cyclic_tracks, now = tracks, time.time_ns()
        for seconds in _HISTORY_OFFSETS_SECONDS:
            self._track_publisher.publish(tracks.serialize_at(now - seconds * NANOSECONDS))
        self.measure_round_trip()

    def measure_round_trip(self) -> float:
        self._wait_for_response(self._send_tracks())
        return self.latencies[-1]

    def publish_robot_pose(self) -> None:
        """Publish the odom -> base_link transform."""
        pose = make_transform(IDENTITY, time.time(), "odom", "base_link")
        self._tf_publisher.publish(TFMessage(transforms=[pose]))

    def get_last_forecast(self) -> Forecast:
        return forecast_of(deserialize_message(self._last_response, PredictionArray))

    def send_at_rate(self, rate: float, seconds: float) -> int:
        """Publish at `rate` Hz for `seconds` without waiting for responses.

        Clears `latencies` first, and returns the number of messages sent.
        """
        stamps: list[int] = []

        def send_all() -> None:
            start_time = time.perf_counter()
            while (elapsed := time.perf_counter() - start_time) < seconds or not stamps:
                if len(stamps) < elapsed * rate:
                    stamps.append(self._send_tracks())
                else:
                    time.sleep(0.001)

        self.latencies.clear()
        with ThreadPoolExecutor() as pool:
            future = pool.submit(send_all)
            self._harness.wait_until(future.done, math.inf)
        future.result()
        self._wait_for_response(stamps[-1])
        return len(stamps)

    def _send_tracks(self) -> int:
        stamp = time.time_ns()
        self._pending_stamps.add(stamp)
        self._track_publisher.publish(self._cyclic_tracks.serialize_at(stamp))
        return stamp

    def _wait_for_response(self, stamp: int) -> None:
        self._harness.wait_until(lambda: stamp not in self._pending_stamps)

    def _on_predictions(self, serialized: bytes) -> None:
        now = time.time_ns()
        seconds, nanoseconds = _STAMP.unpack_from(serialized)
        if (stamp := seconds * NANOSECONDS + nanoseconds) in self._pending_stamps:
            self._pending_stamps.remove(stamp)
            self.latencies.append((now - stamp) / NANOSECONDS)
            self._last_response = serialized
