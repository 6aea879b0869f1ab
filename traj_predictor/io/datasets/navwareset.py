"""NavWareSet: one row per stamp, with the robot's pose and an x and y column per person."""

import re
from pathlib import Path

from traj_predictor.core.errors import InputError
from traj_predictor.io.settings import TICKS_PER_SECOND, InputSettings
from traj_predictor.io.tables import cells
from traj_predictor.io.tables.columns import normalize_column_name
from traj_predictor.io.tables.table import RowChunks
from traj_predictor.io.tables.text import find_header, read_chunks, read_first_lines
from traj_predictor.io.tables.wide import stack_people

_SHARED_COLUMNS = {
    "timestamp": "time",
    "robot_x": "robot_x",
    "robot_y": "robot_y",
    "robot_yaw_rad": "robot_yaw",
}
_PERSON_COLUMN = re.compile(r"[xy]\d*")


def read(path: Path, settings: InputSettings) -> RowChunks:
    layout = find_header(
        read_first_lines(path),
        lambda names: sum(normalize_column_name(n) in _SHARED_COLUMNS for n in names),
    )
    names = list(map(normalize_column_name, layout.cells))
    suffixes = [
        name[1:] for name in names if _PERSON_COLUMN.fullmatch(name) and name[0] == "x"
    ] or ["1"]
    required = [*_SHARED_COLUMNS, *(axis + suffix for suffix in suffixes for axis in "xy")]
    if missing := [name for name in required if name not in names]:
        raise InputError(f"{path} has no column {missing[0]!r}")
    for chunk in read_chunks(path, layout, {name: names.index(name) for name in required}):
        wide = cells.parse_number_columns(chunk, path)
        shared = wide[list(_SHARED_COLUMNS)].rename(columns=_SHARED_COLUMNS)
        shared["time"] /= TICKS_PER_SECOND.get(settings.time_unit, TICKS_PER_SECOND["ns"])
        positions = {suffix or "1": (wide[f"x{suffix}"], wide[f"y{suffix}"]) for suffix in suffixes}
        yield stack_people(shared, positions)
