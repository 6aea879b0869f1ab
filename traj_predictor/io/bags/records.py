"""Reading and recovery of MCAP and ROS 1 files, which are sequences of length-prefixed records.

The storage libraries stop at the first invalid record and decompress with no limit.
"""

import re
import struct
import zlib
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, NamedTuple

from traj_predictor.io.bags.blocks import Block, BlockReader, StorageFile, StoredMessage
from traj_predictor.io.bags.compression import MAX_RECORD_BYTES, CorruptStreamError, Decompressor

_BLOCK_BYTES = 2**20
_SEARCH_WINDOW_BYTES = 2**14
# A remainder shorter than this may be a truncated header, and a sync pattern fits in it.
_MAX_HEADER_BYTES = 48


class RecordType(Enum):
    MESSAGE = auto()
    """`value` is (channel id, log time)."""
    CHUNK = auto()
    """`value` is a ChunkHeader."""
    METADATA = auto()
    """A channel, schema or index entry. `value` is passed to `_register_metadata`."""
    UNUSED = auto()
    CORRUPT = auto()
    """A range of bytes that contains no valid record."""


class Record(NamedTuple):
    type: RecordType
    start: int
    payload_start: int
    end: int
    value: Any = None


class ChunkHeader(NamedTuple):
    compression: str
    """Empty if the chunk is not compressed."""
    size: int
    crc: int = 0
    """Zero if there is no checksum."""


class FileView:
    """Read-only slicing of a file. With mmap, every page read would count as process memory."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file, self._size = file, size

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, span: slice) -> bytes:
        start, stop, _ = span.indices(self._size)
        self._file.seek(start)
        return self._file.read(max(stop - start, 0))


Buffer = bytes | FileView


class RecordFile(StorageFile):
    """Uses the file's index if it is intact. Otherwise it scans all records to rebuild it."""

    MAGIC: ClassVar[bytes]
    SYNC_PATTERN: ClassVar[re.Pattern[bytes]]
    """Matches `SYNC_OFFSET` bytes after the start of a possible record."""
    SYNC_OFFSET: ClassVar[int] = 0

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._data_end = self.size
        self._is_closed = False
        """Whether the writer closed the file, so that no message is missing after its end."""
        self._has_total_counts = False
        with path.open("rb") as file:
            view = FileView(file, self.size)
            has_index = self._read_index(view)
            if not has_index or sum(b.end - b.start for b in self.blocks) > self.size:
                self._scan_records(view)

    @abstractmethod
    def _parse_record(self, data: Buffer, offset: int) -> Record:
        """Parse the header at `offset`. Raises ValueError, KeyError or struct.error if invalid."""

    @abstractmethod
    def _read_index(self, view: FileView) -> bool:
        """Fill in the attributes from the file's index, and return whether it is complete."""

    @abstractmethod
    def _register_metadata(self, value: Any) -> None: ...

    def _read_metadata(self, view: FileView, start: int) -> bool:
        """Register the metadata from `start` on. If any record is corrupt, register none."""
        records = list(self._iter_records(view, start, self._data_end))
        if any(record.type is RecordType.CORRUPT for record in records):
            return False
        for record in records:
            if record.type is RecordType.METADATA:
                self._register_metadata(record.value)
        return True

    @contextmanager
    def _open_block_reader(
        self, channel_ids: set[int], decompressor: Decompressor
    ) -> Iterator[BlockReader]:
        def read_block(block: Block) -> Iterator[StoredMessage]:
            for outer in self._iter_records(view, block.start, min(block.end, self.size)):
                data, records = self._expand_record(view, outer, decompressor)
                for record_type, _, start, end, value in records:
                    is_selected = record_type is RecordType.MESSAGE and value[0] in channel_ids
                    if is_selected and end - start <= MAX_RECORD_BYTES:
                        yield value[0], value[1], data[start:end]

        with self.path.open("rb") as file:
            view = FileView(file, self.size)
            yield read_block

    def _scan_records(self, view: FileView) -> None:
        blocks, decompressor, summary = [], Decompressor(self.size), _ScanSummary()
        start, start_times = len(self.MAGIC), dict[int, int]()
        for outer in self._iter_records(view, start, self._data_end):
            for record in self._expand_record(view, outer, decompressor)[1]:
                summary.add_record(record)
                if record.type is RecordType.METADATA:
                    self._register_metadata(record.value)
                elif record.type is RecordType.MESSAGE:
                    channel_id, log_time = record.value
                    start_times[channel_id] = min(log_time, start_times.get(channel_id, log_time))
            if outer.end - start >= _BLOCK_BYTES or outer.end >= self._data_end:
                if start_times:
                    start_time = min(start_times.values())
                    blocks.append(Block(start_time, start, outer.end, frozenset(start_times)))
                start, start_times = outer.end, {}
        self.blocks = blocks
        self.message_counts |= summary.message_counts
        orphan_count = sum(n for key, n in self.message_counts.items() if key not in self.channels)
        has_unknown_loss = summary.corrupt_bytes or not self._is_closed
        if orphan_count or (has_unknown_loss and not self._has_total_counts):
            self.damage = summary.describe_loss(orphan_count, is_closed=self._is_closed)

    def _expand_record(
        self, view: FileView, record: Record, decompressor: Decompressor
    ) -> tuple[Buffer, Iterator[Record]]:
        """Return a chunk's contents and records, or `view` and the record if it is no chunk."""
        if record.type is not RecordType.CHUNK:
            return view, iter([record])
        compression, size, crc = record.value
        corrupt = view, iter([record._replace(type=RecordType.CORRUPT)])
        if max(size, record.end - record.payload_start) > MAX_RECORD_BYTES:
            return corrupt
        data = view[record.payload_start : record.end]
        try:
            data = decompressor.decompress(data, compression, size) if compression else data
        except CorruptStreamError:
            return corrupt
        if record.end <= self.size and (len(data) != size or (crc and crc != zlib.crc32(data))):
            # Keep the remaining messages only if the position of the corruption is known.
            types = (inner.type for inner in self._iter_records(data, 0, len(data)))
            if compression or RecordType.CORRUPT not in types:
                return corrupt
        return data, self._iter_records(data, 0, len(data))

    def _iter_records(self, data: Buffer, offset: int, end: int) -> Iterator[Record]:
        """Yield the records from `offset` to `end`, resynchronizing after corrupt bytes.

        A message is accepted only if a valid header follows it. Otherwise the corruption may have
        begun inside its payload.
        """
        record = self._try_parse_record(data, offset)
        while offset < end:
            successor = record and record.end < end and self._try_parse_record(data, record.end)
            if record and (
                successor
                or record.type in (RecordType.CHUNK, RecordType.METADATA)
                or 0 <= end - record.end < _MAX_HEADER_BYTES
            ):
                yield record
                offset, record = record.end, successor or None
            else:
                record = self._find_next_record(data, offset + 1, end)
                next_offset = record.start if record else end
                yield Record(RecordType.CORRUPT, offset, offset, next_offset)
                offset = next_offset

    def _find_next_record(self, data: Buffer, start: int, end: int) -> Record | None:
        for window_start in range(start + self.SYNC_OFFSET, end, _SEARCH_WINDOW_BYTES):
            window_end = min(window_start + _SEARCH_WINDOW_BYTES + _MAX_HEADER_BYTES, end)
            for match in self.SYNC_PATTERN.finditer(data[window_start:window_end]):
                offset = window_start + match.start() - self.SYNC_OFFSET
                record = self._try_parse_record(data, offset)
                if record and record.type is not RecordType.UNUSED:
                    is_message = record.type is RecordType.MESSAGE
                    if not is_message or record.value[0] in self.channels:
                        return record
        return None

    def _try_parse_record(self, data: Buffer, offset: int) -> Record | None:
        try:
            return self._parse_record(data, offset)
        except (ValueError, KeyError, struct.error):
            return None


