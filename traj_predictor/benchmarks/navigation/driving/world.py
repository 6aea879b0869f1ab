"""One running episode: a differential-drive robot, its lidar and tracker, and its contacts."""

import cmath
import math
from typing import NamedTuple

import numpy as np

from traj_predictor.benchmarks.navigation.crowds import FRAME_SECONDS, MIN_TRACK_AGE_FRAMES
from traj_predictor.benchmarks.navigation.driving.scenes import (
    CROSSING,
    TICK_SECONDS,
    WARM_UP_TICKS,
    Scene,
)
from traj_predictor.core.arrays import Floats
from traj_predictor.core.observation import Observation
from traj_predictor.core.planar import Points
from traj_predictor.core.pose import Pose
from traj_predictor.planning.velocity_filter.route import Command
from traj_predictor.simulation.tracker import TrackerSettings, simulate_messages
from traj_predictor.simulation.true_tracks import TrueTrack, TrueTracks
from traj_predictor.tracks.profiles import Profile

SCAN_ANGLES = np.linspace(-math.pi, math.pi, 360, endpoint=False)
SCAN_RANGE = 6.0

_PERSON_RADIUS = Profile().radius
_MOVING_SPEED = 0.05
_MIN_TRACK_AGE_TICKS = round(MIN_TRACK_AGE_FRAMES * FRAME_SECONDS / TICK_SECONDS)
# The tracker model runs on whole tracks, so people and the sensor's pose are simulated this many
# ticks ahead, with the robot at constant velocity. For reactive people it is a reaction delay.
_BATCH_TICKS = 5


class Outcome(NamedTuple):
    moving_contacts: float
    """The number of people whose first contact began while the robot was moving."""
    has_contact: float
    seconds: float
    """The time to the goal, or the time limit."""
    has_arrived: float
    abort_count: float = 0


class World:
    """Time starts at 0, `WARM_UP_TICKS` before the episode does."""

    def __init__(self, scene: Scene, robot_radius: float) -> None:
        self.scene = scene
        self.position = complex(scene.plan[0])
        self.yaw = cmath.phase(scene.plan[1] - scene.plan[0])
        self.command = Command()
        self.time = WARM_UP_TICKS * TICK_SECONDS
        self._contact_distance = robot_radius + _PERSON_RADIUS
        self._step_people = scene.make_people()
        self._people: list[Points] = []
        self._sensor_poses: list[tuple[complex, float]] = []
        self._observations: list[Observation] = []
        self._taken_count = 0
        self._was_moving_at_contact: dict[int, bool] = {}
        self._simulate_ahead()

    @property
    def pose(self) -> Pose:
        return Pose(self.position.real, self.position.imag, self.yaw)

    @property
    def elapsed(self) -> float:
        return self.time - WARM_UP_TICKS * TICK_SECONDS

    @property
    def is_timed_out(self) -> bool:
        return self.elapsed > CROSSING.time_limit - 1e-6

    def advance(self, command: Command, seconds: float) -> None:
        """Drive at `command` for `seconds`, which must be at most one tick."""
        self.command = command
        heading = cmath.exp(1j * (self.yaw + command.yaw_rate * seconds / 2))
        self.position += command.velocity * heading * seconds
        self.yaw += command.yaw_rate * seconds
        self.time += seconds
        self._simulate_ahead()
        distances = np.abs(self._interpolate_people() - self.position)
        for person in np.flatnonzero(distances < self._contact_distance).tolist():
            # As in the navigation study, a person who has only just appeared does not count.
            history = self._people[self._tick - _MIN_TRACK_AGE_TICKS : self._tick]
            if all(np.isfinite(positions[person]) for positions in history):
                self._was_moving_at_contact.setdefault(person, command.speed > _MOVING_SPEED)

    def take_observations(self) -> list[Observation]:
        """Return the tracker messages that have become due since the last call."""
        if len(self._observations) < self._tick:
            settings = TrackerSettings(1 / TICK_SECONDS, latency=TICK_SECONDS, seed=self.scene.seed)
            truth = self._build_true_tracks()
            self._observations, _ = simulate_messages(truth, self.scene.clearance, settings)
        first, self._taken_count = self._taken_count, self._tick
        return self._observations[first : self._tick]

    def compute_scan(self) -> Floats:
        """Return the distance to a wall or person along `SCAN_ANGLES`, at most `SCAN_RANGE`."""
        directions = np.exp(1j * (self.yaw + SCAN_ANGLES))
        ranges = self.scene.clearance.cast_rays(
            np.full(len(directions), self.position),
            directions,
            np.full(len(directions), SCAN_RANGE),
        )
        offsets = self._interpolate_people() - self.position
        centres = offsets[np.abs(offsets) > _PERSON_RADIUS, None] * directions.conj()
        squared_depths = _PERSON_RADIUS**2 - centres.imag**2
        is_hit = (squared_depths > 0) & (centres.real > 0)
        hits = np.where(is_hit, centres.real - np.sqrt(np.abs(squared_depths)), np.inf)
        scan: Floats = np.minimum(ranges, hits.min(axis=0, initial=np.inf))
        return scan

    def get_outcome(self, *, has_arrived: bool) -> Outcome:
        contacts = self._was_moving_at_contact
        return Outcome(sum(contacts.values()), bool(contacts), round(self.elapsed, 3), has_arrived)

    @property
    def _tick(self) -> int:
        return int(self.time / TICK_SECONDS + 1e-6)

    def _interpolate_people(self) -> Points:
        before, after = self._people[self._tick : self._tick + 2]
        return before + (self.time / TICK_SECONDS - self._tick) * (after - before)

    def _simulate_ahead(self) -> None:
        if len(self._people) > self._tick + 1:
            return
        velocity = self.command.velocity * cmath.exp(1j * self.yaw)
        for tick in range(len(self._people), self._tick + 1 + _BATCH_TICKS):
            position = self.position + velocity * (tick * TICK_SECONDS - self.time)
            self._people.append(self._step_people(position, velocity))
            self._sensor_poses.append((position, self.yaw))

    def _build_true_tracks(self) -> TrueTracks:
        positions = np.array(self._people).T
        edges = np.diff(np.isfinite(positions).astype(int), prepend=0, append=0)
        (people, starts), (_, ends) = np.nonzero(edges > 0), np.nonzero(edges < 0)
        tracks = [
            TrueTrack(str(person), "", np.arange(start, end), positions[person, start:end])
            for start, person, end in sorted(zip(starts, people, ends, strict=True))
        ]
        origins, yaws = map(np.array, zip(*self._sensor_poses, strict=True))
        return TrueTracks(np.arange(len(origins)) * TICK_SECONDS, tracks, (origins, yaws))
