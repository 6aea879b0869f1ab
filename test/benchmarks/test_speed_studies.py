"""The speed studies measure the workloads that they report. No test asserts a duration."""

import pytest
from support.commands import run_command, run_expecting_error

from traj_predictor.benchmarks.studies import replay
from traj_predictor.benchmarks.timing import SpeedSettings
from traj_predictor.core.errors import SetupError
from traj_predictor.models.registry import list_shipped_models
from traj_predictor.pipeline import Pipeline


def run_study(*arguments):
    lines = run_command("benchmark", *arguments, "--model", "kalman", "--markdown").splitlines()
    return [line.strip("| ").split(" | ") for line in lines if line.startswith("|")][2:]


@pytest.mark.parametrize("source", ["simulation", "data"])
def test_latency_times_full_crowd_without_torch(source, request, monkeypatch):
    def raise_setup_error():
        raise SetupError("no torch")

    def record_size(*arguments, update=Pipeline.update, **keywords):
        forecast = update(*arguments, **keywords)
        sizes.append(len(forecast))
        return forecast

    sizes = []
    directory = request.getfixturevalue("data") if source == "data" else ""
    monkeypatch.setenv("TRAJ_PREDICTOR_DATA", str(directory))
    monkeypatch.setattr(
        "traj_predictor.benchmarks.studies.latency.measure_unit_seconds", raise_setup_error
    )
    monkeypatch.setattr(Pipeline, "update", record_size)
    model, device, people, calls, _, units, *_ = run_study(
        "latency", "--people", 120, "--calls", 12
    )[0]
    assert (model, device, people, calls, units) == ("kalman", "cpu", "120", "12", "-")
    # A new id continues its person's track, so churn adds no forecasts.
    assert set(sizes) == {120}


def test_latency_stops_at_time_budget(monkeypatch):
    monkeypatch.setattr(
        "traj_predictor.benchmarks.studies.latency.measure_unit_seconds", lambda: 1.0
    )
    assert run_study("latency", "--people", 1, "--seconds", 0)[0][3] == "3"


def test_latency_includes_walls(monkeypatch):
    def record_size(walls, positions, paths):
        sizes.append(len(paths))
        return paths

    sizes = []
    monkeypatch.setattr(
        "traj_predictor.benchmarks.studies.latency.measure_unit_seconds", lambda: 1.0
    )
    monkeypatch.setattr("traj_predictor.site.walls.Walls.clip_paths", record_size)
    run_study("latency", "--people", 4, "--seconds", 0, "--walls")
    assert min(sizes) == 4


def test_all_expands_to_shipped_models():
    names = SpeedSettings(model=("kalman", "all", "general")).list_models()
    assert names == ["kalman", *sorted(list_shipped_models())]


def test_latency_rejects_crowd_above_limit():
    assert "2000" in run_expecting_error("benchmark", "latency", "--people", 2001)


def test_soak_keeps_live_track_count_bounded():
    *_, (minute, created, live, *_) = run_study(
        "soak", "--minutes", 2, "--people", 10, "--rate", 10
    )
    assert minute == "2"
    assert 10 <= int(live) < 16 < 40 < int(created)


def test_replay_evaluates_one_bag_per_crowd_size(monkeypatch):
    def record_size(models, recordings, compare=replay.compare, **options):
        sizes.extend({len(set(observation.ids)) for observation in recordings[0]})
        return compare(models, recordings, **options)

    sizes = []
    monkeypatch.setattr(replay, "compare", record_size)
    monkeypatch.setattr(replay, "_WORKSHOP_PEOPLE", 3)
    ((model, *real_time_factors),) = run_study(
        "replay", "--duration", 10, "--people", 2, "--people", 7
    )
    assert (model, len(real_time_factors), sizes) == ("kalman", 2, [2, 7])


def test_training_speed_reports_steps_only_for_networks():
    pytest.importorskip("torch")
    kinds = ["--kind", "kalman", "--kind", "hybrid"]
    output = run_command(
        "benchmark", "training-speed", *kinds, "--duration", 20, "--steps", 1, "--markdown"
    )
    fitted, trained = (line.count(" - |") for line in output.splitlines() if line[2:8] in kinds)
    assert (fitted, trained) == (2, 0)
