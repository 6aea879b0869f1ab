"""Detecting the layout of a delimited text file and reading it in chunks."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from traj_predictor.core.errors import InputError
from traj_predictor.io.tables.stream import MAX_LINE_LENGTH, iter_lines, open_blocks

CHUNK_ROWS = 50_000
MAX_COLUMNS = 16_384

_CHUNK_CELLS = 4_000_000
# pandas pads short rows to the header's width, so cells can far outnumber characters.
_MAX_CELLS_PER_CHARACTER = 8
_MAX_UNNAMED_COLUMNS = 32
_HEAD_LINES = 100
_HEAD_LENGTH = 4 * MAX_LINE_LENGTH
# In order of priority, because the later separators also occur inside cells.
_SEPARATORS = "\t;|, "
# A header with this many of another separator has its spaces inside names.
_MIN_HEADER_SEPARATORS = 3
_COMMENT_LINE = re.compile(r"^#(?: .*)?$", re.MULTILINE)
_LETTER = re.compile(r"[^\W\d]")
_DECIMAL_COMMA = re.compile(r"[-+\N{MINUS SIGN}]?[\d.]+,\d+")
MISSING_NUMBER_TOKENS = [
    "",
    "nan",
    "NaN",
    "NAN",
    "-nan",
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "null",
    "NULL",
    "None",
    "-",
]
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?(\d+([.,]\d+)*\.?|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    separator: str
    """A space means any run of whitespace."""
    skipped_lines: int
    """Lines above the first row of data."""
    cells: list[str]
    """The header, or the first row of a file that has none."""


def read_first_lines(path: Path) -> list[str]:
    lines, length = [], 0
    with open_blocks(path) as blocks:
        for line in itertools.islice(iter_lines(blocks), _HEAD_LINES):
            lines.append(line)
            if (length := length + len(line)) > _HEAD_LENGTH:
                break
    if not any(line.strip() for line in lines):
        raise InputError(f"{path} is empty")
    return lines


def split_cells(line: str, separator: str) -> list[str]:
    """Split one line. Returns no cells if one exceeds the `csv` module's length limit."""
    if separator == " ":
        line = line.replace("\t", " ").strip()
    with suppress(csv.Error):
        row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        return [cell.strip() for cell in row]
    return []


def find_header(head: Sequence[str], score: Callable[[list[str]], int]) -> Layout:
    """Find the line with the highest `score`. A comment prefix (NumPy's `#`) is ignored."""
    lines = [line.lstrip("#% ") if _LETTER.search(line) else "" for line in head]
    layouts = [
        Layout(separator, index + 1, _split_names(line, separator))
        for index, line in enumerate(lines)
        for separator in _list_separators(line)
        if separator != " " or max(map(line.count, _SEPARATORS[:-1])) < _MIN_HEADER_SEPARATORS
    ]
    scores = [score(layout.cells[:MAX_COLUMNS]) for layout in layouts]
    best_score = max(scores, default=0)
    best = [layout for layout, value in zip(layouts, scores, strict=True) if value == best_score]
    # A title may name the same columns as the header, but no data follows it.
    for layout in best:
        row = next((line for line in head[layout.skipped_lines :] if _is_content(line)), "")
        for separator in (layout.separator, " "):
            row_cells = split_cells(row, separator)
            if len(row_cells) > 1 and any(map(_NUMBER.fullmatch, row_cells)):
                return replace(layout, separator=separator)
    return best[0] if best else Layout(",", 0, [])


def find_numeric_row(head: Sequence[str]) -> Layout | None:
    """Find the first line of a headerless file that begins with four numbers."""
    for index, line in enumerate(head):
        for separator in _list_separators(line):
            cells = split_cells(line, separator)
            number_count = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells[:4])
            # Accept three, so that a first row with one invalid cell is not skipped as a title.
            if len(cells) >= 4 and number_count >= 3 and _is_content(line):
                return Layout(separator, index, cells)
    return None


def has_decimal_commas(head: Sequence[str], layout: Layout) -> bool:
    rows = (split_cells(line, layout.separator) for line in head[layout.skipped_lines :])
    return any(_DECIMAL_COMMA.fullmatch(cell) for row in rows for cell in row)


def _list_separators(line: str) -> list[str]:
    return [s for s in _SEPARATORS if s in line or (s == " " and "\t" in line)]


