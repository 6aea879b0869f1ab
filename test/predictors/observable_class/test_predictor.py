import dataclasses

import numpy as np
import pytest
from support.fork_training import (
    MAX_INFORMED_ADE,
    MIN_UNINFORMED_ADE,
    TEST,
    TRAIN,
    compute_ade,
    repeat_label,
    train_on_forks,
)
from support.forks import TURNS

pytest.importorskip("torch")

from traj_predictor.benchmarks.trials import predict_samples
from traj_predictor.core.pose import Pose
from traj_predictor.models.registry import find_model


@pytest.mark.parametrize("architecture", ["lstm", "transformer", "gan", "vae"])
def test_label_lowers_ade_and_unknown_label_equals_missing_label(architecture):
    model = train_on_forks(
        "observable-class",
        150,
        architecture=architecture,
        samples=1,
        variety=1,
        learning_rate=0.004,
    )
    assert compute_ade(model) < MAX_INFORMED_ADE
    assert (
        MIN_UNINFORMED_ADE
        < compute_ade(model, labels=repeat_label(""))
        == compute_ade(model, labels=repeat_label("astronaut"))
    )


def test_labels_are_ignored_without_use_class():
    model = train_on_forks("observable-class", 5, use_class=False)
    assert compute_ade(model) == compute_ade(model, labels=repeat_label("porter"))


@pytest.mark.parametrize("architecture", ["gan", "vae"])
def test_generative_samples_cover_all_branches(architecture):
    model = train_on_forks("observable-class", 150, architecture=architecture, use_class=False)
    assert compute_ade(model, top=20) < 0.5 * compute_ade(model)


def test_heading_frame_is_equivariant_to_rigid_transforms():
    model, pose = train_on_forks("observable-class", 5), Pose(4e5, 5e6, 2.0)
    transformed = dataclasses.replace(TEST, to_site=pose).to_site_frame()
    expected = pose.apply(predict_samples(model, TEST).paths)
    np.testing.assert_allclose(
        predict_samples(model, transformed).paths, expected, atol=2e-3, rtol=0
    )
    assert model.card.site == ""


def test_position_input_predicts_the_turn_in_utm_coordinates():
    def shift_by_label(windows):
        shift = np.array([[[4e5, 5e6 + 20 * TURNS[label]]] for label in windows.labels])
        return dataclasses.replace(
            windows, history=windows.history + shift, future=windows.future + shift
        )

    model = train_on_forks(
        "observable-class", data=shift_by_label(TRAIN), position=True, use_class=False
    )
    assert compute_ade(model, shift_by_label(TEST)) < MAX_INFORMED_ADE
    assert model.card.site


def test_head_orientation_predicts_the_turn_and_is_optional():
    def compute_headings(windows):
        displacement = windows.future[:, -1] - windows.positions
        return np.arctan2(displacement[:, 1:], displacement[:, :1]).repeat(8, axis=1)

    data = dataclasses.replace(TRAIN, headings=compute_headings(TRAIN))
    model = train_on_forks("observable-class", data=data, head_orientation=True, use_class=False)
    assert compute_ade(model, headings=compute_headings(TEST)) < MAX_INFORMED_ADE
    assert (
        MIN_UNINFORMED_ADE
        < compute_ade(model)
        == compute_ade(model, headings=np.full((len(TEST), 8), np.nan))
    )


def test_fine_tuning_on_few_tracks_changes_forecasts_little():
    start = find_model("general-observable-class")
    fine_tuned = train_on_forks("observable-class", 5, TRAIN.take(slice(3)), start)
    transformed = predict_samples(fine_tuned, TEST).paths - predict_samples(start, TEST).paths
    assert 0 < np.linalg.norm(transformed, axis=3).mean() < 0.1
