import numpy as np
import pytest

from traj_predictor.benchmarks.studies.tracker import VARIANTS, select_recordings
from traj_predictor.benchmarks.studies.tracker_fit import summarize_tracks
from traj_predictor.benchmarks.tracked_runs import MODEL, measure_tracked
from traj_predictor.core.observation import Observation, Recording
from traj_predictor.core.pose import IDENTITY
from traj_predictor.models.registry import find_model
from traj_predictor.simulation.tracker import TrackerOutput


def make_walk(name="walk", frame_count=120):
    """One person who walks past the robot at 1 m/s."""
    observations = (
        Observation(frame / 10, ["a"], np.array([[frame / 10 - 5, 2]]), robot=IDENTITY)
        for frame in range(frame_count)
    )
    return Recording.from_observations(name, observations)


def test_hidden_people_and_jumps_are_measured_against_the_truth():
    truth = make_walk()
    observations = [
        observation if observation.stamp < 3.95 else observation.take([]) for observation in truth
    ]
    tracked = TrackerOutput(
        Recording.from_observations("tracked", observations),
        [list(observation.ids) for observation in observations],
    )
    result = measure_tracked(find_model("kalman"), truth, tracked, VARIANTS["neither"])
    # The frames at 5.6, 6.0, ... 7.6 s are 1.5 to 4 s after the last detection, at 3.9 s.
    assert result.hidden_matches == [False] * 6
    assert np.median(result.jumps) == pytest.approx(0.1)
    assert result.scores[MODEL].summarize_detection()["ghost_fraction"] == 0


def test_selected_recordings_are_evenly_spaced_and_truncated():
    recordings = [make_walk(str(index), 3000) for index in range(4)]
    selected = select_recordings(recordings, 400)
    assert [(recording.name, len(list(recording))) for recording in selected] == [
        ("0", 2000),
        ("2", 2000),
    ]


def test_track_statistics_of_a_zigzag():
    observations = [
        Observation(frame / 10, ["a", "b"], np.array([[frame / 10, 0.01 * (frame % 2)], [9, 9]]))
        for frame in range(41)
    ]
    assert summarize_tracks([Recording.from_observations("zigzag", observations)]) == [
        *("2", "1.0", "0.0", "0.0", "0.0"),
        *("4.0 / 4.0 / 4.0", "50%", "4.0 / 4.0 / 4.0", "50%"),
    ]
