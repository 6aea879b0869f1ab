"""Mutated messages through the CDR parser, compared with the deserializer of `rosbags`."""

import struct

import numpy as np
from hypothesis import given, settings, strategies
from rosbags.serde import SerdeError
from support.messages import STORE, make_tracks_message

from traj_predictor.io.messages.adapter import get_stamp_and_frame
from traj_predictor.io.messages.observations import ObservationBuilder
from traj_predictor.io.messages.tracked_bytes import SerializedTracks
from traj_predictor.io.messages.trackers import ADAPTERS, TRACKED_PEOPLE_TYPE
from traj_predictor.io.settings import MessageSettings

TEXTS = strategies.text(max_size=9)
PEOPLE = strategies.dictionaries(TEXTS, strategies.tuples(*[strategies.floats()] * 2), max_size=4)
EDITS = strategies.tuples(
    strategies.integers(4, 200), strategies.integers(0, 8), strategies.binary(max_size=8)
)


@settings(deadline=None, max_examples=150, database=None, derandomize=True)
@given(PEOPLE, TEXTS, strategies.lists(EDITS, max_size=3))
def test_mutated_message_is_parsed_like_rosbags_or_dropped(people, label, edits):
    message = make_tracks_message(12.5, people, label=label)
    data = bytearray(STORE.serialize_cdr(message, TRACKED_PEOPLE_TYPE))
    for start, length, replacement in edits:
        data[start : start + length] = replacement
    try:
        expected = STORE.deserialize_cdr(bytes(data), TRACKED_PEOPLE_TYPE)
    except SerdeError:
        expected = None
    try:
        actual = SerializedTracks(bytes(data))
    except struct.error:
        assert expected is None
        return

    builder = ObservationBuilder(MessageSettings())
    builder.add_tracks(actual, 1)
    assert builder.pop_ready(9) or builder.drops
    if expected:
        columns = ADAPTERS[TRACKED_PEOPLE_TYPE].read(expected)
        for name in ("id", "label", "action"):
            columns[name] = [text.partition("\0")[0] for text in columns[name]]
        np.testing.assert_equal(actual.read_columns(), columns)
        assert get_stamp_and_frame(actual)[0] == get_stamp_and_frame(expected)[0]
