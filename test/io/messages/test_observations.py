import math
import subprocess
import sys

import numpy as np
import pytest
from support.messages import (
    build_message,
    make_classes_message,
    make_header,
    make_tf_message,
    make_tracks_message,
)

from traj_predictor.core.pose import IDENTITY, Pose
from traj_predictor.io.messages.observations import ObservationBuilder
from traj_predictor.io.settings import MessageSettings
from traj_predictor.io.tf_buffer import Transform
from traj_predictor.pipeline import Pipeline


@pytest.fixture
def builder():
    return ObservationBuilder(MessageSettings())


def add_pose(builder, stamp, pose, parent="odom", child="base_link"):
    builder.add_transforms(make_tf_message(stamp, parent, child, Transform.from_pose(pose)))


def send_tracks(builder, stamp, people, frame="odom", **common_fields):
    builder.add_tracks(make_tracks_message(stamp, people, frame, **common_fields), stamp)
    return builder.pop_ready(stamp)


def test_stationary_person_is_unaffected_by_robot_motion_and_map_jumps(builder):
    pipeline, person = Pipeline.load("constant-velocity"), np.array([4.0, 1.0])
    for step in range(120):
        stamp = 10 + step / 30
        robot = Pose(step / 30, math.sin(step / 20), step / 40)
        add_pose(builder, stamp, robot)
        add_pose(builder, stamp, Pose(1.0 * (step > 100), 0), "map", "odom")
        (observation,) = send_tracks(
            builder, stamp, {"a": robot.invert().apply(person).tolist()}, "base_link"
        )
        pipeline.take_in(observation)
    assert np.abs(pipeline.forecast().paths[0, 0] - person).max() < 1e-6
    assert (observation.to_site, observation.robot) == (
        pytest.approx((1, 0, 0)),
        pytest.approx(robot),
    )


def test_messages_wait_for_late_tf_and_use_their_own_stamps(builder):
    add_pose(builder, 10.0, Pose(0, 0))
    assert send_tracks(builder, 10.02, {"a": (1, 0)}, "base_link") == []
    assert send_tracks(builder, 10.05, {"a": (1, 0)}, "base_link") == []
    add_pose(builder, 10.1, Pose(1, 0))
    assert [
        observation.positions[0, 0] for observation in builder.pop_ready(10.1)
    ] == pytest.approx([1.2, 1.5])
    assert not builder.drops


def test_missing_transform_drops_message(builder):
    assert send_tracks(builder, 10, {"a": (1, 0)}, "laser") == []
    assert not builder.no_transform
    assert builder.pop_ready(11) == []
    assert (builder.no_transform, builder.drops) == (True, {"no transform": 1})
    assert "'laser' to 'odom'" in builder.problem

    add_pose(builder, 12, Pose(), child="laser")
    (observation,) = send_tracks(builder, 12, {"a": (1, 0)}, "laser")
    assert (builder.no_transform, builder.problem) == (False, "")
    assert (observation.to_site, observation.robot) == (None, None)


def test_stale_tf_is_not_extrapolated(builder):
    add_pose(builder, 10, Pose())
    send_tracks(builder, 12, {"a": (1, 0)}, "base_link")
    assert builder.pop_ready(13) == []
    assert "ends 2.000 s before" in builder.problem


def test_slow_localization_does_not_drop_tracks_in_map_frame(builder):
    add_pose(builder, 10, Pose(3, 0), "map", "odom")
    for stamp in (12, 16):
        builder.add_tracks(make_tracks_message(stamp, {"a": (4, 0)}, "map"), stamp)
    assert [observation.positions.tolist() for observation in builder.pop_ready(17)] == [[[1, 0]]]
    assert builder.drops == {"no transform": 1}


def test_site_frame_as_fixed_frame_needs_no_tf():
    (observation,) = send_tracks(
        ObservationBuilder(MessageSettings(fixed_frame="map")), 1, {"a": (1, 0)}, "map"
    )
    assert observation.to_site == IDENTITY


def test_optical_frame_depth_maps_to_forward_axis(builder):
    optical = Transform((0.2, 0, 1.5), (-0.5, 0.5, -0.5, 0.5))
    builder.add_transforms(make_tf_message(0, "base_link", "camera_optical", optical), static=True)
    add_pose(builder, 10, Pose(1, 1, math.pi / 2))
    (observation,) = send_tracks(builder, 10, {"a": (0.5, 0.7, 3.0)}, "camera_optical")
    np.testing.assert_allclose(observation.positions, [[1.5, 4.2]])


