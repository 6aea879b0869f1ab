"""Recognizing rows that are not data: totals, footers and repeated headers."""

import re
from collections.abc import Sequence

import pandas as pd

FIRST_COLUMN = "first column"
"""The name under which a chunk carries the file's first column, where totals are labelled."""

_TOTAL = re.compile(
    r"(.* )?(sub)?totals?|sum|average|avg|mean|median|(zwischen)?summe|gesamt(ergebnis)?|ergebnis"
    r"|mittelwert|totale|totaal|somme|moyenne|summa|suma|合计|合計"
)
# These may also be ids, such as Max.
_STATISTIC = re.compile(r"min(imum)?|max(imum)?|count|st(d|dev|ddev)")


def clear_summary_rows(chunk: pd.DataFrame, header: Sequence[str]) -> pd.DataFrame:
    """Set the cells of rows that are not data to NaN, so that they count as skipped."""
    first_column, times = chunk.pop(FIRST_COLUMN), chunk["time"]
    is_summary = _match_cells(first_column, _TOTAL)
    if "id" in chunk:
        is_summary |= _match_cells(chunk["id"], _TOTAL)
        is_summary |= _match_cells(first_column, _STATISTIC) & chunk["id"].isna()
    if times.dtype.kind == "O":
        is_footer = chunk.drop(columns="time").isna().all(axis=1) & ~_match_cells(
            times, r"[-+]?\d.*"
        )
        is_header = (
            times.astype(str)
            .str.strip("#% \ufeff")
            .isin([name for name in header if not name.isdecimal()])
        )
        is_summary |= (
            is_footer | is_header | _match_cells(times, _TOTAL) | _match_cells(times, _STATISTIC)
        )
    return (
        chunk.astype(object).mask(is_summary, axis=0).infer_objects() if is_summary.any() else chunk
    )


def _match_cells(column: pd.Series, pattern: re.Pattern[str] | str) -> pd.Series:
    unique = column.dropna().unique() if column.dtype.kind == "O" else []
    return column.isin([c for c in unique if re.fullmatch(pattern, str(c).strip(" :").casefold())])
