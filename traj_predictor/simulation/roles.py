"""Infinite phase generators for each role. Names and speeds follow THÖR-MAGNI Act."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from traj_predictor.core.errors import InputError

_WALKING_SPEED = 1.12
_APPROACH_DISTANCE, _ARRIVAL_DISTANCE = 1.1, 0.3
_ARRIVAL_TIMEOUT = 3.0


class Phase(NamedTuple):
    """Move to `station` at `speed` until within `tolerance` metres, or for `timeout` seconds."""

    action: str
    station: int
    speed: float
    tolerance: float = -1.0
    timeout: float = math.inf


Script = Iterator[Phase]


class Role(NamedTuple):
    script: Callable[[Sequence[complex], np.random.Generator], Script]
    sizes: tuple[int, ...] = (1,)
    spacing: float = 0.0
    """Distance between group members, in metres."""
    single_file: bool = False
    """One behind the other, instead of abreast."""


def _generate_task_phases(
    route: tuple[int, int], walk_action: str, speed: float, work_action: str, seconds: float
) -> Script:
    """Walk to the first station, work there, and turn to the second while finishing."""
    current, next_station = route
    yield Phase(walk_action, current, speed, _APPROACH_DISTANCE)
    yield Phase(work_action, current, speed, _ARRIVAL_DISTANCE, _ARRIVAL_TIMEOUT)
    yield Phase(work_action, current, 0.0, timeout=seconds)
    yield Phase(work_action, next_station, speed, timeout=1.2)


def _sample_routes(
    stations: Sequence[complex], rng: np.random.Generator
) -> Iterator[tuple[int, int]]:
    """Yield (station, next station) pairs. The next station is uniform over the others."""
    current = int(rng.integers(len(stations)))
    while True:
        next_station = (current + int(rng.integers(1, len(stations)))) % len(stations)
        yield current, next_station
        current = next_station


def _generate_card_phases(
    route: tuple[int, int],
    rng: np.random.Generator,
    walk_action: str = "Walk",
    speed: float = _WALKING_SPEED,
) -> Script:
    return _generate_task_phases(route, walk_action, speed, "DrawCard", rng.gamma(4, 0.8))


def _run_visitor(stations: Sequence[complex], rng: np.random.Generator) -> Script:
    for route in _sample_routes(stations, rng):
        yield from _generate_card_phases(route, rng)


def _run_large_object_carrier(stations: Sequence[complex], rng: np.random.Generator) -> Script:
    for leg, route in enumerate(_sample_routes(stations, rng)):
        yield from (
            _generate_card_phases(route, rng, "WalkLO", 0.86)
            if leg % 6
            else _generate_card_phases(route, rng)
        )


def _generate_hri_phases(route: tuple[int, int], rng: np.random.Generator) -> Script:
    """Wait for a robot's instruction, then follow it slowly. The robot is not simulated."""
    yield from _generate_task_phases(route, "Walk", _WALKING_SPEED, "HRI", rng.gamma(6, 0.85))
    yield Phase("HRI", route[1], 0.35, 2 * _APPROACH_DISTANCE, rng.uniform(3, 9))


def _run_hri_visitor(stations: Sequence[complex], rng: np.random.Generator) -> Script:
    for leg, route in enumerate(_sample_routes(stations, rng)):
        yield from (
            _generate_hri_phases(route, rng) if leg % 3 == 1 else _generate_card_phases(route, rng)
        )


def _run_storage_bin_carrier(stations: Sequence[complex], rng: np.random.Generator) -> Script:
    routes = _sample_routes(stations, rng)
    while True:
        yield from _generate_hri_phases(next(routes), rng)
        yield from _generate_task_phases(
            next(routes), "Walk", _WALKING_SPEED, "PickStorageBin", rng.gamma(4, 0.35)
        )
        yield from _generate_task_phases(
            next(routes), "WalkStorageBin", 0.8, "DeliverStorageBin", rng.gamma(4, 0.6)
        )
        yield from _generate_card_phases(next(routes), rng)


def _make_shuttle_role(load: str, speed: float, seconds: float, rank: float) -> Role:
    """Make a role that carries between two stations. `rank` 1 selects the most distant pair."""

    def run_carrier(stations: Sequence[complex], rng: np.random.Generator) -> Script:
        pairs = sorted(
            itertools.combinations(range(len(stations)), 2),
            key=lambda pair: abs(stations[pair[0]] - stations[pair[1]]),
        )
        source, sink = pairs[round(rank * (len(pairs) - 1))]
        while True:
            pick, deliver = rng.gamma(4, seconds / 4, 2).tolist()
            yield from _generate_task_phases((source, sink), "Walk", speed, f"Pick{load}", pick)
            yield from _generate_task_phases(
                (sink, source), f"Walk{load}", speed, f"Deliver{load}", deliver
            )

    return Role(run_carrier)


ROLES = {
    "Visitors-Alone": Role(_run_visitor),
    "Visitors-Group": Role(_run_visitor, (2, 3), 0.8),
    "Carrier-Box": _make_shuttle_role("Box", 1.25, 0.35, 1.0),
    "Carrier-Bucket": _make_shuttle_role("Bucket", 1.36, 0.05, 0.65),
    "Carrier-Large Object": Role(_run_large_object_carrier, (2,), 1.5, single_file=True),
    "Visitors-Alone HRI": Role(_run_hri_visitor),
    "Carrier-Storage Bin HRI": Role(_run_storage_bin_carrier),
}


def assign_roles(people: int, roles: Sequence[str]) -> list[tuple[str, int]]:
    """Return each group's role and size, round-robin. Remaining people are `Visitors-Alone`."""
    for name in roles:
        if name not in ROLES:
            raise InputError(f"unknown role {name!r}; expected one of: {', '.join(ROLES)}")
    groups = []
    for round_index in range(people):
        for name in roles or ROLES:
            sizes = ROLES[name].sizes
            size = min(sizes[round_index % len(sizes)], people)
            if size in sizes:
                groups.append((name, size))
                people -= size
    return groups + [("Visitors-Alone", 1)] * people
