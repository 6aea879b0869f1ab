"""Node runtime utilities: the spin loop, timers, throttled logging and optional imports."""

import importlib
import math
import signal
import sys
import time
from collections.abc import Callable
from typing import Any

import rclpy
from rclpy.clock import Clock, ClockType
from rclpy.duration import Duration
from rclpy.executors import SingleThreadedExecutor
from rclpy.logging import get_logger
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.signals import SignalHandlerOptions
from rclpy.timer import Timer

from traj_predictor.core.errors import SetupError, TrajPredictorError, format_error

REPEAT_SECONDS = 5.0
"""The minimum interval between log messages about a persistent fault."""

_SIGNAL_POLL_SECONDS = 0.25
_ACK_TIMEOUT_SECONDS = 1


class ThrottledLogger:
    """Logs a persistent fault at most once per `REPEAT_SECONDS`, and logs the recovery from it."""

    def __init__(self, node: Node) -> None:
        self._logger = node.get_logger()
        self._last_warning_time = -math.inf
        self._has_warned = False

    def warn(self, message: str) -> None:
        if (now := time.monotonic()) - self._last_warning_time >= REPEAT_SECONDS:
            self._logger.warning(message)
            self._last_warning_time, self._has_warned = now, True

    def log_recovery(self, message: str) -> None:
        """Log `message` once after a warning, to show that the fault has ended."""
        if self._has_warned:
            self._logger.info(message)
            self._has_warned = False


def import_messages(package: str, purpose: str) -> Any:
    """Import and return the module `package.msg`.

    Raises:
        SetupError: The package is not installed. The message names `purpose`.
    """
    try:
        return importlib.import_module(f"{package}.msg")
    except ImportError as error:
        raise SetupError(
            f"{purpose} needs the ROS package {package}; install it, or source its workspace"
        ) from error


def run_node(make_node: Callable[[], Node]) -> None:
    """Initialize rclpy, create a node with `make_node`, and spin it until SIGINT or SIGTERM.

    The node's `destroy_node` runs before rclpy shuts down, so it can publish a final message. A
    `TrajPredictorError` or `OSError` at startup is logged in one line and exits with status 1. An
    exception in a callback is logged and spinning continues.
    """
    received_signals: list[int] = []
    # Loading a model or a recording can take longer than `launch` waits, and needs no cleanup.
    _set_stop_handler(lambda _: sys.exit(0))
    # rclpy's signal handlers would shut down the context before `destroy_node` runs.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        node = make_node()
        _set_stop_handler(received_signals.append)
        # Python signal handlers run only after the executor's wait returns, so wake it regularly.
        steady_timer(node, _SIGNAL_POLL_SECONDS, lambda: None)
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        try:
            while not received_signals and rclpy.ok():
                _spin_once(executor, node)
        finally:
            node.destroy_node()
    except (TrajPredictorError, OSError) as error:
        get_logger("traj_predictor").fatal(str(error))
        sys.exit(1)
    finally:
        rclpy.try_shutdown()


def _set_stop_handler(handler: Callable[[int], object]) -> None:
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda number, _: handler(number))


def steady_timer(node: Node, seconds: float, callback: Callable[[], None]) -> Timer:
    """Create a timer with a period of `seconds` on the steady clock.

    It also fires while simulated time is paused or has not started.
    """
    return node.create_timer(seconds, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))


def await_delivery(publisher: Publisher) -> None:
    """Block for up to 1 s until all subscribers have acknowledged the published messages.

    Call this before shutdown: a subscriber discards messages from a publisher that it has already
    seen leave the graph.
    """
    publisher.wait_for_all_acked(Duration(seconds=_ACK_TIMEOUT_SECONDS))


def _spin_once(executor: SingleThreadedExecutor, node: Node) -> None:
    try:
        executor.spin_once()
    except Exception as error:  # noqa: BLE001 - a malformed message must not stop the node.
        node.get_logger().error(format_error(error), throttle_duration_sec=REPEAT_SECONDS)
