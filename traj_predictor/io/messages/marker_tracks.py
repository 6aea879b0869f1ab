"""The adapter for people drawn as a `MarkerArray`."""

import dataclasses
from fnmatch import fnmatchcase
from types import SimpleNamespace
from typing import Any

import numpy as np

from traj_predictor.core.errors import InputError
from traj_predictor.io.messages.adapter import Adapter, make_field_getter, to_point
from traj_predictor.io.tf_buffer import parse_pose
from traj_predictor.tracks.validation import check_person_count

MARKER_ARRAY_TYPE = "visualization_msgs/msg/MarkerArray"

_ADD = 0
_ARROW, _LINE_STRIP = 0, 4
_POINT_LISTS = (6, 7, 8)  # CUBE_LIST, SPHERE_LIST and POINTS
_OUTLINES = (5, 11)  # LINE_LIST and TRIANGLE_LIST
_MAX_LISTED_NAMESPACES = 8


def make_marker_adapter(namespace: str) -> Adapter:
    """Read the markers whose `ns` matches the glob `namespace`. "" requires a single namespace."""

    def list_items(message: Any) -> list[Any]:
        markers = [marker for marker in message.markers if marker.action == _ADD]
        namespaces = {marker.ns for marker in markers}
        if not namespace and len(namespaces) > 1:
            listing = ", ".join(map(repr, sorted(namespaces)[:_MAX_LISTED_NAMESPACES]))
            raise InputError(f"set marker_namespace to one of {listing}, or to a pattern with *")
        selected = {name for name in namespaces if fnmatchcase(name, namespace or "*")}
        markers = [marker for marker in markers if marker.ns in selected]
        check_person_count(sum(len(m.points) for m in markers if m.type in _POINT_LISTS))
        return [item for marker in markers for item in _split_point_list(marker)]

    adapter = Adapter(
        list_items,
        make_field_getter("id"),
        _get_marker_position,
        frame=make_field_getter("header.frame_id"),
    )
    if "*" not in namespace:
        return adapter
    return dataclasses.replace(adapter, id=lambda m: "" if m.id == "" else f"{m.ns}/{m.id}")


def _split_point_list(marker: Any) -> list[Any]:
    """Each point of a list is one person with no id."""
    if marker.type not in _POINT_LISTS:
        return [marker]
    shared = {name: getattr(marker, name) for name in ("header", "ns", "pose", "text")}
    return [SimpleNamespace(id="", type=_ARROW, points=[p], **shared) for p in marker.points]


def _get_marker_position(marker: Any) -> Any:
    if marker.type not in (_ARROW, _LINE_STRIP, *_OUTLINES) or not marker.points:
        return marker.pose.position
    points = np.array([to_point(point) for point in marker.points])
    if marker.type == _ARROW:
        points = points[:1]
    elif marker.type == _LINE_STRIP:  # A closed strip is an outline, and an open one is a trail.
        is_closed = len(points) > 1 and np.allclose(points[0], points[-1], rtol=0, atol=1e-3)
        points = points[1:] if is_closed else points[-1:]
    with np.errstate(invalid="ignore", over="ignore"):
        return parse_pose(marker.pose).apply(points.mean(axis=0))
