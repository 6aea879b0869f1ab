"""CSV files, with escaping that stops spreadsheets from evaluating cells as formulas."""

import gzip
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal

from traj_predictor.core.files import atomic_write

# Text that looks escaped is escaped again, so that `unescape_formula` is an exact inverse.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")


def escape_formula(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) else cell


def unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def open_text_file(
    path: Path, mode: Literal["rt", "wt"], encoding: str = "utf-8-sig", newline: str | None = None
) -> IO[str]:
    """Open a text file, which is gzip-compressed if its suffix is .gz."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, mode, encoding=encoding, newline=newline)


@contextmanager
def open_text_writer(path: Path) -> Iterator[IO[str]]:
    """Atomically write a UTF-8 text file, gzip-compressed if its suffix is .gz."""
    with atomic_write(path) as temporary, open_text_file(temporary, "wt", "utf-8", "") as file:
        yield file
