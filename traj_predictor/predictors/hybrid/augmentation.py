"""In-place batch augmentation that simulates tracker errors and other sites."""

import numpy as np

from traj_predictor.core.arrays import Array, Floats, Ints, Mask
from traj_predictor.core.planar import Points, to_complex
from traj_predictor.predictors.hybrid.inputs import AgentInputs
from traj_predictor.site.memory import HARMONICS, MAP_COUNT
from traj_predictor.site.rays import RAY_COUNT, RAY_RANGE

_NOISE_METRES = (0.01, 0.1)
_LOCALISATION_NOISE_METRES = 0.1
_CORRELATED_NOISE_METRES = (0.01, 0.12)
# Gains from white position noise to a neighbour's offset and three mean steps.
_NEIGHBOUR_NOISE = np.array([1, 1.4, 0.5, 0.2])


class Augmenter:
    """Each method modifies the masked `rows` in place. Call `finalize` last."""

    def __init__(self, inputs: AgentInputs, future: Points, rng: np.random.Generator) -> None:
        self._inputs, self._future, self._rng = inputs, future, rng
        self._history_length = inputs.history.shape[1]
        self.is_mirrored = np.zeros(len(future), bool)
        self.axes = np.ones(len(future), complex)
        """Each row's offsets were conjugated if `is_mirrored`, then multiplied by this."""

    def mirror(self, rows: Mask) -> None:
        inputs = self._inputs
        for points in (
            inputs.history,
            inputs.neighbours,
            inputs.counts[..., 1:],
            inputs.example_vectors,
            self._future,
        ):
            points[rows] = points[rows].conj()
        self.is_mirrored ^= rows
        self.axes[rows] = self.axes[rows].conj()
        for rays in (inputs.rays, inputs.lookahead_rays):
            rays[rows, 1:] = rays[rows, :0:-1]

    def rotate(self, rows: Mask) -> None:
        """Only affects people without a heading yet, whose local frame is the input frame."""
        inputs = self._inputs
        shifts = self._rng.integers(RAY_COUNT, size=(rows.sum(), 1))
        rotations = np.exp(2j * np.pi * shifts / RAY_COUNT)
        for rays in (inputs.rays, inputs.lookahead_rays):
            rays[rows] = np.take_along_axis(rays[rows], np.arange(rays.shape[1]) - shifts, axis=1)
        inputs.example_vectors[rows] *= rotations[..., None]
        self.axes[rows] *= rotations[:, 0]
        inputs.history[rows] *= rotations
        self._future[rows] *= rotations
        inputs.neighbours[rows] *= rotations[..., None]
        inputs.counts[rows, :MAP_COUNT, :, 1:] *= (rotations**HARMONICS)[:, None, None]

    def scale(self, factors: Floats) -> None:
        inputs, factors = self._inputs, factors.astype(np.float32)[:, None]
        self.axes *= factors[:, 0]
        inputs.history *= factors
        self._future *= factors
        inputs.neighbours *= factors[..., None]
        inputs.example_vectors *= factors[..., None]
        for rays in (inputs.rays, inputs.lookahead_rays):
            np.multiply(rays, factors, out=rays, where=rays < RAY_RANGE)
            np.minimum(rays, RAY_RANGE, out=rays)
        inputs.counts[..., 0].imag *= factors[..., None]
        inputs.counts[..., 1:3] *= factors[..., None, None]

    def perturb_site_positions(self) -> None:
        """Add localisation error, which also prevents memorising individual trajectories."""
        self._inputs.positions += _LOCALISATION_NOISE_METRES * self._sample_complex_normal(
            len(self._future)
        )

    def make_stationary(self, rows: Mask) -> None:
        """Zero the motion, so that the model does not mistake noise for the start of a walk."""
        inputs = self._inputs
        inputs.history[rows] = self._future[rows] = 0
        inputs.lookahead_rays[rows] = inputs.rays[rows, : inputs.lookahead_rays.shape[1]]

    def add_tracker_lag(self, rows: Mask) -> None:
        """Simulate a trailing-average filter, which delays the history and the future equally."""
        steps = np.diff(np.concatenate([self._inputs.history[rows], self._future[rows]], axis=1))
        self._shift(rows, -0.5 * np.concatenate([steps[:, :1], steps], axis=1))

    def add_correlated_noise(self, rows: Mask) -> None:
        """Add temporally correlated errors, as from head sway or bounding-box drift."""
        count, steps = int(rows.sum()), np.arange(self._history_length + self._future.shape[1])
        correlation_steps = self._rng.uniform(0.4, 2.5)
        kernel = np.exp(-0.5 * ((steps[:, None] - steps) / correlation_steps) ** 2)
        errors = self._sample_complex_normal(count, len(steps)) @ (
            kernel / np.linalg.norm(kernel, axis=0)
        )
        self._shift(rows, self._sample_log_uniform(count, _CORRELATED_NOISE_METRES) * errors)

    def add_white_noise(self, rows: Mask) -> None:
        inputs, count = self._inputs, int(rows.sum())
        deviations = self._sample_log_uniform(count, _NOISE_METRES)
        # Real tracker errors are heavy-tailed.
        step_scales = np.exp(self._rng.normal(-0.15, 0.5, (count, self._history_length)))
        inputs.history[rows] += (
            deviations * step_scales * self._sample_complex_normal(count, self._history_length)
        )
        noise = self._sample_complex_normal(count, *inputs.neighbours.shape[1:]) * _NEIGHBOUR_NOISE
        inputs.neighbours[rows] += deviations[..., None] * noise

    def skip_samples(self, rows: Mask) -> None:
        """Interpolate linearly across dropped samples, or between those of a low-rate tracker."""
        past, steps = self._inputs.history, np.arange(self._history_length)
        for row in np.flatnonzero(rows):
            if self._rng.random() < 0.5:
                sample_times: Array = steps[-1] - self._rng.uniform(1.5, 3) * steps[::-1]
            else:
                sample_times = steps[(self._rng.random(len(steps)) < 0.7) | (steps == steps[-1])]
            past[row] = np.interp(steps, sample_times, np.interp(sample_times, steps, past[row]))

    def truncate_history(self, rows: Mask) -> None:
        inputs, rng = self._inputs, self._rng
        inputs.observed_step_count[rows] = np.minimum(
            inputs.observed_step_count[rows], rng.geometric(0.4, rows.sum())
        )
        # Before one full step has elapsed, a high-rate tracker gives a shrunk, noisy velocity.
        new_rows = np.flatnonzero(rows & (inputs.observed_step_count == 1))
        shrinkage = rng.uniform(0.1, 2, len(new_rows)).clip(max=1)
        noise = self._sample_complex_normal(len(new_rows)) * rng.uniform(0, 0.1, len(new_rows))
        step = inputs.history[new_rows, -1] - inputs.history[new_rows, -2]
        # The other rows are first detections of a moving person, as after an ID switch.
        has_velocity = rng.random(len(new_rows)) < 0.5
        inputs.history[new_rows, -2] = (
            inputs.history[new_rows, -1] - (shrinkage * step - noise) * has_velocity
        )

    def finalize(self, first_detections: Mask) -> None:
        """Fill unobserved steps as `Tracks` does, and recentre on the new current position."""
        inputs = self._inputs
        inputs.history[first_detections] = inputs.history[first_detections, -1:]
        self._extrapolate_backwards(
            np.flatnonzero(inputs.observed_step_count < self._history_length)
        )
        # With no velocity there is no point ahead, which would give the true heading away.
        is_still = np.abs(inputs.history[:, -1] - inputs.history[:, -2]) == 0
        inputs.lookahead_rays[is_still] = inputs.rays[is_still, : inputs.lookahead_rays.shape[1]]
        current_position = inputs.history[:, -1:].copy()
        offsets = inputs.neighbours[..., 0], inputs.example_vectors[..., 0]
        for points in (inputs.history, *offsets, self._future):
            points -= current_position

    def _extrapolate_backwards(self, rows: Ints) -> None:
        past = self._inputs.history
        first = self._history_length - np.maximum(self._inputs.observed_step_count[rows], 2)
        start = past[rows, first, None]
        relative_steps = np.arange(self._history_length) - first[:, None]
        line = start + relative_steps * (past[rows, first + 1, None] - start)
        past[rows] = np.where(relative_steps < 0, line, past[rows])

    def _shift(self, rows: Mask, offsets: Points) -> None:
        self._inputs.history[rows] += offsets[:, : self._history_length]
        self._future[rows] += offsets[:, self._history_length :]

    def _sample_complex_normal(self, *shape: int) -> Points:
        return to_complex(self._rng.normal(size=(*shape, 2)))

    def _sample_log_uniform(self, count: int, limits: tuple[float, float]) -> Floats:
        return np.exp(self._rng.uniform(np.log(limits[0]), np.log(limits[1]), (count, 1)))
