"""Assignment of detections to people, across id changes, swaps, jumps and shared ids."""

import copy
import itertools
from collections import Counter

import numpy as np

from traj_predictor.core.arrays import Floats, Ints, Mask
from traj_predictor.core.planar import Points
from traj_predictor.core.windows import WindowSettings
from traj_predictor.tracks.existence import ExistenceModel
from traj_predictor.tracks.history import Gap, HistoryBuffer
from traj_predictor.tracks.linking import (
    SWAP_INNOVATION,
    Endpoints,
    estimate_links,
    find_swaps,
)
from traj_predictor.tracks.table import TrackTable

JUMP_TOLERANCE_METRES = 0.7
"""An innovation up to this size is attributed to tracker noise, not to a jump."""

LINK_SECONDS = 1.2
"""A new track is compared with the hidden people until it is this old."""

_MIN_LINK_PROBABILITY = 0.6
_SAME_ID_ODDS = 100.0
# Seconds over which a hidden person's last velocity is measured.
_VELOCITY_BASELINE = 0.8
# A tracker's own velocity counts as much as a displacement over this many seconds.
_TRACKER_VELOCITY_BASELINE = 0.4


class People:
    """The table and histories of all people: the state that a stray message must not change."""

    def __init__(self, settings: WindowSettings, table: TrackTable, history: HistoryBuffer) -> None:
        self.table, self.history = table, history
        self._settings = settings
        self._shared_ids: set[str] = set()
        self.existence = ExistenceModel()

    def copy(self) -> "People":
        people = copy.copy(self)
        people.table, people.history = self.table.copy(), copy.deepcopy(self.history)
        people.existence = copy.copy(self.existence)
        return people

    def resolve_shared_ids(self, stamp: float, ids: list[str], points: Points) -> list[str]:
        """Replace each id that several publishers use by that of its nearest track."""
        if not self._shared_ids:
            return ids
        table, resolved = self.table, list(ids)
        self._shared_ids = self._shared_ids.intersection(table.tracker_ids[~table.displaced])
        for index, tracker_id in enumerate(ids):
            if tracker_id in self._shared_ids:
                rows = np.flatnonzero((table.tracker_ids == tracker_id) & ~table.displaced)
                distances = np.abs(self.predict_positions(stamp, rows) - points[index])
                if not self.find_jumps(stamp, rows, distances).all():
                    resolved[index] = table.ids[rows[distances.argmin()]]
        return resolved

    def predict_positions(self, stamp: float, rows: Ints) -> Points:
        table = self.table
        elapsed = stamp - table.last_update_times[rows]
        positions: Points = table.positions[rows] + table.velocities[rows] * elapsed
        return positions

    def find_jumps(self, stamp: float, rows: Ints, innovations: Floats) -> Mask:
        """Return a mask of the `innovations` that the people in `rows` cannot have produced."""
        table = self.table
        speeds = table.top_speeds[rows]
        # For a track with a velocity estimate, bound the change in velocity instead of the speed.
        speeds = np.where(
            table.detection_counts[rows] > 1, np.minimum(speeds, self._settings.speed_limit), speeds
        )
        elapsed = np.abs(stamp - table.last_update_times[rows])
        jumps: Mask = innovations > JUMP_TOLERANCE_METRES + elapsed * speeds
        return jumps

    def reassign_ids(self, stamp: float, rows: Ints, points: Points, drops: Counter[str]) -> bool:
        """Undo swaps among `rows` and release the ids that jumped. Return whether an id moved."""
        expected = self.predict_positions(stamp, rows)
        innovations = np.abs(points - expected)
        if innovations.max(initial=0) <= SWAP_INNOVATION:
            return False
        jumps = self.find_jumps(stamp, rows, innovations)
        if self.table.displaced.any():
            jumps |= self._find_returns(stamp, rows, points, innovations)
        is_newer = stamp > self.table.last_update_times[rows]
        suspects = np.flatnonzero((innovations > SWAP_INNOVATION) & is_newer)
        has_swap = False
        if len(suspects) > 1:
            swapped, partners = suspects[find_swaps(expected[suspects], points[suspects])]
            if has_swap := len(swapped) > 0:
                self.table.swap_ids(rows[swapped], rows[partners])
                drops["swap"] += len(swapped) // 2
                jumps[swapped] = False
        if has_jump := bool(jumps.any()):
            self.table.displace_rows(rows[jumps])
            drops["jump"] += int(jumps.sum())
        return has_swap or has_jump

    def add_tracks(self, stamp: float, ids: list[str], points: Points, is_new: Mask) -> Ints:
        """Start a track for each detection in the mask `is_new`, and return their rows."""
        first_row = len(self.table)
        self.table.add(stamp, list(itertools.compress(ids, is_new)), points[is_new])
        self.history.add_tracks(points[is_new])
        return np.arange(first_row, len(self.table))

    def filter_rows(self, mask: Mask) -> None:
        self.table.filter_rows(mask)
        self.history.filter_tracks(mask)

    def link_tracks(self, new_rows: Ints, hidden_rows: Ints, odds: Floats) -> None:
        """Merge each hidden track into the new track that probably continues it.

        `odds` holds each hidden person's prior odds of returning under another id.
        """
        table = self.table
        labels, hidden_labels = table.labels[new_rows], table.labels[hidden_rows, None]
        is_compatible = (labels == hidden_labels) | (labels == "") | (hidden_labels == "")
        is_same_id = table.tracker_ids[new_rows] == table.tracker_ids[hidden_rows, None]
        ends, starts = self.get_ends(hidden_rows), self._get_starts(new_rows)
        links = estimate_links(
            ends, starts, np.where(is_same_id, _SAME_ID_ODDS, odds[:, None] * is_compatible)
        )
        pairs = np.argwhere(links.probabilities > _MIN_LINK_PROBABILITY)
        table.unlinked_probabilities[hidden_rows] = np.minimum(
            table.unlinked_probabilities[hidden_rows], 1 - links.probabilities.sum(axis=1)
        )
        if not len(pairs):
            return
        self.existence.count_returns(len(pairs))
        kept = np.ones(len(table), bool)
        for end, start in pairs:
            row, previous_row, shift = new_rows[start], hidden_rows[end], links.shifts[end, start]
            gap = Gap(
                (ends.stamps[end], starts.stamps[start]),
                (ends.positions[end] + shift, starts.positions[start]),
                (links.end_velocities[end, start], links.start_velocities[end, start]),
            )
            duration = gap.stamps[1] - gap.stamps[0]
            self.history.join_tracks(row, previous_row, gap, shift)
            table.inherit_history(row, previous_row)
            table.link_variances[row] = links.start_variances[end, start]
            if table.detection_counts[row] == 1:
                table.velocities[row] = gap.velocities[1]
                if is_same_id[end, start]:
                    table.periods[row] = table.periods[previous_row]
                    table.update_periods(row, duration)
            kept[previous_row] = False
            if is_same_id[end, start] and duration <= self._settings.gap_limit:
                self._revive_track(row, kept)
        self.filter_rows(kept)

    def _find_returns(self, stamp: float, rows: Ints, points: Points, innovations: Floats) -> Mask:
        """Return a mask of the detections that fit an earlier holder of their id far better."""
        table, displaced = self.table, np.flatnonzero(self.table.displaced)
        distances = np.abs(self.predict_positions(stamp, displaced) - points[:, None])
        is_same_id = table.tracker_ids[displaced] == table.tracker_ids[rows, None]
        fits_better = distances < innovations[:, None] / 2 - JUMP_TOLERANCE_METRES
        return np.asarray((is_same_id & fits_better).any(axis=1))

    def _revive_track(self, row: int, kept: Mask) -> None:
        """Record that an id came back. If it alternates between two tracks, both are people."""
        table = self.table
        others = kept & table.displaced & table.revived
        others &= table.tracker_ids == table.tracker_ids[row]
        if others.any():
            table.displaced[others] = False
            self._shared_ids = self._shared_ids | {table.tracker_ids[row]}
        table.revived[row] = True

    def get_ends(self, rows: Ints) -> Endpoints:
        """Return the last state of each of `rows`."""
        table = self.table
        stamps, positions = table.last_update_times[rows], table.positions[rows]
        baselines = np.minimum(stamps - table.start_times[rows], _VELOCITY_BASELINE)
        earlier = self.history.sample((stamps - baselines)[:, None], rows)[0][:, 0]
        return self._make_endpoints(rows, stamps, positions, positions - earlier, baselines)

    def _get_starts(self, rows: Ints) -> Endpoints:
        table = self.table
        stamps, positions = table.segment_start_times[rows], table.start_positions[rows]
        baselines = table.last_update_times[rows] - stamps
        displacements = table.positions[rows] - positions
        return self._make_endpoints(rows, stamps, positions, displacements, baselines)

    def _make_endpoints(
        self, rows: Ints, stamps: Floats, positions: Points, displacements: Points, spans: Floats
    ) -> Endpoints:
        reported = self.table.initial_velocities[rows]
        use_reported = (spans < _TRACKER_VELOCITY_BASELINE) & ~np.isnan(reported)
        velocities = np.where(use_reported, reported, displacements / np.maximum(spans, 1e-3))
        baselines = np.where(use_reported, _TRACKER_VELOCITY_BASELINE, spans)
        return Endpoints(stamps, positions, velocities, baselines)
