import dataclasses
import json

import numpy as np
import pytest
from support.bags import write_messages
from support.commands import run_command, run_expecting_error
from support.messages import STORE, build_message

from traj_predictor.core.forecast import Forecast
from traj_predictor.core.observation import Observation
from traj_predictor.core.pose import Pose
from traj_predictor.io.bags.writing import open_bag_writer
from traj_predictor.io.messages.predictions import PREDICTIONS_TYPE
from traj_predictor.io.messages.wire import Status, serialize_forecast
from traj_predictor.io.recordings import write_recording
from traj_predictor.io.tf_buffer import Transform
from traj_predictor.simulation.workshop import WorkshopSettings, simulate

STAMPS = 100 + np.arange(60) / 5
TIMES = np.arange(1, 13) * 0.4


def compute_positions(times):
    """Return (2, T, 2) positions of two people who pass each other 0.5 m apart."""
    elapsed = np.atleast_1d(times) - 100
    return np.array([[elapsed, 0 * elapsed], [12 - elapsed, 0 * elapsed + 0.5]]).swapaxes(1, 2)


def make_forecast(stamp, lateral_error=0.3, ids=("a", "b")):
    """Return the ground truth shifted by `lateral_error` metres, as a forecast."""
    paths = compute_positions(stamp + TIMES)[:, None] + (0, lateral_error)
    covariances = np.broadcast_to(np.eye(2), (2, 1, 12, 2, 2))
    rest = np.ones((2, 1)), covariances, np.zeros(2, int), ["", ""], np.ones(2)
    return Forecast(stamp, list(ids), TIMES, compute_positions(stamp)[:, 0], paths, *rest)


def write_robot_bag(path, publish, frame="odom", topics=("/predictions",), tf=()):
    """Each forecast is recorded 0.1 s after its tracks."""
    with open_bag_writer(path) as bag:
        bag.write("/tf_static", 99, bag.make_tf_message(99, tf))
        for stamp in STAMPS.tolist():
            observation = Observation(stamp, ["a", "b"], compute_positions(stamp)[:, 0])
            bag.write("/tracked_people", stamp, bag.make_tracks_message(observation, "odom"))
            for topic in topics if (forecast := publish(stamp)) else ():
                sent = serialize_forecast(forecast, frame, Status.OK)
                bag.write_serialized(topic, stamp + 0.1, PREDICTIONS_TYPE, sent)
    return path


def evaluate_models(path, *options):
    return json.loads(run_command("evaluate", path, "--model", "kalman", "--json", *options))[
        "models"
    ]


@pytest.mark.parametrize("ids", [("a", "b"), ("17", "18")])
def test_each_frame_is_scored_against_message_with_same_stamp(tmp_path, ids):
    results = evaluate_models(
        write_robot_bag(tmp_path / "a.mcap", lambda stamp: make_forecast(stamp, ids=ids))
    )
    assert results["published"]["all"]["ade"] == pytest.approx(0.3, abs=1e-5)
    assert results["published"]["all"]["windows"] == results["kalman"]["all"]["windows"] == 58


def test_older_message_is_used_for_one_second_and_later_message_never(tmp_path):
    forecasts = {101.0: make_forecast(101.0, lateral_error=0)}
    published = evaluate_models(write_robot_bag(tmp_path / "a.mcap", forecasts.get))["published"]
    assert (published["all"]["windows"], published["all"]["no_forecast"]) == (6, 52)
    assert published["all"]["ade"] == pytest.approx(0, abs=1e-5)
    assert published["verdict"]["windows"] == 6


