import numpy as np
import pytest

from traj_predictor.core.errors import InputError
from traj_predictor.core.observation import Observation
from traj_predictor.core.pose import IDENTITY, Pose
from traj_predictor.evaluation.replayed import compare, evaluate
from traj_predictor.models.registry import find_model
from traj_predictor.simulation.workshop import WorkshopSettings, simulate

MODEL = find_model("constant-velocity")


def compute_positions(stamp):
    """Return a slow straight walker and a fast circling one near the robot, and a distant one."""
    return np.array(
        [[0.1 * stamp - 1, 0.5], [3 * np.cos(stamp / 2), 3 * np.sin(stamp / 2)], [stamp, 20]]
    )


def make_truth(rate=10, duration=20):
    return [
        Observation(stamp, ["a", "b", "c"], compute_positions(stamp), to_site=IDENTITY)
        for stamp in np.arange(duration * rate + 1) / rate
    ]


def make_tracks(rows=(0, 1, 2), ghost=None, to_site=IDENTITY):
    """Return tracker output at 2.5 Hz, with ids that name other people in the truth."""
    observations = []
    for stamp in np.arange(51) * 0.4:
        ids, positions = ["bca"[row] for row in rows], compute_positions(stamp)[list(rows)]
        if ghost:
            ids, positions = [*ids, "ghost"], np.vstack([positions, ghost])
        inverse = to_site.invert()
        robot = Pose(inverse.x, inverse.y, 0)
        observations.append(
            Observation(stamp, ids, inverse.apply(positions), robot=robot, to_site=to_site)
        )
    return observations


def evaluate_tracks(tracks, truth=None):
    return evaluate(MODEL, [tracks], truths=[truth or make_truth()])


def test_perfect_tracker_scores_as_its_own_truth_across_batches(monkeypatch):
    monkeypatch.setattr("traj_predictor.evaluation.replayed._BATCH_FRAME_COUNT", 7)
    recording = list(simulate(WorkshopSettings(duration=12, rate=2.5, people=4)))
    expected, actual = evaluate(MODEL, [recording]), evaluate_tracks(recording, recording)
    for options in ({}, {"complete": True}, {"moving": True}, {"label": "Carrier-Box"}):
        assert actual.summary(**options) == pytest.approx(expected.summary(**options), nan_ok=True)
    assert np.isnan(list(expected.summarize_detection().values())).all()


@pytest.mark.parametrize("to_site", [IDENTITY, Pose(30, -5, 2)])
def test_matching_ignores_ids_rates_and_the_fixed_frame(to_site):
    scores = evaluate_tracks(make_tracks(to_site=to_site))
    assert scores.summary()["ade"] == pytest.approx(
        evaluate(MODEL, [make_tracks()]).summary()["ade"]
    )
    detection = scores.summarize_detection()
    assert (detection["nearby_no_forecast"], detection["ghost_fraction"]) == (0, 0)


def test_missed_person_lowers_ade_but_raises_penalized_ade():
    complete, partial = (evaluate_tracks(make_tracks(rows)) for rows in ([0, 1, 2], [0, 2]))
    assert partial.summary()["ade"] < complete.summary()["ade"]
    assert partial.summary()["no_forecast"] == 50
    detection = partial.summarize_detection()
    assert detection["nearby_no_forecast"] == 0.5
    assert detection["penalized_ade"] == pytest.approx(4 / 2, abs=0.01)
    assert detection["penalized_ade"] > complete.summarize_detection()["penalized_ade"]


def test_missed_distant_person_is_not_nearby():
    assert evaluate_tracks(make_tracks([0, 1])).summarize_detection()["nearby_no_forecast"] == 0


def test_ghost_beside_a_person_is_counted_and_not_scored():
    clean, noisy = (evaluate_tracks(make_tracks(ghost=ghost)) for ghost in (None, (0, -0.5)))
    assert noisy.summary()["ade"] == pytest.approx(clean.summary()["ade"])
    expected, actual = clean.summarize_detection(), noisy.summarize_detection()
    assert actual["ghost_fraction"] == pytest.approx(1 / 4, abs=0.01)
    assert actual["penalized_ade"] == pytest.approx(expected["penalized_ade"] + 4 / 2, abs=0.05)


def test_hidden_person_is_scored_for_models_and_baselines():
    tracks = make_tracks([2])
    tracks[20:22] = [observation.take([]) for observation in tracks[20:22]]
    truth = [observation.take([2]) for observation in make_truth()]
    results = compare({"model": MODEL}, [tracks], truths=[truth], tuned_baselines=True)
    for scores in results.values():
        assert (scores.summary()["windows"], scores.summary()["no_forecast"]) == (50, 0)
        assert scores.summary(complete=True)["ade"] == pytest.approx(0, abs=1e-6)


def test_frames_outside_the_truth_have_no_ghosts():
    scores = evaluate_tracks(make_tracks(), make_truth(duration=10))
    assert (scores.summary()["windows"], scores.summarize_detection()["ghost_fraction"]) == (75, 0)


def test_gap_in_the_truth_is_not_interpolated():
    truth = [observation for observation in make_truth() if not 8 < observation.stamp < 12]
    assert evaluate_tracks(make_tracks(), truth).summary()["windows"] == 3 * (20 + 20)


def test_rewinding_recording_is_rejected():
    tracks = make_tracks()
    tracks += tracks[:5]
    with pytest.raises(InputError, match="expected increasing stamps"):
        evaluate_tracks(tracks)