class _ScanSummary:
    """The messages and corrupt ranges that a scan has passed."""

    def __init__(self) -> None:
        self.message_counts: Counter[int] = Counter()
        self.corrupt_bytes = 0
        self._first_time = self._last_time = self._gap_nanoseconds = 0
        self._is_in_gap = False

    def add_record(self, record: Record) -> None:
        if record.type is RecordType.CORRUPT:
            self.corrupt_bytes += record.end - record.start
            self._is_in_gap = True
        elif record.type is RecordType.MESSAGE:
            channel_id, log_time = record.value
            if not self.message_counts:
                self._first_time = log_time
            elif self._is_in_gap:
                self._gap_nanoseconds += max(log_time - self._last_time, 0)
            self.message_counts[channel_id] += 1
            self._last_time, self._is_in_gap = log_time, False

    def describe_loss(self, orphan_count: int, *, is_closed: bool) -> str:
        gaps = f", which leave gaps of {self._gap_nanoseconds / 1e9:.1f} s"
        losses = {
            f"{self.corrupt_bytes} unreadable bytes{gaps * bool(self._gap_nanoseconds)}": (
                self.corrupt_bytes
            ),
            f"{orphan_count} messages whose channel record is missing": orphan_count,
            "everything after the end of the file": not is_closed,
        }
        return (
            f"is {'corrupt' if is_closed else 'truncated'}: "
            f"{self.message_counts.total() - orphan_count} messages over "
            f"{(self._last_time - self._first_time) / 1e9:.1f} s were recovered; lost: "
            + "; ".join(text for text, is_lost in losses.items() if is_lost)
        )
