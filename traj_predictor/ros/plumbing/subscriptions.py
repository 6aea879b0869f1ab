"""Subscriptions that drain their queue in one call, or discover their message type."""

import pkgutil
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message

from traj_predictor.core.errors import InputError, SetupError

_QUEUE_DEPTH = 50
# CPU time budget for processing one backlog. Processing more messages would only add latency.
_BACKLOG_BUDGET_SECONDS = 0.01


class _ConditionalCallbackGroup(ReentrantCallbackGroup):
    """The executor does not wait on this group's subscriptions while `is_enabled()` is false."""

    def __init__(self, is_enabled: Callable[[], bool]) -> None:
        super().__init__()
        self._is_enabled = is_enabled

    def can_execute(self, _: object) -> bool:
        # This also disables their QoS events. With Fast DDS, an unread message makes every wait on
        # those events return immediately.
        return self._is_enabled()


class BufferedSubscription:
    """A subscription whose queued messages are taken in one call.

    An executor delivers one message per iteration, so a slow node would lag by the queue depth.

    `on_message` is called when a message arrives. It must call `take_messages()` to drain the
    queue. Waking the executor costs far more than reading a message, so while `should_wake()` is
    false, messages stay queued until the next `take_messages()` call.
    """

    def __init__(
        self,
        node: Node,
        message_type: Any,
        topic: str,
        qos: QoSProfile,
        on_message: Callable[[], object],
        should_wake: Callable[[], bool] = lambda: True,
    ) -> None:
        self.subscription = node.create_subscription(
            message_type,
            topic,
            self._buffer_message,
            qos,
            raw=True,
            callback_group=_ConditionalCallbackGroup(should_wake),
        )
        self.topic: str = self.subscription.topic_name
        self._depth = qos.depth
        self._node = node
        self._on_message = on_message
        self._buffer: list[bytes] = []

    def take_messages(self) -> list[bytes]:
        """Return all queued messages in serialized form, oldest first."""
        backlog, self._buffer = self._buffer, []
        handle, message_type = self.subscription.handle, self.subscription.msg_type
        with handle:
            # Bounded, because a publisher faster than this loop would never let it terminate.
            while len(backlog) <= self._depth and (
                taken := handle.take_message(message_type, True)
            ):
                backlog.append(taken[0])
        return backlog

    def deserialize(self, serialized: bytes) -> Any:
        return deserialize_message(serialized, self.subscription.msg_type)

    def close(self) -> None:
        self._node.destroy_subscription(self.subscription)

    def _buffer_message(self, serialized: bytes) -> None:
        self._buffer.append(serialized)
        self._on_message()


class DynamicSubscription:
    """A subscription that takes its message type and reliability from the topic's publishers."""

    def __init__(
        self, node: Node, topic: str, on_message: Callable[[], object], *, reliable: bool
    ) -> None:
        try:
            self.name: str = node.resolve_topic_name(topic)
        except RuntimeError as error:
            raise InputError(f"{topic!r} is not a valid topic name") from error
        self.type_name = ""
        self.has_publisher = False
        self.subscription: BufferedSubscription | None = None
        self._node, self._topic, self._on_message = node, topic, on_message
        self._reliable_if_offered = reliable
        self._reliable = False

    def update_subscription(self) -> None:
        """Resubscribe if the publishers' type or reliability has changed. Call periodically."""
        publishers = self._node.get_publishers_info_by_topic(self._topic)
        self.has_publisher = bool(publishers)
        if not publishers:
            return
        types = {publisher.topic_type for publisher in publishers}
        type_name = self.type_name if self.type_name in types else min(types)
        reliable = self._reliable_if_offered and all(
            publisher.qos_profile.reliability == ReliabilityPolicy.RELIABLE
            for publisher in publishers
        )
        if self.subscription and (type_name, reliable) == (self.type_name, self._reliable):
            return
        message_type = self._import_message_type(type_name)
        self.close()
        policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        qos = QoSProfile(depth=_QUEUE_DEPTH, reliability=policy)
        self.subscription = BufferedSubscription(
            self._node, message_type, self._topic, qos, self._on_message
        )
        self.type_name, self._reliable = type_name, reliable

    def close(self) -> None:
        if self.subscription:
            self.subscription.close()
        self.subscription = None

    def _import_message_type(self, type_name: str) -> Any:
        package, _, name = type_name.rpartition("/")
        try:
            return pkgutil.resolve_name(f"{package.replace('/', '.')}:{name}")
        except (ImportError, AttributeError, ValueError) as error:
            raise SetupError(
                f"topic {self.name} has type {type_name}, which is not installed; "
                "source the workspace that provides it and restart the node"
            ) from error


class BacklogDownsampler:
    """Selects evenly spaced messages of a backlog, including the newest, within a time budget."""

    def __init__(self) -> None:
        self.skipped_count = 0
        self._seconds_per_message = 0.0

    def __call__(self, backlog: list[bytes]) -> Iterator[bytes]:
        """Yield the selection. The caller's CPU time between yields updates the cost estimate."""
        if len(backlog) * self._seconds_per_message > _BACKLOG_BUDGET_SECONDS:
            count = max(int(_BACKLOG_BUDGET_SECONDS / self._seconds_per_message), 1)
            self.skipped_count += len(backlog) - count
            backlog = [
                backlog[index] for index in np.linspace(len(backlog) - 1, 0, count, dtype=int)[::-1]
            ]
        for serialized in backlog:
            start_time = time.thread_time()
            yield serialized
            self._seconds_per_message += 0.3 * (
                time.thread_time() - start_time - self._seconds_per_message
            )