def _split_names(line: str, separator: str) -> list[str]:
    if separator == " ":  # A unit in brackets belongs to the name before it.
        line = re.sub(r"(?<=\S) (?=[(\[])", "", line)
    return split_cells(line, separator)


def _is_content(line: str) -> bool:
    return bool(line.strip(_SEPARATORS)) and not _COMMENT_LINE.match(line)


class _RowStream(io.TextIOBase):
    """The data rows of a file, for pandas. Comments become empty lines, to keep line numbers."""

    def __init__(self, blocks: Iterator[str], path: Path, layout: Layout, width: int) -> None:
        self.character_count = 0
        self._blocks = self._iter_row_blocks(blocks, path, layout, width)

    def read(self, _size: int | None = -1, /) -> str:
        return next(self._blocks, "")

    def _iter_row_blocks(
        self, blocks: Iterator[str], path: Path, layout: Layout, width: int
    ) -> Iterator[str]:
        remaining_skips, is_first = layout.skipped_lines, True
        for block in blocks:
            text = block
            self.character_count += len(block)
            if remaining_skips:
                *skipped, text = block.split("\n", remaining_skips)
                if remaining_skips := remaining_skips - len(skipped):
                    continue
            if "#" in text:
                text = _COMMENT_LINE.sub("", text)
            if layout.separator != " " and f"{layout.separator}\n" in text + "\n":
                text = "\n".join([line.rstrip(layout.separator) for line in text.split("\n")])
            if not text:
                continue
            # pandas would widen every row to the width of the first.
            if is_first and len(split_cells(text.partition("\n")[0], layout.separator)) > width + 1:
                raise _make_cell_count_error(path, layout.skipped_lines + 1, width)
            is_first = False
            yield text


def read_chunks(
    path: Path, layout: Layout, column_indices: Mapping[str, int], text_columns: Sequence[str] = ()
) -> Iterator[pd.DataFrame]:
    """Read the columns at `column_indices`, named by its keys and indexed by line number."""
    # Spreadsheets can pad the header with thousands of empty names.
    last_named = max((index for index, name in enumerate(layout.cells) if name), default=0)
    width = min(len(layout.cells), max(last_named, *column_indices.values()) + _MAX_UNNAMED_COLUMNS)
    if width > MAX_COLUMNS:
        raise InputError(f"{path} has {width:,} columns, past the limit of {MAX_COLUMNS:,}")
    text_indices = {column_indices[name] for name in text_columns if name in column_indices}
    # In text columns only an empty cell is missing, since "NA" is a valid id.
    na_values: dict[Any, list[str]] = {
        index: [""] if index in text_indices else MISSING_NUMBER_TOKENS
        for index in range(width + 1)
    }
    with open_blocks(path) as blocks:
        stream: Any = _RowStream(blocks, path, layout, width)
        chunks = pd.read_csv(
            stream,
            sep=r"\s+" if layout.separator == " " else layout.separator,
            header=None,
            # One extra column detects rows that have more cells than the header.
            names=range(width + 1),
            dtype=dict.fromkeys(text_indices, object),
            keep_default_na=False,
            na_values=na_values,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
            chunksize=min(CHUNK_ROWS, _CHUNK_CELLS // width),
        )
        cell_count = 0
        for chunk in chunks:
            if not isinstance(chunk.index, pd.RangeIndex):
                raise _make_cell_count_error(path, layout.skipped_lines + 1, width)
            cell_count += chunk.size
            if cell_count > _CHUNK_CELLS + _MAX_CELLS_PER_CHARACTER * stream.character_count:
                raise InputError(
                    f"{path} has {width:,} columns but far shorter rows, past the limit of "
                    f"{_MAX_CELLS_PER_CHARACTER} cells per character; delete the unused columns"
                )
            chunk.index += layout.skipped_lines + 1
            if chunk[width].notna().any():
                raise _make_cell_count_error(path, chunk[width].first_valid_index(), width)
            selected = pd.DataFrame({name: chunk[index] for name, index in column_indices.items()})
            if len(non_empty := selected.dropna(how="all")):
                yield non_empty


def _make_cell_count_error(path: Path, line: object, width: int) -> InputError:
    return InputError(
        f"{path}, line {line}: more than {width} cells; "
        "a cell that contains the separator, such as a decimal comma, needs quotes"
    )