def test_forecasts_in_other_frame_are_transformed_or_counted_as_dropped(tmp_path):
    pose = Pose(5, -2, 1)

    def publish(stamp):
        forecast = make_forecast(stamp)
        moved = {name: pose.apply(getattr(forecast, name)) for name in ("positions", "paths")}
        return dataclasses.replace(forecast, **moved)

    tf = [("map", "odom", Transform.from_pose(pose))]
    published = evaluate_models(write_robot_bag(tmp_path / "a.mcap", publish, "map", tf=tf))[
        "published"
    ]
    assert published["all"]["ade"] == pytest.approx(0.3, abs=1e-4)
    bag_without_tf = write_robot_bag(tmp_path / "b.mcap", publish, "map")
    assert "no transform from 'map' (60)" in run_command(
        "evaluate", bag_without_tf, "--model", "kalman"
    )


def test_multiple_topics_require_published_topic_option(tmp_path):
    path = write_robot_bag(tmp_path / "a.mcap", make_forecast, topics=("/one", "/two"))
    assert "--published-topic" in run_expecting_error("evaluate", path, "--model", "kalman")
    assert "published" in evaluate_models(path, "--published-topic", "two")
    assert "published" not in evaluate_models(path, "--no-published")


def test_autoware_paths_are_ranked_and_resampled_without_covariances(tmp_path):
    package = "autoware_perception_msgs/msg/"

    def make_pose(point):
        return {"position": {"x": point[0], "y": point[1]}}

    def make_path(stamp, person, step, count, lateral_error, confidence):
        points = compute_positions(stamp + step * np.arange(count))[person] + (0, lateral_error)
        duration = {"sec": int(step), "nanosec": int(step % 1 * 1e9)}
        return {
            "path": list(map(make_pose, points)),
            "time_step": duration,
            "confidence": confidence,
        }

    messages = []
    for stamp in STAMPS.tolist():
        time = {"sec": int(stamp), "nanosec": round(stamp % 1 * 1e9)}
        header, tracked, predicted = {"stamp": time, "frame_id": "odom"}, [], []
        for person, position in enumerate(compute_positions(stamp)[:, 0]):
            name = {"uuid": np.full(16, person + 1, np.uint8)}
            paths = [
                make_path(stamp, person, 1.0, 3, 0.1, 0.2),
                make_path(stamp, person, 0.5, 21, 0.4, 0.6),
            ]
            tracked.append(
                {
                    "object_id": name,
                    "kinematics": {"pose_with_covariance": {"pose": make_pose(position)}},
                }
            )
            motion = {
                "initial_pose_with_covariance": {"pose": make_pose(position)},
                "predicted_paths": paths,
            }
            predicted.append({"object_id": name, "kinematics": motion})
        for topic, kind, objects in (
            ("/tracks", "Tracked", tracked),
            ("/objects", "Predicted", predicted),
        ):
            messages.append(
                (
                    topic,
                    stamp,
                    build_message(
                        f"{package}{kind}Objects", {"header": header, "objects": objects}
                    ),
                )
            )
    assert f"{package}PredictedObjects" in STORE.types
    results = evaluate_models(write_messages(tmp_path / "autoware.mcap", messages))["published"]
    at_horizon = results["by_horizon"][-1]
    assert (at_horizon["fde"], at_horizon["min_fde"]) == pytest.approx((0.4, 0.1))
    assert (
        results["all"]["nll"],
        results["all"]["coverage"],
        results["calibration"]["regions"],
    ) == (
        None,
        None,
        [],
    )


# `evaluate` forecasts once per step, so above 2.5 Hz its mode filter sees fewer frames.
@pytest.mark.parametrize(("rate", "option"), [(2.5, "--filter-modes"), (5, "--no-filter-modes")])
def test_predict_output_scores_same_as_model(tmp_path, rate, option):
    table, bag = tmp_path / "scene.csv", tmp_path / "forecasts.mcap"
    write_recording(simulate(WorkshopSettings(duration=10, rate=rate, people=3)), table)
    run_command("predict", table, "--out", bag, "--marker-rate", 0.1, option)
    results = json.loads(run_command("evaluate", bag, "--json", option))["models"]
    for name in ("windows", "min_ade", "min_fde", "nll"):
        assert results["published"]["all"][name] == pytest.approx(
            results["general"]["all"][name], abs=1e-3
        )
