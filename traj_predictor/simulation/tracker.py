"""A model of a lidar people tracker on a moving base, applied to a recording of true positions."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter
from scipy.spatial import cKDTree

from traj_predictor.core.arrays import Floats, Ints, Mask
from traj_predictor.core.errors import InputError
from traj_predictor.core.observation import Observation, Recording
from traj_predictor.core.planar import Points, to_complex, to_xy
from traj_predictor.core.pose import IDENTITY, Pose
from traj_predictor.core.settings import Settings, setting
from traj_predictor.simulation.robot_route import plan_robot_route
from traj_predictor.simulation.true_tracks import TrueTrack, TrueTracks, resample_tracks
from traj_predictor.simulation.visibility import ClearanceMap, find_occluded_people

# A ray only has to reach a person's surface, so someone who touches a wall is still detected.
_SURFACE_DISTANCE = 0.3
_SWAP_DISTANCE = 0.8
_VELOCITY_SECONDS = 0.5
_MIN_GHOST_DISTANCE = 1.0
_GHOST_DURATION_SIGMA = 1.3
# Each effect has its own random stream, drawn in time order, so that later input cannot change it.
_ROUTE, _NOISE, _DROPOUTS, _GHOSTS, _SWAPS = range(5)


@dataclass(frozen=True)
class TrackerSettings(Settings):
    rate: float = setting(10.0, "Output rate, in Hz.", minimum=0.5, maximum=200)
    max_range: float = setting(10.0, "Detection range, in metres.", minimum=1, maximum=1000)
    field_of_view: float = setting(
        270.0, "Degrees, centred on the robot's heading.", minimum=1, maximum=360
    )
    occluder_radius: float = setting(
        0.2, "Radius within which a person occludes others, in metres.", minimum=0, maximum=2
    )
    dropout_rate: float = setting(
        0.05, "Detection dropouts per second of a person in view.", minimum=0, maximum=10
    )
    dropout_duration: float = setting(0.6, "Mean seconds of a dropout.", minimum=0, maximum=60)
    confirmation_delay: float = setting(
        0.3, "Seconds of detections before a track is reported.", minimum=0, maximum=10
    )
    track_timeout: float = setting(
        0.7, "Seconds without a detection after which a person gets a new id.", minimum=0
    )
    swap_rate: float = setting(
        0.1, "Id swaps per second of two tracks within 0.8 m.", minimum=0, maximum=1000
    )
    ghost_rate: float = setting(0.3, "False tracks per second.", minimum=0, maximum=20)
    ghost_duration: float = setting(
        0.25, "Median seconds of a false track; log-normal.", minimum=0, maximum=60
    )
    ghost_speed: float = setting(
        0.1, "Standard deviation of a false track's velocity, in m/s.", minimum=0, maximum=5
    )
    white_noise: float = setting(
        0.002, "Standard deviation of independent position noise, in metres.", minimum=0, maximum=1
    )
    correlated_noise: float = setting(
        0.04, "Standard deviation of correlated position noise, in metres.", minimum=0, maximum=1
    )
    correlation_time: float = setting(
        0.3, "Time constant of the correlated noise, in seconds.", minimum=0.01, maximum=60
    )
    latency: float = setting(
        0.1, "Seconds by which positions lag behind their stamp.", minimum=0, maximum=5
    )
    report_velocities: bool = setting(True, "Report velocities, from the last 0.5 s of detections.")
    report_labels: bool = setting(False, "Report the true labels. False tracks have none.")
    robot_speed: float = setting(
        0.6, "Speed in m/s, if the recording has no robot pose.", minimum=0, maximum=5
    )
    seed: int = setting(0, "Seed of the route and of all errors.", minimum=0, maximum=2**32 - 1)


@dataclass(frozen=True)
class TrackerOutput:
    recording: Recording
    """The tracker's messages, empty ones included, in the map frame and with `robot`."""
    true_ids: list[list[str | None]]
    """For each observation, the true id of each detection, or None for a false track."""


class _Track(NamedTuple):
    """The reported detections of one tracker track. `source` is None for a false track."""

    source: TrueTrack | None
    frames: Ints
    points: Points
    velocities: Points


def simulate_tracker(
    recording: Recording, settings: TrackerSettings | None = None
) -> TrackerOutput:
    """Return what a tracker would report of the people in `recording`, deterministically.

    The walls of `recording.occupancy` occlude. The sensor is at the recording's `robot` pose if it
    has one, and otherwise follows a seeded route. Given that pose, a message depends only on the
    true paths up to its stamp.

    Raises:
        InputError: The recording has no track, is too long, or lies within the map's walls.
    """
    settings = settings or TrackerSettings()
    truth = resample_tracks(recording, settings.rate)
    if not truth.tracks:
        raise InputError(f"no track of {recording.name} spans a frame at rate {settings.rate:g}")
    observations, true_ids = simulate_messages(truth, ClearanceMap(recording.occupancy), settings)
    return TrackerOutput(
        Recording(recording.name, lambda: observations, len(observations), recording.occupancy),
        true_ids,
    )


