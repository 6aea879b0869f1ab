import itertools

import numpy as np
import pytest
import zstandard
from support.bags import execute_sql, strip_definitions, write_messages, write_moving_frame_bag
from support.messages import (
    build_message,
    make_classes_message,
    make_header,
    make_tf_message,
    make_tracks_message,
    make_xyz,
)
from support.recordings import list_detections, make_two_person_recording

from traj_predictor.core.errors import InputError
from traj_predictor.core.observation import Observation, Recording
from traj_predictor.core.pose import IDENTITY, Pose
from traj_predictor.io.recordings import open_bag, open_recording, open_with_map, write_recording
from traj_predictor.io.settings import InputSettings
from traj_predictor.io.tf_buffer import Transform
from traj_predictor.pipeline import Pipeline

RECORDING = make_two_person_recording()
ACME_FIELDS = ("items=walkers,id=number,position=place",)


def write_file(path, recording=RECORDING):
    write_recording(recording, path)
    return path


def compute_forecast_paths(recording):
    pipeline = Pipeline.load("kalman")
    return np.array(
        [pipeline.forecast().paths for observation in recording if pipeline.take_in(observation)]
    )


@pytest.mark.parametrize("name", ["run", "run.mcap", "run.db3", "run.bag"])
def test_each_format_round_trips(tmp_path, name):
    recording = open_recording(write_file(tmp_path / name))
    assert list_detections(recording) == list_detections(recording) == list_detections(RECORDING)
    assert {observation.to_site for observation in recording} == {IDENTITY}
    assert recording.estimated_length == 30
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_zero_stamp_poses_and_empty_frames_round_trip_without_unobserved_rows(tmp_path):
    poses = {"robot": Pose(1, 2, 3), "to_site": Pose(4, 5, -1)}
    first = Observation(0.0, ["a", "b"], np.eye(2), observed=np.array([True, False]), **poses)
    observations = [first, Observation(0.1, [], np.empty((0, 2)))]
    observation, empty = open_recording(
        write_file(tmp_path / "a.mcap", Recording.from_observations("a", observations))
    )
    assert (observation.stamp, observation.ids, empty.ids) == (1e-9, ["a"], [])
    np.testing.assert_allclose([observation.robot, observation.to_site], list(poses.values()))


def test_split_compressed_files_without_metadata_are_read_in_order(tmp_path):
    for number, observation in enumerate(itertools.islice(RECORDING, 12)):
        part = write_file(
            tmp_path / f"run_{number}.db3", Recording.from_observations("", [observation])
        )
        part.with_suffix(".db3.zstd").write_bytes(zstandard.compress(part.read_bytes()))
        part.unlink()
    stamps = [observation.stamp for observation in open_recording(tmp_path)]
    assert stamps == pytest.approx(100 + np.arange(12) / 10)


def test_file_with_compressed_copy_is_read_once(tmp_path):
    uncompressed = write_file(tmp_path / "run_0.mcap")
    uncompressed.with_suffix(".mcap.zstd").write_bytes(
        zstandard.compress(uncompressed.read_bytes())
    )
    assert list_detections(open_recording(tmp_path)) == list_detections(RECORDING)


def test_compressed_messages_are_decompressed(tmp_path):
    path = execute_sql(write_file(tmp_path / "a.db3"), "UPDATE messages SET data = compress(data)")
    assert list_detections(open_recording(path)) == list_detections(RECORDING)


@pytest.mark.parametrize("name", ["a.mcap", "a.db3", "a.bag"])
def test_non_bag_file_with_bag_suffix_is_rejected(tmp_path, name):
    (tmp_path / name).write_text("time,id,x,y")
    with pytest.raises(InputError, match=name):
        open_recording(tmp_path / name)


def test_builtin_types_open_without_definitions(tmp_path):
    values = {
        "header": make_header(1),
        "detections": [{"id": "a", "bbox.center.position": make_xyz(1, 2)}],
    }
    messages = [("/found", 1, build_message("vision_msgs/msg/Detection3DArray", values))]
    path = strip_definitions(write_messages(tmp_path / "vision.db3", messages))
    assert list_detections(open_recording(path)) == [(1, "a", 1, 2, "")]
    native = strip_definitions(write_file(tmp_path / "own.db3"))
    assert list_detections(open_recording(native)) == list_detections(RECORDING)


