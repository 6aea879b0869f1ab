"""Samples crossings of a crowd, and simulates them all in one pass over the recording."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from traj_predictor.benchmarks.navigation.crowds import FRAME_SECONDS, MIN_TRACK_AGE_FRAMES, Crowd
from traj_predictor.core.arrays import Floats, Ints
from traj_predictor.core.errors import InputError
from traj_predictor.core.planar import Points
from traj_predictor.planning.sampling import STEP_SECONDS, Hazard, PlannerSettings, Robots, plan
from traj_predictor.tracks.profiles import Profile

CROSSING_METRES = 8.0
PLANNER = PlannerSettings()
TIME_LIMIT = 24.0

_FRAME_LIMIT = round(TIME_LIMIT / FRAME_SECONDS)
_STEPS_PER_FRAME = round(FRAME_SECONDS / STEP_SECONDS)
CONTACT_METRES = PLANNER.robot_radius + Profile().radius
_START_CLEARANCE = 1.0
_MAX_DRAWS_PER_EPISODE = 400

CostProvider = Callable[[int, Points], Hazard]
"""Maps a frame index and the robots' positions to the planner's cost function."""


class Crossing(NamedTuple):
    """The kind of episode to sample, in metres and seconds."""

    length: float
    speed: float
    time_limit: float
    encounter_distance: float
    """A robot that ignores people must come at least this close to one."""


_DEFAULT_CROSSING = Crossing(CROSSING_METRES, PLANNER.robot_speed, TIME_LIMIT, 1.0)


class Episodes(NamedTuple):
    frames: Ints
    starts: Points
    goals: Points


class Outcomes(NamedTuple):
    """Each array has the shape (risk weights, episodes)."""

    collisions: Floats
    """The number of contacts with established tracks."""
    contacts: Floats
    """The number of contacts with any track."""
    seconds: Floats
    """The time to the goal, or TIME_LIMIT."""


def sample_episodes(
    crowd: Crowd,
    count: int,
    crossing: Crossing = _DEFAULT_CROSSING,
    is_free: Callable[[Points], bool] = lambda _: True,
) -> Episodes:
    """Crossings between visited positions, whose straight path passes close to a person.

    `is_free` tests a path's positions in consecutive frames for walls.
    """
    random = crowd.make_rng("episodes")
    visited = crowd.positions[np.isfinite(crowd.positions)]
    last_start = len(crowd.positions) - round(crossing.time_limit / FRAME_SECONDS) - 1
    offsets = np.arange(0, crossing.length, crossing.speed * FRAME_SECONDS)
    episodes = []
    for _ in range(_MAX_DRAWS_PER_EPISODE * count if last_start > 0 else 0):
        frame, (start, *ends) = random.integers(last_start), random.choice(visited, 20)
        end = next((end for end in ends if abs(abs(end - start) - crossing.length) < 1), None)
        early = crowd.positions[frame : frame + MIN_TRACK_AGE_FRAMES]
        if end is None or (np.abs(early - start) < _START_CLEARANCE).any():
            continue
        direction = (end - start) / abs(end - start)
        passed, path = np.s_[frame : frame + len(offsets)], start + direction * offsets
        gaps = np.abs(crowd.positions[passed] - path[:, None])
        if (gaps[crowd.established[passed]] < crossing.encounter_distance).any() and is_free(path):
            episodes.append((frame, start, start + direction * crossing.length))
        if len(episodes) == count:
            return Episodes(*map(np.array, zip(*episodes, strict=True)))
    raise InputError(f"{crowd.name} is too short or too sparse for {count} crossings")


def run_episodes(
    crowd: Crowd,
    episodes: Episodes,
    cost_provider: CostProvider,
    risk_weights: Sequence[float],
    planner: PlannerSettings = PLANNER,
) -> Outcomes:
    """Simulate every episode at every risk weight, replanning at each frame."""
    first_frames = np.tile(episodes.frames, len(risk_weights))
    starts, goals = (
        np.tile(episodes.starts, len(risk_weights)),
        np.tile(episodes.goals, len(risk_weights)),
    )
    weights = np.repeat(risk_weights, len(episodes.frames))
    robots = Robots(starts, np.angle(goals - starts), np.zeros(len(starts)))
    contacted = np.zeros((len(starts), crowd.positions.shape[1]), bool)
    collided = contacted.copy()
    seconds = np.full(len(starts), np.nan)

    for frame in range(first_frames.min(), first_frames.max() + _FRAME_LIMIT):
        ages = frame - first_frames
        rows = np.flatnonzero((ages >= 0) & (ages < _FRAME_LIMIT) & np.isnan(seconds))
        if not len(rows):
            continue
        current = robots.take(rows)
        planned = plan(
            current, goals[rows], cost_provider(frame, current.positions), weights[rows], planner
        )
        for values, trajectory in zip(robots, planned, strict=True):
            values[rows] = trajectory[:, _STEPS_PER_FRAME - 1]

        paths = np.column_stack([current.positions, planned.positions[:, :_STEPS_PER_FRAME]])
        people, distances = crowd.compute_distances(frame, paths)
        pairs, in_contact = np.ix_(rows, people), distances < CONTACT_METRES
        # A contact is classified in its first frame.
        collided[pairs] |= in_contact & ~contacted[pairs] & crowd.established[frame, people]
        contacted[pairs] |= in_contact
        seconds[rows] = ages[rows] * FRAME_SECONDS + _compute_arrival_times(paths, goals[rows])

    outcomes = collided.sum(axis=1), contacted.sum(axis=1), np.nan_to_num(seconds, nan=TIME_LIMIT)
    return Outcomes(*np.reshape(outcomes, (3, len(risk_weights), -1)))


def _compute_arrival_times(paths: Points, goals: Points) -> Floats:
    """The time in seconds at which each path reaches its goal, or NaN."""
    remaining = np.abs(paths - goals[:, None]) - PLANNER.goal_tolerance
    rows, step = np.arange(len(paths)), (remaining[:, 1:] <= 0).argmax(axis=1)
    before, after = remaining[rows, step], remaining[rows, step + 1]
    fraction = before / np.maximum(before - after, 1e-9)
    arrival_times: Floats = np.where(after <= 0, (step + fraction) * STEP_SECONDS, np.nan)
    return arrival_times
