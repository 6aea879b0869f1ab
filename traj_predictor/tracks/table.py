"""The current state of all live tracks, stored as columns."""

import copy
import itertools
from collections.abc import Sequence

import numpy as np

from traj_predictor.core.arrays import Array, Floats, Ints, Mask
from traj_predictor.core.planar import Points
from traj_predictor.tracks.labels import LabelVote
from traj_predictor.tracks.profiles import Profiles

# A track's period follows shorter intervals at once and longer ones slowly, to ignore occlusions.
_MAX_PERIOD_GROWTH = 1.2


class TrackTable:
    """One row per live track, in order of creation.

    A row is a person. A segment is the part of its history that one tracker id covers without a
    long gap: only that is known to be one person, so only that is used as ground truth.
    """

    ids: Array
    """Unique ids: the tracker's, with a suffix if a later track took that id."""
    tracker_ids: Array
    labels: Array
    _votes: Array
    numbers: Ints
    """Unique segment numbers."""
    start_times: Floats
    segment_start_times: Floats
    last_update_times: Floats
    receive_times: Floats
    """The stream's stamp when the last detection arrived, which may have been late."""
    periods: Floats
    """Seconds between detections. Infinite until the second one."""
    detection_counts: Floats
    positions: Points
    velocities: Points
    start_positions: Points
    """The first position of the segment."""
    initial_velocities: Points
    """The tracker's own velocity at the start of the history, or NaN."""
    link_variances: Floats
    """Per-axis variance of the velocity that a link inferred for the segment's start, or 0."""
    unlinked_probabilities: Floats
    """For a hidden person, the probability that no new track is that person."""
    displaced: Mask
    """True if the id moved to another track. The row is kept for linking, but is not forecast."""
    revived: Mask
    """True if the id moved to another track and came back."""
    radii: Floats
    top_speeds: Floats
    kinematic: Mask
    ignored: Mask

    def __init__(self, profiles: Profiles, track_counter: "itertools.count[int]") -> None:
        self._profiles = profiles
        self._track_counter = track_counter
        self._rows: dict[str, int] = {}
        columns = self._make_columns(0.0, [], np.empty(0, complex))
        self._columns = list(columns)
        vars(self).update(columns)

    def __len__(self) -> int:
        return len(self._rows)

    def copy(self) -> "TrackTable":
        """Return a copy that shares only the label votes and the segment counter."""
        table = copy.copy(self)
        vars(table).update({name: getattr(self, name).copy() for name in ("_rows", *self._columns)})
        return table

    def find_rows(self, ids: Sequence[str]) -> Ints:
        """Return the row index of each id, or -1 if it is not tracked."""
        return np.fromiter(map(self._rows.get, ids, itertools.repeat(-1)), np.intp, len(ids))

    def add(self, stamp: float, ids: Sequence[str], positions: Points) -> None:
        self._rows.update(zip(ids, itertools.count(len(self))))
        for name, column in self._make_columns(stamp, ids, positions).items():
            setattr(self, name, np.concatenate([getattr(self, name), column]))

    def filter_rows(self, mask: Mask) -> None:
        for name in self._columns:
            setattr(self, name, getattr(self, name)[mask])
        self._index_ids()

    def displace_rows(self, rows: Ints) -> None:
        """Release the ids of `rows` for new tracks."""
        self.displaced[rows] = True
        self._set_ids(rows, [f"{self.tracker_ids[row]}#{self.numbers[row]}" for row in rows])

    def swap_ids(self, rows: Ints, partners: Ints) -> None:
        """Give each of `rows` the id of its partner, and start new segments."""
        self.tracker_ids, self.numbers = self.tracker_ids.copy(), self.numbers.copy()
        self.tracker_ids[rows] = self.tracker_ids[partners]
        self.numbers[rows] = np.fromiter(self._track_counter, np.int64, len(rows))
        self.segment_start_times[rows] = self.last_update_times[rows]
        self.start_positions[rows], self.link_variances[rows] = self.positions[rows], 0
        self._set_ids(rows, self.ids[partners].tolist())

    def inherit_history(self, row: int, previous_row: int) -> None:
        """Extend `row` backwards by the track in `previous_row`."""
        for column in (self.start_times, self.initial_velocities):
            column[row] = column[previous_row]
        if self.labels[previous_row] and not self.labels[row]:
            self._votes[row] = self._votes[previous_row]
            self._set_label(row, self.labels[previous_row])

    def update_periods(self, rows: Ints | int, intervals: Floats | float) -> None:
        self.periods[rows] = np.minimum(intervals, _MAX_PERIOD_GROWTH * self.periods[rows])

    def update_labels(
        self, stamp: float, rows: Ints, labels: Sequence[str], confidences: Floats | None
    ) -> None:
        """Add label votes, and apply the new profile to each track whose label changes."""
        weights = itertools.repeat(1.0) if confidences is None else confidences.tolist()
        votes = self._votes.tolist()
        for row, label, confidence in zip(rows.tolist(), labels, weights, strict=False):
            if label and confidence > 0 and votes[row].add(stamp, label, min(confidence, 1.0)):
                self._set_label(row, votes[row].label)

    def _set_ids(self, rows: Ints, ids: list[str]) -> None:
        # Earlier windows share the array.
        self.ids = self.ids.copy()
        self.ids[rows] = ids
        self._index_ids()

    def _index_ids(self) -> None:
        self._rows = dict(zip(self.ids.tolist(), itertools.count()))

    def _set_label(self, row: int, label: str) -> None:
        profile = self._profiles[label]
        self.labels[row] = label
        self.radii[row] = profile.radius
        self.top_speeds[row] = profile.top_speed
        self.kinematic[row] = profile.predictor == "kalman"
        self.ignored[row] = profile.predictor == "ignore"

    def _make_columns(
        self, stamp: float, ids: Sequence[str], positions: Points
    ) -> dict[str, Array]:
        count, default_profile = len(ids), self._profiles[""]
        return {
            "ids": np.array(ids, object),
            "tracker_ids": np.array(ids, object),
            "labels": np.array([""] * count, object),
            "_votes": np.array([LabelVote() for _ in ids], object),
            "numbers": np.fromiter(self._track_counter, np.int64, count),
            "start_times": np.array([stamp] * count),
            "segment_start_times": np.array([stamp] * count),
            "last_update_times": np.array([stamp] * count),
            "receive_times": np.array([stamp] * count),
            "periods": np.array([np.inf] * count),
            "detection_counts": np.ones(count),
            "positions": positions,
            "velocities": np.zeros(count, complex),
            "start_positions": positions,
            "initial_velocities": np.array([np.nan] * count, complex),
            "link_variances": np.zeros(count),
            "unlinked_probabilities": np.ones(count),
            "displaced": np.zeros(count, bool),
            "revived": np.zeros(count, bool),
            "radii": np.array([default_profile.radius] * count),
            "top_speeds": np.array([default_profile.top_speed] * count),
            "kinematic": np.zeros(count, bool),
            "ignored": np.zeros(count, bool),
        }
