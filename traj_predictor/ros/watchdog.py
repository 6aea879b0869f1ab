"""Input timeout tracking, and the empty forecast published after a timeout. Needs no rclpy."""

import math
import time
from collections import deque

import numpy as np

from traj_predictor.core.arrays import Floats
from traj_predictor.core.forecast import Forecast
from traj_predictor.core.timing import StreamClock

_MIN_DELAY_SAMPLES, _MAX_DELAY_SAMPLES = 3, 10


class InputWatchdog:
    """Measures the time since the last input. `now` is the node's clock, in seconds."""

    def __init__(self) -> None:
        self._last_input_time = self._last_input_monotonic = -math.inf

    def reset(self, now: float) -> None:
        self._last_input_time, self._last_input_monotonic = now, time.monotonic()

    def get_elapsed(self, now: float) -> float:
        if not now:
            # Simulated time has not started. Use the monotonic clock to still detect a timeout.
            return time.monotonic() - self._last_input_monotonic
        # After a backward clock jump, the last input belongs to a previous run.
        return now - self._last_input_time if now >= self._last_input_time else math.inf


class ClockOffsetEstimator:
    """Separates a publisher's clock offset from the latency of its messages.

    A delay is an offset if it exceeds `max_latency` for all recent messages with advancing stamps.
    So one stale message, or a repeated one, is still stale.

    Attributes:
        offset: Seconds by which the publisher's clock is behind, or 0.
    """

    def __init__(self, max_latency: float) -> None:
        self.offset = 0.0
        self._max_latency = max_latency
        self._stream_clock = StreamClock()
        self._delays: deque[float] = deque(maxlen=_MAX_DELAY_SAMPLES)

    def add_sample(self, stamp: float, now: float) -> None:
        timing = self._stream_clock.advance(stamp)
        if timing.confirms_rewind:
            self._delays.clear()
        if timing.stamp > timing.previous_stamp:
            self._delays.append(now - stamp)
        min_delay = min(self._delays, default=0.0)
        is_offset = len(self._delays) >= _MIN_DELAY_SAMPLES and min_delay > self._max_latency
        self.offset = min_delay if is_offset else 0.0


def make_empty_forecast(stamp: float, times: Floats) -> Forecast:
    """Return a forecast with no people, for the (T,) offsets `times` in seconds."""
    paths = np.empty((0, 1, len(times), 2))
    return Forecast(
        stamp=stamp,
        ids=[],
        times=times,
        positions=np.empty((0, 2)),
        paths=paths,
        probabilities=np.empty((0, 1)),
        covariances=np.empty((*paths.shape, 2)),
        sources=np.empty(0, np.uint8),
        labels=[],
        radii=np.empty(0),
    )
