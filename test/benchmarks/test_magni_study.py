import json
import shutil

import numpy as np
import pytest
from support.commands import run_command, run_expecting_error

from traj_predictor.benchmarks.splits import list_magni_runs, load_magni_runs_with_maps
from traj_predictor.benchmarks.study import StudySettings


def test_reserved_runs_are_in_no_other_part(data):
    settings = StudySettings(data=str(data))
    parts = [list_magni_runs(settings, p) for p in ("train", "validation", "test", "reserved")]
    assert list(map(len, parts)) == [33, 5, 10, 4]
    assert len({path.name for paths in parts for path in paths}) == 52
    assert all(path.name.startswith("180522_SC1") for path in parts[-1])


def test_runs_lie_in_the_free_space_of_their_maps(data):
    runs = load_magni_runs_with_maps(StudySettings(data=str(data)), "validation")
    assert len(runs) == 5
    for recording in runs:
        positions = np.vstack([observation.positions for observation in recording])
        assert np.mean(recording.occupancy.get_values(positions, 100) == 0) > 0.93


@pytest.mark.parametrize("walls", [True, False])
def test_study_matches_evaluate_command(data, tmp_path, walls):
    source, directory = data / "thor_magni_full", tmp_path / "thor_magni_full"
    shutil.copytree(source / "maps", directory / "maps")
    (directory / "runs").mkdir()
    path = shutil.copy(source / "runs/130522_SC2_R2.csv.gz", directory / "runs")
    study = ("benchmark", "magni", "--model", "general", "--data", tmp_path, "--markdown")
    output = run_command(*study, "--part", "validation", "--walls" if walls else "--no-walls")
    map_options = ["--map", directory / "maps/1305_SC2.yaml"] if walls else []
    models = json.loads(run_command("evaluate", path, *map_options, "--json"))["models"]
    for windows in ("all", "complete"):
        assert "{ade:.3f} / {fde:.3f}".format(**models["general"][windows]) in output
        baseline = "{ade:.3f} / {fde:.3f}".format(**models["constant-velocity"][windows])
        assert walls or baseline in output
    assert "holds no test runs" in run_expecting_error(*study)
