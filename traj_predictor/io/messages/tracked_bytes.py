"""A `TrackedPersonArray` deserializer, since rclpy is slow to build objects for large crowds.

The layout is little-endian CDR, in the field order of msg/: a string is its length followed by
its bytes, and each number is aligned to its own size.
"""

import struct
from typing import NamedTuple

from traj_predictor.core.errors import InputError
from traj_predictor.io.messages.adapter import Columns
from traj_predictor.io.messages.trackers import TRACKED_PEOPLE_TYPE
from traj_predictor.tracks.validation import check_person_count

LITTLE_ENDIAN = b"\0\1"

_ENCAPSULATION_BYTES = 4
_unpack_count = struct.Struct("<I").unpack_from
_unpack_stamp_and_count = struct.Struct("<iII").unpack_from
_unpack_point = struct.Struct("<ddd").unpack_from


class Time(NamedTuple):
    sec: int
    nanosec: int


class Header(NamedTuple):
    stamp: Time
    frame_id: str


class SerializedTracks:
    """A lazily parsed message. The constructor raises `struct.error` on a truncated header."""

    __msgtype__ = TRACKED_PEOPLE_TYPE

    def __init__(self, serialized: bytes) -> None:
        self._body = body = serialized[_ENCAPSULATION_BYTES:]
        seconds, nanoseconds, length = _unpack_stamp_and_count(body)
        end = 12 + length
        self.header = Header(Time(seconds, nanoseconds), _decode_string(body[12:end]))
        offset = end + -end % 4
        (self._count,) = _unpack_count(body, offset)
        self._first_item_offset = offset + 4

    def read_columns(self) -> Columns:
        """Return the same columns as the adapter for this message type."""
        check_person_count(self._count)
        body, offset, end = self._body, self._first_item_offset, 0
        ids, points, labels, actions = [], [], [], []
        try:
            # Inlined, because a function call per string would dominate the run time.
            for _ in range(self._count):
                end = offset + 4 + _unpack_count(body, offset)[0]
                ids.append(body[offset + 4 : end])
                offset = end + -end % 8
                points.append(_unpack_point(body, offset))
                offset += 24
                end = offset + 4 + _unpack_count(body, offset)[0]
                labels.append(body[offset + 4 : end])
                offset = end + -end % 4
                end = offset + 4 + _unpack_count(body, offset)[0]
                actions.append(body[offset + 4 : end])
                offset = end + -end % 4
        except struct.error:
            end = len(body) + 1
        if end > len(body):
            raise InputError(f"a message of {TRACKED_PEOPLE_TYPE} is truncated")
        decoded = {field: _decode_string(field) for field in {*labels, *actions}}
        return {
            "id": list(map(_decode_string, ids)),
            "position": points,
            "label": [decoded[field] for field in labels],
            "action": [decoded[field] for field in actions],
        }


def _decode_string(field: bytes) -> str:
    """Decode as rclpy does: up to the first NUL, replacing invalid UTF-8."""
    return field.partition(b"\0")[0].decode("utf-8", "replace")
