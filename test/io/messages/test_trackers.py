"""The conventions and edge cases of each built-in tracker adapter."""

import math

import numpy as np
import pytest
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from support.messages import build_message, make_header, make_tf_message, make_xyz

from traj_predictor.core.errors import InputError
from traj_predictor.core.pose import Pose
from traj_predictor.io.bags.definitions import build_typestore
from traj_predictor.io.messages.observations import ObservationBuilder
from traj_predictor.io.messages.trackers import ADAPTERS
from traj_predictor.io.settings import MessageSettings
from traj_predictor.io.tf_buffer import Transform

VISION = "vision_msgs/msg/Detection3DArray"


def build_observation(message_type, field, items, frame="odom", **settings):
    """Convert one message, with base_link at (10, 0) and camera at (0, 20)."""
    builder = ObservationBuilder(MessageSettings(**settings))
    for child, pose in {"base_link": Pose(10, 0), "camera": Pose(0, 20), "optical": Pose()}.items():
        builder.add_transforms(
            make_tf_message(0, "odom", child, Transform.from_pose(pose)), static=True
        )
    builder.add_tracks(
        build_message(message_type, {"header": make_header(5, frame), field: items}), 5
    )
    ready = builder.pop_ready(5)
    return ready[0] if ready else builder.problem


def make_result(label, score, *position):
    pose_fields = {"pose.pose.position": make_xyz(*position)} if position else {}
    return {"hypothesis": {"class_id": label, "score": score}, **pose_fields}


def test_vision_uses_box_centre_best_hypothesis_and_label_names():
    results = [make_result("56", 0.2), make_result("0", 0.7)]
    detection = {"id": "7", "bbox.center.position": make_xyz(1, 2), "results": results}
    observation = build_observation(
        VISION, "detections", [detection], label_names=("0=person,56=chair",)
    )
    assert (observation.ids, observation.labels, observation.positions.tolist()) == (
        ["7"],
        ["person"],
        [[1, 2]],
    )
    assert observation.confidences == pytest.approx([0.7])


def test_oak_pixel_boxes_and_class_ids_are_ignored():
    box = {"center.position": make_xyz(320, 240), "size": make_xyz(80, 200, 0.01)}
    detected = [make_result("person", 0.9, 1, 2, 3), make_result("person", 0.9)]
    observation = build_observation(
        VISION, "detections", [{"id": "15", "bbox": box, "results": [r]} for r in detected]
    )
    assert observation.ids == ["auto-1", ""]
    np.testing.assert_equal(observation.positions, [[1, 2], [math.nan, math.nan]])


def test_vision_position_field_can_be_overridden():
    detection = {"bbox.center.position": make_xyz(4, 5), "results": [make_result("a", 1, 1, 2)]}
    observation = build_observation(
        VISION, "detections", [detection], fields=("position=bbox.center.position",)
    )
    assert observation.positions.tolist() == [[4, 5]]


def test_ros1_vision_has_numeric_classes_and_no_ids():
    store = get_typestore(Stores.ROS2_HUMBLE)
    for name, definition in {
        "BoundingBox3D": "geometry_msgs/Pose center\ngeometry_msgs/Vector3 size",
        "Result": "int64 id\nfloat64 score\ngeometry_msgs/PoseWithCovariance pose",
        "Detection3D": "std_msgs/Header header\nResult[] results\nBoundingBox3D bbox",
        "Detection3DArray": "std_msgs/Header header\nDetection3D[] detections",
    }.items():
        store.register(get_types_from_msg(definition, f"vision_msgs/msg/{name}"))
    builder = ObservationBuilder(MessageSettings())
    detections = [{"results": [{"id": 3, "score": 0.5}]}]
    builder.add_tracks(
        build_message(VISION, {"header": make_header(5), "detections": detections}, store), 5
    )
    (observation,) = builder.pop_ready(5)
    assert (observation.ids, observation.labels) == (["auto-1"], ["3"])


def test_yolo_uses_box_frame_and_2d_detections_are_nan():
    box = {"center.position": make_xyz(1, 2), "frame_id": "base_link"}
    detections = [{"id": "3", "class_name": "person", "bbox3d": box}, {"id": "4"}]
    observation = build_observation(
        "yolo_msgs/msg/DetectionArray", "detections", detections, "camera"
    )
    np.testing.assert_equal(observation.positions, [[11, 2], [math.nan, math.nan]])
    assert observation.labels[0] == "person"


