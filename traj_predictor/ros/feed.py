"""Subscriber to `predictions` for planners, with latency compensation and expiry."""

import dataclasses
from collections.abc import Callable

import numpy as np
from rclpy.node import Node

from traj_predictor.core.errors import InputError
from traj_predictor.core.forecast import Forecast
from traj_predictor.io.messages.predictions import forecast_of
from traj_predictor.io.messages.wire import Status
from traj_predictor.io.settings import PREDICTIONS_TOPIC
from traj_predictor.msg import PredictionArray
from traj_predictor.ros.messages import now_of
from traj_predictor.ros.plumbing import qos
from traj_predictor.ros.plumbing.running import ThrottledLogger
from traj_predictor.ros.plumbing.subscriptions import BufferedSubscription
from traj_predictor.ros.settings import FeedSettings
from traj_predictor.ros.watchdog import ClockOffsetEstimator, InputWatchdog, make_empty_forecast


class Feed:
    """Subscribes to `predictions` and keeps the latest forecast.

    A malformed message raises `InputError` in the subscription callback and leaves the state
    unchanged.

    Args:
        node: The node that owns the subscription and provides the clock.
        settings: `predictions_timeout` in seconds, and the `fixed_frame` that is assumed until the
            first message arrives.
        on_forecast: Called after each valid message.

    Attributes:
        frame: The coordinate frame of the latest forecast.
        forecast: The latest forecast as received, `age` seconds old.
    """

    def __init__(
        self, node: Node, settings: FeedSettings, on_forecast: Callable[[], object] = lambda: None
    ) -> None:
        self.frame = settings.fixed_frame
        self.forecast = make_empty_forecast(0, times=np.ones(1))
        self._node, self._on_forecast = node, on_forecast
        self._timeout = settings.predictions_timeout
        self._status = Status.NO_INPUT
        self._watchdog, self._receive_delay = InputWatchdog(), 0.0
        self._offset_estimator = ClockOffsetEstimator(self._timeout)
        self._throttled_logger = ThrottledLogger(node)
        self._subscription = BufferedSubscription(
            node, PredictionArray, PREDICTIONS_TOPIC, qos.KEEP_LATEST, self._on_predictions
        )

    @property
    def age(self) -> float:
        """Seconds since the stamp of `forecast`; infinite before the first message.

        A persistent delay above `predictions_timeout` is a clock offset, and is not counted.
        """
        return self._receive_delay + self._watchdog.get_elapsed(now_of(self._node))

    @property
    def is_ok(self) -> bool:
        """Whether the forecast is valid, so that an empty one means that no person is present.

        True if the last message has STATUS_OK, arrived within `predictions_timeout`, and is younger
        than its horizon.
        """
        is_alive = self._watchdog.get_elapsed(now_of(self._node)) <= self._timeout
        return bool(is_alive and self.age < self.forecast.times[-1] and self._status == Status.OK)

    def current(self) -> Forecast:
        """Return the forecast advanced to the node's current time, which becomes its stamp.

        The result is empty once `age` reaches the forecast's horizon.
        """
        now, age = now_of(self._node), self.age
        if age >= self.forecast.times[-1]:
            return make_empty_forecast(now, self.forecast.times)
        return dataclasses.replace(self.forecast.advance(age), stamp=now)

    def _on_predictions(self) -> None:
        message = self._subscription.deserialize(self._subscription.take_messages()[-1])
        forecast = forecast_of(message)
        if not (np.isfinite(forecast.positions).all() and np.isfinite(forecast.radii).all()):
            raise InputError("a prediction's position or radius is not finite")
        self.forecast = forecast
        self.frame, self._status = message.header.frame_id or self.frame, message.status
        now = now_of(self._node)
        self._watchdog.reset(now)
        # With no tracks, the predictor stamps its messages with its own clock.
        if len(forecast) or self._status in (Status.OK, Status.DEGRADED):
            self._offset_estimator.add_sample(forecast.stamp, now)
        delay = now - forecast.stamp
        self._receive_delay = max(delay - self._offset_estimator.offset, 0)
        if delay > self._timeout:
            self._throttled_logger.warn(
                f"predictions arrive {delay:.1f} s after their stamp; "
                "check the tracker's clock and use_sim_time"
            )
        else:
            self._throttled_logger.log_recovery("prediction delay is within predictions_timeout")
        self._on_forecast()