def test_unknown_type_requires_msg_files(tmp_path, monkeypatch):
    crowd = build_message(
        "acme_msgs/msg/Crowd", {"header": make_header(1), "walkers": [{"place": [1, 2]}]}
    )
    path = strip_definitions(write_messages(tmp_path / "a.db3", [("/crowd", 1, crowd)]))
    settings = {"topic": "crowd", "fields": ACME_FIELDS}
    with pytest.raises(InputError, match=r"--message-paths .* Crowd\.msg"):
        open_recording(path, InputSettings(**settings))

    directory = tmp_path / "share/acme_msgs/msg"
    directory.mkdir(parents=True)
    (directory / "Crowd.msg").write_text("std_msgs/Header header\nWalker[] walkers")
    (directory / "Walker.msg").write_text("int32 number\nfloat32[2] place")
    with_paths = InputSettings(**settings, message_paths=(str(directory.parent),))
    with pytest.raises(InputError, match="do not match"):
        list(open_recording(path, with_paths))
    with (directory / "Walker.msg").open("a") as definition:
        definition.write("\nstring[] kinds\nfloat64 facing")
    assert list_detections(open_recording(path, with_paths)) == [(1, "0", 1, 2, "")]
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path))
    assert list_detections(open_recording(path, InputSettings(**settings))) == [(1, "0", 1, 2, "")]


def test_tf_and_classes_resolve_in_tracker_namespace(tmp_path):
    messages = []
    for robot, x in (("r1", 10), ("r2", 20)):
        messages += [
            (f"/{robot}/tf_static", 1, make_tf_message(0, "odom", "laser", Transform((x, 0, 0)))),
            (f"/{robot}/person_classes", 1, make_classes_message(1, {"id": "a", "label": robot})),
            (f"/{robot}/front/people", 1, make_tracks_message(1, {"a": (1, 0)}, "laser")),
        ]
    path = write_messages(tmp_path / "a.mcap", messages)
    with pytest.raises(InputError, match=r"/r1/front/people.*/r2/front/people.*--topic"):
        open_recording(path)
    selected = InputSettings(topic="/r2/front/people")
    assert list_detections(open_recording(path, selected)) == [(1, "a", 21, 0, "r2")]
    with pytest.raises(InputError, match="no topic /roles"):
        open_recording(path, InputSettings(topic=selected.topic, class_topic="/roles"))


def test_unused_topics_are_not_deserialized(tmp_path, caplog):
    messages = [
        ("/people", 1, make_tracks_message(1, {"a": (1, 0)})),
        ("/x", 1, build_message("acme_msgs/msg/Crowd")),
    ]
    path = write_messages(tmp_path / "a.db3", messages)
    execute_sql(path, "UPDATE messages SET data = x'00' WHERE topic_id = 2")
    assert len(list(open_recording(strip_definitions(path)))) == 1
    assert not caplog.text


def test_missing_tracker_topic_error_lists_topics(data):
    with pytest.raises(InputError, match=r"/scan \(sensor_msgs/msg/LaserScan\)"):
        open_recording(data / "rosbags/demo_stationary_simple_environment.bag")


def test_missing_tf_error_names_frames(tmp_path):
    path = write_messages(
        tmp_path / "a.mcap", [("/people", 1, make_tracks_message(1, {"a": (1, 0)}, "map"))]
    )
    with pytest.raises(InputError, match=r"'map' to 'odom'.*fixed_frame"):
        list(open_recording(path))


def test_map_is_read_from_bag(tmp_path):
    info = {"width": 3, "height": 2, "resolution": 0.5, "origin.position": make_xyz(10, 0)}
    grid = build_message(
        "nav_msgs/msg/OccupancyGrid", {"info": info, "data": [0, 0, 100, -1, 0, 0]}
    )
    path = write_messages(
        tmp_path / "a.mcap", [("/map", 1, grid), ("/people", 1, make_tracks_message(1, {}))]
    )
    assert open_with_map(path)[1].get_values(np.array([[11.2, 0.2], [10.2, 0.7]]), 7).tolist() == [
        100,
        -1,
    ]
    assert open_with_map(write_file(tmp_path / "b.mcap"))[1] is None
    assert open_with_map(write_file(tmp_path / "b.csv"))[1] is None


