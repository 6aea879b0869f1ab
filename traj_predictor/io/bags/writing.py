"""Writing observations to a bag, on the node's default input topics."""

import logging
import math
import shutil
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import (
    Connection,
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)
from rosbags.typesys import Stores, get_types_from_msg
from rosbags.typesys.store import Typestore

from traj_predictor.core.errors import InputError
from traj_predictor.core.files import atomic_write, open_staging_directory
from traj_predictor.core.observation import Observation, Recording
from traj_predictor.core.pose import IDENTITY, Pose
from traj_predictor.io.bags.definitions import build_typestore
from traj_predictor.io.messages.predictions import PREDICTIONS_TYPE
from traj_predictor.io.messages.trackers import TRACKED_PEOPLE_TYPE
from traj_predictor.io.settings import TRACKS_TOPIC, MessageSettings
from traj_predictor.io.tf_buffer import Transform

_log = logging.getLogger(__name__)

_TF_TYPE = "tf2_msgs/msg/TFMessage"
_MAX_STAMP = 2**31 - 1
_INFINITE_DURATION = QosTime(0, 0)
_LATCHED_QOS = Qos(
    QosHistory.KEEP_LAST,
    1,
    QosReliability.RELIABLE,
    QosDurability.TRANSIENT_LOCAL,
    _INFINITE_DURATION,
    _INFINITE_DURATION,
    QosLiveliness.AUTOMATIC,
    _INFINITE_DURATION,
    avoid_ros_namespace_conventions=False,
)


class BagWriter:
    """Builds ROS 1 or ROS 2 messages and writes them in call order."""

    def __init__(self, writer: rosbag1.Writer | rosbag2.Writer) -> None:
        self._writer = writer
        self._ros1 = isinstance(writer, rosbag1.Writer)
        base = Stores.ROS1_NOETIC if self._ros1 else Stores.ROS2_HUMBLE
        self.store: Typestore = build_typestore([TRACKED_PEOPLE_TYPE, PREDICTIONS_TYPE], base=base)
        if _TF_TYPE not in self.store.types:
            definition = "geometry_msgs/TransformStamped[] transforms"
            self.store.register(get_types_from_msg(definition, _TF_TYPE))
        self._connections: dict[str, Connection] = {}
        self._last_log_time = self._log_time_offset = 0

    def write(self, topic: str, stamp: float, message: Any) -> None:
        serialize = self.store.serialize_ros1 if self._ros1 else self.store.serialize_cdr
        message_type = message.__msgtype__
        self.write_serialized(topic, stamp, message_type, serialize(message, message_type))

    def write_serialized(self, topic: str, stamp: float, message_type: str, data: Any) -> None:
        """Readers sort by log time, so it keeps increasing when `stamp` repeats or rewinds."""
        if topic not in self._connections:
            self._connections[topic] = self._add_connection(topic, message_type)
        time = max(_to_nanoseconds(stamp) + self._log_time_offset, self._last_log_time + 1)
        if time - _to_nanoseconds(stamp) - self._log_time_offset > 10**9:
            self._log_time_offset = time - _to_nanoseconds(stamp)
        self._last_log_time = time
        self._writer.write(self._connections[topic], time, data)

    def write_observation(
        self, observation: Observation, settings: MessageSettings, *, static_site: bool = False
    ) -> None:
        """Write the tracks and TF. With `static_site`, the site transform goes on /tf_static."""
        fixed, site, stamp = settings.fixed_frame, settings.site_frame, observation.stamp
        if static_site and site != fixed and "/tf_static" not in self._connections:
            self.write(
                "/tf_static", stamp, self.make_tf_message(stamp, [(site, fixed, Transform())])
            )
        poses: list[tuple[str, str, Pose | None]] = [
            (site, fixed, None if static_site else observation.to_site),
            (fixed, settings.robot_frame, observation.robot),
        ]
        if links := [(a, b, Transform.from_pose(pose)) for a, b, pose in poses if pose and a != b]:
            self.write("/tf", stamp, self.make_tf_message(stamp, links))
        self.write(f"/{TRACKS_TOPIC}", stamp, self.make_tracks_message(observation, fixed))

    def make_header(self, stamp: float, frame: str) -> Any:
        time = self.store.types["builtin_interfaces/msg/Time"](
            *divmod(_to_nanoseconds(stamp), 10**9)
        )
        return self.store.types["std_msgs/msg/Header"](*[0] * self._ros1, time, frame)

    def make_tracks_message(self, observation: Observation, frame: str) -> Any:
        """Build a TrackedPersonArray. It has no `observed` flag, so unobserved rows are omitted."""
        types, empty_strings = self.store.types, [""] * len(observation.ids)
        person, point = types["traj_predictor/msg/TrackedPerson"], types["geometry_msgs/msg/Point"]
        rows = zip(
            observation.ids,
            observation.positions.tolist(),
            observation.labels or empty_strings,
            observation.actions or empty_strings,
            [True] * len(empty_strings) if observation.observed is None else observation.observed,
            strict=True,
        )
        people = [
            person(track_id, point(x, y, 0.0), label, action)
            for track_id, (x, y), label, action, observed in rows
            if observed
        ]
        return types[TRACKED_PEOPLE_TYPE](self.make_header(observation.stamp, frame), people)

    def make_tf_message(self, stamp: float, links: Sequence[tuple[str, str, Transform]]) -> Any:
        """Build a TFMessage from (parent, child, transform) links."""
        stamped_type, transform_type, vector_type, quaternion_type = (
            self.store.types[f"geometry_msgs/msg/{name}"]
            for name in ("TransformStamped", "Transform", "Vector3", "Quaternion")
        )
        return self.store.types[_TF_TYPE](
            [
                stamped_type(
                    self.make_header(stamp, parent),
                    child,
                    transform_type(vector_type(*translation), quaternion_type(*rotation)),
                )
                for parent, child, (translation, rotation) in links
            ]
        )

    def _add_connection(self, topic: str, message_type: str) -> Connection:
        latched = topic.endswith(("tf_static", "/map"))
        if isinstance(self._writer, rosbag1.Writer):
            return self._writer.add_connection(
                topic, message_type, typestore=self.store, latching=int(latched)
            )
        return self._writer.add_connection(
            topic, message_type, typestore=self.store, offered_qos_profiles=[_LATCHED_QOS] * latched
        )


