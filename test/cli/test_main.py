import signal
import subprocess
import sys
from importlib.util import find_spec

import pytest
from click.testing import CliRunner
from support.commands import run_expecting_error

from traj_predictor.benchmarks.study import list_study_names
from traj_predictor.cli.main import COMMANDS, main


def test_help_does_not_import_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "traj_predictor.cli", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in result.stdout for name in COMMANDS)
    assert "click" in result.stderr
    assert "numpy" not in result.stderr


@pytest.mark.parametrize(
    "command", [*COMMANDS, *(f"benchmark {name}" for name in list_study_names())]
)
def test_every_command_and_study_has_help(command):
    output = CliRunner().invoke(main, [*command.split(), "--help"], catch_exceptions=False).output
    if "pip install" in output and not find_spec("sklearn"):
        pytest.skip(output)
    assert f"{command} [OPTIONS]" in output


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        ("evalute", "unknown command 'evalute'"),
        ("evaluate", "evaluate --help"),
        ("evaluate missing.csv", "missing.csv"),
        ("evaluate a.csv --model missing.model", "missing.model"),
        ("demo --modes many", "modes must be a whole number"),
        ("demo --config missing.yaml", "missing.yaml: No such file"),
        ("benchmark nothing", "no study 'nothing'"),
    ],
)
def test_usage_error_prints_one_line(arguments, expected_error):
    assert expected_error in run_expecting_error(*arguments.split())


def test_keyboard_interrupt_prints_one_line(monkeypatch):
    monkeypatch.setattr(
        "traj_predictor.cli.commands.models.list_model_names",
        lambda: signal.default_int_handler(2, None),
    )
    assert run_expecting_error("models") == "Error: interrupted"
