"""OptiTrack Motive's CSV export: one row per frame, and a group of columns per asset."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from traj_predictor.core.errors import InputError
from traj_predictor.core.limits import MAX_COORDINATE
from traj_predictor.io.settings import InputSettings
from traj_predictor.io.tables import cells, units
from traj_predictor.io.tables.columns import parse_unit
from traj_predictor.io.tables.table import RowChunks
from traj_predictor.io.tables.text import (
    Layout,
    find_header,
    read_chunks,
    read_first_lines,
    split_cells,
)
from traj_predictor.io.tables.wide import stack_people

_TIME_INDEX = 1
_ASSET_TYPES = ("Rigid Body", "Bone")
# A person's height has a smaller standard deviation than this, in metres.
_MAX_VERTICAL_DEVIATION = 0.4


def read(path: Path, settings: InputSettings) -> RowChunks:
    """Read each rigid body, and each skeleton's root bone, as a track."""
    head = read_first_lines(path)
    layout = find_header(head, lambda names: names[:1] == ["Frame"] and "X" in names)
    preamble = [split_cells(line, layout.separator) for line in head[: layout.skipped_lines - 1]]
    bodies = _match_bodies(path, preamble, layout)
    metadata = dict(zip(preamble[0][::2], preamble[0][1::2], strict=False))
    unit = parse_unit(metadata.get("Length Units", ""))
    scale = units.get_explicit_scale(replace(settings, metres_per_pixel=0), unit)
    if not scale:
        raise InputError(f"{path} states no Length Units; set --unit")
    indices = {f"{name} {axis}": index for name in bodies for axis, index in bodies[name].items()}
    is_z_up = None
    for chunk in read_chunks(path, layout, {"time": _TIME_INDEX, **indices}):
        wide = cells.parse_number_columns(chunk, path)
        x, y, z = (wide[[f"{name} {axis}" for name in bodies]] * scale for axis in "XYZ")
        if is_z_up is None:
            is_z_up = _is_z_up(y, z)
        # Motive is right-handed and Y-up by default, so the ground plane is (X, -Z).
        ground_y = y if is_z_up else -z
        positions = {name: (x.iloc[:, i], ground_y.iloc[:, i]) for i, name in enumerate(bodies)}
        yield stack_people(wide[["time"]], positions)


def _match_bodies(
    path: Path, preamble: list[list[str]], layout: Layout
) -> dict[str, dict[str, int]]:
    """Map each body's name to the column indices of its position's axes."""
    header_rows = [row for row in preamble[1:] if any(row)]
    bodies: dict[str, dict[str, int]] = {}
    if len(header_rows) >= 3:
        columns = zip(header_rows[0], header_rows[1], header_rows[-1], layout.cells, strict=False)
        for index, (asset_type, name, quantity, axis) in enumerate(columns):
            if asset_type in _ASSET_TYPES and quantity == "Position":
                # Bones are named SKELETON:BONE, and the root is first.
                body = name.partition(":")[0] if asset_type == "Bone" else name
                bodies.setdefault(body, {}).setdefault(axis, index)
    bodies = {name: axes for name, axes in bodies.items() if set(axes) == set("XYZ")}
    if not bodies:
        raise InputError(f"{path} has no Position columns of a rigid body or a skeleton")
    return bodies


def _is_z_up(y: pd.DataFrame, z: pd.DataFrame) -> bool:
    """The export does not state its axis convention, so compare the variation of Y and Z."""
    y_deviation, z_deviation = (
        axis.where(axis.abs() < MAX_COORDINATE).stack().std() for axis in (y, z)
    )
    return bool(
        y_deviation > max(_MAX_VERTICAL_DEVIATION, 2 * z_deviation)
        and z_deviation < _MAX_VERTICAL_DEVIATION
    )
