"""Converting a table's cells to typed rows in seconds and metres."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from traj_predictor.core.errors import InputError
from traj_predictor.io.settings import InputSettings, parse_assignments
from traj_predictor.io.tables import cells, plausibility, units
from traj_predictor.io.tables.columns import (
    ANGLE_ROLES,
    COLUMN_ALIASES,
    FLAG_ROLES,
    LENGTH_ROLES,
    TEXT_ROLES,
    Column,
    match_columns,
    parse_unit,
    require_columns,
)
from traj_predictor.io.tables.summary_rows import FIRST_COLUMN, clear_summary_rows
from traj_predictor.io.tables.text import (
    Layout,
    find_header,
    find_numeric_row,
    has_decimal_commas,
    read_chunks,
    read_first_lines,
    split_cells,
)
from traj_predictor.io.tables.wide import match_person_columns, stack_people

RowChunks = Iterator[pd.DataFrame]
"""Chunks with the columns time, id, x and y, and any other roles of `COLUMN_ALIASES`."""

_FRAME_RATE_COMMENT = re.compile(
    r"\W*(?:frame[ _-]?rate|fps)\b[^\d\n]{0,12}(\d{1,6}(?:[.,]\d+)?)", re.IGNORECASE
)


def detect_header(head: list[str], settings: InputSettings) -> Layout | None:
    """Find the line that matches the most column roles, or None if no line matches any."""
    overrides = _parse_overrides(settings)
    layout = find_header(head, lambda names: len(match_columns(names, overrides)))
    return layout if match_columns(layout.cells, overrides) else None


def has_column_numbers(settings: InputSettings) -> bool:
    """Return whether `columns` selects columns by number, as for a file with no header."""
    names = [name for name in _parse_overrides(settings).values() if name]
    return bool(names) and all(map(str.isdecimal, names))


def read_table(path: Path, settings: InputSettings) -> RowChunks:
    """Read a table with a header row, or one whose columns `settings.columns` numbers."""
    head, overrides = read_first_lines(path), _parse_overrides(settings)
    layout = detect_header(head, settings)
    if has_column_numbers(settings) and (first_row := find_numeric_row(head)):
        layout = replace(first_row, cells=[str(i + 1) for i in range(len(first_row.cells))])
    layout = layout or find_header(head, lambda names: min(len(names), 4))
    people = _find_people(layout, overrides)
    columns = require_columns(path, layout.cells, overrides, is_wide=bool(people))
    for name, (x, y) in people.items():
        columns |= {f"x {name}": x, f"y {name}": y}
    layout, columns = _read_units_row(head, layout, columns)
    matches = map(_FRAME_RATE_COMMENT.match, head[: layout.skipped_lines])
    if not settings.frame_rate and (match := next(filter(None, matches), None)):
        settings = replace(settings, frame_rate=float(match[1].replace(",", ".")))

    indices = {role: column.column_index for role, column in columns.items()}
    # Keep the text of such files, since pandas would parse the thousands in 1.500 as a fraction.
    text_roles = list(indices) if has_decimal_commas(head, layout) else TEXT_ROLES
    chunks = (
        clear_summary_rows(chunk.rename(columns={"frame": "time"}), layout.cells)
        for chunk in read_chunks(path, layout, {**indices, FIRST_COLUMN: 0}, text_roles)
    )
    return _convert_chunks(path, chunks, columns, list(people), settings)


def read_headerless(
    path: Path,
    settings: InputSettings,
    column_indices: Mapping[str, int],
    frame_rate: float = 0,
    missing: float = np.nan,
) -> RowChunks:
    """Read a data set file with fixed `column_indices` and integer ids.

    A row whose x and y both equal `missing` has no position.
    """
    layout, width = find_numeric_row(read_first_lines(path)), max(column_indices.values()) + 1
    if layout is None or len(layout.cells) < width:
        raise InputError(
            f"{path} must contain rows of {width} numbers ({', '.join(column_indices)})"
        )
    scale = units.get_explicit_scale(settings)
    for chunk_index, chunk in enumerate(read_chunks(path, layout, column_indices, ["label"])):
        rows = _parse_chunk(chunk.assign(id=cells.parse_integers(chunk["id"], path)), path)
        if "x" in rows:
            rows.loc[(rows["x"] == missing) & (rows["y"] == missing), ["x", "y"]] = np.nan
        if "frame" in rows:
            if not settings.frame_rate:  # With a rate of 1, the column may hold seconds.
                cells.parse_integers(chunk["frame"].dropna(), path)
            rows = rows.rename(columns={"frame": "time"})
            tick_rate = settings.frame_rate or frame_rate
        else:
            tick_rate = units.get_explicit_tick_rate(settings) or 1
        plausibility.check_thousands_crossing(rows, path)
        if "x" in rows and chunk_index == 0:
            plausibility.check_column_order(rows, path)
            plausibility.check_position_magnitude(rows[["x", "y"]], scale, path)
        rows["time"] /= tick_rate
        if "x" in rows and scale:
            rows[["x", "y"]] *= scale
        elif "x" in rows and chunk_index == 0:
            plausibility.check_length_unit(rows, path)
        yield rows


def _parse_overrides(settings: InputSettings) -> dict[str, str]:
    return parse_assignments("columns", settings.columns, list(COLUMN_ALIASES))


def _find_people(layout: Layout, overrides: dict[str, str]) -> dict[str, tuple[Column, Column]]:
    """Return the position columns of each person of a wide table, or {} for any other table."""
    if {"id", "x", "y"} & {*overrides, *match_columns(layout.cells, overrides)}:
        return {}
    people = match_person_columns(layout.cells)
    return people if len(people) > 1 else {}


def _read_units_row(
    head: list[str], layout: Layout, columns: dict[str, Column]
) -> tuple[Layout, dict[str, Column]]:
    """If the row below the header holds units, skip it and apply them to `columns`."""
    for index, line in enumerate(head[layout.skipped_lines :], layout.skipped_lines):
        row = split_cells(line.lstrip("#% "), layout.separator)
        if not any(row):
            continue
        row_units = dict(enumerate(map(parse_unit, row)))
        x_index = next(c.column_index for role, c in columns.items() if role.split()[0] == "x")
        if not row_units.get(x_index):
            break
        return replace(layout, skipped_lines=index + 1), {
            role: column._replace(unit=column.unit or row_units.get(column.column_index, ""))
            for role, column in columns.items()
        }
    return layout, columns


def _convert_chunks(
    path: Path,
    chunks: RowChunks,
    columns: dict[str, Column],
    people: list[str],
    settings: InputSettings,
) -> RowChunks:
    """Units missing from both the settings and the header are inferred from the first chunk."""
    tick_rate = _get_tick_rate(path, columns, settings)
    if people:
        columns = columns | {axis: columns[f"{axis} {people[0]}"] for axis in "xy"}
    scales = _get_scales(path, columns, settings)
    for chunk_index, chunk in enumerate(chunks):
        if (seconds := cells.parse_clock_times(chunk["time"], path)) is not None:
            chunk["time"], tick_rate = seconds, 1
        rows = _parse_chunk(chunk, path)
        if people:
            rows = _stack_wide_rows(rows, people, path)
        elif "id" not in rows:
            rows["id"] = np.where(rows["x"].notna(), "1", "")
        plausibility.check_thousands_crossing(rows, path)
        if chunk_index == 0:
            plausibility.check_position_magnitude(rows[["x", "y"]], scales["x"], path)
            plausibility.check_time_magnitude(rows, tick_rate, path)
            plausibility.check_time_resolution(rows, path)
        tick_rate = tick_rate or units.infer_tick_rate(rows, path)
        rows["time"] /= tick_rate
        if "interpolated" in rows:
            rows["observed"] = (rows.pop("interpolated") != 1) & (rows.get("observed", 1) != 0)
        _convert_to_si(rows, scales, columns)
        if chunk_index == 0 and not scales["x"] and "metres_per_pixel" not in columns:
            plausibility.check_length_unit(rows, path)
        yield rows


def _convert_to_si(
    rows: pd.DataFrame, scales: dict[str, float | None], columns: dict[str, Column]
) -> None:
    """Convert lengths to metres and angles to radians, in place."""
    row_scale = rows.pop("metres_per_pixel") if "metres_per_pixel" in rows else 1.0
    for name, scale in scales.items():
        rows[name] *= scale or row_scale
    for name in ANGLE_ROLES:
        if name in columns and columns[name].unit == "deg":
            rows[name] = np.radians(rows[name])


def _get_tick_rate(path: Path, columns: dict[str, Column], settings: InputSettings) -> float | None:
    if "time" in columns:
        return units.get_explicit_tick_rate(settings, columns["time"].unit)
    if not settings.frame_rate:
        raise InputError(f"{path} has frame numbers but no time column; set --frame-rate")
    return settings.frame_rate


def _get_scales(
    path: Path, columns: dict[str, Column], settings: InputSettings
) -> dict[str, float | None]:
    """Return the metres per unit of each length column, or None where no unit is stated."""
    default_unit = columns["x"].unit or columns["y"].unit
    scales = {
        name: units.get_explicit_scale(settings, columns[name].unit or default_unit)
        for name in LENGTH_ROLES
        if name in columns
    }
    if default_unit == "px" and not scales["x"] and "metres_per_pixel" not in columns:
        raise InputError(f"{path} has positions in pixels; set --metres-per-pixel")
    return scales


def _stack_wide_rows(wide: pd.DataFrame, people: list[str], path: Path) -> pd.DataFrame:
    if wide.dropna(subset="time").filter(["scene", "time"]).duplicated().mean() > 0.25:
        raise InputError(
            f"{path} has several rows per time but no column 'id'; "
            "name the columns with --columns id=NAME,x=NAME,y=NAME"
        )
    positions = {name: (wide.pop(f"x {name}"), wide.pop(f"y {name}")) for name in people}
    return stack_people(wide, positions)


def _parse_chunk(chunk: pd.DataFrame, path: Path) -> pd.DataFrame:
    numeric_names = [name for name in chunk.columns if name not in (*TEXT_ROLES, *FLAG_ROLES)]
    rows = cells.parse_number_columns(chunk[numeric_names], path)
    for name in chunk.columns:
        if name in TEXT_ROLES:
            rows[name] = cells.parse_strings(chunk[name])
        elif name in FLAG_ROLES:
            rows[name] = cells.parse_flags(chunk[name], path)
    return rows.reindex(columns=chunk.columns)