def test_zed_ids_states_and_labels():
    common_fields = {"tracking_available": True, "confidence": 80.0, "position": [1, 2, 0]}
    objects = [
        {"label_id": 4, "label": "Body_4", "tracking_state": 1, **common_fields},
        {
            "label_id": 5,
            "label": "Vehicle",
            "sublabel": "Bus",
            "tracking_state": 2,
            **common_fields,
        },
        {"label_id": 6, "label": "forklift", "sublabel": "3", "tracking_state": 1, **common_fields},
    ]
    observation = build_observation("zed_msgs/msg/ObjectsStamped", "objects", objects, "camera")
    assert (observation.ids, observation.labels) == (["4", "5", "6"], ["person", "Bus", "forklift"])
    assert observation.observed.tolist() == [True, False, True]
    assert (observation.positions[0].tolist(), observation.confidences[0]) == ([1, 22], 0.8)


def test_zed_without_tracking_is_associated():
    observation = build_observation("zed_msgs/msg/ObjectsStamped", "objects", [{"label_id": -1}])
    assert (observation.ids, observation.observed.tolist()) == (["auto-1"], [True])


def test_people_ignores_yaw_in_z_and_reads_tags():
    tags = {"tagnames": ["group", "class", "action"], "tags": ["2", "Carrier-Box", "PickBox"]}
    person = {"name": "ann", "position": make_xyz(1, 2, 3.1), **tags}
    observation = build_observation("people_msgs/msg/People", "people", [person], "base_link")
    assert (observation.ids, observation.labels, observation.actions) == (
        ["ann"],
        ["Carrier-Box"],
        ["PickBox"],
    )
    assert observation.positions.tolist() == [[11, 2]]


def test_position_measurement_uses_object_id_and_item_frame():
    people = [
        {"name": "leg_detector", "object_id": name, "pos": make_xyz(1, 2), "header.frame_id": frame}
        for name, frame in (("p1", "base_link"), ("p2", "camera"))
    ]
    observation = build_observation(
        "people_msgs/msg/PositionMeasurementArray", "people", people, ""
    )
    assert (observation.ids, observation.positions.tolist()) == (["p1", "p2"], [[11, 2], [1, 22]])


def test_autoware_uuid_and_most_probable_class():
    detected = {
        "object_id.uuid": range(16),
        "classification": [{"label": 6, "probability": 0.25}, {"label": 7, "probability": 0.75}],
        "kinematics.pose_with_covariance.pose.position": make_xyz(1, 2),
        "kinematics.twist_with_covariance.twist.linear": make_xyz(9, 0),
    }
    observation = build_observation(
        "autoware_perception_msgs/msg/TrackedObjects", "objects", [detected]
    )
    assert (observation.ids, observation.labels) == ([bytes(range(16)).hex()], ["pedestrian"])
    assert observation.positions.tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("package", "observed"),
    [("spencer_tracking_msgs", [True, False, False]), ("pedsim_msgs", [True, True, False])],
)
def test_unmatched_tracks_are_unobserved_except_in_pedsim(package, observed):
    tracks = [{"track_id": 0, "is_matched": True}, {"track_id": 1}]
    tracks.append({"track_id": 2**63, "is_occluded": True})
    observation = build_observation(f"{package}/msg/TrackedPersons", "tracks", tracks)
    assert (observation.ids, observation.observed.tolist()) == (["0", "1", str(2**63)], observed)


def test_pedsim_robot_is_excluded():
    agents = [{"id": 1, "type": 2}, {"id": 2, "type": 0, "pose.position": make_xyz(1, 2)}]
    observation = build_observation("pedsim_msgs/msg/AgentStates", "agent_states", agents)
    assert (observation.ids, observation.positions.tolist()) == (["2"], [[1, 2]])


def test_hunav_robot_and_goals_are_ignored():
    person = {"id": 2, "type": 1, "position.position": make_xyz(1, 2), "goals": [{"position.x": 9}]}
    observation = build_observation(
        "hunav_msgs/msg/Agents", "agents", [{"id": 1, "type": 2}, person]
    )
    assert (observation.ids, observation.labels, observation.positions.tolist()) == (
        ["2"],
        ["person"],
        [[1, 2]],
    )


