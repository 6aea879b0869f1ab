import re
from pathlib import Path

import numpy as np
import pytest
from support.commands import run_command, run_expecting_error
from support.walks import run_straight_track

from traj_predictor.core.errors import ModelError
from traj_predictor.models.registry import ENTRY_POINT_GROUP
from traj_predictor.pipeline import Pipeline

PLUGIN = Path(__file__).parents[2] / "examples" / "plugin"


def install(directory, monkeypatch, group, kind, reference):
    installed = directory / "fan_predictor-0.1.0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: fan-predictor\nVersion: 0.1.0\n")
    (installed / "entry_points.txt").write_text(f"[{group}]\n{kind} = {reference}\n")
    monkeypatch.syspath_prepend(directory)


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        ("gone:Fan", "No module named 'gone'"),
        ("math:Fan", "no attribute"),
        ("math:pi", "not a Pre"),
    ],
)
def test_broken_plugin_is_reported_and_other_models_are_listed(
    reference, cause, tmp_path, monkeypatch
):
    install(tmp_path, monkeypatch, ENTRY_POINT_GROUP, "fan", reference)
    with pytest.raises(ModelError, match=cause):
        Pipeline.load("fan")
    assert "kalman" in run_command("models")


def test_the_example_plugin_is_found_by_its_entry_point(tmp_path, monkeypatch):
    declared = re.search(
        r'entry-points\."(.+)"\]\n(\w+) = "(.+)"', (PLUGIN / "pyproject.toml").read_text()
    )
    install(tmp_path, monkeypatch, *declared.groups())
    monkeypatch.syspath_prepend(PLUGIN)

    forecast = run_straight_track(Pipeline.load("fan"), 3)
    assert forecast.probabilities.tolist() == [[0.6, 0.2, 0.2]]
    np.testing.assert_allclose(forecast.paths[0, 0, -1], (1.2 * 7.8, 0), atol=1e-6)
    assert "fan" in run_command("models")
    assert "no trainer" in run_expecting_error(
        "train", "fan", "any.csv", "--out", tmp_path / "fan.model"
    )
