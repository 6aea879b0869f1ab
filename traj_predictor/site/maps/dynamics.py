"""Maps of dynamics: in each cell, a Gaussian mixture over heading and speed (a CLiFF map)."""

import numpy as np

from traj_predictor.core.arrays import Floats, Ints
from traj_predictor.core.planar import to_complex
from traj_predictor.site.counts import COLUMN_STRIDE, ROW_STRIDE, CellCounts
from traj_predictor.site.maps.navigation import append_all_classes_layer
from traj_predictor.site.maps.particles import TWO_PI, wrap_angles

WEIGHT, HEADING, SPEED, HEADING_DEVIATION, SLOPE, SPEED_DEVIATION = range(6)
PARAMETER_COUNT = 6
"""Per component. `WEIGHT` is in samples. Speed is normal with a mean linear in the heading."""

_HEADING_BINS, _SPEED_BINS = 24, 16
_BINS = _HEADING_BINS * _SPEED_BINS
_HISTOGRAM_BYTES = 512 * 2**20
_NEIGHBOURS = np.array([0, ROW_STRIDE, -ROW_STRIDE, COLUMN_STRIDE, -COLUMN_STRIDE])
_MIN_SAMPLES = 5
_EM_ITERATIONS = 8
_CELLS_PER_BATCH = 128
# Added to the heading and speed variances. They also account for the bin width.
_VARIANCE_FLOORS = 0.1**2, 0.08**2
_INITIAL_DEVIATIONS = 0.5, 0.4


class VelocityCounts:
    """A velocity histogram for each cell and class, to which mixtures are fitted."""

    def __init__(self, cell: float, top_speed: float) -> None:
        self.counts = CellCounts(cell, 1 + _BINS, _HISTOGRAM_BYTES)
        self._top_speed = top_speed
        headings, speeds = np.divmod(np.arange(_BINS), _SPEED_BINS)
        self._headings = (headings * TWO_PI / _HEADING_BINS).astype(np.float32)
        # Bin width grows with speed, so that one histogram resolves both pedestrians and cyclists.
        self._speeds = (top_speed * ((speeds + 0.5) / _SPEED_BINS) ** 2).astype(np.float32)

    def add(self, positions: Floats, velocities: Floats, layers: Ints) -> None:
        motion = to_complex(velocities)
        headings = np.rint(np.angle(motion) * _HEADING_BINS / TWO_PI).astype(int) % _HEADING_BINS
        speeds = np.sqrt(np.abs(motion) / self._top_speed) * _SPEED_BINS
        bins = headings * _SPEED_BINS + np.minimum(speeds.astype(int), _SPEED_BINS - 1)
        keys, rows = np.unique(self.counts.compute_keys(positions, layers), return_inverse=True)
        histograms = np.zeros((len(keys), 1 + _BINS), np.float32)
        np.add.at(histograms, (rows, 1 + bins), 1)
        histograms[:, 0] = histograms.sum(axis=1)
        self.counts.add(*append_all_classes_layer(keys, histograms))

    def fit_mixtures(self, components: int) -> CellCounts:
        """Fit (PARAMETER_COUNT, components) values to each neighbourhood with enough samples."""
        fitted = CellCounts(self.counts.cell, PARAMETER_COUNT * components)
        keys = np.unique(self.counts.keys[:, None] + _NEIGHBOURS)
        for start in range(0, len(keys), _CELLS_PER_BATCH):
            batch = keys[start : start + _CELLS_PER_BATCH]
            pooled = self.counts.get_sums(batch[:, None] + _NEIGHBOURS).sum(axis=1)
            has_samples = pooled[:, 0] >= _MIN_SAMPLES
            mixtures = self._run_em(pooled[has_samples, 1:] / pooled[has_samples, :1], components)
            mixtures[WEIGHT] *= pooled[has_samples, :1] / len(_NEIGHBOURS)
            fitted.add(batch[has_samples], mixtures.swapaxes(0, 1).reshape(-1, fitted.width))
        return fitted

    def _run_em(self, frequencies: Floats, components: int) -> Floats:
        """Run EM on (C, bins) histograms. Return (PARAMETER_COUNT, C, components) mixtures."""
        mixtures = self._init_mixtures(frequencies, components)
        for _ in range(_EM_ITERATIONS):
            densities = mixtures[WEIGHT, ..., None] * np.exp(
                _compute_log_densities(mixtures[..., None], self._headings, self._speeds)
            )
            densities += np.float32(1e-20)
            responsibilities = densities * (frequencies / densities.sum(axis=1))[:, None]
            mixtures = self._compute_moments(responsibilities, mixtures[HEADING])
        return mixtures

    def _init_mixtures(self, frequencies: Floats, components: int) -> Floats:
        """Initialize components greedily, each at the highest peak not yet covered."""
        deviations = _INITIAL_DEVIATIONS
        turns = wrap_angles(self._headings[:, None] - self._headings) / deviations[0]
        changes = (self._speeds[:, None] - self._speeds) / deviations[1]
        kernel = np.exp(-0.5 * np.minimum(turns**2 + changes**2, 50))
        peaks = []
        for _ in range(components):
            peaks.append((frequencies @ kernel).argmax(axis=1))
            frequencies = frequencies * (1 - kernel[peaks[-1]])
        bins = np.stack(peaks, axis=1)
        start = 1, self._headings[bins], self._speeds[bins], deviations[0], 0, deviations[1]
        return np.stack(np.broadcast_arrays(*start)).astype(np.float32)

    def _compute_moments(self, responsibilities: Floats, headings: Floats) -> Floats:
        """Run the M-step, with headings unwrapped around each component's previous mean."""
        weights = responsibilities.sum(axis=2) + np.float32(1e-12)
        turns = wrap_angles(self._headings - headings[..., None])
        weighted_turns = responsibilities * turns
        turn, speed = (
            weighted_turns.sum(axis=2) / weights,
            responsibilities @ self._speeds / weights,
        )
        turn_variance = (
            (weighted_turns * turns).sum(axis=2) / weights - turn**2 + _VARIANCE_FLOORS[0]
        )
        slope = (weighted_turns @ self._speeds / weights - turn * speed) / turn_variance
        residual_variance = (
            responsibilities @ self._speeds**2 / weights - speed**2 - slope**2 * turn_variance
        )
        deviation = np.sqrt(np.maximum(residual_variance, 0) + _VARIANCE_FLOORS[1])
        return np.stack([weights, headings + turn, speed, np.sqrt(turn_variance), slope, deviation])


def compute_squared_distances(mixtures: Floats, headings: Floats, speeds: Floats) -> Floats:
    """Return squared Mahalanobis distances to the components of (PARAMETER_COUNT, ...) mixtures."""
    turns = wrap_angles(headings - mixtures[HEADING])
    changes = speeds - mixtures[SPEED] - mixtures[SLOPE] * turns
    squared: Floats = (turns / mixtures[HEADING_DEVIATION]) ** 2
    squared += (changes / mixtures[SPEED_DEVIATION]) ** 2
    return squared


def _compute_log_densities(mixtures: Floats, headings: Floats, speeds: Floats) -> Floats:
    """Return component log densities, bounded below because subnormal floats are slow."""
    squared = np.minimum(compute_squared_distances(mixtures, headings, speeds), 60)
    areas = TWO_PI * mixtures[HEADING_DEVIATION] * mixtures[SPEED_DEVIATION]
    densities: Floats = -0.5 * squared - np.log(areas)
    return densities