def test_nav2_obstacles_use_uuids_and_camera_frame():
    obstacles = [{"uuid.uuid": [1] * 16, "position": make_xyz(1, 2)}, {"position": make_xyz(5, 5)}]
    observation = build_observation(
        "nav2_dynamic_msgs/msg/ObstacleArray", "obstacles", obstacles, "camera"
    )
    assert (observation.ids, observation.positions[0].tolist()) == (["01" * 16, "auto-1"], [1, 22])


def test_mocap_ignored_ids_are_dropped_and_lost_bodies_are_nan():
    positions = {"helmet": (1, 2), "lost": (0, 0), "robot": (3, 3)}
    bodies = [
        {"rigid_body_name": n, "pose.position": make_xyz(*position)}
        for n, position in positions.items()
    ]
    observation = build_observation(
        "mocap4r2_msgs/msg/RigidBodies", "rigidbodies", bodies, ignored_ids=("x,robot",)
    )
    assert observation.ids == ["helmet", "lost"]
    np.testing.assert_equal(observation.positions, [[1, 2], [math.nan, math.nan]])


def test_leg_tracker_accepts_id_zero_and_leading_slash_frame():
    person = {"id": 0, "pose.position": make_xyz(1, 2)}
    observation = build_observation(
        "leg_detector_msgs/msg/PersonArray", "people", [person], "/base_link"
    )
    assert (observation.ids, observation.positions.tolist()) == (["0"], [[11, 2]])


def test_pose_array_gets_generated_ids():
    observation = build_observation(
        "geometry_msgs/msg/PoseArray", "poses", [{"position.x": 1}, {"position.x": 1.1}]
    )
    assert observation.ids == ["auto-1", "auto-2"]


@pytest.mark.parametrize(
    ("track_id", "label", "frame", "expected_y"),
    [("", "15", "optical", -2), ("15", "person", "optical", 2), ("", "15", "odom", 2)],
)
def test_oak_y_is_negated_only_for_v2_in_optical_frame(track_id, label, frame, expected_y):
    detection = {"id": track_id, "bbox.size.z": 0.01, "results": [make_result(label, 1, 1, 2, 3)]}
    observation = build_observation(VISION, "detections", [detection], frame)
    assert observation.positions.tolist() == [[1, expected_y]]


def test_oak_track_states():
    tracks = [
        {"tracking_id": str(n), "tracking_status": n, "results": [make_result("0", 0.3, 1, 2, 3)]}
        for n in range(4)
    ]
    observation = build_observation(
        "depthai_ros_msgs/msg/TrackDetection2DArray", "detections", tracks, "optical"
    )
    assert (observation.ids, observation.observed.tolist()) == (
        ["0", "1", "2"],
        [True, True, False],
    )
    assert observation.positions.tolist() == [[1, -2]] * 3


def test_oak_spatial_detection_without_depth_is_nan():
    result = {"class_id": "person", "score": 0.5}
    detections = [{"results": [result], "position": make_xyz(1, 2, 3)}, {"results": [result]}]
    observation = build_observation(
        "depthai_ros_msgs/msg/SpatialDetectionArray", "detections", detections, "optical"
    )
    assert (observation.ids, observation.labels) == (["auto-1", ""], ["person", "person"])
    np.testing.assert_equal(observation.positions, [[1, 2], [math.nan, math.nan]])


def test_zed_instance_id_takes_precedence_over_label_id():
    fields = "string label; int16 label_id; int16 instance_id; string sublabel; float32 confidence;"
    fields += "float32[3] position; int8 tracking_state"
    message_type = "zed_interfaces/msg/ObjectsStamped"
    store = build_typestore([message_type], overrides={"zed_interfaces/msg/Object": fields})
    objects = [{"instance_id": n, "tracking_state": 1} for n in (7, 8)]
    message = build_message(message_type, {"objects": objects}, store)
    assert ADAPTERS[message_type].read(message)["id"] == ["7", "8"]


POINT, VELOCITY = make_xyz(1, 2), make_xyz(0.5, -1)
PEDESTRIAN = {"identifier": "7", "pose": {"x": 1, "y": 2}, "velocity": {"x": 0.5, "y": -1}}
COVARIANT = {"pose.pose.position": POINT, "twist.twist.linear": VELOCITY}
# Facing +y, so forward is +y and left is -x.
BODY_KINEMATICS = {
    "pose_with_covariance.pose": {"position": POINT, "orientation": {"z": 0.5**0.5, "w": 0.5**0.5}},
    "twist_with_covariance.twist.linear": make_xyz(-1, -0.5),
}
CLASSIFIED = {"id": 7, "object_classified": True, "classification": 4}