def test_zero_stamp_uses_arrival_time_and_latest_transform(builder):
    add_pose(builder, 49.9, Pose(2, 0))
    builder.add_tracks(make_tracks_message(0, {"a": (1, 0)}, "base_link"), 50.0)
    (observation,) = builder.pop_ready(50.0)
    assert (observation.stamp, observation.positions.tolist()) == (50.0, [[3, 0]])


def test_empty_frame_id_requires_tracker_frame(builder):
    send_tracks(builder, 1, {"a": (1, 0)}, "")
    assert builder.pop_ready(2) == []
    assert "tracker_frame" in builder.problem
    assert send_tracks(builder, 3, {}, "")[0].positions.shape == (0, 2)
    assert send_tracks(
        ObservationBuilder(MessageSettings(tracker_frame="odom")), 1, {"a": (1, 0)}, ""
    )


def test_rewind_clears_dynamic_transforms_and_classes_but_keeps_static_transforms(builder):
    builder.add_transforms(
        make_tf_message(0, "base_link", "laser", Transform((1, 0, 0))), static=True
    )
    builder.add_classes(make_classes_message(10, {"id": "a", "label": "cook"}), 10)
    for stamp in (10, 11, 12, 13, 14):
        add_pose(builder, stamp, Pose(100, 0))
        send_tracks(builder, stamp, {"a": (0, 0)}, "laser")
    assert send_tracks(builder, 10.5, {"a": (0, 0)}, "laser") == []
    add_pose(builder, 10.5, Pose(5, 0))
    (observation,) = builder.pop_ready(10.5)
    assert (observation.positions.tolist(), observation.labels) == ([[6, 0]], [""])


def test_outlier_stamp_does_not_block_later_messages(builder):
    for stamp in (10, 1e9, 10.1, 10.2):
        add_pose(builder, stamp, Pose(1, 0))
        assert len(send_tracks(builder, stamp, {"a": (0, 0)}, "base_link")) == 1


def test_queue_is_bounded_under_paused_clock(builder):
    for _ in range(500):
        send_tracks(builder, 10, {"a": (0, 0)}, "laser")
    assert builder.drops == {"backlog": 300}


def test_invalid_messages_are_counted_and_valid_rows_kept(builder):
    builder.add_tracks(object(), 1)
    builder.add_classes(object(), 1)
    builder.add_transforms(
        make_tf_message(1, "odom", "base_link", Transform(rotation=(0, 0, 0, 0)))
    )
    send_tracks(builder, 1, {str(n): (n, 0) for n in range(2001)})
    assert "limit of 2,000" in builder.problem
    (observation,) = send_tracks(builder, 2, {"é" * 129: (0, 0), "é" * 128: (1, 1)})
    assert observation.ids == ["é" * 128]
    assert builder.drops == {
        "unreadable message": 2,
        "unreadable classes": 1,
        "invalid transform": 1,
        "text too long": 1,
    }


def test_detections_sharing_one_id_are_associated_by_position(builder):
    for stamp, x_values in ((1.0, [0, 3]), (1.1, [3.1]), (1.2, [3.2, 0.1])):
        people = [{"id": 0, "pose.position.x": x} for x in x_values]
        values = {"header": make_header(stamp), "people": people}
        builder.add_tracks(build_message("leg_detector_msgs/msg/PersonArray", values), stamp)
    ids = [observation.ids for observation in builder.pop_ready(1.2)]
    assert ids == [["auto-1", "auto-2"], ["auto-2"], ["auto-2", "auto-1"]]


def test_class_message_overrides_tracker_label_and_action_expires(builder):
    people = {"a": (0, 0), "b": (1, 1)}
    assert send_tracks(builder, 1, people, label="person")[0].labels == ["person", "person"]
    classification = {
        "id": "a",
        "label": "Carrier-Box",
        "label_confidence": 0.5,
        "action": "PickBox",
    }
    low_confidence = {"id": "b", "action": "Walk", "action_confidence": 0.1}
    builder.add_classes(make_classes_message(1, classification, low_confidence), 1.5)
    (observation,) = send_tracks(builder, 2, people, label="person")
    assert (observation.labels, observation.actions) == (["Carrier-Box", "person"], ["PickBox", ""])
    assert observation.confidences.tolist() == [0.5, 1]
    for stamp in range(3, 20):
        (observation,) = send_tracks(builder, stamp, people)
    assert (observation.labels, observation.actions) == (["Carrier-Box", ""], None)
    assert send_tracks(builder, 80, people)[0].labels == ["", ""]


