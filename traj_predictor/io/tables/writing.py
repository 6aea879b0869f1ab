"""Writing observations as a CSV table that round-trips through `read_table`."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from traj_predictor.core.observation import Observation, Recording
from traj_predictor.core.timing import StreamClock
from traj_predictor.io.spreadsheet import escape_formula, open_text_writer

_SITE_COLUMNS = ("to_site_x", "to_site_y", "to_site_yaw")
_PER_FRAME_COLUMNS = ("robot_x", "robot_y", "robot_yaw", *_SITE_COLUMNS, "scene")
_COLUMN_ORDER = (
    "time", "id", "x", "y", "label", "action", "label_confidence", "observed", "head_yaw",
    "tracker_vx", "tracker_vy", *_PER_FRAME_COLUMNS,
)  # fmt: skip
_DEFAULTS = {"observed": 1, "label_confidence": 1, "scene": 1, **dict.fromkeys(_SITE_COLUMNS, 0)}


def write_table(recording: Recording, path: Path) -> int:
    """Write the columns that have non-default values. Returns the number of observations."""
    used, count = {"time", "id", "x", "y"}, 0
    for columns in _iter_frame_columns(recording):
        used.update(name for name, cells in columns.items() if _has_non_default(name, cells))
    if used.intersection(_SITE_COLUMNS):
        used.update(_SITE_COLUMNS)
    names = [name for name in _COLUMN_ORDER if name in used]
    with open_text_writer(path) as file:
        # With a non-default line terminator, `csv` leaves a carriage return unquoted.
        writer = csv.writer(file)
        writer.writerow(names)
        for columns in _iter_frame_columns(recording):
            count += 1
            # A frame with no detections is written as one row with an empty id.
            row_count = len(columns["id"]) or 1
            columns |= {
                name: columns[name] * row_count
                for name in ("time", *_PER_FRAME_COLUMNS)
                if name in columns
            }
            writer.writerows(
                zip(*(columns.get(name) or [""] * row_count for name in names), strict=True)
            )
    return count


def _has_non_default(name: str, cells: list[Any]) -> bool:
    default = _DEFAULTS.get(name, "")
    return any(cell != default for cell in cells)


def _iter_frame_columns(recording: Recording) -> Iterator[dict[str, list[Any]]]:
    """Start a new scene at each clock rewind, so that sorting cannot interleave the passes."""
    scene = checkpoint_scene = last_scene = 1
    clock = StreamClock()
    for observation in recording:
        timing = clock.advance(observation.stamp)
        if timing.rolls_back:
            scene = checkpoint_scene
        if timing.jumps:
            checkpoint_scene = scene
        if timing.rewinds:
            scene = last_scene = last_scene + 1
        yield {"time": [timing.stamp], "scene": [scene], **_to_columns(observation)}


def _to_columns(observation: Observation) -> dict[str, list[Any]]:
    texts = {"id": observation.ids, "label": observation.labels, "action": observation.actions}
    numbers = {
        "x": observation.positions[:, 0],
        "y": observation.positions[:, 1],
        "label_confidence": observation.confidences,
        "observed": None if observation.observed is None else observation.observed.astype(int),
        "head_yaw": observation.headings,
    }
    if observation.velocities is not None:
        numbers["tracker_vx"], numbers["tracker_vy"] = observation.velocities.T
    columns: dict[str, list[Any]] = {
        name: list(map(escape_formula, cells)) for name, cells in texts.items() if cells is not None
    }
    columns |= {name: cells.tolist() for name, cells in numbers.items() if cells is not None}
    if observation.robot:
        columns |= {f"robot_{name}": [value] for name, value in observation.robot._asdict().items()}
    # Empty cells mean that the transform is unavailable; absent columns would mean the identity.
    to_site = observation.to_site or [""] * len(_SITE_COLUMNS)
    columns |= {name: [value] for name, value in zip(_SITE_COLUMNS, to_site, strict=True)}
    return columns