def test_invalid_map_is_skipped(tmp_path, caplog):
    info = {"width": 2, "height": 1, "resolution": 0.5}
    invalid, valid = (
        ("/map", 1, build_message("nav_msgs/msg/OccupancyGrid", {"info": info, "data": cells}))
        for cells in ([0], [0, 100])
    )
    tracks = ("/people", 1, make_tracks_message(1, {}))
    _, grid = open_with_map(write_messages(tmp_path / "a.mcap", [invalid, valid, tracks]))
    assert grid.values.tolist() == [[0, 100]]
    assert open_with_map(write_messages(tmp_path / "b.mcap", [invalid, tracks]))[1] is None
    assert "no map on /map can be used: a map of 2 x 1 has 1 cells" in caplog.text


def test_real_tracker_bag_is_read_with_default_settings(data):
    recording = open_recording(data / "strands_bag/people_tracker.bag")
    pipeline = Pipeline.load("kalman")
    accepted = filter(None, map(pipeline.take_in, recording))
    ids = [track_id for observation in accepted for track_id in observation.ids]
    assert (len(ids), len(set(ids))) == (379, 5)


@pytest.mark.parametrize("topic", ["/mocap/a/pose, /mocap/b/pose", "/mocap/*/pose", "mocap/*"])
def test_each_single_pose_topic_is_one_track(tmp_path, topic):
    messages = [("/mocap/status/pose", 1, build_message("std_msgs/msg/String"))]
    for name, x in (("a", 1), ("b", 5)):
        values = {"header": make_header(1), "pose.position": make_xyz(x, 2)}
        pose = build_message("geometry_msgs/msg/PoseStamped", values)
        messages.append((f"/mocap/{name}/pose", 1, pose))
    path = write_messages(tmp_path / "a.mcap", messages)
    assert list_detections(open_recording(path, InputSettings(topic=topic))) == [
        (1, "/mocap/a/pose", 1, 2, ""),
        (1, "/mocap/b/pose", 5, 2, ""),
    ]
    with pytest.raises(InputError, match="select poses or markers with --topic"):
        open_recording(path)


def test_marker_namespace_selects_topic_and_must_match(tmp_path):
    marker = {"header": make_header(1), "ns": "people", "id": 3, "pose.position": make_xyz(1, 2)}
    markers = build_message("visualization_msgs/msg/MarkerArray", {"markers": [marker]})
    path = write_messages(tmp_path / "a.mcap", [("/markers", 50, markers)])
    recording = open_recording(path, InputSettings(marker_namespace="people"))
    assert list_detections(recording) == [(1, "3", 1, 2, "")]
    with pytest.raises(InputError, match="no marker with the namespace 'persons'"):
        list(open_recording(path, InputSettings(marker_namespace="persons")))


def test_tracked_objects_take_precedence_over_detected_objects(tmp_path):
    messages = [
        (f"/{name}", 1, build_message(f"autoware_perception_msgs/msg/{name}Objects"))
        for name in ("Detected", "Tracked")
    ]
    assert open_bag(write_messages(tmp_path / "a.mcap", messages)).roles == {"/Tracked": "tracks"}


def test_forecasts_repeat_after_clock_rewind(tmp_path):
    single_pass = [
        Observation(
            observation.stamp,
            observation.ids,
            observation.positions,
            robot=Pose(step / 10, 0, step / 20),
        )
        for step, observation in enumerate(RECORDING)
    ]
    paths = compute_forecast_paths(
        open_recording(write_moving_frame_bag(single_pass * 2, tmp_path / "a.mcap"))
    )
    assert len(paths) == 60
    np.testing.assert_allclose(paths[30:], paths[:30], atol=1e-6)


def test_robot_frame_and_world_frame_forecasts_match_on_navwareset(data, tmp_path):
    world = open_recording(data / "navwareset/13_robot_and_participants.csv.gz")
    assert np.ptp([observation.robot for observation in world], axis=0).min() > 3
    moving = open_recording(write_moving_frame_bag(world, tmp_path / "a.mcap"))
    assert np.abs(compute_forecast_paths(moving) - compute_forecast_paths(world)).max() < 0.01
