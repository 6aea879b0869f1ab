"""Detection of input that was already counted before the clock restarted."""

import math
from collections import OrderedDict

import numpy as np

from traj_predictor.core.arrays import Mask
from traj_predictor.core.planar import Points

_TOLERANCE_METRES = 0.15
_MAX_BYTES = 16 * 2**20
_ENTRY_OVERHEAD_BYTES = 400


class ReplayFilter:
    """Remembers recent positions by stamp, in RAM only.

    Stamps alone cannot identify a replay: after a clock step, other people have the same stamps.
    Positions are interpolated to multiples of `step`, because each loop of a bag may be sampled at
    another phase.
    """

    def __init__(self, step: float) -> None:
        self._step = step
        self._entries: OrderedDict[int, list[tuple[int, Points]]] = OrderedDict()
        self._byte_count = self._loop_index = 0
        self._stamp = -math.inf

    def find_new_rows(self, history: Points, stamp: float) -> Mask:
        """Return which of (N, H >= 3) histories that end at `stamp` no earlier loop contained."""
        if stamp <= self._stamp:
            self._loop_index += 1
        self._stamp = stamp
        step_index = math.floor(stamp / self._step)
        newer, older = history[:, -2:], history[:, -3:-1]
        points = newer + (stamp / self._step - step_index) * (older - newer)
        is_new = self._find_unmatched(step_index - 1, points[:, 0])
        is_new |= self._find_unmatched(step_index, points[:, 1])
        if is_new.any():
            previous_entries = self._entries.get(step_index - 1)
            if not previous_entries or previous_entries[-1][0] != self._loop_index:
                self._insert_points(step_index - 1, points[is_new, 0])
            self._insert_points(step_index, points[is_new, 1])
        return is_new

    def _find_unmatched(self, step_index: int, points: Points) -> Mask:
        is_unmatched = np.ones(len(points), bool)
        for loop_index, known in self._entries.get(step_index, ()):
            if loop_index != self._loop_index:
                is_unmatched &= np.abs(points[:, None] - known).min(axis=1) > _TOLERANCE_METRES
        return is_unmatched

    def _insert_points(self, step_index: int, points: Points) -> None:
        self._entries.setdefault(step_index, []).append((self._loop_index, points))
        self._byte_count += points.nbytes + _ENTRY_OVERHEAD_BYTES
        while self._byte_count > _MAX_BYTES:
            for _, evicted in self._entries.popitem(last=False)[1]:
                self._byte_count -= evicted.nbytes + _ENTRY_OVERHEAD_BYTES
