"""Built-in adapters for tracker message types. Their packages need not be installed."""

import dataclasses
from typing import Any

import numpy as np

from traj_predictor.io.messages import cameras
from traj_predictor.io.messages.adapter import (
    Adapter,
    FieldPath,
    Getter,
    discard_origin,
    make_field_getter,
    to_point,
    wrap_message,
)
from traj_predictor.io.messages.hri import HRI_TYPE
from traj_predictor.io.messages.marker_tracks import MARKER_ARRAY_TYPE, make_marker_adapter
from traj_predictor.io.tf_buffer import Transform, parse_pose

TRACKED_PEOPLE_TYPE = "traj_predictor/msg/TrackedPersonArray"
POSE_ARRAY_TYPE = "geometry_msgs/msg/PoseArray"

_SPENCER_UNSET_VARIANCE = 99_999
_COHAN_HUMAN = _COHAN_TORSO = 1
_DERIVED_OBJECT_LABELS = dict(
    enumerate(
        ["pedestrian", "bicycle", "car", "truck", "motorcycle", "vehicle", "barrier", "sign"], 4
    )
)
_DERIVED_OBJECT_FULL_CERTAINTY = 255
_AUTOWARE_DRIVABLE_LABELS = (10, 11)
_HUNAV_PERSON = 1
_SIMULATED_ROBOT = 2
_AUTOWARE_LABELS = dict(
    enumerate(
        ["", "car", "truck", "bus", "trailer", "motorcycle", "bicycle", "pedestrian", "animal"]
    )
)


def _make_tag_getter(*names: str) -> Getter:
    def get(person: Any) -> str:
        tags = zip(person.tagnames, person.tags, strict=False)
        return next((tag for name, tag in tags if name.lower() in names), "")

    return get


def get_autoware_class(detection: Any) -> tuple[float, str]:
    classes = ((c.probability, _AUTOWARE_LABELS.get(c.label, "")) for c in detection.classification)
    return max(classes, default=(0.0, ""))


def _is_autoware_obstacle(detection: Any) -> bool:
    """False for what a vehicle can drive over or under."""
    best = max(detection.classification, key=lambda item: item.probability, default=None)
    return best is None or best.label not in _AUTOWARE_DRIVABLE_LABELS


def _rotate_body_velocity(pose: Any, twist: Any) -> Any:
    """Rotate a twist in the object's own frame to the frame of `pose`."""
    with np.errstate(invalid="ignore", over="ignore"):
        rotation = Transform(rotation=parse_pose(pose).rotation)
        return rotation.apply(np.array(to_point(twist.linear)))


def _get_autoware_velocity(detection: Any) -> Any:
    kinematics = detection.kinematics
    if not getattr(kinematics, "has_twist", True):
        return None
    return _rotate_body_velocity(
        kinematics.pose_with_covariance.pose, kinematics.twist_with_covariance.twist
    )


def _get_spencer_velocity(track: Any) -> Any:
    is_set = hasattr(track, "twist") and track.twist.covariance[0] <= _SPENCER_UNSET_VARIANCE
    return track.twist.twist.linear if is_set else None


def _make_cohan_getter(path: str) -> Getter:
    """Read `path` from the torso, or from the first segment if there is no torso."""
    get_field = make_field_getter(path)

    def get(agent: Any) -> Any:
        segment = min(agent.segments, key=lambda item: item.type != _COHAN_TORSO, default=None)
        return segment and get_field(segment)

    return get


def _make_derived_object_adapter(pose_path: str, twist_path: str) -> Adapter:
    return Adapter(
        make_field_getter("objects"),
        make_field_getter("id"),
        make_field_getter(f"{pose_path}.position"),
        label=lambda item: (
            _DERIVED_OBJECT_LABELS.get(item.classification, "") if item.object_classified else ""
        ),
        confidence=lambda item: item.classification_certainty / _DERIVED_OBJECT_FULL_CERTAINTY,
        frame=make_field_getter("header.frame_id"),
        velocity=make_field_getter(f"{twist_path}.linear"),
    )


def _make_social_nav_adapter(prefix: str) -> Adapter:
    return Adapter(
        make_field_getter("pedestrians"),
        make_field_getter(f"{prefix}identifier"),
        make_field_getter(f"{prefix}pose"),
        velocity=make_field_getter(f"{prefix}velocity"),
    )


_AUTOWARE_ADAPTER = Adapter(
    make_field_getter("objects"),
    make_field_getter("object_id"),
    make_field_getter("kinematics.pose_with_covariance.pose.position"),
    label=lambda item: get_autoware_class(item)[1],
    confidence=lambda item: get_autoware_class(item)[0],
    wanted=_is_autoware_obstacle,
    velocity=_get_autoware_velocity,
    relative_velocity=lambda _: False,
)
_LEG_ADAPTER = Adapter(
    make_field_getter("people"), make_field_getter("id"), make_field_getter("pose.position")
)

