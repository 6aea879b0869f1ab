"""Classification of message stamps, and scheduling of periodic work by them."""

import math
from collections import deque
from typing import NamedTuple

MAX_PERIOD = 10.0
"""A longer interval between messages, in seconds, is a gap and not the stream's period."""

TIMEOUT_PERIODS = 2.5
"""Timeouts are at least this many periods, so that they tolerate one lost message."""

# Without it, jitter would skip every other message when the input period equals the interval.
_INTERVAL_TOLERANCE = 0.1
# Seconds. Stamps this close belong to one burst, such as one message per person.
_MIN_PERIOD = 0.005
_PERIOD_SAMPLE_COUNT = 8
# Lower bounds, in seconds, of the forward step that needs confirmation and of `max_lateness`.
_MIN_GAP, _MIN_LATENESS = 0.1, 1.0


def is_due(stamp: float, last_stamp: float, interval: float) -> bool:
    """Return whether `interval` seconds, less a jitter tolerance, separate the two stamps."""
    return stamp - last_stamp >= interval * (1 - _INTERVAL_TOLERANCE)


class Timing(NamedTuple):
    """The classification of one stamp. A consumer applies the flags in this order."""

    stamp: float
    """The stamp on the stream's clock. It differs from the input only for a second clock."""
    previous_stamp: float = -math.inf
    """The latest stamp before this message, not counting stray ones. -inf after a rewind."""
    rolls_back: bool = False
    """The pending jump was a stray message: restore the state that was saved before it."""
    confirms_rewind: bool = False
    """The pending backward jump was a restart."""
    jumps: bool = False
    """This stamp is a jump, which is now pending: save the state."""
    rewinds: bool = False
    """The jump is backward: continue with an empty state."""


class StreamClock:
    """Decides which stamps of a stream are late, stray or a restart, and measures its period.

    Only the next message shows whether a jump was a stray stamp, so a jump takes effect at once and
    is rolled back if the stream returns. A stream that alternates between two clocks has two
    publishers, and the second one's stamps are shifted to the first one's clock.

    Attributes:
        stamp: The latest stamp, or -inf before the first message.
        period: The measured seconds between messages, or 0 while it is unknown.
        has_returned: Whether the latest change of clock reversed the one before it.
    """

    def __init__(self) -> None:
        self.stamp = -math.inf
        self.period = 0.0
        self.has_returned = False
        self._intervals: deque[float] = deque(maxlen=_PERIOD_SAMPLE_COUNT)
        self._jump_origin: float | None = None
        self._last_switch = (math.nan, math.nan)
        self._second_clock_offset: float | None = None
        self._first_clock_stamp = -math.inf

    @property
    def has_pending_jump(self) -> bool:
        return self._jump_origin is not None

    @property
    def has_pending_rewind(self) -> bool:
        return self._jump_origin is not None and self.stamp < self._jump_origin

    @property
    def max_lateness(self) -> float:
        """Seconds by which a late message may precede `stamp`. An earlier one is a jump."""
        return self.scale_timeout(_MIN_LATENESS)

    def scale_timeout(self, timeout: float, period_count: float = TIMEOUT_PERIODS) -> float:
        """Return `timeout` in seconds, raised to `period_count` periods for a slow stream."""
        return max(timeout, period_count * self.period)

    def advance(self, stamp: float, *, contradicts_jump: bool = True) -> Timing:
        """Classify the next message's `stamp`.

        Args:
            stamp: The finite stamp in seconds.
            contradicts_jump: False if the message is about other tracks than a pending forward
                jump. Within `max_lateness`, it then comes from a publisher with more latency.
        """
        stamp = self._shift_second_clock(stamp)
        rolls_back = confirms_rewind = False
        if (origin := self._jump_origin) is not None:
            if rolls_back := self._is_jump_stray(origin, stamp, contradicts_jump):
                if abs(self.stamp - origin) > self.max_lateness:
                    self._record_switch(self.stamp, stamp)
                self.stamp, self._jump_origin = origin, None
            elif stamp > self.stamp:
                confirms_rewind, self._jump_origin = self.stamp < origin, None
                self._measure_interval(self.stamp - origin)

        previous_stamp, interval = self.stamp, stamp - self.stamp
        rewinds = interval < -self.max_lateness
        jumps = rewinds or self.scale_timeout(_MIN_GAP) < interval < math.inf
        if jumps:
            if abs(interval) > self.max_lateness:
                self._record_switch(self.stamp, stamp)
            self._jump_origin, self.stamp = self.stamp, stamp
        elif interval > 0:
            self._measure_interval(interval)
            self.stamp = stamp
        previous_stamp = -math.inf if rewinds else previous_stamp
        return Timing(stamp, previous_stamp, rolls_back, confirms_rewind, jumps, rewinds)

    def _is_jump_stray(self, origin: float, stamp: float, contradicts_jump: bool) -> bool:
        if stamp < self.stamp - self.max_lateness:
            return True
        if self.stamp < origin:
            return stamp >= max(origin - self.max_lateness, (origin + self.stamp) / 2)
        return contradicts_jump and origin < stamp < self.stamp

    def _measure_interval(self, interval: float) -> None:
        if _MIN_PERIOD < interval <= MAX_PERIOD:
            self._intervals.append(interval)
            # The second largest ignores one outage, but not the pauses between bursts.
            self.period = sorted(self._intervals)[-2:][0]

    def _reverses_last_switch(self, source: float, destination: float) -> bool:
        """Return whether this change of clock resumes the clock that the last change left."""
        last_source, last_destination = self._last_switch
        residual = (destination - source) + (last_destination - last_source)
        return (
            destination > last_source
            and abs(residual) <= self.max_lateness
            and source - last_destination <= MAX_PERIOD
        )

    def _record_switch(self, source: float, destination: float) -> None:
        self.has_returned = self._reverses_last_switch(source, destination)
        self._last_switch = (source, destination)

    def _shift_second_clock(self, stamp: float) -> float:
        if abs(stamp - self.stamp) <= self.max_lateness:
            self._first_clock_stamp = stamp
            return stamp
        if self.has_returned and self._reverses_last_switch(self.stamp, stamp):
            self._second_clock_offset, self._first_clock_stamp = self.stamp - stamp, self.stamp
            self.has_returned, self._last_switch = False, (math.nan, math.nan)
        if self._second_clock_offset is not None:
            shifted = stamp + self._second_clock_offset
            if abs(shifted - self._first_clock_stamp) > MAX_PERIOD:
                self._second_clock_offset = None
            elif abs(shifted - self.stamp) <= self.max_lateness:
                return shifted
        return stamp
