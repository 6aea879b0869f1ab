"""Data association for detections without ids."""

import itertools

import numpy as np

from traj_predictor.core.arrays import Floats, Ints
from traj_predictor.core.limits import MAX_COORDINATE, MAX_PEOPLE
from traj_predictor.core.planar import Points, to_complex
from traj_predictor.core.timing import StreamClock

ID_PREFIX = "auto-"

_TRACK_TIMEOUT = 1.5
_VELOCITY_TIME_CONSTANT = 0.3
# Gate growth in m/s, before and after a track has a velocity estimate.
_INITIAL_GATE_GROWTH, _GATE_GROWTH = 2.5, 1.0
_TRACK_DTYPE = np.dtype(
    [
        ("number", int),
        ("start_time", float),
        ("update_time", float),
        ("position", complex),
        ("velocity", complex),
    ]
)


class Associator:
    """Matches detections one-to-one with the predicted positions of existing tracks."""

    def __init__(self, gate: float) -> None:
        self._gate = gate
        self._id_counter = itertools.count(1)
        self._clock = StreamClock()
        self._tracks = self._checkpoint = np.empty(0, _TRACK_DTYPE)

    def assign_ids(self, stamp: float, positions: Floats) -> list[str]:
        """Return an id for each of (N, 2) fixed-frame `positions`, or "" for an invalid one."""
        valid = np.flatnonzero((np.abs(positions) < MAX_COORDINATE).all(axis=1))
        points = to_complex(positions[valid])
        stamp = self._advance_clock(stamp)
        rows, matched = self._match_detections(stamp, points)
        self._update_tracks(stamp, rows, points[matched])

        numbers = np.zeros(len(points), int)
        numbers[matched] = self._tracks["number"][rows]
        if (new := numbers == 0).any():
            new_tracks = [(next(self._id_counter), stamp, stamp, point, 0) for point in points[new]]
            tracks = np.concatenate([self._tracks, np.array(new_tracks, _TRACK_DTYPE)])
            numbers[new] = tracks["number"][-len(new_tracks) :]
            self._tracks = tracks[np.argsort(tracks["update_time"], kind="stable")[-MAX_PEOPLE:]]
        ids = [""] * len(positions)
        for row, number in zip(valid.tolist(), numbers.tolist(), strict=True):
            ids[row] = f"{ID_PREFIX}{number}"
        return ids

    def _advance_clock(self, stamp: float) -> float:
        """Roll back a stray message, remove the tracks that timed out, and return the stamp."""
        timing = self._clock.advance(stamp, contradicts_jump=False)
        tracks = self._checkpoint if timing.rolls_back else self._tracks
        if timing.jumps:
            self._checkpoint = tracks
        timeout = self._clock.scale_timeout(_TRACK_TIMEOUT)
        self._tracks = tracks[
            (timing.stamp - tracks["update_time"] <= timeout) & (not timing.rewinds)
        ]
        return timing.stamp

    def _match_detections(self, stamp: float, points: Points) -> tuple[Ints, Ints]:
        from scipy.optimize import linear_sum_assignment  # Lazy: slow to import, and rarely needed.

        tracks = self._tracks
        elapsed = stamp - tracks["update_time"]
        gate_growth = np.where(
            tracks["update_time"] > tracks["start_time"], _GATE_GROWTH, _INITIAL_GATE_GROWTH
        )
        gates = (self._gate + gate_growth * np.abs(elapsed))[:, None]
        distances = np.abs((tracks["position"] + tracks["velocity"] * elapsed)[:, None] - points)
        within_gate = distances <= gates
        rows, columns = linear_sum_assignment(
            np.where(within_gate, distances, gates.max(initial=0)) ** 2
        )
        accepted = within_gate[rows, columns]
        return rows[accepted], columns[accepted]

    def _update_tracks(self, stamp: float, rows: Ints, points: Points) -> None:
        is_newer = stamp > self._tracks["update_time"][rows]
        rows, points = rows[is_newer], points[is_newer]
        updated = self._tracks[rows]
        elapsed = stamp - updated["update_time"]
        innovation = points - updated["position"] - updated["velocity"] * elapsed
        updated["velocity"] += innovation / np.maximum(elapsed, _VELOCITY_TIME_CONSTANT)
        updated["position"], updated["update_time"] = points, stamp
        self._tracks[rows] = updated
