"""The package as pip installs it: in an empty venv, outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from traj_predictor.models.registry import list_shipped_models

ROOT = Path(__file__).parents[1]
ENVIRONMENT = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "VIRTUAL_ENV")}
TRACKS_CSV = "time,id,x,y\n" + "".join(f"{step * 0.4:.1f},a,{step * 0.5},0\n" for step in range(10))

pytestmark = pytest.mark.installs


def run_command(*command, directory=None, check=True):
    result = subprocess.run(command, cwd=directory, env=ENVIRONMENT, capture_output=True, text=True)
    assert not (check and result.returncode), result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository with a copy of the working tree."""
    copy = tmp_path_factory.mktemp("repository")
    ignored = shutil.ignore_patterns(".*", "build", "install", "log", "results", "*.egg-info")
    shutil.copytree(ROOT, copy, symlinks=True, ignore=ignored, dirs_exist_ok=True)
    shutil.copy(ROOT / ".gitignore", copy)
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=copy"]):
        run_command(*git, *arguments)
    return copy


@pytest.fixture(scope="module")
def bin_directory(tmp_path_factory):
    venv = tmp_path_factory.mktemp("venv")
    run_command(sys.executable, "-m", "venv", venv)
    return venv / "bin"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_predicts_without_ros_or_torch(
    source, repository, bin_directory, tmp_path
):
    requirement = f"git+{repository.as_uri()}"
    if source == "wheel":
        run_command(
            sys.executable, "-m", "build", "--outdir", tmp_path, repository, directory=tmp_path
        )
        (requirement,) = tmp_path.glob("*.whl")
    run_command(bin_directory / "pip", "uninstall", "--yes", "traj_predictor")
    run_command(bin_directory / "pip", "install", "--no-compile", requirement)
    installed = run_command(bin_directory / "pip", "list", "--format=freeze")
    assert not any(name in installed for name in ("torch", "rclpy", "scikit-learn"))

    def run_cli(*arguments, check=True):
        return run_command(
            bin_directory / "traj-predictor", *arguments, directory=tmp_path, check=check
        )

    (tmp_path / "walk.csv").write_text(TRACKS_CSV)
    run_cli("convert", "walk.csv", "walk.mcap")
    assert "Wrote 10 forecasts" in run_cli("predict", "walk.mcap", "--out", "forecasts.csv")
    assert {"general", *list_shipped_models()} <= set(run_cli("models").split())
    if source == "wheel":
        assert "Wrote the report" in run_cli("evaluate", "walk.mcap", "--report", "report.html")
        error_output = run_cli("train", "hybrid", "walk.csv", "--out", "my.model", check=False)
        assert 'pip install ".[train]"' in error_output
