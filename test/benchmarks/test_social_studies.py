import re

import numpy as np
import pandas as pd
import pytest
from support.commands import run_command, run_expecting_error

from traj_predictor.core.windows import WindowSettings
from traj_predictor.simulation.junctions import generate_junction_windows
from traj_predictor.simulation.workshop import WorkshopSettings, simulate
from traj_predictor.tracks.replay import cut_windows

pytest.importorskip("torch")


def run_study(name, tmp_path, *options):
    """The study's table rows, keyed by their first cell."""
    text = run_command("benchmark", name, "--steps", 1, "--out", tmp_path, "--markdown", *options)
    rows = [re.split(r"\s*\|\s*", line)[1:-1] for line in text.splitlines() if line[:1] == "|"]
    return {cells[0]: cells[1:] for cells in rows}


def write_plays(path):
    """Ten plays at 5 Hz. Each player moves 1 ft per step for ten steps, then stops."""
    play, player, frame = np.indices((10, 10, 50)).reshape(3, -1)
    rows = {"scene": play, "id": player, "frame": frame, "x": np.minimum(frame, 9), "y": 4 * player}
    table = pd.DataFrame(rows).assign(label=np.where(player < 5, "attack", "defence"))
    table.to_csv(path, index=False)
    return table


def test_cached_run_is_not_retrained(tmp_path):
    options = ("--scenes", 5, "--variants", "linear", "--variants", "explainable")
    first = run_study("social-agents", tmp_path, *options)
    assert 0 < float(first["linear"][1]) < 0.5
    mtimes = {path: path.stat().st_mtime_ns for path in tmp_path.glob("smemo/*.model")}
    assert len(mtimes) == 2
    assert run_study("social-agents", tmp_path, *options) == first
    assert {path: path.stat().st_mtime_ns for path in tmp_path.glob("smemo/*.model")} == mtimes


def test_nba_plays_are_split_by_team_and_scored_in_feet(tmp_path):
    write_plays(tmp_path / "plays.csv")
    rows = run_study("dagnet", tmp_path, "--nba", tmp_path / "plays.csv", "--variants", "dagnet")
    assert rows["constant velocity"][1:] == ["20.500/40.000"] * 3
    assert "dagnet" in rows


def test_invalid_nba_table_is_rejected(tmp_path):
    path = tmp_path / "plays.csv"
    table = write_plays(path)
    for invalid, message in (
        (table.drop(index=560), "see 1 in play 1"),
        (table.drop(columns="label"), "label column"),
        (table.assign(label="home"), "0 plays with the label attack"),
    ):
        invalid.to_csv(path, index=False)
        assert message in run_expecting_error(
            "benchmark", "dagnet", "--nba", path, "--out", tmp_path
        )


def test_chronological_split_does_not_overlap():
    from traj_predictor.benchmarks.studies.dagnet import split_chronologically

    video = cut_windows(simulate(WorkshopSettings(120, 2.5, people=2)), WindowSettings())
    train, validation, test = split_chronologically(video)
    assert train.stamps.max() + 4.8 < validation.stamps.min() - 2.8
    assert validation.stamps.max() + 4.8 < test.stamps.min() - 2.8
    assert test.stamps.min() == pytest.approx(0.8 * 120 + 2.8, abs=0.5)


def test_single_generator_matches_parameter_count(tmp_path):
    rows = run_study("mggan", tmp_path, "--parts", "junctions")
    single, multi = (
        int(rows[name][0].replace(",", "")) for name in ("one generator", "MG-GAN, random")
    )
    assert multi <= single < 1.03 * multi
    assert (tmp_path / "mggan/junctions.png").stat().st_size > 5000


def test_forking_paths_are_grouped_by_history(tmp_path):
    walks = generate_junction_windows(3, 4)
    paths = np.hstack([walks.history, walks.truth])
    scene, step = np.indices(paths.shape[:2]).reshape(2, -1)
    x, y = paths.reshape(-1, 2).T
    table = pd.DataFrame({"scene": scene, "id": "a", "time": 0.4 * step, "x": x, "y": y})
    for part in ("train", "val"):
        (tmp_path / "eth_ucy/eth" / part).mkdir(parents=True)
        table.to_csv(tmp_path / "eth_ucy/eth" / part / "walks.csv", index=False)
    path = tmp_path / "forks.csv"
    options = ("--data", tmp_path, "--forking-paths", path, "--steps", 1, "--out", tmp_path)

    table.to_csv(path, index=False)
    text = run_command("benchmark", "mggan", *options)
    assert "3 histories" in text
    assert "one generator" in text
    table[table["scene"] % 4 == 0].to_csv(path, index=False)
    assert "no two tracks" in run_expecting_error("benchmark", "mggan", *options)


def test_smemo_is_scored_on_published_windows(data, tmp_path):
    rows = run_study("smemo", tmp_path, "--parts", "eth-ucy", "--folds", "eth", "--set", "heads=2")
    assert rows["every window"][0] != rows["two or more people (the paper's)"][0]
    assert "parts must be among" in run_expecting_error("benchmark", "smemo", "--parts", "nba")


def test_single_mode_model_scores_do_not_depend_on_mode_count(data, tmp_path):
    options = ("--model", "constant-velocity", "--out", tmp_path, "--markdown")
    text = run_command("benchmark", "predictors", *options)
    one, five, twenty = re.findall(r"(\d\.\d{3})/\d\.\d{3}", text)
    assert one == five == twenty
    assert float(one) == pytest.approx(1.22, abs=0.05)
