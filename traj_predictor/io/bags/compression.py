"""Decompression of a bag's files, chunks and messages, with a limit on the total output."""

import bz2
import io
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import lz4.frame
import zstandard

from traj_predictor.core.errors import InputError

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

MAX_RECORD_BYTES = 256 * 2**20
"""The limit on one decompressed chunk or message."""
MAX_EXPANSION_RATIO = 1000

_READ_BYTES = 2**17
_STREAM_OPENERS: dict[str, Callable[[BinaryIO], Any]] = {
    "bz2": bz2.BZ2File,
    "lz4": lz4.frame.LZ4FrameFile,
    "zstd": lambda file: zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True),
}


class CorruptStreamError(Exception):
    """Compressed data is invalid, or larger than its stated size."""


class Decompressor:
    """Decompresses one pass over a file of `file_size` bytes.

    Raises InputError once the output exceeds `MAX_RECORD_BYTES + MAX_EXPANSION_RATIO * file_size`.
    """

    def __init__(self, file_size: int) -> None:
        self._limit = self._remaining_bytes = MAX_RECORD_BYTES + MAX_EXPANSION_RATIO * file_size

    def iter_output(self, source: BinaryIO, compression: str) -> Iterator[bytes]:
        """Yield the decompressed data. A truncated stream ends early, without an error."""
        if compression not in _STREAM_OPENERS:
            raise CorruptStreamError(f"unknown compression {compression!r}")
        stream = _STREAM_OPENERS[compression](source)
        while True:
            try:
                output = stream.read1(_READ_BYTES)
            except EOFError:
                return
            except (OSError, RuntimeError, zstandard.ZstdError) as error:  # bz2, lz4 and zstd
                raise CorruptStreamError(str(error)) from None
            if not output:
                return
            self._remaining_bytes -= len(output)
            if self._remaining_bytes < 0:
                raise InputError(
                    f"its decompressed size exceeds the limit of {self._limit:,} bytes "
                    f"({MAX_RECORD_BYTES >> 20} MiB plus {MAX_EXPANSION_RATIO} times the file size)"
                )
            yield output

    def decompress(self, data: bytes, compression: str, max_size: int = MAX_RECORD_BYTES) -> bytes:
        buffer = io.BytesIO()
        for output in self.iter_output(io.BytesIO(data), compression):
            if buffer.tell() + len(output) > min(max_size, MAX_RECORD_BYTES):
                raise CorruptStreamError(f"the output exceeds max_size={max_size}")
            buffer.write(output)
        return buffer.getvalue()
