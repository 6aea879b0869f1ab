"""Builders for tracker messages that need no ROS installation."""

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.typesys import get_types_from_msg

from traj_predictor.io.bags.definitions import build_typestore
from traj_predictor.io.bags.layouts import BUILTIN_DEFINITIONS
from traj_predictor.io.messages.trackers import TRACKED_PEOPLE_TYPE

_HEADER = "std_msgs/Header header"
_SPENCER_TRACK = (
    "uint64 track_id; bool is_occluded; bool is_matched; uint64 detection_id;"
    "builtin_interfaces/Duration age; geometry_msgs/PoseWithCovariance pose;"
    "geometry_msgs/TwistWithCovariance twist"
)
# Types whose full layout changes between releases, reduced to the fields that adapters read.
_PARTIAL_DEFINITIONS = {
    "yolo_msgs/msg/DetectionArray": f"{_HEADER}; Detection[] detections",
    "yolo_msgs/msg/Detection": "int32 class_id; string class_name; float64 score; string id;"
    "BoundingBox3D bbox3d",
    "yolo_msgs/msg/BoundingBox3D": "geometry_msgs/Pose center; string frame_id",
    "bayes_people_tracker/msg/PeopleTracker": f"{_HEADER}; string[] uuids;"
    "geometry_msgs/Pose[] poses; geometry_msgs/Vector3[] velocities",
    "derived_object_msgs/msg/ObjectWithCovarianceArray": f"{_HEADER};"
    "ObjectWithCovariance[] objects",
    "derived_object_msgs/msg/ObjectWithCovariance": f"{_HEADER}; uint32 id; bool object_classified;"
    "geometry_msgs/PoseWithCovariance pose; geometry_msgs/TwistWithCovariance twist;"
    "uint8 classification; uint8 classification_certainty",
    "acme_msgs/msg/Columns": f"{_HEADER}; geometry_msgs/Point[] points; int32[] numbers;"
    "geometry_msgs/Twist[] twists; string category",
    "spencer_tracking_msgs/msg/TrackedPersons": f"{_HEADER}; TrackedPerson[] tracks",
    "spencer_tracking_msgs/msg/TrackedPerson": _SPENCER_TRACK,
    "pedsim_msgs/msg/TrackedPersons": f"{_HEADER}; TrackedPerson[] tracks",
    "pedsim_msgs/msg/TrackedPerson": _SPENCER_TRACK,
    "pedsim_msgs/msg/AgentStates": f"{_HEADER}; AgentState[] agent_states",
    "pedsim_msgs/msg/AgentState": f"{_HEADER}; uint64 id; uint16 type; geometry_msgs/Pose pose;"
    "geometry_msgs/Twist twist",
    "hunav_msgs/msg/Agents": f"{_HEADER}; Agent[] agents",
    "hunav_msgs/msg/Agent": "int32 id; uint8 type; geometry_msgs/Pose position;"
    "geometry_msgs/Twist velocity; geometry_msgs/Pose[] goals",
    "acme_msgs/msg/Crowd": f"{_HEADER}; Walker[] walkers",
    "acme_msgs/msg/Walker": "int32 number; float32[2] place; string[] kinds; float64 facing",
}

STORE = build_typestore(
    [TRACKED_PEOPLE_TYPE, "traj_predictor/msg/PersonClassArray"]
    + [
        f"{package}/msg/{name}"
        for package, layouts in BUILTIN_DEFINITIONS.items()
        for name in layouts
    ]
)
STORE.register(
    {
        name: fields
        for message_type, definition in _PARTIAL_DEFINITIONS.items()
        for name, fields in get_types_from_msg(definition.replace(";", "\n"), message_type).items()
    }
)


def build_message(message_type, values=None, store=STORE):
    """Build a zeroed message, overridden by nested `values`. "a.b" means {"a": {"b": ...}}."""
    nested = {}
    for path, value in (values or {}).items():
        name, _, rest = path.partition(".")
        nested[name] = nested.get(name, {}) | {rest: value} if rest else value
    fields = dict(store.fielddefs[message_type][1])
    assert set(nested) <= set(fields), f"{message_type} has no {set(nested) - set(fields)}"
    return store.types[message_type](
        **{n: _build_field(f, nested.get(n), store) for n, f in fields.items()}
    )


def _build_field(description, value, store):
    node, detail = description
    if node == Nodetype.NAME:
        return build_message(detail, value, store)
    if node == Nodetype.BASE:
        return ("" if detail[0] == "string" else 0) if value is None else value
    item, length = detail
    values = [None] * length * (node == Nodetype.ARRAY) if value is None else value
    items = [_build_field(item, element, store) for element in values]
    numeric = item[0] == Nodetype.BASE and item[1][0] != "string"
    return np.array(items, item[1][0]) if numeric else items


def make_header(stamp, frame="odom"):
    seconds, nanoseconds = divmod(round(stamp * 1e9), 10**9)
    return {"stamp": {"sec": seconds, "nanosec": nanoseconds}, "frame_id": frame}


def make_xyz(x, y, z=0.0):
    return {"x": x, "y": y, "z": z}


def make_tracks_message(stamp, people, frame="odom", **common_fields):
    """Build a TrackedPersonArray from {id: (x, y)}."""
    items = [
        {"id": name, "position": make_xyz(*position), **common_fields}
        for name, position in people.items()
    ]
    return build_message(
        TRACKED_PEOPLE_TYPE, {"header": make_header(stamp, frame), "people": items}
    )


def make_classes_message(stamp, *items):
    return build_message(
        "traj_predictor/msg/PersonClassArray", {"header": make_header(stamp), "classes": items}
    )


def make_tf_message(stamp, parent, child, transform):
    link = {
        "header": make_header(stamp, parent),
        "child_frame_id": child,
        "transform.translation": make_xyz(*transform.translation),
        "transform.rotation": dict(zip("xyzw", transform.rotation, strict=True)),
    }
    return build_message("tf2_msgs/msg/TFMessage", {"transforms": [link]})
