"""Recent history of all tracks on a shared time axis, so that one search resamples them all."""

import math
from typing import NamedTuple

import numpy as np

from traj_predictor.core.arrays import Array, Floats, Ints, Mask
from traj_predictor.core.planar import Points

# Input at a higher rate overwrites the newest frame, which bounds memory use.
_FRAMES_PER_STEP = 16
_FILL_VALUES = {"actions": np.array("", object), "headings": np.array(np.nan)}


class Gap(NamedTuple):
    """A person's state before and after an occlusion."""

    stamps: tuple[float, float]
    positions: tuple[complex, complex]
    velocities: tuple[complex, complex]

    def interpolate(self, times: Floats) -> Points:
        """Return positions on the cubic Hermite curve, which has no kink at either end."""
        duration, chord = self.stamps[1] - self.stamps[0], self.positions[1] - self.positions[0]
        fraction = (times - self.stamps[0]) / duration
        first, second = (velocity * duration - chord for velocity in self.velocities)
        bend = (1 - fraction) * (first * (1 - fraction) - second * fraction)
        return np.asarray(self.positions[0] + fraction * (chord + bend))


class HistoryBuffer:
    """Positions with shape (tracks, frames), and optional channels of the same shape."""

    def __init__(self, duration: float, step: float) -> None:
        self._duration = duration
        self._spacing = step / _FRAMES_PER_STEP
        self._capacity = math.ceil(1.25 * duration / self._spacing) + 8
        self._stamps = np.empty(self._capacity)
        self._frame_count = 0
        self._positions = np.empty((0, self._capacity), complex)
        self._channels: dict[str, Array] = {}

    def add_tracks(self, positions: Points) -> None:
        self._positions = _append_rows(self._positions, len(positions), positions[:, None])
        for name, values in self._channels.items():
            self._channels[name] = _append_rows(values, len(positions), _FILL_VALUES[name])

    def filter_tracks(self, mask: Mask) -> None:
        self._positions = self._positions[mask]
        self._channels = {name: values[mask] for name, values in self._channels.items()}

    def record(self, stamp: float, positions: Points) -> None:
        """Record `positions` as the newest frame. Other channels hold their previous values."""
        newest = self._frame_count - 1
        too_close = newest > 0 and self._stamps[newest] - self._stamps[newest - 1] < self._spacing
        if newest < 0 or not (too_close or stamp == self._stamps[newest]):
            if self._frame_count == self._capacity:
                self._drop_old_frames()
            newest = self._frame_count
            self._frame_count += 1
            for values in self._channels.values():
                values[:, newest] = values[:, newest - 1]
        self._stamps[newest] = stamp
        self._positions[:, newest] = positions

    def insert_frame(self, stamp: float) -> None:
        """Interpolate a frame at a late `stamp`, unless one is already close to it."""
        if np.abs(self._stamps[: self._frame_count] - stamp).min() < self._spacing:
            return
        if self._frame_count == self._capacity:
            self._drop_old_frames()
        positions = self.sample(np.full((len(self._positions), 1), stamp))[0][:, 0]
        count = self._frame_count
        index = int(self._stamps[:count].searchsorted(stamp))
        for values in (self._stamps[None], self._positions, *self._channels.values()):
            values[:, index + 1 : count + 1] = values[:, index:count]
            values[:, index] = values[:, max(index - 1, 0)]
        self._stamps[index], self._positions[:, index] = stamp, positions
        self._frame_count += 1

    def annotate(self, channel: str, rows: Ints, stamp: float, values: Array) -> None:
        """Set `actions` or `headings` from `stamp` to the newest frame."""
        if channel not in self._channels:
            self._channels[channel] = np.full(self._positions.shape, _FILL_VALUES[channel])
        first = self._stamps[: self._frame_count].searchsorted(stamp)
        self._channels[channel][rows, first : self._frame_count] = values[:, None]

    def interpolate_gaps(
        self, rows: Ints, start_times: Floats, starts: Points, end_time: float, ends: Points
    ) -> None:
        """Fill the frames after `start_times` with the line through `starts` and `ends`."""
        stamps = self._stamps[: self._frame_count]
        missed = slice(int(stamps.searchsorted(start_times.min())), self._frame_count)
        fraction = (stamps[missed] - start_times[:, None]) / (end_time - start_times[:, None])
        line = starts[:, None] + fraction * (ends - starts)[:, None]
        self._positions[rows, missed] = np.where(fraction > 0, line, self._positions[rows, missed])

    def join_tracks(self, row: int, previous_row: int, gap: Gap, shift: complex) -> None:
        """Prepend the history of `previous_row`, moved by `shift`, and `gap` to that of `row`."""
        stamps = self._stamps[: self._frame_count]
        first, last = stamps.searchsorted(gap.stamps)
        self._positions[row, :first] = self._positions[previous_row, :first] + shift
        self._positions[row, first:last] = gap.interpolate(stamps[first:last])
        for values in self._channels.values():
            values[row, :last] = values[previous_row, :last]

    def sample(self, times: Floats, rows: Ints | None = None) -> tuple[Points, dict[str, Array]]:
        """Interpolate positions at (rows, M) `times`. Other channels use a zero-order hold."""
        stamps = self._stamps[: self._frame_count]
        # The epsilon prevents a time rounded to just before a frame from selecting the previous
        # frame.
        fractional_index = np.interp(times, stamps, np.arange(self._frame_count))
        frame = (fractional_index + 1e-4).astype(np.intp)
        offsets = np.arange(0, self._positions.size, self._capacity)
        flat_indices = frame + (offsets if rows is None else offsets[rows])[:, None]
        before = self._positions.take(flat_indices)
        after = self._positions.take(flat_indices + (frame < self._frame_count - 1))
        positions = before + (fractional_index - frame) * (after - before)
        return positions, {
            name: values.take(flat_indices) for name, values in self._channels.items()
        }

    def _drop_old_frames(self) -> None:
        first = int(self._stamps.searchsorted(self._stamps[-1] - self._duration)) - 1
        self._frame_count -= first
        for values in (self._stamps[None], self._positions, *self._channels.values()):
            values[:, : self._frame_count] = values[:, first:]


def _append_rows(values: Array, count: int, fill_value: Array) -> Array:
    return np.concatenate([values, np.broadcast_to(fill_value, (count, values.shape[1]))])
