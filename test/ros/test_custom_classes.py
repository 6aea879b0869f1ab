"""End to end: train on a bag with custom labels and actions, then run the model in the node."""

import dataclasses
import itertools

import numpy as np
import pytest

pytest.importorskip("traj_predictor.msg")
pytest.importorskip("torch")

from support.commands import run_command
from support.forks import TURNS, make_fork_windows, make_recording
from support.live import PredictorClient

from traj_predictor.core.planar import to_complex
from traj_predictor.io.messages.predictions import forecast_of
from traj_predictor.io.recordings import write_recording
from traj_predictor.ros.messages import make_tracked_person_array

KINDS = {
    "observable-class": [],
    "action-conditioned": ["use_class=false"],
    "cluster-conditioned": ["clusters=3"],
}


@pytest.mark.parametrize("kind", KINDS)
def test_model_trained_on_bag_runs_in_node(kind, harness, tmp_path):
    bag, model = tmp_path / "shift.mcap", tmp_path / "own.model"
    write_recording(make_recording(make_fork_windows(60)), bag)
    options = [f"--set={text}" for text in (*KINDS[kind], "augment=false", "batch_size=48")]
    run_command("train", kind, bag, "--val", bag, "--steps", 200, *options, "--out", model)

    node, people = (
        PredictorClient(harness, model=str(model)).connect(),
        make_fork_windows(9, seed=1),
    )
    start = node.now
    for step, observation in enumerate(itertools.islice(make_recording(people), 8)):
        observation = dataclasses.replace(observation, stamp=start + 0.4 * step)
        response = node.send_tracks(make_tracked_person_array(observation, "odom"))
    forecast = forecast_of(response)
    assert forecast.ids == people.ids.tolist()
    # Some training windows end before the turn, so its direction is learnable but its timing is
    # not.
    forward = to_complex(people.positions - people.history[:, 0])
    turns = np.angle(to_complex(forecast.paths[:, 0, -1] - people.positions) / forward)
    np.testing.assert_allclose(turns, [TURNS[label] for label in people.labels], atol=0.45)
    for person in response.predictions:
        assert list(person.actions) == (["Leave"] * 12 if kind == "action-conditioned" else [])
        assert sorted(person.clusters) == ([0, 1, 2] if kind == "cluster-conditioned" else [])
