"""Subscriptions to the predictor's input topics: tracks, classes and transforms."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from rclpy.node import Node
from tf2_msgs.msg import TFMessage

from traj_predictor.core.errors import SetupError
from traj_predictor.io.messages.adapter import ReceivedMessage
from traj_predictor.io.messages.topics import match_topics
from traj_predictor.io.messages.tracked_bytes import LITTLE_ENDIAN, SerializedTracks
from traj_predictor.io.messages.trackers import (
    POSE_ARRAY_TYPE,
    PRIMARY_ADAPTERS,
    SECONDARY_ADAPTERS,
    TRACKED_PEOPLE_TYPE,
)
from traj_predictor.io.settings import CLASS_TOPIC, TRACKS_TOPIC, MessageSettings
from traj_predictor.ros.plumbing import qos
from traj_predictor.ros.plumbing.subscriptions import (
    BacklogDownsampler,
    BufferedSubscription,
    DynamicSubscription,
)

_TRACKER_TYPES = {*PRIMARY_ADAPTERS, *SECONDARY_ADAPTERS, POSE_ARRAY_TYPE}


class TrackSubscriptions:
    """One subscription for each topic that the `topic` setting names or matches."""

    def __init__(
        self,
        node: Node,
        settings: MessageSettings,
        on_message: Callable[[], object],
        *,
        reliable: bool,
    ) -> None:
        self._node, self._settings = node, settings
        self._subscribe = partial(
            DynamicSubscription, node, on_message=on_message, reliable=reliable
        )
        patterns = settings.topic_patterns or [TRACKS_TOPIC]
        self._wildcards = [pattern for pattern in patterns if "*" in pattern]
        named = (self._subscribe(pattern) for pattern in patterns if "*" not in pattern)
        self.members = {member.name: member for member in named}
        self.name = ",".join([*self.members, *self._wildcards])

    @property
    def type_name(self) -> str:
        return ",".join(sorted({member.type_name for member in self.members.values()} - {""}))

    @property
    def has_publisher(self) -> bool:
        return any(member.has_publisher for member in self.members.values())

    def discover_topics(self) -> None:
        for pattern in self._wildcards:
            graph = {name: types[0] for name, types in self._node.get_topic_names_and_types()}
            # A relative pattern stays in this node's namespace, so it matches no other robot.
            absolute = posixpath.join(self._node.get_namespace(), pattern)
            for name in match_topics(absolute, graph, self._settings):
                if name not in self.members:
                    self.members[name] = self._subscribe(name)


class InputSubscriptions:
    """`on_message` is called when a message arrives. It must exhaust `take_messages()`."""

    def __init__(
        self,
        node: Node,
        settings: MessageSettings,
        on_message: Callable[[], object],
        *,
        reliable: bool,
        is_waiting_for_tf: Callable[[], bool] = lambda: True,
    ) -> None:
        self.tracks = TrackSubscriptions(node, settings, on_message, reliable=reliable)
        self.problem = ""
        """The error message if a topic has a publisher but cannot be subscribed to, else empty."""
        self.unreadable_count = 0
        self._node = node
        self._has_field_paths = bool(settings.fields)
        self._classes = DynamicSubscription(
            node, settings.class_topic or CLASS_TOPIC, on_message, reliable=reliable
        )
        self._tf = BufferedSubscription(
            node, TFMessage, "/tf", qos.TF, on_message, is_waiting_for_tf
        )
        self._tf_static = BufferedSubscription(
            node, TFMessage, "/tf_static", qos.TF_STATIC, on_message
        )
        self._downsamplers = defaultdict[str, BacklogDownsampler](BacklogDownsampler)

    @property
    def skipped_count(self) -> int:
        """The number of messages skipped because of overload."""
        return sum(downsampler.skipped_count for downsampler in self._downsamplers.values())

    def update_subscriptions(self) -> None:
        self.problem = ""
        self.tracks.discover_topics()
        for topic in (self._classes, *self.tracks.members.values()):
            try:
                topic.update_subscription()
            except SetupError as error:
                self.problem = str(error)

    def take_messages(self, now: float) -> Iterator[ReceivedMessage]:
        """Yield all queued messages, with tracks after the transforms and classes they need."""
        subscriptions = [
            ("tf_static", self._tf_static, ""),
            ("tf", self._tf, ""),
            ("classes", self._classes.subscription, self._classes.type_name),
            *(("tracks", m.subscription, m.type_name) for m in self.tracks.members.values()),
        ]
        for role, subscription, type_name in subscriptions:
            if subscription is None or not (backlog := subscription.take_messages()):
                continue
            downsample = iter if role.startswith("tf") else self._downsamplers[subscription.topic]
            is_native_type = role == "tracks" and type_name == TRACKED_PEOPLE_TYPE
            for serialized in downsample(backlog):
                try:
                    message = self._deserialize(subscription, serialized, is_native_type)
                except Exception:  # noqa: BLE001 - rclpy's decoding errors have no common base.
                    self.unreadable_count += 1
                else:
                    yield ReceivedMessage(role, subscription.topic, now, message)

    def describe_missing_tracks(self) -> str:
        """Return a one-line explanation of why no track messages are arriving."""
        tracks = self.tracks
        if tracks.has_publisher:
            return (
                self.problem
                or f"waiting for tracks on {tracks.name}, whose publisher sends nothing"
            )
        candidate_topics = [
            name
            for name, types in self._node.get_topic_names_and_types()
            if _TRACKER_TYPES.intersection(types) and self._node.count_publishers(name)
        ]
        hint = (
            f"; set topic to one of these track topics: {', '.join(candidate_topics)}"
            if candidate_topics
            else ""
        )
        return f"waiting for tracks on {tracks.name}, which has no publisher{hint}"

    def close(self) -> None:
        for source in (*self.tracks.members.values(), self._classes):
            source.close()
        self._tf.close()
        self._tf_static.close()

    def _deserialize(
        self, subscription: BufferedSubscription, serialized: bytes, is_native_type: bool
    ) -> Any:
        if is_native_type and not self._has_field_paths and serialized.startswith(LITTLE_ENDIAN):
            return SerializedTracks(serialized)
        return subscription.deserialize(serialized)
