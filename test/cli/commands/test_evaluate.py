import json
import re

import pytest
from support.commands import run_command, run_expecting_error

from traj_predictor.core.observation import Recording
from traj_predictor.io.recordings import open_recording, write_recording
from traj_predictor.simulation.workshop import WorkshopSettings, simulate


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("recordings")
    recording = simulate(WorkshopSettings(duration=15, rate=5, people=4))
    for name in ("scene.csv", "scene.mcap"):
        write_recording(recording, directory / name)
    return directory


def evaluate_metrics(*arguments):
    return json.loads(run_command("evaluate", *arguments, "--json"))["models"]


def test_tables_state_k_and_match_json_metrics(files):
    arguments = files / "scene.csv", "--modes", 3
    output, models = run_command("evaluate", *arguments), evaluate_metrics(*arguments)
    assert list(models) == ["general", "constant-velocity", "kalman", "decaying-line"]
    assert "general, best of 3" in output
    for metrics in models.values():
        for windows in ("moving", "all", "complete"):
            assert "{ade:.3f}/{fde:.3f}".format(**metrics[windows]) in output
    general = models["general"]
    assert "{ade:.3f}/{fde:.3f}".format(**general["by_label"]["Carrier-Box"]) in output
    assert "{min_ade:.3f}/{min_fde:.3f}".format(**general["by_horizon"][-1]) in output
    top_rank, *_ = ranks = general["calibration"]["ranks"]
    assert "{stated:.0%}/{observed:.0%}".format(**top_rank) in output
    assert sum(rank["observed"] * rank["paths"] for rank in ranks) == pytest.approx(
        top_rank["paths"]
    )


def test_truth_option_counts_people_that_the_tracker_missed(files, tmp_path):
    observations = (frame.take([0, 1, 2]) for frame in open_recording(files / "scene.csv"))
    tracks = tmp_path / "tracks.csv"
    write_recording(Recording.from_observations("tracks", observations), tracks)
    arguments = tracks, "--model", "kalman", "--truth", files / "scene.mcap"
    metrics = evaluate_metrics(*arguments)["kalman"]
    assert metrics["detection"]["nearby_no_forecast"] == 0.25
    assert metrics["calibration"]["existence"][-1]["observed"] == 1
    assert re.search(r"kalman +25\.0% +0\.0%", run_command("evaluate", *arguments))


def test_truth_on_another_clock_is_rejected(files, tmp_path):
    truth = tmp_path / "truth.csv"
    truth.write_text("time,id,x,y\n1000,a,1,1\n1001,a,2,1\n")
    arguments = files / "scene.csv", "--model", "kalman", "--truth", truth
    assert "need the same clock" in run_expecting_error("evaluate", *arguments)


def test_bag_and_table_give_equal_metrics(files):
    table, bag = (
        evaluate_metrics(files / name, "--model", "kalman") for name in ("scene.csv", "scene.mcap")
    )
    assert bag["kalman"]["all"] == pytest.approx(table["kalman"]["all"], abs=1e-3)


def test_parameter_file_selects_model(files, tmp_path):
    config = tmp_path / "params.yaml"
    config.write_text("/**: {ros__parameters: {model: kalman}}")
    assert list(evaluate_metrics(files / "scene.csv", "--config", config)) == [
        "kalman",
        "constant-velocity",
        "decaying-line",
    ]


@pytest.mark.parametrize("command", ["evaluate", "predict --out forecasts.csv"])
def test_site_file_is_not_written(files, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    run_command(*command.split(), files / "scene.csv", "--site-file", "hall.site")
    assert {path.name for path in tmp_path.iterdir()} <= {"forecasts.csv"}


def test_label_markup_is_printed_verbatim(tmp_path):
    path = tmp_path / "odd.csv"
    path.write_text("time,id,x,y,label\n" + "".join(f"{t},a,{t},0,[/bold]\n" for t in range(9)))
    assert "[/bold]" in run_command("evaluate", path, "--model", "kalman")


def test_too_short_recording_is_rejected(tmp_path):
    path = tmp_path / "short.csv"
    path.write_text("time,id,x,y\n0,a,1,1\n0.1,a,1,1\n")
    assert "no track lasts 0.4 s" in run_expecting_error("evaluate", path, "--model", "kalman")


def test_values_and_names_are_not_wrapped_at_80_columns(files, monkeypatch):
    wide = run_command("evaluate", files / "scene.csv")
    monkeypatch.setattr("traj_predictor.cli.output._UNBOUNDED_WIDTH", 80)
    narrow = run_command("evaluate", files / "scene.csv")
    assert max(map(len, narrow.splitlines())) <= 80 < max(map(len, wide.splitlines()))
    token_pattern = re.compile(r"[\d.]+/[\d.]+|^constant-velocity|^Carrier-\w+", re.MULTILINE)
    assert token_pattern.findall(narrow) == token_pattern.findall(wide) != []
