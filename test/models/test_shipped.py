import pytest
from support.graphs import assert_graph_matches_torch
from support.walks import run_straight_track

from traj_predictor.core.windows import WindowSettings
from traj_predictor.evaluation.replayed import compare
from traj_predictor.io.datasets.thor_magni import split
from traj_predictor.io.recordings import open_recording
from traj_predictor.models.registry import find_model, list_shipped_models
from traj_predictor.pipeline import Pipeline, PipelineSettings
from traj_predictor.simulation.workshop import WorkshopSettings, simulate
from traj_predictor.tracks.replay import cut_windows


@pytest.mark.parametrize("name", list_shipped_models())
def test_only_magni_models_are_tied_to_a_site(name):
    assert find_model(name).card.site == ("thor-magni" if name.startswith("magni-") else "")
    assert run_straight_track(Pipeline.load(name), 3).ids == ["a"]


@pytest.mark.parametrize("name", [name for name in list_shipped_models() if find_model(name).graph])
def test_shipped_graph_matches_torch(name):
    pytest.importorskip("torch")
    windows = cut_windows(simulate(WorkshopSettings(duration=8)), WindowSettings())
    # DAG-Net is autoregressive, so in rare samples round-off grows to millimetres.
    assert_graph_matches_torch(find_model(name), windows, 1e-4 if name == "magni-dagnet" else 0)


@pytest.mark.parametrize("name", list_shipped_models())
def test_shipped_models_contain_no_local_paths(name):
    model = find_model(name)
    assert b"site-packages" not in (model.graph or b"")
    assert " /" not in model.card.training["command"]


def test_all_models_together_stay_small():
    assert sum(path.stat().st_size for path in list_shipped_models().values()) < 15e6


def test_shipped_models_beat_constant_velocity_on_a_test_day_run(data):
    names = ("constant-velocity", "general", "magni-navmap", "magni-mod")
    run = open_recording(split(data / "thor_magni_full")["test"][0])
    scores = compare({name: find_model(name) for name in names}, [run], PipelineSettings(modes=1))
    baseline, general, *maps = (scores[name].summary()["ade"] for name in names)
    assert general < 0.85 * baseline
    assert max(maps) < 0.9 * baseline


def test_single_paths_are_calibrated_on_a_validation_run(data):
    names = ("general-observable-class", "general-action-conditioned")
    # These weights were calibrated on unsmoothed tracks, which thor_magni_full does not hold.
    run = open_recording(split(data / "thor_magni")["validation"][0])
    for scores in compare({name: find_model(name) for name in names}, [run]).values():
        assert scores.summary()["coverage"] == pytest.approx(0.9, abs=0.03)
