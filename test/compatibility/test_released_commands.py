"""The commands, options, output keys and launch arguments of 0.1.0."""

import json
import runpy
import sys
from pathlib import Path
from unittest.mock import MagicMock

import click
import pytest
import yaml
from click.testing import CliRunner

from traj_predictor.cli.main import main

ROOT = Path(__file__).parents[2]
FIXTURES = Path(__file__).with_name("fixtures")
COMMANDS = yaml.safe_load((FIXTURES / "names.yaml").read_bytes())["commands"]
PATHS = """
    config/magni.yaml config/magni.rviz config/nav2_predictions.yaml examples/fleet.launch.py
    examples/plugin examples/sampling_planner.py tools/demo tools/ros_env.sh tools/test
    tools/test_gpu tools/test_python
"""
LAUNCH_MODULES = """
    ament_index_python ament_index_python.packages launch launch.actions launch.events
    launch.events.process launch.launch_description_sources launch_ros.actions
    launch_ros.parameter_descriptions
"""


def run_on_bag(command, *options):
    arguments = [command, str(FIXTURES / "workshop.mcap"), "--model", "kalman", *options]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def list_launch_arguments(path, monkeypatch):
    """Run a launch file against a mock of `launch`, which need not be installed."""
    launch = MagicMock()
    for module in LAUNCH_MODULES.split():
        monkeypatch.setitem(sys.modules, module, launch)
    runpy.run_path(str(ROOT / path))["generate_launch_description"]()
    return {call.args[0] for call in launch.DeclareLaunchArgument.call_args_list}


@pytest.mark.parametrize("name", COMMANDS)
def test_command_keeps_options(name):
    if name.split()[0] in ("benchmark", "classes"):
        pytest.importorskip("torch")
    command = main
    for word in name.split():
        command = command.get_command(click.Context(command), word)
    actual = {option for each in command.params for option in (*each.opts, *each.secondary_opts)}
    assert not set(COMMANDS[name].split()) - actual


def test_evaluate_keeps_json_keys():
    output = json.loads(run_on_bag("evaluate", "--json"))
    model = output["models"]["kalman"]
    for section, keys in [
        (output, "format recordings failed models places"),
        (model, "modes drops all complete by_label by_horizon trained_on"),
        (model["verdict"], "outcome tracks windows ade fde ade_change fde_change"),
        (model["verdict"]["ade"], "value low high"),
        (model["slices"], "label history crowd recording"),
        (model["calibration"], "regions paths"),
    ]:
        assert not set(keys.split()) - set(section)


def test_predict_keeps_csv_header(tmp_path):
    output = tmp_path / "forecasts.csv"
    run_on_bag("predict", "--out", str(output))
    assert output.read_text().startswith("time,id,mode,probability,ahead,x,y")


def test_fields_option_keeps_keys():
    fields = "items=people id=id position=position label=label action=action wanted=id"
    empty_fields = "confidence= heading= observed= frame="
    options = [f"--fields={field}" for field in f"{fields} {empty_fields}".split()]
    actual, expected = (
        json.loads(run_on_bag("evaluate", "--json", *extra))["models"]["kalman"]["all"]
        for extra in ([*options, "--class-fields=action_confidence=action_confidence"], [])
    )
    assert actual == expected


def test_launch_files_keep_arguments(released_names, monkeypatch):
    expected = set(released_names["launch_arguments"].split())
    assert not expected - list_launch_arguments("launch/magni.launch.py", monkeypatch)
    actual = list_launch_arguments("examples/fleet.launch.py", monkeypatch)
    assert {"robots", "site_folder"} <= actual


def test_documented_paths_exist():
    assert not [path for path in PATHS.split() if not (ROOT / path).exists()]
