"""The records of an MCAP file (https://mcap.dev/spec)."""

import re
import struct
import zlib
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from rosbags.typesys.msg import normalize_msgtype

from traj_predictor.io.bags.blocks import Block, Channel
from traj_predictor.io.bags.compression import MAX_RECORD_BYTES
from traj_predictor.io.bags.records import (
    Buffer,
    ChunkHeader,
    FileView,
    Record,
    RecordFile,
    RecordType,
)

_FOOTER, _SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _CHUNK_INDEX, _STATISTICS = 2, 3, 4, 5, 6, 8, 11
_PREFIX = struct.Struct("<BQ")
_MESSAGE_HEADER = struct.Struct("<H4xQ8x")
_MESSAGE_PAYLOAD_OFFSET = _PREFIX.size + _MESSAGE_HEADER.size
_FOOTER_RECORD = struct.Struct("<B8xQ8xI")
_MAX_PLAUSIBLE_LENGTH = 2**36


class _Schema(NamedTuple):
    id: int
    name: str
    definition: bytes


class _ChannelRecord(NamedTuple):
    id: int
    schema_id: int
    topic: str
    encoding: str


class _Statistics(NamedTuple):
    chunk_count: int
    message_counts: dict[int, int]


class _FieldReader:
    """Reads the fields of one record in order."""

    def __init__(self, data: Buffer, offset: int, end: int) -> None:
        self._data, self.offset, self._end = data, offset, min(end, len(data))

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self._read(struct.calcsize(layout)))

    def read_bytes(self) -> bytes:
        return self._read(*self.unpack("<I"))

    def read_string(self) -> str:
        return self.read_bytes().decode()

    def read_channel_map(self) -> dict[int, int]:
        return dict(struct.iter_unpack("<HQ", self.read_bytes()))

    def _read(self, length: int) -> bytes:
        if length > min(self._end - self.offset, MAX_RECORD_BYTES):
            raise ValueError(f"a field of {length} bytes exceeds its record")
        self.offset += length
        return self._data[self.offset - length : self.offset]


class McapFile(RecordFile):
    MAGIC = b"\x89MCAP0\r\n"
    SYNC_PATTERN = re.compile(rb"[\x03-\x06](?=.{4}\x00{4})", re.DOTALL)

    def __init__(self, path: Path) -> None:
        self._schemas: dict[int, _Schema] = {}
        self._chunk_count = 0
        super().__init__(path)

    def _read_index(self, view: FileView) -> bool:
        footer_end = self.size - len(self.MAGIC)
        footer_start = footer_end - _FOOTER_RECORD.size
        if footer_start < 0 or view[footer_end:] != self.MAGIC:
            return False
        self._is_closed, self._data_end = True, footer_start
        opcode, start, crc = _FOOTER_RECORD.unpack(view[footer_start:footer_end])
        if opcode != _FOOTER or not 0 < start < footer_start < start + MAX_RECORD_BYTES:
            return False
        if crc and crc != zlib.crc32(view[start : footer_end - 4]):
            return False
        return (
            self._read_metadata(view, start)
            and self._has_total_counts
            and 0 < len(self.blocks) == self._chunk_count
            and all(key in self.channels for key in self.message_counts)
            and bool(self._schemas)
        )

    def _parse_record(self, data: Buffer, offset: int) -> Record:
        header = data[offset : offset + _MESSAGE_PAYLOAD_OFFSET]
        opcode, length = _PREFIX.unpack_from(header)
        end = offset + _PREFIX.size + length
        if not opcode or not 0 < length < _MAX_PLAUSIBLE_LENGTH:
            raise ValueError(f"invalid opcode {opcode} or length {length}")
        if opcode == _MESSAGE:
            value = _MESSAGE_HEADER.unpack_from(header[: end - offset], _PREFIX.size)
            return Record(RecordType.MESSAGE, offset, offset + _MESSAGE_PAYLOAD_OFFSET, end, value)
        fields = _FieldReader(data, offset + _PREFIX.size, end)
        if opcode == _CHUNK:
            size, crc = fields.unpack("<16xQI")
            chunk_header = ChunkHeader(fields.read_string(), size, crc)
            (stored_size,) = fields.unpack("<Q")
            if not stored_size or fields.offset + stored_size != end:
                raise ValueError(f"a chunk of {stored_size} bytes does not fill its record")
            return Record(RecordType.CHUNK, offset, fields.offset, end, chunk_header)
        if (metadata := _parse_metadata(opcode, fields)) is None:
            return Record(RecordType.UNUSED, offset, offset, end)
        if end > len(data):
            raise ValueError(f"a record of {length} bytes exceeds its container")
        return Record(RecordType.METADATA, offset, offset, end, metadata)

    def _register_metadata(self, value: Any) -> None:
        match value:
            case _Schema():
                self._schemas.setdefault(value.id, value)
            case _ChannelRecord(key, schema_id, topic, encoding):
                if key not in self.channels or not self.channels[key].message_type:
                    _, name, definition = self._schemas.get(schema_id, (0, "", b""))
                    is_ros1_name = encoding == "ros1" and name.count("/") == 1
                    name = normalize_msgtype(name) if is_ros1_name else name
                    self.channels[key] = Channel(topic, name, definition, encoding)
            case Block():
                self.blocks.append(value)
            case _Statistics(chunk_count, message_counts):
                self._chunk_count, self.message_counts = chunk_count, Counter(message_counts)
                self._has_total_counts = bool(message_counts)


def _parse_metadata(opcode: int, fields: _FieldReader) -> object:
    if opcode == _SCHEMA:
        (key,), name, _ = fields.unpack("<H"), fields.read_string(), fields.read_string()
        if not key or not name:
            raise ValueError("a schema needs an id and a name")
        return _Schema(key, name, fields.read_bytes())
    if opcode == _CHANNEL:
        key, schema_id = fields.unpack("<HH")
        channel = _ChannelRecord(key, schema_id, fields.read_string(), fields.read_string())
        if not channel.topic:
            raise ValueError("a channel needs a topic")
        return channel
    if opcode == _CHUNK_INDEX:
        start_time, start, length = fields.unpack("<Q8xQQ")
        return Block(start_time, start, start + length, frozenset(fields.read_channel_map()))
    if opcode == _STATISTICS:
        (chunk_count,) = fields.unpack("<22xI16x")
        return _Statistics(chunk_count, fields.read_channel_map())
    return None