def test_unmatched_class_ids_are_reported(builder):
    for stamp in (1, 2, 3):
        builder.add_classes(
            make_classes_message(stamp, {"id": "a"}, {"id": "7", "label": "cook"}), stamp
        )
        send_tracks(builder, stamp, {"a": (0, 0)})
    assert builder.unmatched_class_ids == ["7"]


def test_class_ids_of_brief_tracks_are_not_reported(builder):
    send_tracks(builder, 0.9, {"before": (0, 0)})
    for stamp in range(1, 12):
        builder.add_classes(make_classes_message(stamp, {"id": "before"}, {"id": "during"}), stamp)
        send_tracks(builder, stamp, {"during": (0, 0)} if stamp == 1 else {})
        assert builder.unmatched_class_ids == []


def test_item_with_unknown_frame_does_not_drop_other_items(builder):
    people = [{"object_id": frame, "header.frame_id": frame} for frame in ("laser", "odom")]
    values = {"header": make_header(1), "people": people}
    builder.add_tracks(build_message("people_msgs/msg/PositionMeasurementArray", values), 1)
    assert [observation.ids for observation in builder.pop_ready(2)] == [["odom"]]
    assert (builder.drops, builder.no_transform) == ({"no transform": 1}, False)


def test_equal_ids_on_several_topics_stay_distinct():
    builder = ObservationBuilder(MessageSettings(topic="/front,/rear"))
    for topic in ("/front", "/rear"):
        builder.add_tracks(make_tracks_message(1, {"7": (0, 0)}), 1, topic)
    assert [observation.ids for observation in builder.pop_ready(1)] == [["/front/7"], ["/rear/7"]]


def send_hri_ids(builder, stamp, ids):
    message = build_message("hri_msgs/msg/IdsList", {"ids": ids})
    builder.add_tracks(message, stamp, "/humans/bodies/tracked")


def test_hri_people_are_sampled_from_tf_until_unlisted(builder):
    send_hri_ids(builder, 1, ["a", "b", "unlocated"])
    observations = []
    for stamp in (1.0, 1.1, 1.2, 1.3):
        if stamp == 1.3:
            send_hri_ids(builder, stamp, ["b"])
        for child, y in (("body_a", 1), ("body_b", 2), ("face_a", 9)):
            add_pose(builder, stamp, Pose(stamp, y), child=child)
            observations += builder.pop_ready(stamp)
    assert [(o.stamp, o.ids, o.positions.tolist()) for o in observations] == [
        (1.0, ["a"], [[1.0, 1]]),
        (1.0, ["b"], [[1.0, 2]]),
        (1.1, ["a", "b"], [[1.1, 1], [1.1, 2]]),
        (1.2, ["a", "b"], [[1.2, 1], [1.2, 2]]),
        (1.3, ["b"], [[1.3, 2]]),
    ]
    send_hri_ids(builder, 1.4, [])
    assert [observation.ids for observation in builder.pop_ready(1.4)] == [[]]
    assert not builder.drops


def test_hri_frame_that_stops_does_not_block_others(builder):
    add_pose(builder, 1, Pose(), child="body_a")
    send_hri_ids(builder, 1, ["a", "b"])
    builder.pop_ready(1)
    add_pose(builder, 1.5, Pose(), child="body_b")
    assert [(o.stamp, o.ids) for o in builder.pop_ready(1.5)] == [(1.5, ["b"])]


def test_empty_marker_array_stays_on_tracker_clock(builder):
    for now, markers in ((500, [{"header": make_header(10)}]), (500.5, [])):
        message = build_message("visualization_msgs/msg/MarkerArray", {"markers": markers})
        builder.add_tracks(message, now)
    assert [observation.stamp for observation in builder.pop_ready(501)] == [10, 10.5]


@pytest.mark.parametrize(
    ("message_type", "values", "fields"),
    [
        (
            "vision_msgs/msg/Detection2DArray",
            {"detections": [{"id": "4", "results": [{"hypothesis.class_id": "cook"}]}]},
            (),
        ),
        (
            "acme_msgs/msg/Crowd",
            {"walkers": [{"number": 4, "kinds": ["cook"]}]},
            ("items=walkers,id=number,label=kinds[0]",),
        ),
    ],
)
def test_other_class_message_types_are_read(message_type, values, fields):
    builder = ObservationBuilder(MessageSettings(class_fields=fields))
    builder.add_classes(build_message(message_type, values), 1)
    assert send_tracks(builder, 1, {"4": (0, 0)})[0].labels == ["cook"]


def test_import_does_not_load_file_libraries():
    code = "import sys, traj_predictor.io.messages.observations; print(*sys.modules)"
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"pandas", "rosbags", "scipy"} & set(result.stdout.split())
