"""The probability that a track is a real person who is still present.

The constants are fitted to the validation part of `benchmark tracker`.
"""

from dataclasses import dataclass

import numpy as np

from traj_predictor.core.arrays import Floats, Ints
from traj_predictor.core.pose import Pose
from traj_predictor.tracks.table import TrackTable

CONFIRMATION_SECONDS = 1.5
"""A visible track of this age has existence probability 1."""

# A visible track within this many metres of the robot has existence probability 1.
_SAFETY_DISTANCE = 2.0
# Ghosts are slower than this, in m/s, measured over at least `_MIN_SPEED_SECONDS`.
_GHOST_SPEED, _MIN_SPEED_SECONDS = 0.36, 0.4
# Ghost odds of a stationary track at a `_ghost_ratio` of 1, and their time constant in seconds.
_VISIBLE_GHOST_ODDS, _VISIBLE_TIME_CONSTANT = 3.0, 0.9
_ENDED_GHOST_ODDS, _ENDED_TIME_CONSTANT = 30.0, 1.0
# Even a tracker with no ghosts so far may end a short stationary track because it was one.
_MIN_ENDED_GHOST_RATIO = 0.03
# The first ghosts are ignored, so that a few fragments of a good tracker discount nobody.
_IGNORED_GHOST_COUNT = 2
# A hidden person is near the forecast with a Weibull survival function of the seconds hidden.
_SURVIVAL_FACTOR, _SURVIVAL_SCALE, _SURVIVAL_SHAPE = 0.95, 5.0, 1.7
# If fewer of a fixed sensor's lost tracks return, they mostly end because the person left.
_MIN_RETURN_FRACTION = 0.4
# The counts cover about this many tracks.
_MEMORY_TRACK_COUNT = 200


@dataclass
class ExistenceModel:
    """Adapts to the tracker by counting how its tracks end. The counts decay."""

    ghost_count: float = 0.0
    """Tracks that ended young and stationary."""
    departure_count: float = 0.0
    """Other tracks that ended."""
    return_count: float = 0.0
    """Hidden people who were seen again."""

    def count_ended_tracks(self, table: TrackTable, rows: Ints) -> None:
        is_young = _get_ages(table, rows) < CONFIRMATION_SECONDS
        ghost_count = int((is_young & (_compute_speeds(table, rows) < _GHOST_SPEED)).sum())
        self._add_counts(ghost_count, len(rows) - ghost_count, 0)

    def count_returns(self, count: int) -> None:
        self._add_counts(0, 0, count)

    def estimate_visible(self, table: TrackTable, rows: Ints, robot: Pose | None) -> Floats:
        """Return the existence probabilities of visible tracks that are not yet confirmed."""
        odds = _VISIBLE_GHOST_ODDS * self._ghost_ratio
        probabilities = _compute_real_probabilities(table, rows, odds, _VISIBLE_TIME_CONSTANT)
        if robot:
            distances = np.abs(table.positions[rows] - complex(robot.x, robot.y))
            probabilities[distances < _SAFETY_DISTANCE] = 1
        return probabilities

    def estimate_ended(self, table: TrackTable, rows: Ints) -> Floats:
        """Return the probabilities that tracks which are no longer detected were real people."""
        odds = _ENDED_GHOST_ODDS * max(self._ghost_ratio, _MIN_ENDED_GHOST_RATIO) ** 0.5
        return _compute_real_probabilities(table, rows, odds, _ENDED_TIME_CONSTANT)

    def estimate_survival(self, hidden_times: Floats, robot: Pose | None) -> Floats:
        """Return the probabilities that real people are still present after `hidden_times`."""
        decay = np.exp(-((hidden_times / _SURVIVAL_SCALE) ** _SURVIVAL_SHAPE))
        return np.asarray(_SURVIVAL_FACTOR * self.estimate_presence(robot) * decay)

    def estimate_presence(self, robot: Pose | None) -> float:
        """Return the probability that a lost person has not left the site.

        A robot loses people who are still near it, whether or not it sees them again.
        """
        return_count = self.return_count + _MIN_RETURN_FRACTION
        return_fraction = return_count / (return_count + self.departure_count)
        return 1.0 if robot else min(return_fraction / _MIN_RETURN_FRACTION, 1.0)

    @property
    def has_ghosts(self) -> bool:
        return self.ghost_count > _IGNORED_GHOST_COUNT

    @property
    def _ghost_ratio(self) -> float:
        """Ghosts per appearance of a real person."""
        real_count = self.departure_count + self.return_count
        return max(self.ghost_count - _IGNORED_GHOST_COUNT, 0) / (real_count + _IGNORED_GHOST_COUNT)

    def _add_counts(self, ghost_count: int, departure_count: int, return_count: int) -> None:
        decay = (1 - 1 / _MEMORY_TRACK_COUNT) ** (ghost_count + departure_count + return_count)
        self.ghost_count = self.ghost_count * decay + ghost_count
        self.departure_count = self.departure_count * decay + departure_count
        self.return_count = self.return_count * decay + return_count


def _get_ages(table: TrackTable, rows: Ints) -> Floats:
    return np.asarray(table.last_update_times[rows] - table.start_times[rows])


def _compute_speeds(table: TrackTable, rows: Ints) -> Floats:
    """Return each segment's mean speed, or the tracker's own initial speed if that is higher."""
    durations = table.last_update_times[rows] - table.segment_start_times[rows]
    distances = np.abs(table.positions[rows] - table.start_positions[rows])
    speeds = distances / np.maximum(durations, _MIN_SPEED_SECONDS)
    return np.asarray(np.fmax(speeds, np.abs(table.initial_velocities[rows])))


def _compute_real_probabilities(
    table: TrackTable, rows: Ints, ghost_odds: float, time_constant: float
) -> Floats:
    exponents = _get_ages(table, rows) / time_constant
    exponents += (_compute_speeds(table, rows) / _GHOST_SPEED) ** 3
    return np.asarray(1 / (1 + ghost_odds * np.exp(-exponents)))
