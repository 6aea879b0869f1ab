"""Compact encodings of frames and maps for the report page."""

import base64
import io
import math
from typing import Any

import numpy as np

from traj_predictor.core.arrays import Floats, Ints
from traj_predictor.core.grid import Grid
from traj_predictor.evaluation.replayed import FrameBatch

_MAX_MODES = 5
_MAX_IMAGE_SIZE = 1000


def encode_scene(batch: FrameBatch, frame: int, rows: Ints, neighbours: Ints | None = None) -> Any:
    """Encode the people in `rows` with every model's paths, then `neighbours` without paths."""
    frames, windows = batch.frames, batch.windows
    pose, robot = frames.get_site_pose(frame), frames.robots[frame]

    def encode_person(row: int, *, with_paths: bool) -> dict[str, Any]:
        position = pose.apply(windows.positions[row])
        truth = windows.truth[row]

        def encode_path(path: Floats) -> list[int]:
            """Delta-encode `path` in centimetres, from the person's position."""
            points = np.rint((pose.apply(path) - position) * 100).astype(int)
            deltas: list[int] = np.diff(points, axis=0, prepend=0).ravel().tolist()
            return deltas

        forecasts = []
        for name, result in batch.results.items():
            if with_paths and result.scored[row]:
                index, stacked = result.forecast_rows[row], result.forecasts
                errors = np.linalg.norm(stacked.single_paths[index] - truth, axis=1)
                ranked = zip(stacked.modes.weights[index], stacked.modes.paths[index], strict=True)
                modes = [[round(float(p), 2), encode_path(path)] for p, path in ranked if 0 < p < 1]
                forecasts.append(
                    {
                        "model": name,
                        "ade": round(float(np.nanmean(errors)), 2),
                        "path": encode_path(stacked.single_paths[index]),
                        "modes": modes[:_MAX_MODES],
                    }
                )
        return {
            "id": windows.ids[row],
            "label": windows.labels[row],
            "at": position.round(2).tolist(),
            "past": encode_path(windows.history[row, ::-1][1 : windows.observed_step_count[row]]),
            "truth": encode_path(truth[~np.isnan(truth[:, 0])]),
            "forecasts": forecasts,
        }

    others = [] if neighbours is None else neighbours.tolist()
    return {
        "stamp": float(frames.stamps[frame]),
        "robot": robot and [*pose.apply(np.array(robot[:2])).tolist(), robot.yaw + pose.yaw],
        "people": [encode_person(row, with_paths=True) for row in rows.tolist()]
        + [encode_person(row, with_paths=False) for row in others],
    }


def encode_map_image(occupancy: Grid) -> dict[str, Any]:
    """Encode occupied cells as a PNG in grid row order. Max pooling preserves thin walls."""
    from PIL import Image  # Only a report needs it.

    values = occupancy.values
    factor = math.ceil(max(values.shape) / _MAX_IMAGE_SIZE)
    for axis in (0, 1):
        values = np.maximum.reduceat(values, np.arange(0, values.shape[axis], factor), axis)
    opacity = np.where(values > 50, 150, 0).astype(np.uint8)
    buffer = io.BytesIO()
    Image.fromarray(np.dstack([np.full_like(opacity, 128), opacity])).save(buffer, "PNG")
    return {
        "image": base64.b64encode(buffer.getvalue()).decode(),
        "origin": list(occupancy.origin),
        "size": [length * factor * occupancy.cell for length in values.shape[::-1]],
    }
