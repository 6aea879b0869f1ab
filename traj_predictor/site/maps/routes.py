"""Simulation and selection of complete routes on a navigation map."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from traj_predictor.core.arrays import Floats, Ints
from traj_predictor.core.errors import InputError
from traj_predictor.core.planar import compute_arc_lengths, resample_path, to_complex, to_xy
from traj_predictor.core.settings import setting
from traj_predictor.site.maps.dbn import NOISE_SIZE, Dbn, DbnSettings
from traj_predictor.site.maps.navigation import NavigationMap
from traj_predictor.site.maps.particles import Particles

SELECTIONS = ("closest", "popular", "mean")

# A route has arrived when it is within this distance, or one step, of its goal.
_ARRIVAL_METRES = 1.0
# A route that passes this close to its goal ends there instead of looping back.
_NEAR_MISS_METRES = 4.0
_MEAN_ROUTE_POINTS = 64


@dataclass(frozen=True)
class RouteSettings(DbnSettings):
    samples: int = setting(100, "Routes simulated for each person.", minimum=1, maximum=1000)
    most_steps: int = setting(200, "Steps after which a route ends.", minimum=1, maximum=2000)
    goal_pull: float = setting(
        3.0,
        "Log-weight penalty per radian from the goal bearing. 0 disables steering.",
        minimum=0,
        maximum=12,
    )
    directness: float = setting(
        3.0,
        "With a destination, popularity is divided by a route's length to this power.",
        minimum=0,
        maximum=50,
    )
    averaged: int = setting(10, "Popular routes in the `mean` selection.", minimum=1, maximum=1000)


class Routes(NamedTuple):
    """One person's simulated routes."""

    paths: list[Floats]
    """(P, 2) arrays with one point per step, including the start."""
    popularity: Floats
    """Log of the mean visit count along each route, minus a length penalty."""
    goal_distances: Floats | None
    """Metres from each route's end to the goal, minus the arrival radius. None without a goal."""

    def select(self, selection: str, averaged: int = 10) -> Floats:
        """Return one (P, 2) route: `closest`, most `popular`, or the `mean` of the most popular.

        With a goal, routes that arrived rank first. Without one, `closest` is the route that ends
        nearest to the mean end point.
        """
        if selection not in SELECTIONS:
            raise InputError(f"selection must be one of {', '.join(SELECTIONS)}, not {selection!r}")
        if selection == "closest":
            ends = to_complex(np.array([path[-1] for path in self.paths]))
            goal_distances = (
                np.abs(ends - ends.mean()) if self.goal_distances is None else self.goal_distances
            )
            return self.paths[int(goal_distances.argmin())]
        shortfalls = (
            np.zeros(len(self.paths))
            if self.goal_distances is None
            else self.goal_distances.clip(0)
        )
        ranked = np.lexsort([-self.popularity, shortfalls])
        if selection == "popular":
            return self.paths[int(ranked[0])]
        best = [resample_path(self.paths[index], _MEAN_ROUTE_POINTS) for index in ranked[:averaged]]
        mean: Floats = np.mean(best, axis=0)
        return mean


def simulate_routes(
    navigation: NavigationMap,
    settings: RouteSettings,
    positions: Floats,
    velocities: Floats,
    layers: Ints,
    *,
    goals: Floats | None = None,
    bounds: Floats | None = None,
) -> list[Routes]:
    """Simulate `settings.samples` routes for each of N people. The result is deterministic.

    Args:
        navigation: The navigation map.
        settings: The sampler settings.
        positions: (N, 2) start positions in metres, in the map frame.
        velocities: (N, 2) start velocities in m/s.
        layers: (N,) class layers of `navigation`, 0 for an unknown class.
        goals: (N, 2) destinations. Each route is truncated at its closest point to its goal.
        bounds: (2, 2) minimum and maximum corners. A route ends when it leaves them.
    """
    dbn, count, rng = Dbn(navigation, settings), settings.samples, np.random.default_rng(0)
    particles = Particles.from_tracks(positions, velocities, layers, count)
    active = np.arange(len(particles.points))
    targets = None if goals is None else to_complex(goals).repeat(count)
    points = np.full((settings.most_steps + 1, len(active)), np.inf, complex)
    visits = np.zeros(points.shape, np.float32)
    arrival_radii = np.full(len(active), _ARRIVAL_METRES)
    points[0] = particles.points
    for step in range(1, len(points)):
        goal_bias = None
        if targets is not None and settings.goal_pull:
            goal_bias = dbn.compute_goal_bias(
                np.angle(targets[active] - particles.points), settings.goal_pull
            )
        noise = rng.standard_normal((NOISE_SIZE, len(active)), np.float32)
        visits[step, active] = dbn.advance(particles, noise, goal_bias)
        points[step, active] = particles.points
        is_running = np.ones(len(active), bool)
        if bounds is not None:
            inside = (to_xy(particles.points) >= bounds[0]) & (to_xy(particles.points) <= bounds[1])
            is_running = inside[:, 0] & inside[:, 1]
        if targets is not None:
            arrival_radii[active] = np.maximum(particles.speeds * navigation.step, _ARRIVAL_METRES)
            start, before, now = np.abs(points[[0, step - 1, step]][:, active] - targets[active])
            passed = (now > before) & (before < np.minimum(start / 2, _NEAR_MISS_METRES))
            is_running &= (now > arrival_radii[active]) & ~passed
        particles, active = particles.take(is_running), active[is_running]
        if not len(active):
            points, visits = points[: step + 1], visits[: step + 1]
            break

    if targets is None:
        last_steps, goal_distances = np.isfinite(points).sum(axis=0) - 1, None
    else:
        distances = np.abs(points - targets)
        last_steps, goal_distances = distances.argmin(axis=0), distances.min(axis=0) - arrival_radii
    popularity = np.log1p(
        visits.cumsum(axis=0)[last_steps, np.arange(len(last_steps))] / np.maximum(last_steps, 1)
    )
    paths = [
        path[: last + 1] for path, last in zip(to_xy(points.T), last_steps.tolist(), strict=True)
    ]
    if targets is not None:
        # Without a length penalty, the mean would reward circling in a popular area.
        lengths = np.array([compute_arc_lengths(path)[-1] for path in paths]) + np.abs(
            goal_distances + arrival_radii
        )
        popularity -= settings.directness * np.log1p(lengths)
    person_slices = (slice(start, start + count) for start in range(0, len(paths), count))
    return [
        Routes(
            paths[rows], popularity[rows], None if goal_distances is None else goal_distances[rows]
        )
        for rows in person_slices
    ]
