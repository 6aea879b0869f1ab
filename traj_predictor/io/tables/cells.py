"""Parsing table columns as numbers, flags, dates and strings."""

import re
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd

from traj_predictor.core.errors import InputError
from traj_predictor.io.spreadsheet import unescape_formula
from traj_predictor.io.tables.text import MISSING_NUMBER_TOKENS

_FLAGS = {"1": 1, "1.0": 1, "true": 1, "yes": 1, "0": 0, "0.0": 0, "false": 0, "no": 0}
_DATE = r"\d+[-/.]\d+[-/.]\d+[T ]"
# Unlike dates with slashes, these are day first in every locale.
_DOTTED_DATE = r"^(\d\d?)\.(\d\d?)\.(\d{4})"
_DURATION = r"(?:([0-9]+):)?([0-9]+):([0-9]+(?:\.[0-9]*)?)"
_AMBIGUOUS_NUMBER = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_AMBIGUITY_PROBLEM = (
    "is ambiguous, since other cells have another decimal mark; save it with no thousands separator"
)
# Grouped by spaces or apostrophes, or by a mark that repeats or precedes the other mark.
_GROUPED_NUMBER = (
    "[-+]?[1-9]\\d{0,2}(?:(?:[ \u00a0\u2009\u202f'\u2019]\\d{3})+(?:[.,]\\d*)?"
    r"|(?:,\d{3})+(?:,\d{3}|\.\d*)|(?:\.\d{3})+(?:\.\d{3}|,\d*))"
)
_EPOCH = pd.Timestamp(0, tz="UTC")


def parse_number_columns(chunk: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Parse all columns as floats, with one decimal mark. Empty cells become NaN."""
    cells = {
        name: _normalize_numbers(column)
        for name, column in chunk.items()
        if column.dtype.kind not in "iuf"
    }
    values = pd.DataFrame(
        {
            name: _parse_cells(cells[name], path).reindex(chunk.index) if name in cells else column
            for name, column in chunk.items()
        },
        dtype=float,
    )
    if not any(column.str.contains(",").any() for column in cells.values()):
        return values
    has_points = (values.drop(columns=list(cells)) % 1 > 0).any(axis=None)
    if has_points or any(column.str.contains(".", regex=False).any() for column in cells.values()):
        # With both marks in the table, one that always precedes three digits may group thousands.
        for column in cells.values():
            for mark in ",.":
                marked = column[column.str.contains(mark, regex=False)]
                if (is_ambiguous := marked.str.fullmatch(_AMBIGUOUS_NUMBER)).all():
                    _check_cells(marked, is_ambiguous, path, _AMBIGUITY_PROBLEM)
    return values


def parse_numbers(column: pd.Series, path: Path) -> pd.Series:
    return parse_number_columns(column.to_frame(), path).iloc[:, 0]


def _normalize_numbers(column: pd.Series) -> pd.Series:
    """Return the non-empty cells as text, without unambiguous thousands separators."""
    cells = column.dropna().astype(str).str.strip().str.replace("\N{MINUS SIGN}", "-")
    cells = cells[~cells.isin(MISSING_NUMBER_TOKENS)]
    grouped = cells[cells.str.fullmatch(_GROUPED_NUMBER)]
    for separator in set(grouped.str.extract(r"\d(\D)", expand=False)):
        pattern = rf"[-+]?\d{{1,3}}(?:{re.escape(separator)}\d{{3}})+(?:[.,]\d*)?"
        cells = cells.mask(cells.str.fullmatch(pattern), cells.str.replace(separator, ""))
    return cells


def _parse_cells(cells: pd.Series, path: Path) -> pd.Series:
    values = pd.to_numeric(cells.str.replace(",", "."), errors="coerce")
    _check_cells(cells, values.isna(), path, "is not a number")
    if cells.str.contains(".", regex=False).any():
        problem = "has a comma where other rows have a point; save it with no thousands separator"
        _check_cells(cells, cells.str.contains(","), path, problem)
    return values.astype(float)


def parse_flags(column: pd.Series, path: Path) -> pd.Series:
    """Parse booleans as 1.0 or 0.0. Empty cells become NaN."""
    if column.dtype.kind in "iufb":
        return column.astype(float)
    cells = column.dropna().astype(str).str.strip()
    values = cells.str.lower().map(_FLAGS)
    _check_cells(cells, values.isna(), path, "is neither true nor false")
    return values.astype(float).reindex(column.index)


def parse_clock_times(column: pd.Series, path: Path) -> pd.Series | None:
    """Parse ISO or dd.mm.yyyy dates as Unix seconds (UTC by default), or [hh:]mm:ss as seconds.

    Returns None if the first cell is neither.
    """
    first_cell = next(iter(column.dropna().head(1)), None)
    if not isinstance(first_cell, str) or not re.match(f"{_DATE}|{_DURATION}", first_cell.strip()):
        return None
    cells = column.dropna().astype(str).str.strip().str.replace(",", ".")
    if re.match(_DATE, first_cell.strip()):
        if re.match(_DOTTED_DATE, first_cell.strip()):
            cells = cells.str.replace(_DOTTED_DATE, r"\3-\2-\1", regex=True)
        dates = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
        _check_cells(cells, dates.isna(), path, "is not an ISO 8601 date")
        return (dates - _EPOCH).dt.total_seconds().reindex(column.index)
    fields = cells.str.extract(f"^{_DURATION}$").astype(float)
    _check_cells(cells, fields[2].isna(), path, "is not a time of the form hh:mm:ss")
    seconds = fields[0].fillna(0) * 3600 + fields[1] * 60 + fields[2]
    period = 3600 if fields[0].isna().all() else 86400
    problem = "follows a wrap of the clock; save the times as seconds or ISO dates"
    _check_cells(cells, seconds.diff() < -0.9 * period, path, problem)
    return seconds.reindex(column.index)


def parse_strings(column: pd.Series) -> pd.Series:
    codes, unique = pd.factorize(column)
    normalized = (unicodedata.normalize("NFC", str(cell).strip()) for cell in unique)
    cleaned = np.array([*map(unescape_formula, normalized), ""], object)
    return pd.Series(cleaned[codes], column.index, object)


def parse_integers(column: pd.Series, path: Path) -> pd.Series:
    """Parse ids and frame numbers, which data sets may write as 1.0 or 1.0000000e+00."""
    values = parse_numbers(column, path)
    _check_cells(column.astype(object).fillna(""), ~np.isfinite(values), path, "is not a number")
    _check_cells(
        column, values % 1 != 0, path, "is not an integer; save it with no thousands separator"
    )
    _check_cells(column, values.abs() >= 2**63, path, "is out of range")
    return values.astype(np.int64)


def _check_cells(column: pd.Series, invalid: pd.Series, path: Path, problem: str) -> None:
    if invalid.any():
        line, cell = next(iter(column[invalid].items()))
        raise InputError(f"{path}, line {line}: {column.name} {str(cell)[:40]!r} {problem}")
