"""Records messages from a live tracker for `traj-predictor inspect`."""

import os
import time

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter

from traj_predictor.core.errors import InputError
from traj_predictor.io.messages.adapter import ReceivedMessage
from traj_predictor.io.settings import MessageSettings
from traj_predictor.ros.messages import now_of
from traj_predictor.ros.predictor.inputs import InputSubscriptions

_DISCOVERY_SECONDS = 5.0
_POLL_SECONDS = 0.1


def record_messages(settings: MessageSettings, duration: float) -> list[ReceivedMessage]:
    """Return track, class and transform messages in arrival order.

    Recording stops `duration` seconds after the first track message. Receive times use simulated
    time if /clock has a publisher.

    Raises:
        InputError: No track message arrives before the timeout.
    """
    context = rclpy.Context()
    rclpy.init(args=[], context=context, signal_handler_options=rclpy.SignalHandlerOptions.NO)
    node = rclpy.create_node(f"inspect_{os.getpid()}", context=context)
    try:
        executor = SingleThreadedExecutor(context=context)
        executor.add_node(node)
        messages: list[ReceivedMessage] = []
        inputs: InputSubscriptions = InputSubscriptions(
            node,
            settings,
            lambda: messages.extend(inputs.take_messages(now_of(node))),
            reliable=True,
        )
        uses_sim_time, has_tracks = False, False
        deadline = time.monotonic() + _DISCOVERY_SECONDS + duration
        while time.monotonic() < deadline:
            if not uses_sim_time and node.count_publishers("/clock"):
                uses_sim_time = True
                node.set_parameters([Parameter("use_sim_time", value=True)])
            inputs.update_subscriptions()
            executor.spin_once(_POLL_SECONDS)
            if not has_tracks and any(item.role == "tracks" for item in messages):
                has_tracks, deadline = True, time.monotonic() + duration
        if not has_tracks:
            raise InputError(f"timed out {inputs.describe_missing_tracks()}")
        return messages
    finally:
        node.destroy_node()
        context.try_shutdown()
