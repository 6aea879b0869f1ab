import struct

import pytest
from hypothesis import given, settings, strategies

pytest.importorskip("traj_predictor.msg")

from geometry_msgs.msg import Point
from rclpy.serialization import deserialize_message, serialize_message
from traj_predictor.msg import TrackedPerson, TrackedPersonArray

from traj_predictor.core.errors import InputError
from traj_predictor.io.messages.adapter import get_message_type, get_stamp_and_frame
from traj_predictor.io.messages.tracked_bytes import SerializedTracks
from traj_predictor.io.messages.trackers import ADAPTERS
from traj_predictor.ros.messages import make_header

TEXTS = strategies.text(max_size=9)
NUMBERS = strategies.floats(allow_nan=False)
POINTS = strategies.builds(Point, x=NUMBERS, y=NUMBERS, z=NUMBERS)
PEOPLE = strategies.builds(TrackedPerson, id=TEXTS, position=POINTS, label=TEXTS, action=TEXTS)


def serialize_people(people, frame="odom"):
    header = make_header(12.5, frame)
    return serialize_message(TrackedPersonArray(header=header, people=people))


def check_against_rclpy(sent):
    actual, expected = SerializedTracks(sent), deserialize_message(sent, TrackedPersonArray)
    assert (get_message_type(actual), get_stamp_and_frame(actual)) == (
        get_message_type(expected),
        get_stamp_and_frame(expected),
    )
    assert actual.read_columns() == ADAPTERS[get_message_type(expected)].read(expected)


@settings(deadline=None, max_examples=50, database=None)
@given(strategies.lists(PEOPLE, max_size=4), TEXTS)
def test_fields_match_rclpy_deserialization(people, frame):
    check_against_rclpy(serialize_people(people, frame))


def test_nul_and_invalid_utf8_in_id_match_rclpy():
    sent = serialize_people([TrackedPerson(id=name) for name in ("?robot", "a!b")])
    check_against_rclpy(sent.replace(b"?robot", b"\0robot").replace(b"a!b", b"a\xffb"))


def test_truncated_message_is_rejected():
    sent = serialize_people([TrackedPerson(id="a", action="walking")])
    for length in range(sent.index(b"walking") + len("walking") + 1):
        with pytest.raises((struct.error, InputError)):
            SerializedTracks(sent[:length]).read_columns()
