"""Files written by 0.1.0 open and give the same forecasts."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from traj_predictor.cli.main import main
from traj_predictor.evaluation.replayed import EvaluationRun
from traj_predictor.io.recordings import open_bag, open_recording
from traj_predictor.io.settings import InputSettings
from traj_predictor.models.registry import find_model
from traj_predictor.pipeline import Pipeline

FIXTURES = Path(__file__).with_name("fixtures")
MODELS = {path.stem: path for path in sorted(FIXTURES.glob("models/*.model"))}
BAGS = ["workshop.mcap", "workshop.db3"]


def list_members(path):
    with zipfile.ZipFile(path) as archive:
        return archive.namelist()


NETWORKS = [
    name
    for name, path in MODELS.items()
    if any(member.startswith("weights/network.") for member in list_members(path))
]


def assert_forecast_matches(forecast, fixture_name):
    with np.load(FIXTURES / "forecasts" / f"{fixture_name}.npz") as expected:
        for field in ("paths", "probabilities", "covariances"):
            actual = getattr(forecast, field)
            np.testing.assert_allclose(actual, expected[field], rtol=1e-4, atol=1e-4, err_msg=field)


def run_command(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("name", [name for name in MODELS if "." not in name])
def test_model_file_gives_same_forecast(name, load_with_history):
    assert_forecast_matches(load_with_history(MODELS[name]).forecast(), name)


@pytest.mark.parametrize("name", NETWORKS)
def test_stored_weights_give_same_forecast_in_torch(name, load_with_history, tmp_path):
    """GPU inference and fine-tuning load the weights by their torch attribute names."""
    pytest.importorskip("torch")
    path = tmp_path / "no_graph.model"
    with zipfile.ZipFile(MODELS[name]) as source, zipfile.ZipFile(path, "w") as destination:
        for member in set(source.namelist()) - {"graph.onnx"}:
            destination.writestr(member, source.read(member))
    assert_forecast_matches(load_with_history(path).forecast(), name)


def test_site_file_gives_same_forecast(load_with_history, tmp_path):
    site_file = shutil.copy(FIXTURES / "hall.site", tmp_path)
    forecast = load_with_history(MODELS["hybrid"], site="hall", site_file=site_file).forecast()
    assert_forecast_matches(forecast, "site")
    without_site = load_with_history(MODELS["hybrid"]).forecast()
    assert not np.allclose(forecast.paths, without_site.paths, atol=1e-3)


def test_scene_parser_gives_same_labels(tmp_path):
    pytest.importorskip("skimage")
    photograph, output = FIXTURES / "photograph.png", tmp_path / "labels.png"
    run_command("map", "parse", photograph, "--parser", FIXTURES / "scene.parser", "--out", output)
    with Image.open(output) as actual, Image.open(FIXTURES / "photograph_labels.png") as expected:
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("name", BAGS)
def test_bag_gives_same_tracks_and_classes(name):
    history = json.loads((FIXTURES / "history.json").read_bytes())
    for actual, expected in zip(open_recording(FIXTURES / name), history, strict=True):
        assert actual.stamp == pytest.approx(expected["stamp"])
        np.testing.assert_array_equal(actual.positions, expected["positions"])
        for field in ("ids", "labels", "actions"):
            assert list(getattr(actual, field)) == expected[field]


@pytest.mark.parametrize("name", BAGS)
def test_bag_gives_same_forecast(name):
    pipeline = Pipeline.load(MODELS["hybrid"], modes=3, learn_site=False)
    for observation in open_recording(FIXTURES / name):
        pipeline.take_in(observation)
    assert_forecast_matches(pipeline.forecast(), "bag")


@pytest.mark.parametrize("name", BAGS)
def test_recorded_predictions_give_same_scores(name):
    """The errors are those of 0.1.0, which averaged them by window. `evaluate` averages by step."""
    bag = open_bag(FIXTURES / name, InputSettings())
    published = bag.find_published_forecasts("")
    run = EvaluationRun({"kalman": find_model("kalman")}, published=published)
    (batch,) = run.iter_batches(bag.open_recording(published))
    metrics = batch.results["published"].metrics
    observed = metrics["step_windows"]
    step_counts, window_counts = observed.sum(axis=1), observed.sum(axis=0)

    by_window = {"nll": metrics["step_nll"].sum() / observed.sum()}
    for prefix in ("", "min_"):
        by_window[f"{prefix}ade"] = np.mean(metrics[f"step_{prefix}ade"].sum(axis=1) / step_counts)
        final_errors = metrics[f"step_{prefix}fde"][np.arange(len(observed)), step_counts - 1]
        by_window[f"{prefix}fde"] = final_errors.mean()
    expected = json.loads((FIXTURES / "published_scores.json").read_bytes())
    assert by_window == pytest.approx(expected, rel=1e-4)

    output = json.loads(run_command("evaluate", FIXTURES / name, "--model", "kalman", "--json"))
    reached = window_counts > 0
    for metric in expected:
        step_means = metrics[f"step_{metric}"].sum(axis=0)[reached] / window_counts[reached]
        by_step = step_means[-1] if metric.endswith("fde") else step_means.mean()
        assert output["models"]["published"]["all"][metric] == pytest.approx(by_step), metric