def simulate_messages(
    truth: TrueTracks, clearance: ClearanceMap, settings: TrackerSettings
) -> tuple[list[Observation], list[list[str | None]]]:
    """Return each frame's observation and true ids, for at least one track at `settings.rate`."""
    model = _TrackerModel(truth, clearance, settings)
    tracks = sorted([*model.track_people(), *model.make_ghosts()], key=lambda t: t.frames[0])
    return model.build_messages(tracks)


class _TrackerModel:
    def __init__(
        self, truth: TrueTracks, clearance: ClearanceMap, settings: TrackerSettings
    ) -> None:
        self._truth, self._clearance, self._settings = truth, clearance, settings
        self._true_points = np.concatenate([track.points for track in truth.tracks])
        self._origins, self._headings = truth.robot or plan_robot_route(
            self._true_points,
            clearance,
            truth.stamps - truth.stamps[0],
            settings.robot_speed,
            self._make_rng(_ROUTE),
        )

    def track_people(self) -> Iterator[_Track]:
        settings, people = self._settings, self._truth.tracks
        frames = np.concatenate([person.frames for person in people])
        visible = self._find_visible_rows(frames, self._true_points)
        ends = np.cumsum([len(person.frames) for person in people])
        confirmation_count = round(settings.confirmation_delay * settings.rate)
        for index, mask in enumerate(np.split(visible, ends[:-1])):
            person = people[index]
            if not mask.any():
                continue
            rows = np.flatnonzero(mask & ~self._draw_dropouts(len(mask), index))
            points = person.points + self._draw_noise(len(mask), self._make_rng(_NOISE, index))
            is_lost = (np.diff(rows) - 1) / settings.rate > settings.track_timeout
            for run in np.split(rows, np.flatnonzero(is_lost) + 1):
                if len(run) > confirmation_count:
                    yield self._make_track(person, person.frames[run], points[run])

    def make_ghosts(self) -> Iterator[_Track]:
        """Yield false tracks that start in view: at a random range, or at a nearer wall."""
        settings, frame_count = self._settings, len(self._truth.stamps)
        counts = self._make_rng(_GHOSTS).poisson(settings.ghost_rate / settings.rate, frame_count)
        starts = np.arange(frame_count).repeat(counts)
        bearings, ranges = self._make_rng(_GHOSTS, 1).random((len(starts), 2)).T
        directions = np.exp(
            1j * (self._headings[starts] + (bearings - 0.5) * math.radians(settings.field_of_view))
        )
        distances = self._clearance.cast_rays(
            self._origins[starts], directions, np.sqrt(ranges) * settings.max_range
        )
        points = self._origins[starts] + directions * (distances - _SURFACE_DISTANCE)
        confirmation_count = round(settings.confirmation_delay * settings.rate)
        for index in np.flatnonzero(distances > _MIN_GHOST_DISTANCE).tolist():
            rng = self._make_rng(_GHOSTS, 2 + index)
            count = confirmation_count + math.ceil(
                settings.ghost_duration * rng.lognormal(sigma=_GHOST_DURATION_SIGMA) * settings.rate
            )
            steps = np.arange(min(count, frame_count - int(starts[index])))
            velocity = complex(*rng.normal(0, settings.ghost_speed, 2))
            path = points[index] + velocity * steps / settings.rate
            path += self._draw_noise(len(steps), rng)
            frames = starts[index] + steps
            in_view = np.logical_and.accumulate(self._find_rows_in_view(frames, path))
            if in_view.sum() > confirmation_count:
                yield self._make_track(None, frames[in_view], path[in_view])

    def build_messages(
        self, tracks: list[_Track]
    ) -> tuple[list[Observation], list[list[str | None]]]:
        """Return the observation and the true ids of each frame."""
        settings, stamps = self._settings, self._truth.stamps
        indices = np.arange(len(tracks)).repeat([len(track.frames) for track in tracks])
        frames = np.concatenate([np.empty(0, int), *(track.frames for track in tracks)])
        points = np.concatenate([np.empty(0, complex), *(track.points for track in tracks)])
        velocities = np.concatenate([np.empty(0, complex), *(track.velocities for track in tracks)])
        numbers = self._swap_ids(indices, frames, points)

        order = np.lexsort((numbers, frames))
        ids = (numbers[order] + 1).astype(str).tolist()
        sources = [tracks[index].source for index in indices[order].tolist()]
        true_ids = [source.id if source else None for source in sources]
        labels = [source.label if source else "" for source in sources]
        positions, velocity_vectors = to_xy(points[order]), to_xy(velocities[order])
        bounds = np.searchsorted(frames[order], np.arange(len(stamps) + 1)).tolist()
        slices = list(itertools.starmap(slice, itertools.pairwise(bounds)))
        poses = np.column_stack([to_xy(self._origins), self._headings]).tolist()
        observations = [
            Observation(
                stamp + settings.latency,
                ids[rows],
                positions[rows],
                labels[rows] if settings.report_labels else None,
                robot=Pose(*pose),
                to_site=IDENTITY,
                velocities=velocity_vectors[rows] if settings.report_velocities else None,
            )
            for stamp, rows, pose in zip(stamps.tolist(), slices, poses, strict=True)
        ]
        return observations, [true_ids[rows] for rows in slices]

    def _make_rng(self, effect: int, index: int = 0) -> np.random.Generator:
        return np.random.default_rng([self._settings.seed, effect, index])

    def _find_rows_in_view(self, frames: Ints, points: Points) -> Mask:
        offsets = (points - self._origins[frames]) * np.exp(-1j * self._headings[frames])
        in_view: Mask = (np.abs(offsets) <= self._settings.max_range) & (
            np.abs(np.angle(offsets)) <= math.radians(self._settings.field_of_view) / 2
        )
        return in_view

    def _find_visible_rows(self, frames: Ints, points: Points) -> Mask:
        rows = np.flatnonzero(self._find_rows_in_view(frames, points))
        offsets = points[rows] - self._origins[frames[rows]]
        unoccluded = ~find_occluded_people(frames[rows], offsets, self._settings.occluder_radius)
        rows, offsets = rows[unoccluded], offsets[unoccluded]
        lengths = np.abs(offsets) - _SURFACE_DISTANCE
        directions = np.exp(1j * np.angle(offsets))
        distances = self._clearance.cast_rays(self._origins[frames[rows]], directions, lengths)
        visible = np.zeros(len(frames), bool)
        visible[rows] = distances >= lengths
        return visible

    def _draw_dropouts(self, count: int, index: int) -> Mask:
        """Return a mask of missed frames: Poisson starts, with exponential durations."""
        settings, steps = self._settings, np.arange(count)
        onsets, quantiles = self._make_rng(_DROPOUTS, index).random((count, 2)).T
        lengths = -np.log1p(-quantiles) * settings.dropout_duration * settings.rate
        ends = np.where(onsets < settings.dropout_rate / settings.rate, steps + lengths, 0)
        missed: Mask = steps < np.maximum.accumulate(ends)
        return missed

    def _draw_noise(self, count: int, rng: np.random.Generator) -> Points:
        """Return white noise plus noise through two low-pass filters, as a tracker smooths it."""
        settings = self._settings
        frames_per_time_constant = settings.rate * settings.correlation_time
        warm_up_count = math.ceil(5 * frames_per_time_constant)
        white, inputs = to_complex(rng.standard_normal((warm_up_count + count, 2, 2))).T
        decay = math.exp(-1 / frames_per_time_constant)
        gain = settings.correlated_noise * math.sqrt((1 - decay**2) ** 3 / (1 + decay**2))
        correlated: Points = lfilter([gain], [1, -2 * decay, decay**2], inputs)
        noise: Points = correlated + settings.white_noise * white
        return noise[warm_up_count:]

    def _make_track(self, source: TrueTrack | None, frames: Ints, points: Points) -> _Track:
        """Estimate velocities by backward differences, and drop the unconfirmed detections."""
        rate = self._settings.rate
        earlier = np.searchsorted(frames, frames - _VELOCITY_SECONDS * rate)
        earlier[1:] = np.minimum(earlier[1:], np.arange(len(frames) - 1))
        velocities = (points - points[earlier]) * rate / np.maximum(frames - frames[earlier], 1)
        velocities[0] = complex(np.nan, np.nan)
        confirmed = slice(round(self._settings.confirmation_delay * rate), None)
        return _Track(source, frames[confirmed], points[confirmed], velocities[confirmed])

    def _swap_ids(self, indices: Ints, frames: Ints, points: Points) -> Ints:
        """Return the id number of each row. Rows are sorted by track index, then by frame."""
        coordinates: Floats = np.column_stack([to_xy(points), frames * 2 * _SWAP_DISTANCE])
        pairs = cKDTree(coordinates).query_pairs(_SWAP_DISTANCE, output_type="ndarray")
        pairs = pairs[np.lexsort((pairs[:, 1], pairs[:, 0], frames[pairs[:, 0]]))]
        probability = self._settings.swap_rate / self._settings.rate
        numbers, ends = indices.copy(), np.searchsorted(indices, indices, "right")
        for first, second in pairs[self._make_rng(_SWAPS).random(len(pairs)) < probability]:
            swapped = numbers[second], numbers[first]
            numbers[first : ends[first]], numbers[second : ends[second]] = swapped
        return numbers
