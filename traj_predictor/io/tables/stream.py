"""Reading a text file in blocks of whole lines, with limits on line length and expansion."""

import csv
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from traj_predictor.core.errors import InputError
from traj_predictor.io.spreadsheet import open_text_file

MAX_LINE_LENGTH = 1_000_000
MAX_GZIP_RATIO = 100

_BLOCK_LENGTH = 2**16
# Small files may compress at any ratio.
_GZIP_ALLOWANCE = 32 * 2**20


@contextmanager
def open_blocks(path: Path) -> Iterator[Iterator[str]]:
    """Open a UTF-8 file, optionally gzipped. Read errors become an InputError with the path."""

    def iter_blocks() -> Iterator[str]:
        is_gzip = path.suffix.lower() == ".gz"
        remaining = _GZIP_ALLOWANCE + MAX_GZIP_RATIO * path.stat().st_size if is_gzip else math.inf
        line_number = 1
        while block := text.read(_BLOCK_LENGTH):
            block += text.readline(MAX_LINE_LENGTH)
            if (index := block.find("\0")) >= 0:  # pandas would truncate the cell there.
                line_number += block.count("\n", 0, index)
                raise InputError(
                    f"{path}, line {line_number}: NUL character; the file is corrupt or not UTF-8"
                )
            line_start = block.rfind("\n", 0, -1) + 1
            if len(block) - line_start > MAX_LINE_LENGTH:
                raise InputError(
                    f"{path} has a line over the limit of {MAX_LINE_LENGTH:,} characters"
                )
            if (remaining := remaining - len(block)) < 0:
                raise InputError(
                    f"{path} expands past the limit of {MAX_GZIP_RATIO} times its size; "
                    "decompress it first"
                )
            line_number += block.count("\n")
            yield block

    try:
        with open_text_file(path, "rt") as text:
            yield iter_blocks()
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
    except (OSError, EOFError, zlib.error, csv.Error, pd.errors.ParserError) as error:
        raise InputError(f"cannot read {path}: {' '.join(str(error).split())}") from None


def iter_lines(blocks: Iterator[str]) -> Iterator[str]:
    """Yield the lines of `blocks`, without terminators."""
    for block in blocks:
        yield from block.removesuffix("\n").split("\n")