@pytest.mark.parametrize(
    ("message_type", "field", "item", "expected_id", "expected_label"),
    [
        ("social_nav_msgs/Pedestrians", "pedestrians", PEDESTRIAN, "7", None),
        (
            "social_nav_msgs/PedestriansWithCovariance",
            "pedestrians",
            {"pedestrian": PEDESTRIAN},
            "7",
            None,
        ),
        (
            "derived_object_msgs/ObjectArray",
            "objects",
            CLASSIFIED | {"pose.position": POINT, "twist.linear": VELOCITY},
            "7",
            "pedestrian",
        ),
        (
            "derived_object_msgs/ObjectWithCovarianceArray",
            "objects",
            CLASSIFIED | COVARIANT,
            "7",
            "pedestrian",
        ),
        (
            "cohan_msgs/TrackedAgents",
            "agents",
            {"track_id": 7, "type": 1, "segments": [{"type": 0}, {"type": 1} | COVARIANT]},
            "7",
            "person",
        ),
        (
            "autoware_perception_msgs/DetectedObjects",
            "objects",
            {"kinematics": BODY_KINEMATICS | {"has_twist": True}},
            "auto-1",
            "",
        ),
        (
            "autoware_perception_msgs/TrackedObjects",
            "objects",
            {"kinematics": BODY_KINEMATICS},
            "auto-1",
            "",
        ),
        (
            "people_msgs/People",
            "people",
            {"name": "7", "position": POINT, "velocity": VELOCITY},
            "7",
            "",
        ),
        ("spencer_tracking_msgs/TrackedPersons", "tracks", COVARIANT, "0", None),
        ("pedsim_msgs/TrackedPersons", "tracks", COVARIANT, "0", None),
        (
            "pedsim_msgs/AgentStates",
            "agent_states",
            {"pose.position": POINT, "twist.linear": VELOCITY},
            "0",
            None,
        ),
        (
            "hunav_msgs/Agents",
            "agents",
            {"position.position": POINT, "velocity.linear": VELOCITY},
            "0",
            "",
        ),
        (
            "nav2_dynamic_msgs/ObstacleArray",
            "obstacles",
            {"position": POINT, "velocity": VELOCITY},
            "auto-1",
            None,
        ),
        (
            "zed_msgs/ObjectsStamped",
            "objects",
            {"position": [1, 2, 0], "velocity": [0.5, -1, 0], "tracking_available": True},
            "0",
            "",
        ),
    ],
)
def test_id_label_position_and_velocity(message_type, field, item, expected_id, expected_label):
    observation = build_observation(message_type.replace("/", "/msg/"), field, [item], "base_link")
    assert (observation.ids, (observation.labels or [None])[0]) == ([expected_id], expected_label)
    assert observation.positions.tolist() == [[11, 2]]
    np.testing.assert_allclose(observation.velocities, [[0.5, -1]])


def test_velocity_flagged_as_unset_is_unknown():
    detection = {"kinematics": BODY_KINEMATICS}
    track = COVARIANT | {"twist.covariance": [1e8] * 36}
    for message_type, field, item in (
        ("autoware_perception_msgs/msg/DetectedObjects", "objects", detection),
        ("spencer_tracking_msgs/msg/TrackedPersons", "tracks", track),
    ):
        assert build_observation(message_type, field, [item]).velocities is None


def test_autoware_drivable_objects_are_excluded():
    objects = [{"classification": [{"label": label, "probability": 1}]} for label in (10, 7, 11)]
    observation = build_observation(
        "autoware_perception_msgs/msg/TrackedObjects", "objects", objects
    )
    assert observation.labels == ["pedestrian"]


def convert_message(message_type, values, *fields):
    builder = ObservationBuilder(MessageSettings(fields=fields))
    builder.add_tracks(build_message(message_type, {"header": make_header(5)} | values), 5, "/hat")
    return next(iter(builder.pop_ready(5)), builder.problem)


def test_bayes_ids_and_velocities_are_parallel_arrays():
    values = {"uuids": ["a", "b"], "poses": [{"position": POINT}, {}], "velocities": [VELOCITY, {}]}
    observation = convert_message("bayes_people_tracker/msg/PeopleTracker", values)
    assert observation.ids == ["a", "b"]
    np.testing.assert_equal(observation.velocities, [[0.5, -1], [math.nan, math.nan]])


