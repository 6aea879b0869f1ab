"""A social-force crowd: each group follows its script, with cohesion and collision avoidance."""

from collections.abc import Sequence

import numpy as np

from traj_predictor.core.arrays import Array, Floats
from traj_predictor.core.planar import Points
from traj_predictor.simulation.layout import Layout
from traj_predictor.simulation.roles import ROLES
from traj_predictor.simulation.routes import Routes, normalize_vectors

TIME_STEP = 0.1

_BODY_RADIUS = 0.22
_DIRECT_APPROACH_DISTANCE = 1.8
_BRAKING_GAIN = 0.9
_RELAXATION_SECONDS = 0.55
_REACTION_SECONDS = 0.16
_MAX_ACCELERATION = 2.0
_AVOIDANCE_HORIZON = 3.0
_INTER_GROUP_DISTANCE, _INTRA_GROUP_DISTANCE = 1.05, 0.7
# A robot does not share the avoidance as another person does.
_ROBOT_DISTANCE, _ROBOT_GAIN = 1.2, 2.0
_WALL_DISTANCE = 0.7
_DRIFT_TIME_CONSTANT = 2.0
# Standard deviations of the random drift in speed (a fraction), heading and gaze (radians).
_DRIFT_STDS = np.array([0.1, 0.14, 0.35])[:, None]


