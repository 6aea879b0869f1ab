"""Checks of track data: rate, units, id churn, noise and labels."""

import math
import statistics
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from traj_predictor.core.observation import Observation
from traj_predictor.core.planar import to_complex
from traj_predictor.core.windows import WindowSettings
from traj_predictor.tracks.profiles import Profiles
from traj_predictor.tracks.tracks import Tracks

_MAX_LISTED = 8

_MAX_SAMPLES = 100_000
_MAX_LABELS = 1_000
_MAX_PLAUSIBLE_SPEED = 12.0
_MAX_NOISE_METRES = 0.1
_MIN_LIFETIME_SECONDS = 2.0
_MAX_DROP_FRACTION = 0.02
# A new id succeeds a lost track if it starts this close to the track's extrapolated position.
_SUCCESSOR_METRES, _SUCCESSOR_METRES_PER_SECOND = 0.5, 0.4
_MAX_REPLACED_FRACTION = 0.2
_MIN_REPLACED_COUNT = 5
_MAX_IDS_PER_CONCURRENT_TRACK = 25


class Finding(NamedTuple):
    """One row of the inspection report."""

    subject: str
    message: str
    verdict: Literal["ok", "doubtful", "wrong"] = "ok"


def format_list(names: Iterable[str]) -> str:
    names = list(names)
    omitted_count = len(names) - _MAX_LISTED
    return ", ".join(names[:_MAX_LISTED]) + (
        f" and {omitted_count} more" if omitted_count > 0 else ""
    )


@dataclass(slots=True)
class _Track:
    start_time: float
    speed_reference: tuple[float, complex]
    recent: deque[tuple[float, complex]]
    velocity: complex = 0j
    has_successor: bool = False