PRIMARY_ADAPTERS = {
    TRACKED_PEOPLE_TYPE: Adapter(
        make_field_getter("people"),
        make_field_getter("id"),
        make_field_getter("position"),
        make_field_getter("label"),
        action=make_field_getter("action"),
    ),
    "vision_msgs/msg/Detection3DArray": cameras.VISION_ADAPTER,
    "yolo_msgs/msg/DetectionArray": cameras.YOLO_ADAPTER,
    "zed_msgs/msg/ObjectsStamped": cameras.ZED_ADAPTER,
    "zed_interfaces/msg/ObjectsStamped": cameras.ZED_ADAPTER,
    "people_msgs/msg/People": Adapter(
        make_field_getter("people"),
        make_field_getter("name"),
        make_field_getter("position"),
        label=_make_tag_getter("label", "class", "role"),
        action=_make_tag_getter("action"),
        velocity=FieldPath("velocity", optional=True),
    ),
    "people_msgs/msg/PositionMeasurementArray": Adapter(
        make_field_getter("people"),
        make_field_getter("object_id"),
        make_field_getter("pos"),
        frame=make_field_getter("header.frame_id"),
    ),
    "autoware_perception_msgs/msg/TrackedObjects": _AUTOWARE_ADAPTER,
    "spencer_tracking_msgs/msg/TrackedPersons": Adapter(
        make_field_getter("tracks"),
        make_field_getter("track_id"),
        make_field_getter("pose.pose.position"),
        observed=make_field_getter("is_matched"),
        velocity=_get_spencer_velocity,
    ),
    # The simulator never sets `is_matched`.
    "pedsim_msgs/msg/TrackedPersons": Adapter(
        make_field_getter("tracks"),
        make_field_getter("track_id"),
        make_field_getter("pose.pose.position"),
        observed=lambda track: not track.is_occluded,
        velocity=_get_spencer_velocity,
    ),
    "pedsim_msgs/msg/AgentStates": Adapter(
        make_field_getter("agent_states"),
        make_field_getter("id"),
        make_field_getter("pose.position"),
        frame=make_field_getter("header.frame_id"),
        wanted=lambda agent: agent.type != _SIMULATED_ROBOT,
        velocity=FieldPath("twist.linear", optional=True),
    ),
    "hunav_msgs/msg/Agents": Adapter(
        make_field_getter("agents"),
        make_field_getter("id"),
        make_field_getter("position.position"),
        label=lambda agent: "person" if agent.type == _HUNAV_PERSON else "",
        wanted=lambda agent: agent.type != _SIMULATED_ROBOT,
        velocity=FieldPath("velocity.linear", optional=True),
    ),
    "nav2_dynamic_msgs/msg/ObstacleArray": Adapter(
        make_field_getter("obstacles"),
        make_field_getter("uuid"),
        make_field_getter("position"),
        velocity=make_field_getter("velocity"),
        # Its Kalman filter runs in the header's frame, even if that frame moves.
        relative_velocity=lambda _: True,
    ),
    "mocap4r2_msgs/msg/RigidBodies": Adapter(
        make_field_getter("rigidbodies"),
        make_field_getter("rigid_body_name"),
        lambda body: discard_origin(body.pose.position),
    ),
    "leg_detector_msgs/msg/PersonArray": _LEG_ADAPTER,
    "leg_tracker/msg/PersonArray": _LEG_ADAPTER,
}
"""Types whose topic is selected automatically in a bag."""

SECONDARY_ADAPTERS = {
    "depthai_ros_msgs/msg/TrackDetection2DArray": cameras.OAK_TRACKS_ADAPTER,
    "depthai_ros_msgs/msg/SpatialDetectionArray": cameras.OAK_DETECTIONS_ADAPTER,
    "autoware_perception_msgs/msg/DetectedObjects": dataclasses.replace(_AUTOWARE_ADAPTER, id=None),
    "bayes_people_tracker/msg/PeopleTracker": Adapter(
        make_field_getter("poses"),
        FieldPath("uuids"),
        make_field_getter("position"),
        velocity=FieldPath("velocities", optional=True),
    ),
    "social_nav_msgs/msg/Pedestrians": _make_social_nav_adapter(""),
    "social_nav_msgs/msg/PedestriansWithCovariance": _make_social_nav_adapter("pedestrian."),
    "derived_object_msgs/msg/ObjectArray": _make_derived_object_adapter("pose", "twist"),
    "derived_object_msgs/msg/ObjectWithCovarianceArray": _make_derived_object_adapter(
        "pose.pose", "twist.twist"
    ),
    "cohan_msgs/msg/TrackedAgents": Adapter(
        make_field_getter("agents"),
        make_field_getter("track_id"),
        _make_cohan_getter("pose.pose.position"),
        label=lambda agent: "person" if agent.type == _COHAN_HUMAN else "",
        velocity=_make_cohan_getter("twist.twist.linear"),
    ),
    # `HriSampler` supplies the frame of each id.
    HRI_TYPE: Adapter(make_field_getter("ids"), make_field_getter("."), lambda _: None),
}
"""Types whose topic is selected automatically if a bag has no primary type."""

GENERIC_ADAPTERS = {
    POSE_ARRAY_TYPE: Adapter(make_field_getter("poses"), position=make_field_getter("position")),
    MARKER_ARRAY_TYPE: make_marker_adapter(""),
    "geometry_msgs/msg/PoseStamped": Adapter(
        wrap_message, position=make_field_getter("pose.position")
    ),
    "geometry_msgs/msg/PoseWithCovarianceStamped": Adapter(
        wrap_message, position=make_field_getter("pose.pose.position")
    ),
    "geometry_msgs/msg/PointStamped": Adapter(wrap_message, position=make_field_getter("point")),
    "geometry_msgs/msg/TransformStamped": Adapter(
        wrap_message, position=make_field_getter("transform.translation")
    ),
    "nav_msgs/msg/Odometry": Adapter(
        wrap_message,
        position=make_field_getter("pose.pose.position"),
        velocity=lambda message: _rotate_body_velocity(message.pose.pose, message.twist.twist),
    ),
}
"""Types that usually contain something other than people, so their topic must be named."""

ADAPTERS = PRIMARY_ADAPTERS | SECONDARY_ADAPTERS | GENERIC_ADAPTERS
