"""Conversion of a tracker's velocities to ground velocities in the fixed frame."""

from collections.abc import Sequence

import numpy as np

from traj_predictor.core.arrays import Floats
from traj_predictor.io.messages.adapter import Columns
from traj_predictor.io.tf_buffer import WORLD_FRAME, FrameResolver, NoTransformError, Transform

_DIFFERENCE_SECONDS = 0.1
# Below this speed in m/s, the two conventions give nearly the same velocity.
_MIN_FRAME_SPEED = 0.1
_MIN_EVIDENCE_METRES = 1.0
_MAX_SAMPLE_INTERVAL = 1.0
# A larger difference between a step and its velocity is an id switch.
_MAX_RESIDUAL_METRES = 1.0
_GAIN_TOLERANCE = 0.3


class VelocityResolver:
    """Rotates velocities into the fixed frame, and compensates for a moving sensor frame.

    In a moving frame, a velocity is either relative to that frame or over the ground. If the
    adapter does not say which, it is estimated from the positions, and is NaN until then.
    """

    def __init__(self, frames: FrameResolver) -> None:
        self._frames = frames
        self._previous_stamp = -np.inf
        self._previous_samples: dict[str, Floats] = {}
        self._covariance = self._variance = self._distance = 0.0

    def resolve(
        self, columns: Columns, points: Floats, positions: Floats, stamp: float, tolerance: float
    ) -> Floats | None:
        """Return (N, 2) velocities, or None if all are unknown.

        `points` are the (N, 3) positions in their own frames, and `positions` the same in the fixed
        frame.
        """
        vectors = np.array(columns["velocity"], float).reshape(-1, 3)
        # Trackers leave the field zero if they have no estimate.
        vectors[~(vectors.any(axis=1) & np.isfinite(vectors).all(axis=1))] = np.nan
        if np.isnan(vectors).all():
            return None
        buffer, fixed_frame = self._frames.buffer, self._frames.fixed_frame
        velocities, frame_velocities = vectors[:, :2].copy(), np.zeros_like(positions)
        with np.errstate(invalid="ignore", over="ignore"):
            for frame in set(columns["frame"]) - {fixed_frame}:
                rows = np.array(columns["frame"]) == frame
                rotation = buffer.lookup(fixed_frame, frame, stamp, tolerance).rotation
                velocities[rows] = Transform(rotation=rotation).apply(vectors[rows])[:, :2]
                frame_velocities[rows] = self._compute_frame_velocities(frame, points[rows], stamp)
            if not frame_velocities.any():
                return velocities
            if "relative_velocity" in columns:
                gains = np.array(columns["relative_velocity"], float)
            else:
                samples = np.stack([positions, velocities, frame_velocities], axis=1)
                self._update_evidence(columns["id"], samples, stamp)
                gains = np.full(len(positions), self._estimate_gain())
            gains[np.isnan(gains) & (np.hypot(*frame_velocities.T) < _MIN_FRAME_SPEED)] = 0
            velocities[gains != 0] += (gains[:, None] * frame_velocities)[gains != 0]
        return velocities

    def _compute_frame_velocities(self, frame: str, points: Floats, stamp: float) -> Floats:
        """The ground velocities of `points` if they were attached to `frame`. NaN if unknown."""
        buffer, fixed_frame = self._frames.buffer, self._frames.fixed_frame
        # A localization correction between two world frames is not motion.
        if WORLD_FRAME.fullmatch(frame) or frame in buffer.list_ancestors(fixed_frame):
            return np.zeros((len(points), 2))
        try:
            current = buffer.lookup(fixed_frame, frame, stamp)
            previous = buffer.lookup(fixed_frame, frame, stamp - _DIFFERENCE_SECONDS)
        except NoTransformError:
            return np.full((len(points), 2), np.nan)
        return (current.apply(points) - previous.apply(points))[:, :2] / _DIFFERENCE_SECONDS

    def _update_evidence(self, ids: Sequence[str], samples: Floats, stamp: float) -> None:
        """Regress the displacement that the velocities leave unexplained on the frame's motion."""
        interval, previous = stamp - self._previous_stamp, self._previous_samples
        self._previous_stamp, self._previous_samples = stamp, dict(zip(ids, samples, strict=True))
        rows = [row for row, track_id in enumerate(ids) if track_id in previous]
        if not rows or not 0 < interval <= _MAX_SAMPLE_INTERVAL:
            return
        before, after = np.array([previous[ids[row]] for row in rows]), samples[rows]
        _, velocities, frame_velocities = ((before + after) / 2).transpose(1, 0, 2)
        residuals = after[:, 0] - before[:, 0] - velocities * interval
        speeds = np.hypot(*frame_velocities.T)
        is_usable = (
            (speeds >= _MIN_FRAME_SPEED)
            & (speeds * interval < _MAX_RESIDUAL_METRES)
            & (np.hypot(*residuals.T) < _MAX_RESIDUAL_METRES)
        )
        self._covariance += float((residuals * frame_velocities)[is_usable].sum())
        self._variance += float((speeds[is_usable] ** 2).sum()) * interval
        self._distance += float(speeds[is_usable].sum()) * interval

    def _estimate_gain(self) -> float:
        """Return 1 for velocities relative to the frame, 0 for ground velocities, else NaN."""
        if self._distance < _MIN_EVIDENCE_METRES:
            return np.nan
        slope = self._covariance / self._variance
        return next((gain for gain in (0.0, 1.0) if abs(slope - gain) < _GAIN_TOLERANCE), np.nan)
