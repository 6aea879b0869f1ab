"""Episodes: a map, a robot's plan, and people who are replayed or who react to the robot."""

import functools
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from traj_predictor.benchmarks.navigation.crowds import FRAME_SECONDS, Crowd, build_crowd
from traj_predictor.benchmarks.navigation.curves import BLOCK_FRAMES
from traj_predictor.benchmarks.navigation.episodes import Crossing, sample_episodes
from traj_predictor.benchmarks.sites import load_site
from traj_predictor.benchmarks.study import StudySettings
from traj_predictor.core.grid import Grid
from traj_predictor.core.observation import Recording
from traj_predictor.core.planar import Points, resample_path, to_complex, to_xy
from traj_predictor.simulation import crowd as simulated
from traj_predictor.simulation.layout import Layout
from traj_predictor.simulation.visibility import ClearanceMap

CROSSING = Crossing(length=6.0, speed=0.5, time_limit=30.0, encounter_distance=0.5)
TICK_SECONDS = simulated.TIME_STEP
WARM_UP_TICKS = 24
"""Ticks before an episode's start, in which the robot stands and tracks people."""
REPLAYED, REACTIVE = KINDS = ("replayed", "reactive")

People = Callable[[complex, complex], Points]
"""Maps the robot's position and velocity to all positions at the next tick, NaN where absent."""

_WALL_CLEARANCE = 0.6
_PLAN_POINT_COUNT = 121
_REACTIVE_GROUPS = [("Visitors-Alone", 1)] * 5
_LAYOUTS = {
    "corridor": (Layout(14 + 3j, (), (1 + 1.5j, 13 + 1.5j)), (4 + 1j, 10 + 1j)),
    "corner": (
        Layout(9 + 9j, ((3 + 6j, 3 + 3j),), (1 + 1.5j, 7.5 + 8j)),
        (4.4 + 1j, 6.8 + 1j, 8 + 2.2j, 8 + 4.1j),
    ),
    "doorway": (
        Layout(
            12 + 6j,
            ((6 + 1.1j, 0.4 + 1.1j), (6 + 4.9j, 0.4 + 1.1j)),
            (1.2 + 1.4j, 1.2 + 4.6j, 10.8 + 1.4j, 10.8 + 4.6j),
        ),
        (3 + 3j, 9 + 3j),
    ),
}


@dataclass(frozen=True, eq=False)
class Scene:
    name: str
    """Identifies the episode, and seeds its tracker errors."""
    block: str
    """Episodes of one block meet the same people."""
    occupancy: Grid | None
    clearance: ClearanceMap
    plan: Points
    make_people: Callable[[], People]

    @property
    def seed(self) -> int:
        return zlib.crc32(self.name.encode())


def build_scenes(settings: StudySettings, kind: str, part: str, count: int) -> list[Scene]:
    """Return `count` "validation" or "test" episodes. A larger count extends the same list."""
    if kind == REACTIVE:
        return [_build_reactive_scene(part, index) for index in range(count)]
    recordings = load_site(settings, "THÖR-MAGNI", part)[:count] if count else []
    per_recording = [
        sample_replayed_scenes(recording, -(-count // len(recordings))) for recording in recordings
    ]
    return [scene for scenes in zip(*per_recording, strict=True) for scene in scenes][:count]


def sample_replayed_scenes(recording: Recording, count: int) -> list[Scene]:
    """Return straight crossings on which a robot that ignores people would touch one."""
    crowd, clearance = build_crowd(recording), ClearanceMap(recording.occupancy)
    episodes = sample_episodes(
        crowd,
        count,
        CROSSING,
        lambda path: bool(clearance.get_clearances(path).min() > _WALL_CLEARANCE),
    )
    return [
        Scene(
            f"{crowd.name} {index}",
            f"{crowd.name} {frame // BLOCK_FRAMES}",
            recording.occupancy,
            clearance,
            np.linspace(start, goal, _PLAN_POINT_COUNT, dtype=np.complex128),
            functools.partial(_replay_people, crowd, frame),
        )
        for index, (frame, start, goal) in enumerate(zip(*episodes, strict=True))
    ]


def _replay_people(crowd: Crowd, start_frame: int) -> People:
    ticks = np.arange(-WARM_UP_TICKS, round(CROSSING.time_limit / TICK_SECONDS) + WARM_UP_TICKS)
    frames = (start_frame + ticks * TICK_SECONDS / FRAME_SECONDS).clip(0, len(crowd.positions) - 2)
    before = frames.astype(int)
    starts, ends = crowd.positions[before], crowd.positions[before + 1]
    positions = starts + (frames - before)[:, None] * (ends - starts)
    positions[~crowd.continuous[before]] = np.nan
    rows = iter(positions[:, np.isfinite(positions).any(axis=0)])
    return lambda _position, _velocity: next(rows)


def _build_reactive_scene(part: str, index: int) -> Scene:
    layout_name = list(_LAYOUTS)[index % len(_LAYOUTS)]
    layout, waypoints = _LAYOUTS[layout_name]
    name = f"{part} {layout_name} {index}"

    def make_people() -> People:
        rng = np.random.default_rng(list(name.encode()))
        crowd = simulated.Crowd(layout, _REACTIVE_GROUPS, rng)

        def step(position: complex, velocity: complex) -> Points:
            crowd.step((position, velocity))
            return crowd.positions

        return step

    plan = to_complex(resample_path(to_xy(np.array(waypoints)), _PLAN_POINT_COUNT))
    return Scene(name, name, layout.occupancy, ClearanceMap(layout.occupancy), plan, make_people)