def test_field_paths_reach_parallel_arrays_and_shared_values():
    fields = "items=points,position=.,id=numbers,velocity=twists.linear,label=category"
    values = {"points": [POINT] * 2, "twists": [{"linear": VELOCITY}] * 2, "category": "cook"}
    observation = convert_message("acme_msgs/msg/Columns", values | {"numbers": [4, 5]}, fields)
    assert (observation.ids, observation.labels) == (["4", "5"], ["cook", "cook"])
    assert observation.velocities.tolist() == [[0.5, -1]] * 2
    problem = convert_message("acme_msgs/msg/Columns", values | {"numbers": [4]}, fields)
    assert "numbers has 1 entries, expected 2" in problem


@pytest.mark.parametrize(
    ("message_type", "path", "fields"),
    [
        ("geometry_msgs/msg/PoseStamped", "pose.position", ()),
        ("geometry_msgs/msg/PoseWithCovarianceStamped", "pose.pose.position", ()),
        ("geometry_msgs/msg/PointStamped", "point", ()),
        ("geometry_msgs/msg/TransformStamped", "transform.translation", ()),
        ("nav_msgs/msg/Odometry", "pose.pose.position", ()),
        ("geometry_msgs/msg/Vector3Stamped", "vector", ("items=.,position=vector",)),
    ],
)
def test_single_pose_is_named_after_its_topic(message_type, path, fields):
    observation = convert_message(message_type, {path: POINT}, *fields)
    assert (observation.ids, observation.positions.tolist()) == (["/hat"], [[1, 2]])


def convert_markers(markers, namespace=""):
    builder = ObservationBuilder(MessageSettings(marker_namespace=namespace))
    values = {"markers": [{"header": make_header(5), "type": 3} | marker for marker in markers]}
    builder.add_tracks(build_message("visualization_msgs/msg/MarkerArray", values), 5)
    return next(iter(builder.pop_ready(5)), builder.problem)


def test_marker_namespace_selects_added_markers():
    markers = [{"action": 3}, {"ns": "body_1"}, {"ns": "body_2"}, {"ns": "text", "id": 4}]
    markers.append({"ns": "text", "id": 5, "action": 2})
    assert "set marker_namespace to one of 'body_1', 'body_2', 'text'" in convert_markers(markers)
    assert convert_markers(markers, "text").ids == ["4"]
    assert convert_markers(markers, "body_*").ids == ["body_1/0", "body_2/0"]


@pytest.mark.parametrize(
    ("marker_type", "x_values", "expected_x"),
    [
        (3, [], [1]),
        (0, [2, 4], [3]),
        (4, [2, 4], [5]),
        (4, [2, 4, 2], [4]),
        (5, [2, 4], [4]),
        (7, [2, 4], [3, 5]),
    ],
)
def test_marker_position_by_type(marker_type, x_values, expected_x):
    marker = {"type": marker_type, "pose.position": POINT, "points": [{"x": x} for x in x_values]}
    assert convert_markers([marker]).positions.tolist() == [[x, 2] for x in expected_x]


def test_custom_type_is_read_through_field_paths():
    walkers = [{"number": 1, "place": [1, 2], "kinds": ["cook"], "facing": 0.5}, {"number": 2}]
    fields = ("items=walkers, id=number", "position=place", "label=kinds[0]", "heading=facing")
    observation = build_observation(
        "acme_msgs/msg/Crowd", "walkers", walkers, "camera", fields=fields
    )
    assert (observation.ids, observation.labels, observation.headings[0]) == (
        ["1", "2"],
        ["cook", ""],
        0.5,
    )
    assert observation.positions[0].tolist() == [1, 22]


@pytest.mark.parametrize(
    ("fields", "expected_error"),
    [
        ((), "needs field paths"),
        (("items=walkers,position=plaice",), "plaice"),
        (("items=walkers,position=number",), "needs x and y"),
        (("items=header,position=place",), "cannot read the items"),
    ],
)
def test_wrong_field_path_is_reported(fields, expected_error):
    assert expected_error in build_observation(
        "acme_msgs/msg/Crowd", "walkers", [{}], fields=fields
    )


@pytest.mark.parametrize("line", ["position", "positon=a", "id=a..b", "id=__class__"])
def test_malformed_field_path_is_rejected_at_construction(line):
    with pytest.raises(InputError):
        ObservationBuilder(MessageSettings(fields=(line,)))
