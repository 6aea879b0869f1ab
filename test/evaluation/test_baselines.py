import dataclasses

import numpy as np
import pytest

from traj_predictor.core.grid import Grid
from traj_predictor.core.observation import Observation
from traj_predictor.core.pose import Pose
from traj_predictor.evaluation.replayed import EvaluationRun, compare
from traj_predictor.models.registry import find_model
from traj_predictor.runtime.model_file import Model


def make_circles(noise, turn_rate, to_site=None):
    """Return five people who walk at 1 m/s and turn at `turn_rate` rad/s."""
    rng, stamps = np.random.default_rng(0), np.arange(60) * 0.4
    headings = turn_rate * stamps[:, None] + np.arange(5)
    paths = 0.4 * np.stack([np.cos(headings), np.sin(headings)], axis=2).cumsum(axis=0)
    paths += rng.normal(0, noise, paths.shape)
    return [
        Observation(stamp, list("abcde"), positions, to_site=to_site)
        for stamp, positions in zip(stamps, paths, strict=True)
    ]


def compute_summaries(recording, occupancy=None, **models):
    models = {"pipeline": find_model("constant-velocity"), **models}
    results = compare(models, [recording], occupancy=occupancy, tuned_baselines=True)
    return {name: scores.summary(moving=True) for name, scores in results.items()}


def test_tuned_kalman_matches_best_fixed_filter_and_is_calibrated():
    card = find_model("kalman").card
    filters = {
        f"noise_{noise}": Model(dataclasses.replace(card, settings={"position_noise": noise}))
        for noise in (0.01, 0.03, 0.1, 0.3, 0.9)
    }
    summaries = compute_summaries(make_circles(0.1, 0), **filters)
    best_ade = min(summaries[name]["ade"] for name in filters)
    assert summaries["kalman"]["ade"] == pytest.approx(best_ade, rel=0.01)
    assert summaries["kalman"]["ade"] < summaries["constant-velocity"]["ade"] / 2
    assert summaries["kalman"]["coverage"] == pytest.approx(0.9, abs=0.07)


def test_decay_is_selected_only_for_turning_people():
    turning, straight = (compute_summaries(make_circles(0, rate)) for rate in (0.6, 0))
    assert turning["decaying-line"]["ade"] < 0.8 * turning["kalman"]["ade"]
    assert straight["decaying-line"]["ade"] == pytest.approx(straight["kalman"]["ade"])


def test_baseline_uses_the_map_as_a_pipeline_does():
    values = np.full((80, 80), 100, np.int8)
    values[15:65, 15:65] = 0
    occupancy = Grid(values, 0.2, Pose(2, -8))
    recording = make_circles(0, 0.6, Pose(10, 0, 1))
    mapped, unmapped = (compute_summaries(recording, grid) for grid in (occupancy, None))
    assert mapped["constant-velocity"] == pytest.approx(mapped["pipeline"], rel=1e-5, nan_ok=True)
    assert mapped["decaying-line"]["ade"] < mapped["kalman"]["ade"]
    assert mapped["constant-velocity"]["ade"] < 0.99 * unmapped["constant-velocity"]["ade"]


def test_baselines_see_the_history_that_is_linked_across_ids():
    recording = [
        dataclasses.replace(frame, ids=[f"{name}{index // 10}" for name in frame.ids])
        for index, frame in enumerate(make_circles(0.05, 0))
    ]
    run = EvaluationRun({"model": find_model("kalman")}, tuned_baselines=True)
    (batch,) = run.iter_batches(recording)
    after_link = batch.tracks.take(batch.tracks.visible & (batch.tracks.scenes == 22))
    assert after_link.observed_step_count.tolist() == [8] * 5
    assert batch.windows.observed_step_count[batch.windows.scenes == 22].tolist() == [3] * 5
