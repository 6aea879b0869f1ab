"""Conversion of observations to windows, shared by the nodes, replay and training."""

import dataclasses
import itertools
import math
from collections import Counter

import numpy as np

from traj_predictor.core.arrays import Array, Floats, Ints, Mask
from traj_predictor.core.limits import MAX_PEOPLE
from traj_predictor.core.observation import Observation
from traj_predictor.core.planar import Points, to_complex, to_xy
from traj_predictor.core.pose import Pose
from traj_predictor.core.timing import TIMEOUT_PERIODS, StreamClock, Timing
from traj_predictor.core.windows import Windows, WindowSettings
from traj_predictor.tracks.existence import CONFIRMATION_SECONDS
from traj_predictor.tracks.history import HistoryBuffer
from traj_predictor.tracks.people import LINK_SECONDS, People
from traj_predictor.tracks.profiles import Profiles
from traj_predictor.tracks.table import TrackTable
from traj_predictor.tracks.validation import validate_observation

ROBOT_ID = "\0robot"
"""Reserved id under which the robot is tracked as a neighbour. No tracker can send it."""

# A track is hidden once both limits pass. They allow for publishers that report other people.
_HIDDEN_AFTER_STEPS, _HIDDEN_AFTER_PERIODS = 0.2, 0.9
# A track that misses a detection, and at least one step, was hidden and has returned.
_RETURN_PERIODS = 1.5
# A step counts as observed if the track started at most this fraction of a step after it.
_STEP_TOLERANCE = 0.25
# A hidden person with a lower existence probability is not forecast.
_MIN_EXISTENCE = 0.1
# A predictor reads several steps, so an inferred velocity affects it for this long after a link.
_LINK_VARIANCE_SECONDS = 1.2
# In m/s and metres. A replay moves a walking person back by more than the tolerance.
_MIN_WALKING_SPEED, _CLOCK_STEP_TOLERANCE = 0.5, 0.3


