"""The records of a ROS 1 bag, format 2.0 (https://wiki.ros.org/Bags/Format/2.0)."""

import re
import struct
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from rosbags.typesys.msg import normalize_msgtype

from traj_predictor.core.errors import InputError
from traj_predictor.io.bags.blocks import Block, Channel
from traj_predictor.io.bags.records import (
    Buffer,
    ChunkHeader,
    FileView,
    Record,
    RecordFile,
    RecordType,
)

_MESSAGE, _CHUNK, _CHUNK_INFO, _CONNECTION = b"\x02", b"\x05", b"\x06", b"\x07"
_UINT32, _UINT64, _UINT32_PAIR = map(struct.Struct, ("<I", "<Q", "<II"))
_MAX_HEADER_BYTES = 2**16
_MAX_METADATA_BYTES = 2**24


class _ChunkInfo(NamedTuple):
    start_time: int
    message_counts: dict[int, int]
    start: int


class Ros1File(RecordFile):
    MAGIC = b"#ROSBAG V2.0\n"
    # The high bytes of the first field's length, then its name.
    SYNC_PATTERN = re.compile(rb"\x00\x00\x00(?:op|conn|time|topic|compression|size)=")
    SYNC_OFFSET = 5

    def __init__(self, path: Path) -> None:
        self._chunks: list[_ChunkInfo] = []
        super().__init__(path)

    def _read_index(self, view: FileView) -> bool:
        try:
            fields, _ = _read_header(view, len(self.MAGIC))
            (index_start,) = _UINT64.unpack(fields[b"index_pos"])
            (chunk_count,) = _UINT32.unpack(fields[b"chunk_count"])
        except (ValueError, KeyError, struct.error):
            return False
        if fields.get(b"encryptor", b"") not in (b"", b"rosbag/NoEncryptor"):
            raise InputError("it is encrypted; run rosbag decrypt first")
        self._is_closed = 0 < index_start <= self.size
        if not (self._is_closed and self._read_metadata(view, index_start)):
            return False
        chunks = sorted(self._chunks, key=lambda chunk: chunk.start)
        counts: Counter[int] = Counter()
        for chunk in chunks:
            counts.update(chunk.message_counts)
        if len(chunks) != chunk_count or not counts.keys() <= self.channels.keys():
            return False
        ends = [chunk.start for chunk in chunks[1:]] + [index_start]
        self.blocks = [
            Block(chunk.start_time, chunk.start, end, frozenset(chunk.message_counts))
            for chunk, end in zip(chunks, ends, strict=False)
        ]
        self.message_counts, self._has_total_counts = counts, True
        return True

    def _parse_record(self, data: Buffer, offset: int) -> Record:
        fields, header_end = _read_header(data, offset)
        start = header_end + _UINT32.size
        (length,) = _UINT32.unpack(data[header_end:start])
        operation, end = fields[b"op"], start + length
        if operation == _MESSAGE:
            value = (*_UINT32.unpack(fields[b"conn"]), _parse_time(fields[b"time"]))
            return Record(RecordType.MESSAGE, offset, start, end, value)
        # The last chunk of a .bag.active file has a length of zero, and its records follow it.
        if operation == _CHUNK and length:
            compression, (size,) = fields[b"compression"].decode(), _UINT32.unpack(fields[b"size"])
            if compression == "none" and size != length:
                raise ValueError(f"an uncompressed chunk of {length} bytes has size={size}")
            header = ChunkHeader("" if compression == "none" else compression, size)
            return Record(RecordType.CHUNK, offset, start, end, header)
        if operation not in (_CONNECTION, _CHUNK_INFO):
            return Record(RecordType.UNUSED, offset, start, end)
        if length > _MAX_METADATA_BYTES or end > len(data):
            raise ValueError(f"a record of {length} bytes exceeds its container")
        parse = _parse_connection if operation == _CONNECTION else _parse_chunk_info
        return Record(RecordType.METADATA, offset, start, end, parse(fields, data[start:end]))

    def _register_metadata(self, value: Any) -> None:
        if isinstance(value, _ChunkInfo):
            self._chunks.append(value)
        else:
            self.channels.setdefault(*value)


def _read_header(data: Buffer, offset: int) -> tuple[dict[bytes, bytes], int]:
    """Return the fields of the record header at `offset`, and the offset after it."""
    start = offset + _UINT32.size
    (length,) = _UINT32.unpack(data[offset:start])
    if length > _MAX_HEADER_BYTES:
        raise ValueError(f"a header of {length} bytes exceeds {_MAX_HEADER_BYTES}")
    return _parse_fields(data[start : start + length]), start + length


def _parse_fields(header: bytes) -> dict[bytes, bytes]:
    fields, end = {}, 0
    while end < len(header):
        start = end + _UINT32.size
        end = start + _UINT32.unpack_from(header, end)[0]
        name, value = header[start:end].split(b"=", 1)
        fields[name] = value
    if end != len(header):
        raise ValueError(f"the fields end at {end}, expected {len(header)}")
    return fields


def _parse_time(field: bytes) -> int:
    seconds, nanoseconds = _UINT32_PAIR.unpack(field)
    return int(seconds * 10**9 + nanoseconds)


def _parse_connection(fields: dict[bytes, bytes], payload: bytes) -> tuple[int, Channel]:
    details = _parse_fields(payload)
    topic = re.sub("/+", "/", fields[b"topic"].decode()).rstrip("/")
    message_type = normalize_msgtype(details[b"type"].decode())
    channel = Channel(topic, message_type, details.get(b"message_definition", b""), "ros1")
    return _UINT32.unpack(fields[b"conn"])[0], channel


def _parse_chunk_info(fields: dict[bytes, bytes], payload: bytes) -> _ChunkInfo:
    message_counts = dict(_UINT32_PAIR.iter_unpack(payload))
    (start,) = _UINT64.unpack(fields[b"chunk_pos"])
    return _ChunkInfo(_parse_time(fields[b"start_time"]), message_counts, start)
