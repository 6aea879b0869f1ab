"""RViz markers that show why the velocity filter limits the speed."""

import math

from geometry_msgs.msg import Point, Vector3
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from traj_predictor.planning.velocity_filter.selection import Decision
from traj_predictor.ros.messages import make_duration

_NAMESPACE = "velocity_filter"
_PATH_ID, _CONFLICT_ID, _CAPTION_ID = range(3)
_LIFETIME = make_duration(1.0)
_GREEN, _AMBER, _RED = (
    ColorRGBA(r=red, g=green, b=0.2, a=0.9) for red, green in ((0.2, 0.8), (1.0, 0.7), (1.0, 0.2))
)


def build_decision_markers(decision: Decision, header: Header) -> MarkerArray:
    """The rated path and, while the speed is limited, the conflict and a caption."""
    limit = decision.speed_limit
    colour = _GREEN if limit == math.inf else _AMBER if limit else _RED
    path = _make_marker(_PATH_ID, Marker.LINE_STRIP, header, colour, Vector3(x=0.06))
    path.points = [Point(x=point.real, y=point.imag) for point in decision.path.tolist()]
    if limit == math.inf:
        return _replace_markers(path)
    size = Vector3(x=0.5, y=0.5, z=0.05)
    conflict = _make_marker(_CONFLICT_ID, Marker.CYLINDER, header, colour, size)
    conflict.pose.position = path.points[decision.conflict_index]
    action = f"{limit:.2f} m/s" if limit else "waiting"
    text = f"{action}: {decision.risk:.0%} risk in {decision.conflict_seconds:.1f} s"
    return _replace_markers(path, conflict, _make_caption(text, path.points[0], header, colour))


def build_fallback_markers(speed_limit: float, reason: str, header: Header) -> MarkerArray:
    """A caption at the origin of the header's frame."""
    text = f"{speed_limit:.2f} m/s: {reason}"
    return _replace_markers(_make_caption(text, Point(), header, _AMBER))


def _replace_markers(*markers: Marker) -> MarkerArray:
    return MarkerArray(markers=[Marker(action=Marker.DELETEALL), *markers])


def _make_caption(text: str, position: Point, header: Header, colour: ColorRGBA) -> Marker:
    # scale.x is the width of a space.
    size = Vector3(x=0.1, z=0.3)
    marker = _make_marker(_CAPTION_ID, Marker.TEXT_VIEW_FACING, header, colour, size)
    marker.text, marker.pose.position = text, Point(x=position.x, y=position.y, z=1.0)
    return marker


def _make_marker(
    marker_id: int, marker_type: int, header: Header, colour: ColorRGBA, scale: Vector3
) -> Marker:
    return Marker(
        header=header,
        ns=_NAMESPACE,
        id=marker_id,
        type=marker_type,
        scale=scale,
        color=colour,
        lifetime=_LIFETIME,
    )