class Tracks:
    """The recent history of all people.

    Args:
        settings: The time discretization and the track limits.
        profiles: The label profiles.
        steps: Extends the history beyond `settings.history`.
        hidden_timeout: Seconds for which a hidden person is kept and can be linked to a new id. If
            None, a track ends after `settings.gap_limit` and different ids are never linked.

    Attributes:
        drops: Counts of dropped detections, dropped messages and restarted tracks, by reason.
        clock: Classifies the stamps and measures the input rate.
        timing: The classification of the latest message.
        rewind_count: The number of restarts at an earlier stamp.
        replay_count: The number of those that may repeat earlier input, unlike a clock step.
    """

    def __init__(
        self,
        settings: WindowSettings,
        profiles: Profiles | None = None,
        steps: int = 0,
        hidden_timeout: float | None = None,
    ) -> None:
        self.settings = settings
        self.drops: Counter[str] = Counter()
        self.rewind_count = self.replay_count = 0
        self._profiles = profiles or Profiles()
        self._links_ids = hidden_timeout is not None
        self._hidden_timeout = settings.gap_limit if hidden_timeout is None else hidden_timeout
        self._retention = max(self._hidden_timeout, settings.gap_limit)
        self.history_steps = max(steps, settings.history)
        self._offsets = np.arange(1 - self.history_steps, 1) * settings.step
        self._track_counter = itertools.count()
        self.reset()

    @property
    def stamp(self) -> float:
        """The latest stamp, or -inf before the first message."""
        return self.clock.stamp

    @property
    def table(self) -> TrackTable:
        return self._people.table

    @property
    def gap_limit(self) -> float:
        """`settings.gap_limit`, raised for a slow tracker."""
        return self.clock.scale_timeout(self.settings.gap_limit)

    def reset(self) -> None:
        """Clear the tracks and the clock."""
        self.clock, self.timing = StreamClock(), Timing(-math.inf)
        self.to_site: Pose | None = None
        self._robot: Pose | None = None
        self._people = self._make_people()
        self._checkpoint: tuple[People, Pose | None, Pose | None] | None = None
        self._is_clock_step = False

    def observe(self, raw: Observation) -> Observation | None:
        """Add one message.

        Returns:
            The accepted detections, with the ids and the stamp that the tracks use. None if the
            message is late and has nothing new.
        """
        observation = validate_observation(raw, self.drops)
        points = to_complex(observation.positions)
        self._advance_clock(observation, points)
        stamp, previous_stamp = self.timing.stamp, self.timing.previous_stamp
        ids = self._people.resolve_shared_ids(stamp, list(observation.ids), points)
        if stamp != observation.stamp or ids != observation.ids:
            observation = dataclasses.replace(observation, stamp=stamp, ids=ids)
        if stamp == self.stamp:
            self.to_site, self._robot = observation.to_site, observation.robot
        is_newest = stamp > previous_stamp
        if is_newest and observation.robot and len(ids) < MAX_PEOPLE:
            ids, points = [*ids, ROBOT_ID], np.append(points, complex(*observation.robot[:2]))

        rows = self._assign_rows(stamp, ids, points)
        if not is_newest:
            kept = self._find_newer_detections(stamp, rows)
            if stamp < self.stamp and not len(kept):
                return None
            observation, rows, points = observation.take(kept.tolist()), rows[kept], points[kept]
            ids = list(observation.ids)
        new = rows < 0
        if new.any():
            rows[new] = self._people.add_tracks(stamp, ids, points, new)
            self._update_positions(stamp, rows[~new], points[~new], previous_stamp)
        else:
            self._update_positions(stamp, rows, points, previous_stamp)
        self.table.receive_times[rows] = self.stamp
        self._annotate(rows[: len(observation.ids)], observation)
        if len(rows) < len(self.table):
            self._link_tracks(rows[: len(observation.ids)])
        return observation

    def windows(self, steps: int | None = None) -> Windows:
        """Return one window per table row, each ending at that track's last detection."""
        table, step = self.table, self.settings.step
        steps = steps or self.settings.history
        count = len(table)
        ages = (table.last_update_times - table.start_times) / step
        has_short_tracks = bool(ages.min(initial=steps) < steps - 1)
        history, channels = self._resample(steps, has_short_tracks=has_short_tracks)
        if has_short_tracks:
            # The tracker's own velocity determines one more step.
            ages = np.maximum(ages, ~np.isnan(table.initial_velocities))
        return Windows(
            step=step,
            history=to_xy(history),
            observed_step_count=_count_steps(ages, steps),
            ids=table.ids,
            labels=table.labels.copy(),
            stamps=table.last_update_times.copy(),
            tracks=table.numbers,
            scenes=np.zeros(count, np.int64),
            visible=self._find_visible(),
            recordings=np.zeros(count, np.int64),
            actions=channels.get("actions"),
            headings=channels.get("headings"),
            to_site=self.to_site,
            robot=self._robot,
        )

    def limit_to_segments(self, windows: Windows) -> Windows:
        """Return the current `windows` with steps before a link not counted as observed.

        A link is a guess, so learning and scoring must not treat the steps before it as truth.
        """
        ages = (windows.stamps - self.table.segment_start_times) / windows.step
        counts = _count_steps(ages, windows.history.shape[1])
        return dataclasses.replace(windows, observed_step_count=counts)

    def compute_velocity_variances(self) -> Floats:
        """Return the variance of each row's velocity that comes from a link, in m^2/s^2."""
        table = self.table
        ages = (table.last_update_times - table.segment_start_times) / _LINK_VARIANCE_SECONDS
        variances: Floats = table.link_variances * np.maximum(1 - ages, 0) ** 2
        return variances

    def compute_existence(self, stamp: float) -> Floats:
        """Return each row's existence probability at `stamp`. It is 0 if the row has expired."""
        table, model = self.table, self._people.existence
        if stamp - self.stamp > self.gap_limit:
            return np.zeros(len(table))
        existence = np.ones(len(table))
        if model.has_ghosts:
            rows = np.flatnonzero(
                table.last_update_times - table.start_times < CONFIRMATION_SECONDS
            )
            if len(rows):
                existence[rows] = model.estimate_visible(table, rows, self._robot)
        rows = np.flatnonzero(~self._find_visible(stamp))
        if len(rows):
            hidden_times = stamp - table.receive_times[rows]
            real = model.estimate_ended(table, rows) * table.unlinked_probabilities[rows]
            present = real * model.estimate_survival(hidden_times, self._robot)
            is_live = np.where(hidden_times > self.gap_limit, present, real) >= _MIN_EXISTENCE
            is_live &= hidden_times <= self._scale_timeouts(self._hidden_timeout)[rows]
            existence[rows] = present * (is_live & ~table.displaced[rows])
        return existence

    def _make_people(self) -> People:
        step = self.settings.step
        history = HistoryBuffer(self.history_steps * step + self._retention, step)
        return People(self.settings, TrackTable(self._profiles, self._track_counter), history)

    def _advance_clock(self, observation: Observation, points: Points) -> None:
        """Classify the stamp, and save or restore the state accordingly."""
        contradicts_jump = self._checkpoint is None or self._contradicts_jump(observation, points)
        timing = self.clock.advance(observation.stamp, contradicts_jump=contradicts_jump)
        self.timing = timing
        if timing.rolls_back:
            assert self._checkpoint
            self._people, self.to_site, self._robot = self._checkpoint
            self.drops["stray stamp"] += 1
        if timing.confirms_rewind:
            self.rewind_count += 1
            self.replay_count += not self._is_clock_step
        if timing.jumps:
            self._checkpoint = (self._people, self.to_site, self._robot)
            if timing.rewinds:
                self._is_clock_step = self.clock.has_returned or self._continues_scene(observation)
                self._people = self._make_people()
            else:
                self._people = self._people.copy()
        elif not self.clock.has_pending_jump:
            self._checkpoint = None

    def _contradicts_jump(self, observation: Observation, points: Points) -> bool:
        """Return whether the pending jump was empty, or reported one of the same people."""
        table, stamp = self.table, observation.stamp
        if stamp >= self.stamp:
            return False
        in_jump = (table.last_update_times == self.stamp) & (table.ids != ROBOT_ID)
        rows = table.find_rows(observation.ids)
        rows, points = rows[rows >= 0], points[rows >= 0]
        is_other = self._people.find_jumps(stamp, rows, np.abs(points - table.positions[rows]))
        return bool(not in_jump.any() or (in_jump[rows] & ~is_other).any())

    def _continues_scene(self, observation: Observation) -> bool:
        """Return whether the walking people are one period further on, as after a clock step."""
        rows = self.table.find_rows(observation.ids)
        rows, points = rows[rows >= 0], to_complex(observation.positions)[rows >= 0]
        ends = self._people.get_ends(rows)
        errors = np.abs(points - ends.positions - ends.velocities * self.clock.period)
        errors = errors[np.abs(ends.velocities) > _MIN_WALKING_SPEED]
        return bool(len(errors) and np.median(errors) < _CLOCK_STEP_TOLERANCE)

    def _scale_timeouts(self, timeout: float) -> Floats:
        """Return `timeout` for each row, raised for a track with a low detection rate."""
        timeouts: Floats = np.maximum(timeout, TIMEOUT_PERIODS * self._get_periods())
        return timeouts

    def _get_periods(self) -> Floats:
        periods = self.table.periods
        return np.where(np.isinf(periods), self.clock.period, periods)

    def _find_visible(self, stamp: float | None = None) -> Mask:
        idle_times = (self.stamp if stamp is None else stamp) - self.table.receive_times
        visible: Mask = idle_times <= _HIDDEN_AFTER_STEPS * self.settings.step
        if not visible.all():
            visible |= idle_times < _HIDDEN_AFTER_PERIODS * self._get_periods()
        return visible & ~self.table.displaced

    def _resample(self, steps: int, *, has_short_tracks: bool) -> tuple[Points, dict[str, Array]]:
        table, step = self.table, self.settings.step
        if not table:
            return np.empty((0, steps), complex), {}
        times = table.last_update_times[:, None] + self._offsets[-steps:]
        if has_short_tracks:
            start_times = table.start_times[:, None]
            first_step_times = np.minimum(start_times + step, table.last_update_times[:, None])
            clamped_times = np.maximum(times, start_times)
            sampled, channels = self._people.history.sample(
                np.concatenate([clamped_times, first_step_times], axis=1)
            )
            # Closely spaced samples give a noisy velocity, so shrink it during the first half step.
            velocity = (sampled[:, -1:] - sampled[:, :1]) / np.maximum(
                first_step_times - start_times, step / 2
            )
            reported = table.initial_velocities[:, None]
            velocity = np.where(np.isnan(reported), velocity, reported)
            history = sampled[:, :-1] + (times - clamped_times) * velocity
            channels = {name: values[:, :-1] for name, values in channels.items()}
        else:
            history, channels = self._people.history.sample(times)
        history[:, -1] = table.positions
        return history, channels

    def _assign_rows(self, stamp: float, ids: list[str], points: Points) -> Ints:
        """Remove the tracks that ended, and return each detection's row, or -1 for a new track."""
        table = self.table
        rows = table.find_rows(ids)
        idle_times = self.stamp - table.receive_times
        if idle_times.max(initial=0) > self.settings.gap_limit:
            after_gap = idle_times > self._scale_timeouts(self.settings.gap_limit)
            ended = idle_times > self._scale_timeouts(self._retention)
            ended |= after_gap & table.displaced
            # An id that returns after a long gap may have been reused, so it must be linked again.
            returned = rows[rows >= 0][after_gap[rows[rows >= 0]]]
            if len(returned) or ended.any():
                self._people.existence.count_ended_tracks(
                    table, np.flatnonzero(ended & ~table.displaced)
                )
                table.displace_rows(returned)
                self._people.filter_rows(~ended)
                rows = table.find_rows(ids)
        is_existing = rows >= 0
        if self._people.reassign_ids(stamp, rows[is_existing], points[is_existing], self.drops):
            rows = table.find_rows(ids)
        if len(table) + len(ids) > MAX_PEOPLE:
            absent = np.setdiff1d(np.arange(len(table)), rows)
            newest_first = absent[np.argsort(-table.receive_times[absent], kind="stable")]
            if len(evicted := newest_first[MAX_PEOPLE - len(ids) :]):
                self.drops["too many tracks"] += len(evicted)
                self._people.filter_rows(~np.isin(np.arange(len(table)), evicted))
                rows = table.find_rows(ids)
        return rows

    def _find_newer_detections(self, stamp: float, rows: Ints) -> Ints:
        """Return the indices of detections that are newer than their track. Count the others."""
        last_update_times = np.append(self.table.last_update_times, -math.inf)[rows]
        duplicate_count = int((last_update_times == stamp).sum())
        late_count = int((last_update_times > stamp).sum())
        self.drops += Counter({"duplicate stamp": duplicate_count, "out of order": late_count})
        return np.flatnonzero(last_update_times < stamp)

    def _update_positions(
        self, stamp: float, rows: Ints, points: Points, previous_stamp: float
    ) -> None:
        """Update existing tracks with an alpha-beta filter. Low-rate input is not filtered."""
        table, history = self.table, self._people.history
        last_update_times, start = table.last_update_times[rows], table.positions[rows]
        elapsed = stamp - last_update_times
        detection_counts = table.detection_counts[rows] + 1
        if elapsed.min(initial=np.inf) >= self.settings.smoothing:
            velocities = (points - start) / elapsed
        else:
            # Gains of a least-squares line fitted to slightly more than the last `smoothing`
            # seconds, or to all samples of a younger track.
            samples = np.minimum(
                detection_counts, np.maximum(2 * self.settings.smoothing / elapsed, 2)
            )
            gain = 2 / (samples * (samples + 1))
            velocities = table.velocities[rows]
            expected = start + velocities * elapsed
            innovation = points - expected
            points = expected + gain * (2 * samples - 1) * innovation
            velocities = velocities + 3 * gain / elapsed * innovation
        table.positions[rows], table.velocities[rows] = points, velocities
        table.last_update_times[rows], table.detection_counts[rows] = stamp, detection_counts
        table.update_periods(rows, elapsed)

        if stamp < self.stamp:
            history.insert_frame(stamp)
            missed = np.ones(len(rows), bool)
        else:
            history.record(stamp, table.positions)
            missed = last_update_times < previous_stamp
        if missed.any():
            is_return = elapsed > np.maximum(
                self.settings.step, _RETURN_PERIODS * table.periods[rows]
            )
            self._people.existence.count_returns(int(is_return.sum()))
            table.unlinked_probabilities[rows] = 1
            history.interpolate_gaps(
                rows[missed], last_update_times[missed], start[missed], stamp, points[missed]
            )

    def _annotate(self, rows: Ints, observation: Observation) -> None:
        table, history, stamp = self.table, self._people.history, observation.stamp
        if observation.labels is not None:
            table.update_labels(stamp, rows, observation.labels, observation.confidences)
        if observation.actions is not None:
            history.annotate("actions", rows, stamp, np.array(observation.actions, object))
        if observation.headings is not None:
            history.annotate("headings", rows, stamp, observation.headings)
        if observation.velocities is not None:
            is_young = stamp - table.start_times[rows] < self.settings.step
            if is_young.any():
                rows, velocities = rows[is_young], to_complex(observation.velocities[is_young])
                # Many trackers leave the field at exactly zero when they have no estimate.
                is_valid = (velocities != 0) & (np.abs(velocities) <= table.top_speeds[rows])
                table.initial_velocities[rows[is_valid]] = velocities[is_valid]

    def _link_tracks(self, detected_rows: Ints) -> None:
        """Compare the young tracks among `detected_rows` with the tracks that ended before them."""
        table = self.table
        start_times = table.start_times[detected_rows]
        is_young = self.stamp - start_times <= self.clock.scale_timeout(LINK_SECONDS)
        if not is_young.any():
            return
        is_candidate = table.last_update_times < start_times.max()
        is_candidate &= table.tracker_ids != ROBOT_ID
        if not self._links_ids:
            is_candidate &= table.displaced
        # A track that is not yet due may belong to another publisher.
        hidden_rows = np.flatnonzero(is_candidate & ~self._find_visible())
        if len(hidden_rows):
            model = self._people.existence
            odds = model.estimate_ended(table, hidden_rows) * model.estimate_presence(self._robot)
            self._people.link_tracks(detected_rows[is_young], hidden_rows, odds * self._links_ids)


def _count_steps(ages: Floats, max_count: int) -> Ints:
    """Return the number of observed steps of tracks that are `ages` steps old."""
    counts: Ints = np.minimum(ages + (1 + _STEP_TOLERANCE), max_count).astype(np.int64)
    return counts
