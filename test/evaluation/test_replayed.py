import dataclasses
import tracemalloc

import numpy as np
import pytest

from traj_predictor.core.observation import Observation
from traj_predictor.core.pose import Pose
from traj_predictor.core.windows import WindowSettings
from traj_predictor.evaluation.metrics import compute_min_ade_fde
from traj_predictor.evaluation.replayed import add_baselines, compare, evaluate
from traj_predictor.io.recordings import open_recording
from traj_predictor.models.registry import find_model
from traj_predictor.pipeline import Pipeline, PipelineSettings
from traj_predictor.runtime.model_file import Model
from traj_predictor.simulation.workshop import WorkshopSettings, simulate


def make_constant_velocity_model(**window):
    card = find_model("constant-velocity").card
    return Model(dataclasses.replace(card, window=WindowSettings(**window)))


def generate_observations(frames, **fields):
    for frame in range(frames):
        positions = np.array([[0.4 * frame, 0], [0, 5]])
        yield Observation(0.4 * frame, ["walker", "still"], positions, **fields)


def test_stopping_track_matches_manual_calculation():
    frames = [Observation(t, ["a"], np.array([[x, 0.0]])) for t, x in enumerate([0, 1, 2, 2, 2])]
    scores = evaluate(make_constant_velocity_model(step=1, history=2, horizon=2), [frames])
    # Errors at each frame: (1, 2) with no velocity yet, (0, 1), (1, 2), (0).
    assert scores.summary()["ade"] == pytest.approx(((1 + 0 + 1 + 0) / 4 + (2 + 1 + 2) / 3) / 2)
    assert scores.summary()["fde"] == pytest.approx((2 + 1 + 2) / 3)
    assert scores.summary(complete=True)["ade"] == pytest.approx((0.5 + 1.5) / 2)
    assert [step["share_scored"] for step in scores.by_horizon()] == [4 / 5, 3 / 5]


@pytest.mark.parametrize(("horizon_seconds", "step_count"), [(2, 5), (8, 20)])
@pytest.mark.parametrize("has_truth", [False, True])
def test_horizon_seconds_sets_the_scored_steps(horizon_seconds, step_count, has_truth):
    results = compare(
        {"model": make_constant_velocity_model()},
        [generate_observations(30)],
        PipelineSettings(horizon_seconds=horizon_seconds),
        truths=[generate_observations(30)] if has_truth else None,
        tuned_baselines=True,
    )
    # Only the walker's first forecast has an error, because it has no velocity yet.
    expected_fde = horizon_seconds / (2 * (30 - step_count))
    for name in ("model", "constant-velocity"):
        assert len(results[name].times) == step_count
        assert results[name].summary()["fde"] == pytest.approx(expected_fde)


def test_ignored_labels_are_counted_and_robot_is_excluded():
    frames = generate_observations(30, labels=["person", "chair"], robot=Pose(9, 9, 0))
    scores = evaluate(find_model("kalman"), [frames])
    assert scores.labels == ["chair", "person"]
    assert (scores.summary()["windows"], scores.summary("chair")["no_forecast"]) == (29, 29)


def test_invalid_detection_is_counted_and_others_are_scored():
    frames = [
        dataclasses.replace(o, positions=o.positions * [[1], [np.nan]])
        for o in generate_observations(30)
    ]
    scores = evaluate(find_model("kalman"), [frames])
    assert (scores.summary()["windows"], scores.drops) == (29, {"invalid position": 30})


def test_model_with_other_step_is_scored_at_first_model_times():
    models = {
        "first": make_constant_velocity_model(),
        "coarse": make_constant_velocity_model(step=0.8, horizon=3),
    }
    scores = compare(models, [generate_observations(40)])
    assert scores["coarse"].summary()["windows"] == scores["first"].summary()["windows"]
    assert scores["coarse"].summary(complete=True)["fde"] == pytest.approx(0, abs=1e-6)


def test_baselines_use_first_model_window():
    models = add_baselines({"mine": make_constant_velocity_model(step=0.1)})
    assert [model.card.window.step for model in models.values()] == [0.1] * 3


def test_ade_uses_single_mode_forecast_and_min_ade_uses_k_modes():
    frames = list(simulate(WorkshopSettings(duration=8, rate=2.5)))
    actual = evaluate(find_model("general"), [frames], PipelineSettings(modes=5))
    truth = np.stack([frame.positions for frame in frames[8:]], axis=1)
    for modes, name in ((1, "ade"), (5, "min_ade")):
        pipeline = Pipeline.load("general", modes=modes)
        for frame in frames[:8]:
            pipeline.take_in(frame)
        ade, _ = compute_min_ade_fde(pipeline.forecast().paths, truth)
        assert actual.summary(complete=True)[name] == pytest.approx(ade.mean())


def test_recordings_are_evaluated_independently():
    frames, model = simulate(WorkshopSettings(duration=30, rate=2.5)), find_model("general")
    later = [dataclasses.replace(frame, stamp=frame.stamp + 32) for frame in frames]
    expected = evaluate(model, [frames]) + evaluate(model, [later])
    assert evaluate(model, [frames, later]).summary() == pytest.approx(expected.summary())


def test_peak_memory_is_independent_of_recording_length():
    def measure_peak_memory(frames):
        tracemalloc.start()
        evaluate(find_model("kalman"), [generate_observations(frames)])
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_memory(2400) < 1.3 * measure_peak_memory(600)


def test_constant_velocity_reproduces_thor_magni_reference_metrics(data):
    runs = map(open_recording, sorted(data.glob("thor_magni_full/runs/*_SC1*")))
    # The reference metrics use gap-free windows only, so no gap may be bridged.
    actual = evaluate(make_constant_velocity_model(gap_limit=0.5), runs).summary(complete=True)
    assert actual["windows"] == pytest.approx(45837, rel=0.005)
    assert (actual["ade"], actual["fde"]) == pytest.approx((1.105, 2.529), abs=0.005)
