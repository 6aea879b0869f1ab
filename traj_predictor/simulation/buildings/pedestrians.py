"""Pedestrians and one robot in a building: routes, stops, queues, groups and avoidance."""

from dataclasses import dataclass

import numpy as np

from traj_predictor.core.arrays import Floats, Ints, Mask
from traj_predictor.core.observation import Observation, Recording
from traj_predictor.core.planar import Points, to_xy
from traj_predictor.core.pose import IDENTITY, Pose
from traj_predictor.simulation.buildings.layouts import Building
from traj_predictor.simulation.buildings.routing import Router
from traj_predictor.simulation.routes import normalize_vectors

_TICK = 0.2
_TICKS_PER_OBSERVATION = 2
_WARM_UP_TICKS = 20
_BODY_RADIUS = 0.2
_RELAXATION_SECONDS = 0.6
_MAX_ACCELERATION = 1.8
_LOOKAHEAD_SECONDS = 4.0
_QUEUE_SPACING, _QUEUE_RANGE = 0.8, 5.0
_DRIFT_SECONDS = 3.5
_TRIP_TIMEOUT = 70.0
_ROBOT = 0
"""The robot's index among the agents."""


@dataclass(frozen=True)
class Behaviour:
    """The habits of one site."""

    density: float
    """People per square metre of reachable floor."""
    mean_speed: float
    heading_drift: float
    """Deviation of the slow random heading offset, in radians."""
    speed_drift: float
    """Deviation of the slow random speed factor."""
    stop_rate: float
    """Stops on the way, per second."""
    replan_rate: float
    """Changes of goal on the way, per second."""
    sway: float
    """Deviation of the measured position from the centre of mass, in metres."""
    dwell_seconds: float
    """The median duration of a stop."""
    exit_fraction: float
    """The fraction of trips that end at an exit."""
    route_concentration: float
    """Dirichlet parameter of the choice of goal. Low values give a few dominant routes."""

    @classmethod
    def sample(cls, rng: np.random.Generator) -> "Behaviour":
        def sample_log_uniform(low: float, high: float) -> float:
            return float(np.exp(rng.uniform(np.log(low), np.log(high))))

        return cls(
            density=sample_log_uniform(0.012, 0.07),
            mean_speed=rng.uniform(0.85, 1.4),
            heading_drift=sample_log_uniform(0.03, 0.2),
            speed_drift=sample_log_uniform(0.04, 0.16),
            stop_rate=sample_log_uniform(0.002, 0.03),
            replan_rate=sample_log_uniform(0.001, 0.015),
            sway=sample_log_uniform(0.003, 0.045),
            dwell_seconds=sample_log_uniform(2.5, 14),
            exit_fraction=rng.uniform(0.3, 1),
            route_concentration=sample_log_uniform(0.2, 3),
        )


def simulate_building(
    building: Building, duration: float, rng: np.random.Generator, name: str = "building"
) -> Recording:
    """Positions at 2.5 Hz in the building's frame, with a robot that drives and parks."""
    behaviour = Behaviour.sample(rng)
    crowd = _Crowd(building, behaviour, rng)
    sway, correlation = np.zeros((len(crowd.ids), 2)), rng.uniform(0, 0.8)
    has_robot = rng.random() < 0.7
    crowd.is_active[_ROBOT] = has_robot
    observations = []
    for tick in range(-_WARM_UP_TICKS, round(duration / _TICK)):
        crowd.step()
        if tick >= 0 and tick % _TICKS_PER_OBSERVATION == 0:
            sway = correlation * sway + rng.normal(0, (1 - correlation**2) ** 0.5, sway.shape)
            rows = np.flatnonzero(crowd.is_active[1:]) + 1
            position, heading = crowd.positions[_ROBOT], np.angle(crowd.directions[_ROBOT])
            observations.append(
                Observation(
                    tick * _TICK,
                    crowd.ids[rows].astype(str).tolist(),
                    to_xy(crowd.positions[rows]) + behaviour.sway * sway[rows],
                    robot=Pose(position.real, position.imag, heading) if has_robot else None,
                    to_site=IDENTITY,
                )
            )
    return Recording.from_observations(name, observations)


