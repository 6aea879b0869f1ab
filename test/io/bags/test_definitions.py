"""Stored definitions, known layouts and the limits on both."""

import pytest
from support.bags import strip_definitions, write_mcap, write_messages
from support.messages import build_message, make_header, make_xyz
from support.recordings import list_detections

from traj_predictor.core.errors import InputError
from traj_predictor.io.bags.blocks import Channel
from traj_predictor.io.bags.decoding import ChannelDecoder
from traj_predictor.io.bags.definitions import build_typestore, parse_typestore
from traj_predictor.io.bags.layouts import BUILTIN_DEFINITIONS, EARLIER_DEFINITIONS
from traj_predictor.io.messages.predictions import PREDICTIONS_TYPE, forecast_of
from traj_predictor.io.messages.trackers import TRACKED_PEOPLE_TYPE
from traj_predictor.io.recordings import open_recording

SEPARATOR = "=" * 80
OBSTACLES_TYPE = "nav2_dynamic_msgs/msg/ObstacleArray"


def build_version_store(message_type, version):
    package = message_type.partition("/")[0]
    overrides = {f"{package}/msg/{name}": fields for name, fields in version.items()}
    return build_typestore([message_type], overrides=overrides)


def write_without_definitions(path, message_type, version, field, item_lists):
    store = build_version_store(message_type, version)
    messages = [
        ("/people", t, build_message(message_type, {"header": make_header(t), field: items}, store))
        for t, items in enumerate(item_lists, 1)
    ]
    return strip_definitions(write_messages(path, messages, store))


@pytest.mark.parametrize(
    ("message_type", "field", "position", "version"),
    [
        (message_type, field, position, version)
        for message_type, field, position in [
            (OBSTACLES_TYPE, "obstacles", make_xyz(1, 2)),
            (TRACKED_PEOPLE_TYPE, "people", make_xyz(1, 2)),
            ("zed_interfaces/msg/ObjectsStamped", "objects", [1, 2, 0]),
        ]
        for version in [{}, *EARLIER_DEFINITIONS[message_type.partition("/")[0]]]
    ],
)
def test_each_known_layout_is_read(tmp_path, caplog, message_type, field, position, version):
    item_lists = [[], [{"position": position}], [{"position": position}] * 2]
    path = write_without_definitions(tmp_path / "a.db3", message_type, version, field, item_lists)
    assert [row[2:4] for row in list_detections(open_recording(path))] == [(1, 2)] * 3
    assert not caplog.text


def test_predictions_of_first_release_are_read_without_definitions():
    store = build_version_store(PREDICTIONS_TYPE, EARLIER_DEFINITIONS["traj_predictor"][-1])
    person = {"id": "a", "probabilities": [1], "positions": [3, 4], "covariances": [1, 0, 1]}
    values = {"steps": 1, "time_step.sec": 1, "predictions": [person, person]}
    data = store.serialize_cdr(build_message(PREDICTIONS_TYPE, values, store), PREDICTIONS_TYPE)
    decoder = ChannelDecoder(Channel("/predictions", PREDICTIONS_TYPE, b"", "cdr"), ())
    assert forecast_of(decoder.decode(bytes(data))).paths.tolist() == [[[[3, 4]]]] * 2


def test_unknown_layout_is_an_error_even_if_most_messages_are_empty(tmp_path):
    version = {"Obstacle": BUILTIN_DEFINITIONS["nav2_dynamic_msgs"]["Obstacle"] + "; float64 mass"}
    item_lists = [[]] * 20 + [[{}]]
    path = write_without_definitions(
        tmp_path / "a.db3", OBSTACLES_TYPE, version, "obstacles", item_lists
    )
    with pytest.raises(InputError, match=r"1 messages .* any known layout .* --message-paths"):
        list(open_recording(path))


def test_idl_with_preprocessor_directives_is_parsed():
    definition = f"""{SEPARATOR}
IDL: acme_msgs/msg/Crowd
// generated from rosidl_adapter/resource/msg.idl.em

#include "acme_msgs/msg/Walker.idl"

module acme_msgs {{ module msg {{
    @verbatim (language="comment", text="Everyone #1" "\\n" "in view")
    struct Crowd {{ sequence<acme_msgs::msg::Walker> walkers; }};
}}; }};
{SEPARATOR}
IDL: acme_msgs/msg/Walker
#ifndef WALKER
#define WALKER
module acme_msgs {{ module msg {{ struct Walker {{ int32 number; }}; }}; }};
#endif
"""
    for text in (definition, definition.replace("\n", "\r\n")):
        store = parse_typestore(text, "acme_msgs/msg/Crowd")
        crowd = store.deserialize_cdr(b"\0\1\0\0\1\0\0\0\7\0\0\0", "acme_msgs/msg/Crowd")
        assert [walker.number for walker in crowd.walkers] == [7]


def test_invalid_stored_definition_falls_back_to_known_layout(tmp_path):
    path = write_mcap(tmp_path / "a.mcap", [5], definition="Missing[] people")
    assert list_detections(open_recording(path)) == [(100.5, "a", 5, 1, "")]


@pytest.mark.parametrize(
    ("definition", "expected_error"),
    [
        ("string[999999999] names", "more than 20,000 fields"),
        (f"B[200] b\n{SEPARATOR}\nMSG: a/B\nstring[200] names", "more than 20,000 fields"),
        ("A[] children", "nested more than 32 levels"),
        ("B b", "a/msg/B is not defined"),
        ("#" * 2**19, "limit of 262,144 bytes"),
        ("int32", "is invalid"),
    ],
    ids=range(6),
)
def test_definition_expansion_is_limited(definition, expected_error):
    with pytest.raises(InputError, match=expected_error):
        parse_typestore(definition, "a/msg/A")


@pytest.mark.parametrize(
    ("message_type", "encoding", "expected_error"),
    [("a/msg/A", "json", "expected cdr or ros1"), ("../A", "cdr", "not a ROS message type")],
)
def test_non_ros_channel_is_rejected(message_type, encoding, expected_error):
    with pytest.raises(InputError, match=expected_error):
        ChannelDecoder(Channel("/people", message_type, b"", encoding), ())
