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

pytest.importorskip("torch")

from traj_predictor.benchmarks.trials import predict_samples
from traj_predictor.core.errors import InputError
from traj_predictor.models.registry import find_model
from traj_predictor.pipeline import Pipeline


def test_annotated_actions_are_used_and_missing_ones_are_derived():
    model = train_on_forks("action-conditioned", 120, use_class=False)
    assert (
        compute_ade(model)
        < MAX_INFORMED_ADE
        < MIN_UNINFORMED_ADE
        < compute_ade(model, actions=None)
    )
    assert set(predict_samples(model, TEST).extras["actions"].ravel()) == {"Leave"}
    without_actions = predict_samples(model, dataclasses.replace(TEST, actions=None))
    assert set(without_actions.extras["actions"].ravel()) == {"motion-derived/Walk"}


def test_fine_tuning_with_a_new_action_preserves_existing_actions():
    start = find_model("general-action-conditioned")
    known = dataclasses.replace(TEST, actions=None, labels=repeat_label("Carrier-Box"))
    fine_tuned = train_on_forks("action-conditioned", 1, start=start, learning_rate=1e-6)
    assert "Stroll" in fine_tuned.card.actions
    before, after = (
        predict_samples(model, known).extras["actions"] for model in (start, fine_tuned)
    )
    np.testing.assert_array_equal(after, before)


def test_segment_classes_predict_the_turn():
    def remove_actions(windows):
        return dataclasses.replace(windows, actions=None, future_actions=None)

    model = train_on_forks(
        "action-conditioned", data=remove_actions(TRAIN), derive="segments", segment_classes=3
    )
    assert model.card.actions == ("segment/0", "segment/1", "segment/2")
    predicted = predict_samples(model, remove_actions(TEST)).extras["actions"][:, 1]
    straight = TEST.labels == "visitor"
    assert set(predicted[straight]).isdisjoint(predicted[~straight])


def test_action_prediction_requires_actions():
    with pytest.raises(InputError, match="no actions to predict"):
        train_on_forks(
            "action-conditioned", data=dataclasses.replace(TRAIN, actions=None), derive="none"
        )


@pytest.mark.parametrize(
    ("label", "speed", "action"),
    [("", 0.0, "Stand"), ("", 1.2, "Walk"), ("Carrier-Box", 1.2, "WalkBox")],
)
def test_shipped_model_derives_actions_from_speed_and_label(label, speed, action):
    pipeline = Pipeline.load("general-action-conditioned")
    for step in range(8):
        forecast = pipeline.update(0.4 * step, ["a"], [[0.4 * step * speed, 0]], [label])
    assert forecast.extras["actions"][0, 0] == f"motion-derived/{action}"


def test_shipped_model_has_the_fourteen_simulated_actions():
    known = find_model("general-action-conditioned").card.actions
    assert sum(not name.startswith("motion-derived/") for name in known) == 14