class _Crowd:
    """A fixed pool of agents. A group that leaves by an exit returns with new ids."""

    def __init__(self, building: Building, behaviour: Behaviour, rng: np.random.Generator) -> None:
        self._rng, self._behaviour = rng, behaviour
        self._router = router = Router(building)
        self._exit_count, goal_count = len(building.exits), len(router.goals)
        is_exit = np.arange(goal_count) < self._exit_count
        weights = rng.dirichlet(np.full(goal_count, behaviour.route_concentration), goal_count)
        weights = (weights + 1e-3) * np.where(is_exit, 1, 1.01 - behaviour.exit_fraction)
        weights *= 1e-6 + (np.abs(router.goals[:, None] - router.goals) > 3)
        self._transitions = weights / weights.sum(axis=1, keepdims=True)
        self._has_queue = ~is_exit & (rng.random(goal_count) < 0.25)

        area = len(router.reachable_points) * 0.04
        group_count = int(np.clip(behaviour.density * area, 3, 16))
        sizes = np.append(1, rng.choice([1, 2, 3], group_count, p=[0.74, 0.21, 0.05]))
        self._groups = np.repeat(np.arange(len(sizes)), sizes)
        self._same_group = self._groups[:, None] == self._groups
        self._averaging = self._same_group / self._same_group.sum(axis=1, keepdims=True)
        count = len(self._groups)
        self._distances = np.where(self._same_group, 0.6, rng.uniform(0.75, 1.1, (count, 1)))
        self._distances[:, _ROBOT] = rng.uniform(1.0, 1.4, count)

        self.ids: Ints = np.zeros(count, int)
        self.is_active: Mask = np.ones(count, bool)
        self.positions: Points = np.zeros(count, complex)
        self.directions: Points = np.ones(count, complex)
        self._velocities = np.zeros(count, complex)
        self._goals = np.zeros(count, int)
        self._speeds, self._margins, self._wait_seconds, self._trip_seconds = np.zeros((4, count))
        self._drift = rng.standard_normal((2, len(sizes)))
        for group in range(len(sizes)):
            self._spawn(self._groups == group, complex(rng.choice(router.reachable_points)), 0)

    def step(self) -> None:
        self._update_goals()
        rng, behaviour, router = self._rng, self._behaviour, self._router
        decay = _TICK / _DRIFT_SECONDS
        self._drift += rng.normal(0, (2 * decay) ** 0.5, self._drift.shape) - decay * self._drift
        heading_drift, speed_drift = self._drift[:, self._groups]
        waypoints = router.find_waypoints(self.positions, self._goals, self._margins)
        clearance = router.get_clearance(self.positions)
        drift = behaviour.heading_drift * heading_drift * np.minimum(clearance, 1)
        self.directions = normalize_vectors(waypoints - self.positions) * np.exp(1j * drift)

        speeds = self._speeds * np.exp(behaviour.speed_drift * speed_drift)
        speeds = np.minimum(speeds, 0.8 * self._compute_free_distances()) * (
            self._wait_seconds <= 0
        )
        offsets = self._averaging @ self.positions - self.positions
        cohesion = 0.35 * offsets * (np.abs(offsets) > 0.45)
        cohesion += 0.25 * self.directions * (offsets * self.directions.conj()).real
        desired = self.directions * speeds + cohesion / np.maximum(np.abs(cohesion) / 0.3, 1)
        normals = router.get_wall_normals(self.positions)
        force = (desired - self._velocities) / _RELAXATION_SECONDS
        force += self._compute_avoidance(normals, clearance) * np.where(speeds > 0.1, 1, 0.08)
        force += 4 * np.maximum(0.4 - clearance, 0) * normals
        self._velocities += _TICK * force / np.maximum(np.abs(force) / _MAX_ACCELERATION, 1)
        # Limit the speed towards a wall to one from which the agent can stop.
        approach = -(self._velocities * normals.conj()).real
        self._velocities += normals * np.maximum(approach - 3 * (clearance - _BODY_RADIUS), 0)
        self.positions = self.positions + self._velocities * _TICK

    def _compute_free_distances(self) -> Floats:
        """How far each agent may still walk: to its goal, or to its position in a queue."""
        distances = np.abs(self._router.goals[self._goals] - self.positions)
        is_queuing = self._has_queue[self._goals] & (distances < _QUEUE_RANGE)
        ahead = (self._goals[:, None] == self._goals) & (distances < distances[:, None])
        ranks = (ahead & ~self._same_group).sum(axis=1) * is_queuing
        distances[self._goals < self._exit_count] = np.inf
        free_distances: Floats = np.maximum(distances - _QUEUE_SPACING * ranks, 0)
        return free_distances

    def _compute_avoidance(self, normals: Points, clearance: Floats) -> Points:
        """Steer away from the closest approach to each other agent, towards the roomier side."""
        offsets = self.positions[:, None] - self.positions
        closing = self._velocities[:, None] - self._velocities
        seconds = -(offsets * closing.conj()).real / (np.abs(closing) ** 2 + 1e-2)
        is_relevant = self.is_active & ~self._same_group & (seconds > 0)
        seconds = seconds.clip(0, _LOOKAHEAD_SECONDS)
        misses = offsets + closing * seconds
        urgency = np.maximum(1 - np.abs(misses) / self._distances, 0) * np.exp(-seconds / 2.5)
        sides = normalize_vectors(misses + 0.5 * normals * (clearance < 0.9))
        overlap = np.maximum(0.65 * self._distances - np.abs(offsets), 0) * self.is_active
        forces = 2.6 * urgency * is_relevant * sides + 7 * overlap * normalize_vectors(offsets)
        total: Points = forces.sum(axis=1)
        total[_ROBOT] *= 0.2
        return total

    def _update_goals(self) -> None:
        rng, behaviour = self._rng, self._behaviour
        was_waiting = self._wait_seconds > 0
        self._wait_seconds -= _TICK
        self._trip_seconds += _TICK * ~was_waiting
        has_arrived = np.abs(self._router.goals[self._goals] - self.positions) < 0.7
        is_finished = has_arrived | (self._trip_seconds > _TRIP_TIMEOUT)
        stops, replans = rng.random((2, len(self.ids))) < _TICK * np.array(
            [[behaviour.stop_rate], [behaviour.replan_rate]]
        )
        stops[_ROBOT] = rng.random() < _TICK / 12
        resumes = was_waiting & (self._wait_seconds <= 0)
        events = resumes | (~was_waiting & (is_finished | stops | replans))
        for group in np.unique(self._groups[events]):
            members = self._groups == group
            goal, is_robot = int(self._goals[members][0]), bool(members[_ROBOT])
            if (resumes & members).any():
                if is_finished[members].any() or rng.random() < 0.3:
                    self._choose_goal(members, goal)
            elif is_finished[members].any() and goal < self._exit_count and not is_robot:
                entrance = int(rng.integers(self._exit_count))
                self._spawn(members, self._router.goals[entrance], entrance)
            elif (is_finished | stops)[members].any():
                median = 25 if is_robot else behaviour.dwell_seconds
                self._wait_seconds[members] = median * rng.lognormal(0, 0.9)
            else:
                self._choose_goal(members, goal)

    def _spawn(self, members: Mask, position: complex, origin: int) -> None:
        rng, count = self._rng, int(members.sum())
        points = self._router.reachable_points
        self.positions[members] = rng.choice(points[np.abs(points - position) < 1.2], count)
        self.ids[members] = self.ids.max() + 1 + np.arange(count)
        speed = self._behaviour.mean_speed * rng.lognormal(0, 0.18) * (1 - 0.08 * (count > 1))
        self._speeds[members] = 0.5 if members[_ROBOT] else speed
        self._margins[members] = rng.uniform(0.35, 0.8)
        self._choose_goal(members, origin)
        waypoints = self._router.find_waypoints(self.positions, self._goals, self._margins)
        velocities = normalize_vectors(waypoints - self.positions) * self._speeds
        self._velocities[members] = velocities[members]

    def _choose_goal(self, members: Mask, origin: int) -> None:
        probabilities = self._transitions[origin]
        self._goals[members] = self._rng.choice(len(probabilities), p=probabilities)
        self._trip_seconds[members] = 0
