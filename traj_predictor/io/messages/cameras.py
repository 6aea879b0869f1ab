"""Adapters for camera detectors: vision_msgs, OAK (depthai), YOLO and ZED."""

from typing import Any

from traj_predictor.io.messages.adapter import Adapter, discard_origin, make_field_getter

_OAK_BOX_DEPTH = 0.01
_OAK_TRACKED, _OAK_REMOVED = 1, 3
_ZED_TRACKED = 1
_ZED_FULL_CONFIDENCE = 100


def _list_hypotheses(detection: Any) -> list[tuple[float, str]]:
    """List (score, class) pairs. Before vision_msgs 3, results had no `hypothesis` field."""
    hypotheses = (getattr(result, "hypothesis", result) for result in detection.results)
    return [
        (item.score, str(item.class_id if hasattr(item, "class_id") else item.id))
        for item in hypotheses
    ]


def get_vision_label(detection: Any) -> str:
    return max(_list_hypotheses(detection), default=(0.0, ""))[1]


def get_vision_score(detection: Any) -> float:
    return max(_list_hypotheses(detection), default=(0.0, ""))[0]


def _is_from_oak(detection: Any) -> bool:
    """The OAK driver's box is in pixels, and its `id` is empty (v2) or holds the class (v3)."""
    box = detection.bbox
    return bool(detection.results and box.size.z == _OAK_BOX_DEPTH and not box.center.position.z)


def _has_oak_v2_label(detection: Any) -> bool:
    """The v2 driver, whose y axis points up, sends class numbers. The v3 driver sends names."""
    return get_vision_label(detection).isdigit()


def _is_from_oak_v2(detection: Any) -> bool:
    return _is_from_oak(detection) and (
        _has_oak_v2_label(detection) or not getattr(detection, "id", "")
    )


def _get_result_position(detection: Any) -> Any:
    return discard_origin(detection.results[0].pose.pose.position) if detection.results else None


def _get_vision_position(detection: Any) -> Any:
    position = _get_result_position(detection)
    return position if position or _is_from_oak(detection) else detection.bbox.center.position


def _get_zed_label(detection: Any) -> str:
    """Prefer the more specific `sublabel`, unless it is a custom detector's class number."""
    if detection.label.startswith("Body_"):
        return "person"
    return str(
        (detection.label if detection.sublabel.isdigit() else "")
        or detection.sublabel
        or detection.label
    )


def _has_zed_tracking(detection: Any) -> bool:
    """Early versions have no `tracking_available`, but their state is 0 if tracking is off."""
    return bool(getattr(detection, "tracking_available", detection.tracking_state))


def _get_zed_id(detection: Any) -> Any:
    """Versions with `instance_id` put the class in `label_id`."""
    track_id = getattr(detection, "instance_id", detection.label_id)
    return track_id if _has_zed_tracking(detection) else ""


VISION_ADAPTER = Adapter(
    make_field_getter("detections"),
    id=lambda detection: "" if _is_from_oak(detection) else getattr(detection, "id", ""),
    position=_get_vision_position,
    label=get_vision_label,
    confidence=get_vision_score,
    frame=make_field_getter("header.frame_id"),
    y_up=_is_from_oak_v2,
)
OAK_DETECTIONS_ADAPTER = Adapter(
    make_field_getter("detections"),
    id=lambda detection: detection.tracking_id if detection.is_tracking else "",
    position=lambda detection: discard_origin(detection.position),
    label=get_vision_label,
    confidence=get_vision_score,
    y_up=_has_oak_v2_label,
)
# The score is the detector's threshold, not a confidence.
OAK_TRACKS_ADAPTER = Adapter(
    make_field_getter("detections"),
    id=make_field_getter("tracking_id"),
    position=_get_result_position,
    label=get_vision_label,
    observed=lambda track: track.tracking_status <= _OAK_TRACKED,
    wanted=lambda track: track.tracking_status != _OAK_REMOVED,
    y_up=_has_oak_v2_label,
)
YOLO_ADAPTER = Adapter(
    make_field_getter("detections"),
    make_field_getter("id"),
    position=lambda item: item.bbox3d.center.position if item.bbox3d.frame_id else None,
    label=make_field_getter("class_name"),
    confidence=make_field_getter("score"),
    frame=make_field_getter("bbox3d.frame_id"),
)
ZED_ADAPTER = Adapter(
    make_field_getter("objects"),
    id=_get_zed_id,
    position=make_field_getter("position"),
    label=_get_zed_label,
    confidence=lambda item: item.confidence / _ZED_FULL_CONFIDENCE,
    observed=lambda item: item.tracking_state == _ZED_TRACKED or not _has_zed_tracking(item),
    velocity=lambda item: getattr(item, "velocity", None) if _has_zed_tracking(item) else None,
)