@contextmanager
def open_bag_writer(path: Path, *, compress: bool = False) -> Iterator[BagWriter]:
    """Atomically write a .bag, .mcap or .db3 file, or a rosbag2 directory for any other name.

    `compress` enables MCAP chunk compression, which all MCAP readers support.
    """
    is_file = path.suffix in (".bag", ".mcap", ".db3")
    if not is_file and path.exists():
        raise InputError(f"cannot write the bag directory {path}: it already exists")
    with open_staging_directory(path) as staging_directory:
        staged_path = staging_directory / ("bag" if is_file else path.name)
        plugins = rosbag2.StoragePlugin
        plugin = plugins.SQLITE3 if path.suffix == ".db3" else plugins.MCAP
        writer: rosbag1.Writer | rosbag2.Writer = (
            rosbag1.Writer(staged_path)
            if path.suffix == ".bag"
            else rosbag2.Writer(staged_path, version=8, storage_plugin=plugin)
        )
        if compress and isinstance(writer, rosbag2.Writer) and plugin == plugins.MCAP:
            writer.set_compression(rosbag2.CompressionMode.STORAGE, rosbag2.CompressionFormat.ZSTD)
        try:
            with writer:
                yield BagWriter(writer)
        except sqlite3.OperationalError as error:
            raise InputError(f"cannot write {path}: {error}") from error
        if not is_file:
            staged_path.rename(path)
            return
        with atomic_write(path) as temporary:
            shutil.move(
                staged_path if staged_path.is_file() else staged_path / f"bag{path.suffix}",
                temporary,
            )


def write_bag(recording: Recording, path: Path, settings: MessageSettings) -> int:
    """Write `recording` to a bag and return the number of observations. Logs what is omitted."""
    static_site, count = all(observation.to_site == IDENTITY for observation in recording), 0
    omitted_counts = Counter[str]()
    with open_bag_writer(path) as bag:
        for observation in recording:
            bag.write_observation(observation, settings, static_site=static_site)
            omitted_counts += _count_omitted_values(observation)
            count += 1
    if omitted_counts:
        _log.warning(
            "%s omits what TrackedPersonArray has no field for (%s); a .csv file keeps them",
            path,
            ", ".join(f"{name}: {total:,}" for name, total in omitted_counts.items()),
        )
    return count


def _count_omitted_values(observation: Observation) -> Counter[str]:
    """Count the non-default values that `make_tracks_message` does not write."""
    counts = Counter[str]()
    if observation.velocities is not None:
        counts["velocities"] = int(np.isfinite(observation.velocities).all(axis=1).sum())
    if observation.confidences is not None:
        counts["label confidences"] = int((observation.confidences < 1).sum())
    if observation.headings is not None:
        counts["head orientations"] = int(np.isfinite(observation.headings).sum())
    if observation.observed is not None:
        counts["extrapolated positions"] = int(np.logical_not(observation.observed).sum())
    return counts


def _to_nanoseconds(stamp: float) -> int:
    """The result is at least 1, because ROS treats a zero stamp as unset."""
    if not 0 <= stamp < _MAX_STAMP:
        raise InputError(f"a bag's stamps must be from 0 to {_MAX_STAMP} s, got {stamp:g}")
    fraction, seconds = math.modf(stamp)
    return max(int(seconds) * 10**9 + round(fraction * 1e9), 1)