class TrackInspector:
    """Collects track statistics in bounded memory; medians use only the latest samples."""

    def __init__(self, window: WindowSettings, profiles: Profiles) -> None:
        self.frame_count = 0
        self._window, self._profiles = window, profiles
        self._tracks = Tracks(window, profiles)
        self._active: dict[str, _Track] = {}
        self._samples: dict[str, deque[float]] = {
            name: deque(maxlen=_MAX_SAMPLES) for name in ("interval", "speed", "noise", "life")
        }
        self._labels: Counter[str] = Counter()
        self._detection_count = self._max_concurrent = self._track_count = 0
        self._replaced_count = 0
        self._first_stamp, self._last_stamp = math.inf, -math.inf

    def measure(self, observations: Iterable[Observation]) -> None:
        unconfirmed: list[Observation] = []
        for observation in observations:
            self.frame_count += 1
            self._detection_count += len(observation.ids)
            accepted = self._tracks.observe(observation)
            if self._tracks.timing.rolls_back:
                unconfirmed.clear()
            if self._tracks.timing.jumps or not self._tracks.clock.has_pending_jump:
                self._add_all(unconfirmed)
            unconfirmed += filter(None, [accepted])
        self._add_all(unconfirmed)
        self._expire_tracks(math.inf)

    def iter_findings(self, model_labels: Collection[str]) -> Iterator[Finding]:
        if not self._track_count:
            yield Finding("people", f"no detections in {self.frame_count:,} frames", "doubtful")
        else:
            yield Finding(
                "people",
                f"{self._track_count:,} tracks over {self._last_stamp - self._first_stamp:,.1f} s, "
                f"up to {self._max_concurrent} at once",
            )
            checks = (
                self._check_rate(),
                self._check_units(),
                self._check_id_churn(),
                self._check_noise(),
            )
            yield from filter(None, checks)
            yield from self._check_labels(model_labels)
        if drops := self._tracks.drops:
            is_excessive = drops.total() > _MAX_DROP_FRACTION * self._detection_count
            counts = format_list(f"{count:,} {reason}" for reason, count in drops.most_common())
            text = f"{counts}, among {self._detection_count:,} detections"
            yield Finding("dropped", text, "doubtful" if is_excessive else "ok")
        if self._tracks.rewind_count:
            text = f"stamps go back {self._tracks.rewind_count} times, resetting all tracks"
            yield Finding("rewinds", text, "doubtful")

    def _add_all(self, observations: list[Observation]) -> None:
        """Add `observations`, whose stamps are now known not to be stray, and clear the list."""
        for observation in observations:
            self._add(observation)
        observations.clear()

    def _add(self, observation: Observation) -> None:
        self._first_stamp, self._last_stamp = (
            min(self._first_stamp, observation.stamp),
            max(self._last_stamp, observation.stamp),
        )
        self._max_concurrent = max(self._max_concurrent, len(observation.ids))
        if len(self._labels) < _MAX_LABELS:
            self._labels.update(filter(None, observation.labels or ()))
        self._expire_tracks(observation.stamp)
        for track_id, point in zip(
            observation.ids, to_complex(observation.positions).tolist(), strict=True
        ):
            if track_id not in self._active:
                self._mark_predecessor(observation.stamp, point)
                self._active[track_id] = _Track(
                    observation.stamp, (observation.stamp, point), deque(maxlen=3)
                )
                self._track_count += 1
            self._update_track(self._active[track_id], observation.stamp, point)

    def _mark_predecessor(self, stamp: float, point: complex) -> None:
        """Mark the tracks that a new id at `point` may continue. A later detection unmarks them."""
        for track in self._active.values():
            last_stamp, last_point = track.recent[-1]
            gap = stamp - last_stamp
            distance = abs(last_point + track.velocity * gap - point)
            if gap > 0 and distance < _SUCCESSOR_METRES + _SUCCESSOR_METRES_PER_SECOND * gap:
                track.has_successor = True

    def _expire_tracks(self, stamp: float) -> None:
        for track_id, track in list(self._active.items()):
            idle_time, timeout = stamp - track.recent[-1][0], self._tracks.gap_limit
            if not -self._tracks.clock.max_lateness <= idle_time <= _MIN_LIFETIME_SECONDS + timeout:
                self._samples["life"].append(track.recent[-1][0] - track.start_time)
                self._replaced_count += track.has_successor
                del self._active[track_id]

    def _update_track(self, track: _Track, stamp: float, point: complex) -> None:
        track.recent.append((stamp, point))
        track.has_successor = False
        if (elapsed := stamp - track.speed_reference[0]) >= 1:
            track.velocity = (point - track.speed_reference[1]) / elapsed
            self._samples["speed"].append(abs(track.velocity))
            track.speed_reference = (stamp, point)
        if len(track.recent) == 3:
            (start_stamp, start), (middle_stamp, middle), _ = track.recent
            fraction = (middle_stamp - start_stamp) / (stamp - start_stamp)
            residual = abs(middle - start - fraction * (point - start))
            self._samples["interval"].append(stamp - middle_stamp)
            self._samples["noise"].append(residual / math.hypot(1, fraction, 1 - fraction))

    def _check_rate(self) -> Finding | None:
        if not self._samples["interval"]:
            return None
        interval = statistics.median(self._samples["interval"])
        text = f"{1 / interval:.3g} Hz for each person"
        if interval > self._tracks.gap_limit:
            return Finding("rate", f"{text}: every track ends before its next sample", "wrong")
        if interval > 1.25 * self._window.step:
            return Finding(
                "rate", f"{text}, under the model's {1 / self._window.step:g}", "doubtful"
            )
        return Finding("rate", text)

    def _check_units(self) -> Finding | None:
        if not self._samples["speed"]:
            return None
        speed = float(np.quantile(self._samples["speed"], 0.75))
        text = f"three quarters of all speeds are under {speed:,.2f} m/s"
        if speed > _MAX_PLAUSIBLE_SPEED:
            return Finding(
                "units", f"{text}: positions may not be metres, but pixels or mm", "wrong"
            )
        if speed < 0.05:
            return Finding(
                "units", f"{text}: people are stationary, or the unit is wrong", "doubtful"
            )
        return Finding("units", text)

    def _check_id_churn(self) -> Finding:
        lifetime = statistics.median(self._samples["life"])
        text = f"the median id lasts {lifetime:,.1f} s"
        if lifetime < min(_MIN_LIFETIME_SECONDS, (self._last_stamp - self._first_stamp) / 2):
            advice = 'too short for a history; --fields "id=" associates by position instead'
            return Finding("id churn", f"{text}, {advice}", "doubtful")
        fraction = self._replaced_count / self._track_count
        text += f", and {fraction:.0%} of the ids are replaced by a new id on the same path"
        if fraction > _MAX_REPLACED_FRACTION and self._replaced_count >= _MIN_REPLACED_COUNT:
            advice = "the tracker loses people, which only `evaluate --truth` can count"
            return Finding("id churn", f"{text}: {advice}", "doubtful")
        window_seconds = (self._window.history - 1 + self._window.horizon) * self._window.step
        has_many_ids = self._track_count > _MAX_IDS_PER_CONCURRENT_TRACK * self._max_concurrent
        if has_many_ids and lifetime < window_seconds:
            advice = (
                f"{self._track_count:,} short ids for at most {self._max_concurrent} people at "
                "once suggest lost tracks or ghosts, unless many people pass by"
            )
            return Finding("id churn", f"{text}: {advice}", "doubtful")
        return Finding("id churn", text)

    def _check_noise(self) -> Finding | None:
        if not self._samples["noise"]:
            return None
        # Under isotropic Gaussian noise, the median distance (Rayleigh) is sigma * sqrt(2 ln 2).
        deviation = statistics.median(self._samples["noise"]) / math.sqrt(2 * math.log(2))
        text = f"about {100 * deviation:,.1f} cm on each axis"
        if deviation > _MAX_NOISE_METRES:
            return Finding(
                "noise", f"{text}, which degrades speed and heading estimates", "doubtful"
            )
        return Finding("noise", text)

    def _check_labels(self, model_labels: Collection[str]) -> Iterator[Finding]:
        labels = [label for label, _ in self._labels.most_common()]
        yield Finding("labels", format_list(labels) or "none, so all tracks are treated as people")
        unmapped = [x for x in labels if x not in self._profiles and x not in model_labels]
        if unmapped:
            advice = "are forecast as people; see --label-names and --label-profiles"
            yield Finding("unmapped labels", f"{format_list(unmapped)} {advice}", "doubtful")
