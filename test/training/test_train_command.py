import dataclasses
import json
import re
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from support.commands import run_command, run_expecting_error
from support.walks import forecast_junction_approach, generate_junction_tracks

from traj_predictor.cli.main import main
from traj_predictor.core.observation import Recording
from traj_predictor.core.windows import WindowSettings
from traj_predictor.io.recordings import open_recording, write_recording
from traj_predictor.models.registry import find_model
from traj_predictor.pipeline import Pipeline
from traj_predictor.tracks.replay import cut_windows
from traj_predictor.training.splitting import split_by_time

TURNS = [1, 1, -1, 1, 1, -1, 1, 1, -1, 1] * 5


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    path = tmp_path_factory.mktemp("bags") / "junction.mcap"
    labelled = (
        dataclasses.replace(observation, labels=["nurse"])
        for observation in generate_junction_tracks(TURNS)
    )
    write_recording(Recording.from_observations("junction", labelled), path)
    return path


def test_fine_tuning_learns_a_junction_and_reports_the_comparison(bag, tmp_path):
    pytest.importorskip("torch")
    output = tmp_path / "ward.model"
    site_options = ["--set", "position=true", "--site", "ward"]
    stdout = run_command(
        "train", "hybrid", bag, "--from", "general", *site_options, "--steps", 600, "--out", output
    )
    assert re.search(r"ward.model .* constant-velocity on 10 moving tracks: ADE -", stdout)
    assert re.search(r"ward.model .* general on 10 moving tracks: ADE [+-]", stdout)
    assert list(tmp_path.iterdir()) == [output]
    card = find_model(output).card
    assert card.labels == (*find_model("general").card.labels, "nurse")
    assert (card.site, card.training["data"]) == ("ward", ["junction.mcap"])

    forecast = forecast_junction_approach(Pipeline.load(output))
    left = forecast.probabilities[0] @ (forecast.paths[0, :, -1, 1] > 1)
    assert left == pytest.approx(0.7, abs=0.15)


def test_a_baseline_is_tuned_to_the_noise(tmp_path):
    rng = np.random.default_rng(0)
    noisy = [
        dataclasses.replace(observation, positions=observation.positions + rng.normal(0, 0.15, 2))
        for observation in generate_junction_tracks([0.0] * 20)
    ]
    write_recording(Recording.from_observations("noisy", noisy), tmp_path / "noisy.csv")
    run_command("train", "kalman", tmp_path / "noisy.csv", "--out", tmp_path / "tuned.model")
    assert find_model(tmp_path / "tuned.model").card.settings["position_noise"] > 0.06


def write_junction_table(path, seed=0):
    observations = generate_junction_tracks(TURNS[:6], seed=seed)
    write_recording(Recording.from_observations("junction", observations), path)
    return path


def get_stderr(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stderr


def test_comparison_equals_evaluate_with_site_memory_and_map(tmp_path):
    training, validation = (write_junction_table(tmp_path / f"{i}.csv", i) for i in (0, 1))
    pixels = np.full((40, 40), 255, np.uint8)
    pixels[:, 22:] = 0
    Image.fromarray(pixels).save(tmp_path / "map.png")
    (tmp_path / "map.yaml").write_text(
        "{image: map.png, resolution: 0.5, origin: [-10, -10, 0], negate: 0, "
        "occupied_thresh: 0.65, free_thresh: 0.2}"
    )
    model, options = tmp_path / "mine.model", ("--map", tmp_path / "map.yaml")
    stdout = run_command("train", "kalman", training, "--val", validation, *options, "--out", model)
    models = "--model", model, "--model", "general"
    results = json.loads(run_command("evaluate", validation, *models, *options, "--json"))
    for name in (str(model), "general", results["reference"]):
        expected = "{ade:.3f}/{fde:.3f}".format(**results["models"][name]["moving"])
        assert re.search(f"^{Path(name).name} +{expected}", stdout, re.MULTILINE)


def test_training_data_is_recognized_by_content(tmp_path):
    table, bag = write_junction_table(tmp_path / "run.csv"), tmp_path / "copy.mcap"
    write_recording(open_recording(table), bag)
    model, other = tmp_path / "mine.model", write_junction_table(tmp_path / "other.csv", 1)
    options = "--val", bag, "--out", model
    assert "it is not trained on" in get_stderr("train", "kalman", table, other, *options)
    assert find_model(model).card.training["data"] == ["other.csv"]
    assert "scores are biased" in get_stderr("train", "kalman", table, *options)
    assert f"was trained on {bag}" in get_stderr("evaluate", bag, "--model", model)
    write_junction_table(table, seed=2)
    assert get_stderr("evaluate", table, "--model", model) == ""


def test_card_command_keeps_setting_names_without_directories(tmp_path, monkeypatch):
    arguments = [
        "/data/run=3/a.csv",
        "--set",
        "map=/data/site.yaml",
        "--set=map=/b/c",
        "--out=/d/e",
    ]
    monkeypatch.setattr("sys.argv", ["traj-predictor", *arguments])
    model = tmp_path / "mine.model"
    run_command("train", "kalman", write_junction_table(tmp_path / "a.csv"), "--out", model)
    expected = "traj-predictor a.csv --set map=site.yaml --set=map=c --out=e"
    assert find_model(model).card.training["command"] == expected


def test_invalid_arguments_are_reported_before_training(bag, tmp_path):
    output = ["--out", tmp_path / "x.model"]
    assert "no kind of model" in run_expecting_error("train", "hybird", bag, *output)
    assert "position_noise" in run_expecting_error(
        "train", "kalman", bag, "--set", "positon_noise=1", *output
    )
    assert "does not exist" in run_expecting_error(
        "train", "kalman", bag, "--out", tmp_path / "no" / "x.model"
    )
    assert "lasts the horizon" in run_expecting_error(
        "train", "kalman", bag, "--horizon", 100, *output
    )
    ignore_options = ["--label-profiles", "nurse: predictor=ignore"]
    assert "no tracks to train on" in run_expecting_error(
        "train", "kalman", bag, *ignore_options, *output
    )


def test_time_split_shares_no_position_with_training():
    train, validation = split_by_time(
        cut_windows(generate_junction_tracks(TURNS), WindowSettings())
    )
    assert train.stamps.max() + 4.8 < validation.stamps.min() - 2.8
    assert len(validation) / len(train) == pytest.approx(0.25, abs=0.05)
