"""Handling of input directories and output paths, common to all commands."""

import pytest
from support.commands import run_command, run_expecting_error
from support.recordings import make_two_person_recording

from traj_predictor.io.recordings import write_recording
from traj_predictor.models.registry import find_model


@pytest.fixture
def bags(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bags").mkdir()
    for start, name in enumerate(["a.mcap", "b.mcap", "monday"]):
        write_recording(make_two_person_recording(100, start=100 * start), tmp_path / "bags" / name)
    return tmp_path / "bags"


@pytest.mark.parametrize("command", ["train kalman", "map fit"])
def test_missing_output_name_does_not_overwrite_recording(bags, command):
    before = (bags / "a.mcap").read_bytes()
    assert "expected the suffix .model" in run_expecting_error(
        *command.split(), "--out", *sorted(bags.iterdir())
    )
    assert (bags / "a.mcap").read_bytes() == before


@pytest.mark.parametrize("name", ["forecasts.json", "forecasts.MCAP", "forecasts"])
def test_unsupported_output_suffix_is_rejected(bags, name):
    assert ".csv, .csv.gz, .mcap" in run_expecting_error("predict", "bags/a.mcap", "--out", name)


@pytest.mark.parametrize(
    "command", ["predict bags --model kalman --out a.csv", "convert bags a.csv", "inspect bags"]
)
def test_multiple_recordings_are_joined_only_with_format_bag(bags, command):
    assert "contains 3 recordings; specify one, such as bags/a.mcap" in run_expecting_error(
        *command.split()
    )
    assert run_command(*command.split(), "--format", "bag")


def test_training_excludes_validation_recordings_from_directory(bags):
    run_command("train", "kalman", "bags", "--val", "bags/b.mcap", "--out", "mine.model")
    training = find_model("mine.model").card.training
    assert (training["data"], training["validation"]) == (["a.mcap", "monday"], ["b.mcap"])


def test_unreadable_bag_error_uses_path_as_given(bags):
    (bags / "c.mcap").write_bytes(b"not a bag at all")
    (bags / "d.mcap").write_bytes(b"not a bag at all")
    line = run_expecting_error("evaluate", "bags/c.mcap", "bags/d.mcap", "--model", "kalman")
    assert "first error: cannot read bags/c.mcap: it starts with b'not a " in line