class Crowd:
    """State in the hall's frame. Arrays are indexed by person, unless marked as per group."""

    def __init__(
        self, layout: Layout, groups: Sequence[tuple[str, int]], rng: np.random.Generator
    ) -> None:
        self._rng = rng
        self._routes = Routes(layout)
        self._stations = np.array(layout.stations)
        roles = [ROLES[name] for name, _ in groups]
        sizes = np.array([size for _, size in groups])
        self._group_indices = group = np.repeat(np.arange(len(groups)), sizes)
        membership = group == np.arange(len(groups))[:, None]
        self._centroid_matrix = (membership / sizes[:, None]).astype(complex)
        self._radius = (np.array([role.spacing for role in roles]) * sizes / 4)[group]
        # A larger crowd spreads out around the stations, to avoid congestion.
        self._goal_spread = np.clip(
            0.03 * len(group), 0.35, 0.6 * layout.compute_clearance(self._stations)
        )
        self._single_file = np.array([role.single_file for role in roles])[group]
        self._preferred_distances = np.where(
            group[:, None] == group, _INTRA_GROUP_DISTANCE, _INTER_GROUP_DISTANCE
        )

        # Per group.
        self._scripts = [role.script(layout.stations, rng) for role in roles]
        self._speed_scales = np.clip(rng.normal(1, 0.1, len(groups)), 0.75, 1.25)
        self._drift = np.zeros((len(_DRIFT_STDS), len(groups)))
        self._station = np.full(len(groups), -1)
        self._goals = np.zeros(len(groups), complex)
        self._speed, self._goal_tolerances, self._timeouts = np.zeros((3, len(groups)))

        free_positions = self._routes.centres.ravel()[self._routes.clearance > _WALL_DISTANCE]
        offsets: Array = 0.3 * np.exp(2j * np.pi * rng.random(len(group)))
        self.positions: Points = rng.choice(free_positions, len(groups))[group] + offsets
        self.gazes: Points = normalize_vectors(offsets)
        self.actions: Array = np.full(len(group), "", object)
        self._velocities = np.zeros(len(group), complex)
        self._accelerations = np.zeros(len(group), complex)

    def step(self, robot: tuple[complex, complex] | None = None) -> None:
        """Advance by `TIME_STEP`. `robot` is the position and velocity of a robot to avoid."""
        centres = self._centroid_matrix @ self.positions
        self._timeouts -= TIME_STEP
        done = (self._timeouts < 0) | (np.abs(self._goals - centres) < self._goal_tolerances)
        for group in np.flatnonzero(done).tolist():
            self._start_phase(group)
        decay = TIME_STEP / _DRIFT_TIME_CONSTANT
        noise = self._rng.standard_normal(self._drift.shape) * _DRIFT_STDS * (2 * decay) ** 0.5
        self._drift += noise - decay * self._drift

        headings, speeds = self._compute_desired_motion(centres)
        heading = headings[self._group_indices]
        desired_velocities = heading * speeds[self._group_indices] + self._compute_cohesion(
            centres, heading
        )
        self._integrate_motion(
            (desired_velocities - self._velocities) / _RELAXATION_SECONDS
            + self._compute_avoidance(robot)
        )
        # The gaze turns to the desired heading before the velocity does.
        gaze_targets = heading * np.exp(1j * self._drift[2, self._group_indices])
        self.gazes = self.gazes * np.exp(0.25j * np.angle(gaze_targets / self.gazes))

    def _start_phase(self, group: int) -> None:
        phase = next(self._scripts[group])
        if phase.station != self._station[group]:
            self._station[group] = phase.station
            offset = complex(*self._rng.uniform(-1, 1, 2)) * self._goal_spread[phase.station]
            self._goals[group] = self._stations[phase.station] + offset
        self._speed[group] = phase.speed * self._speed_scales[group]
        self._goal_tolerances[group], self._timeouts[group] = phase.tolerance, phase.timeout
        members = np.flatnonzero(self._group_indices == group)
        self.actions[members] = phase.action
        if phase.action == "DrawCard":
            self.actions[np.delete(members, phase.station % len(members))] = "ObserveCardDraw"

    def _compute_desired_motion(self, centres: Points) -> tuple[Points, Floats]:
        """Return each group's heading and speed. Routing the centroid keeps a group together."""
        remaining = self._goals - centres
        distances = np.abs(remaining)
        routed = self._routes.goal_directions[self._station, self._routes.get_cell_indices(centres)]
        headings = np.where(
            distances < _DIRECT_APPROACH_DISTANCE, normalize_vectors(remaining), routed
        )
        speeds = np.minimum(self._speed * (1 + self._drift[0]), _BRAKING_GAIN * distances)
        return headings * np.exp(1j * self._drift[1]), speeds

    def _compute_cohesion(self, centres: Points, heading: Points) -> Points:
        offsets = self.positions - centres[self._group_indices]
        line = np.where(self._single_file, 1j * heading, heading)
        formation_error = line * (offsets * line.conj()).real
        radial_error = offsets - normalize_vectors(offsets) * self._radius
        correction: Points = -0.5 * formation_error - 1.2 * radial_error
        return correction

    def _compute_avoidance(self, robot: tuple[complex, complex] | None) -> Points:
        """Return repulsion from each closest point of approach, decaying with the time to it."""
        positions, velocities = self.positions, self._velocities
        distances = self._preferred_distances
        if robot:
            positions, velocities = np.append(positions, robot[0]), np.append(velocities, robot[1])
            distances = np.column_stack([distances, np.full(len(distances), _ROBOT_DISTANCE)])
        offsets = self.positions[:, None] - positions
        relative_velocities = self._velocities[:, None] - velocities
        seconds = -(offsets * relative_velocities.conj()).real / (
            np.abs(relative_velocities) ** 2 + 1e-3
        )
        seconds = np.minimum(np.maximum(seconds, 0), _AVOIDANCE_HORIZON)
        closest_offsets = offsets + relative_velocities * seconds
        urgency = np.maximum(1 - np.abs(closest_offsets) / distances, 0) * np.exp(-seconds / 1.5)
        overlap = np.maximum(_INTRA_GROUP_DISTANCE - np.abs(offsets), 0)
        forces = 3.5 * urgency * normalize_vectors(closest_offsets)
        forces += 8 * overlap * normalize_vectors(offsets)
        forces[:, len(self.positions) :] *= _ROBOT_GAIN
        total: Points = forces.sum(axis=1)
        return total

    def _integrate_motion(self, force: Points) -> None:
        cells = self._routes.get_cell_indices(self.positions)
        normals, clearance = self._routes.wall_normals[cells], self._routes.clearance[cells]
        force = force + 5 * np.maximum(_WALL_DISTANCE - clearance, 0) * normals
        force = force / np.maximum(np.abs(force) / _MAX_ACCELERATION, 1)
        self._accelerations += (force - self._accelerations) * (TIME_STEP / _REACTION_SECONDS)
        self._velocities += self._accelerations * TIME_STEP
        # Limit the speed towards a wall, so that no force can push a person into it.
        approach_speeds = -(self._velocities * normals.conj()).real
        self._velocities += normals * np.maximum(
            approach_speeds - 3 * (clearance - _BODY_RADIUS), 0
        )
        self.positions = self.positions + self._velocities * TIME_STEP
