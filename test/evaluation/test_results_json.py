import json

import numpy as np
import pytest

from traj_predictor.core.observation import Observation
from traj_predictor.core.pose import Pose
from traj_predictor.evaluation.assessment import Assessment, evaluate_recording
from traj_predictor.evaluation.replayed import EvaluationRun
from traj_predictor.evaluation.results_json import build_results
from traj_predictor.evaluation.statistics import compute_jackknife_interval
from traj_predictor.models.registry import find_model
from traj_predictor.pipeline import PipelineSettings


def generate_lanes(people, frame_count=40, noise=0.05, to_site=None):
    """Straight walks 4 m apart. Only the last person zigzags."""
    rng = np.random.default_rng(0)
    for step in range(frame_count):
        positions = np.column_stack([np.full(people, 0.4 * step), 4.0 * np.arange(people) + 1.7])
        positions += rng.normal(0, noise, positions.shape)
        positions[-1, 1] += 0.3 * np.sin(step)
        labels = ["steady"] * (people - 1) + ["zigzag"]
        yield Observation(
            0.4 * step, list("abcdefghij"[:people]), positions, labels, to_site=to_site
        )


def evaluate_recordings(*recordings, **settings):
    assessment, models = Assessment(), {"model": find_model("kalman")}
    for index, recording in enumerate(recordings):
        run = EvaluationRun(models, PipelineSettings(**settings), tuned_baselines=True)
        assessment.merge(evaluate_recording(run, f"run {index}", recording))
    return json.loads(json.dumps(build_results(assessment), allow_nan=False))


def test_jackknife_interval_has_nominal_coverage():
    rng, covered = np.random.default_rng(0), []
    for _ in range(1000):
        counts = rng.integers(5, 200, 25) * rng.gamma(4, 0.25, 25)
        sums = counts * rng.normal(0.8, 0.2, 25)
        estimates = (sums.sum() - np.append(0, sums)) / (counts.sum() - np.append(0, counts))
        _, low, high = compute_jackknife_interval(estimates)
        covered.append(low < 0.8 < high)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.025)


def test_verdict_requires_minimum_track_count():
    verdict = evaluate_recordings(generate_lanes(4, frame_count=200))["models"]["model"]["verdict"]
    assert (verdict["outcome"], verdict["tracks"], verdict["ade_change"]["low"]) == (
        "unclear",
        4,
        None,
    )


def test_verdict_is_against_best_tuned_baseline():
    results = evaluate_recordings(generate_lanes(5), generate_lanes(5))
    models, reference = results["models"], results["reference"]
    ades = {name: result["moving"]["ade"] for name, result in models.items()}
    assert ades[reference] == min(ades.values()) < ades["model"] < ades["constant-velocity"]
    verdict = models["model"]["verdict"]
    assert (verdict["outcome"], verdict["tracks"], verdict["horizon"]) == ("worse", 10, 4.8)
    assert verdict["ade_change"]["value"] == pytest.approx(ades["model"] / ades[reference] - 1)
    assert models[reference]["verdict"]["outcome"] == "unclear"


def test_static_ghosts_do_not_change_the_verdict():
    with_ghost = [
        Observation(frame.stamp, [*frame.ids, "ghost"], np.vstack([frame.positions, (0, -9)]))
        for frame in generate_lanes(5)
    ]
    expected, actual = (
        evaluate_recordings(recording)["models"]["model"]
        for recording in (generate_lanes(5), with_ghost)
    )
    assert actual["verdict"] == expected["verdict"]
    assert actual["all"]["ade"] < 0.9 * expected["all"]["ade"]


def test_short_tracks_give_a_verdict_at_a_shorter_horizon():
    result = evaluate_recordings(generate_lanes(5, frame_count=6))["models"]["model"]
    assert (result["all"]["unreached_steps"], result["verdict"]["horizon"]) == (7, 2.0)
    assert result["verdict"]["ade"]["value"] == pytest.approx(result["by_horizon"][4]["ade"])


def test_slices_by_motion_speed_and_robot_distance():
    """A person stands for 8 s, walks 8 m away from the robot at 1 m/s, and stands again."""
    recording = [
        Observation(
            0.4 * index,
            ["a"],
            np.array([[0.9 + 0.4 * np.clip(index - 20, 0, 20), 0]]),
            robot=Pose(),
        )
        for index in range(61)
    ]
    slices = evaluate_recordings(recording)["models"]["model"]["slices"]
    motion, speed, distance = (
        {row["name"]: row["windows"] for row in slices[name]}
        for name in ("motion", "speed", "distance")
    )
    assert motion == {"standing": 11 + 18, "starting": 11, "stopping": 12, "walking": 8}
    assert speed == {"0 to 0.4 m/s": 40, "0.4 to 0.8 m/s": 2, "0.8 to 1.2 m/s": 18}
    assert distance == {"0 to 2 m": 23, "2 to 4 m": 5, "4 to 6 m": 5, "6 to 10 m": 27}


def test_slices_partition_windows_and_match_scores():
    result = evaluate_recordings(generate_lanes(1), generate_lanes(5))["models"]["model"]
    slices = {name: {row["name"]: row for row in rows} for name, rows in result["slices"].items()}
    assert {name: row["windows"] for name, row in slices["crowd"].items()} == {
        "1": 39,
        "4 to 7": 195,
    }
    assert [row["windows"] for row in slices["history"].values()] == [6] * 7 + [192]
    assert slices["history"]["0 s"]["ade"] > 2 * slices["history"]["2.8 s"]["ade"]
    assert slices["label"]["zigzag"]["fde"] == pytest.approx(result["by_label"]["zigzag"]["fde"])
    assert result["calibration"]["regions"][-1]["observed"] == pytest.approx(
        result["all"]["coverage"]
    )


def test_error_map_uses_site_frame_and_merges_recordings_of_one_site():
    rotated = [list(generate_lanes(3, noise=0, to_site=Pose(100, 0, np.pi / 2)))] * 2
    assert [location["name"] for location in evaluate_recordings(*rotated)["places"]] == [
        "run 0",
        "run 1",
    ]
    (location,) = evaluate_recordings(*rotated, site="hall")["places"]
    cells = {name: np.array(values) for name, values in location["models"]["model"].items()}
    assert 2 * 3 * 28 <= cells["windows"].sum() <= 2 * 3 * 39
    high_error = (cells["ade"] > 0.2) & (cells["y"] > 4)
    assert set(cells["x"][high_error]) == {90}
