from pathlib import Path

import pytest
import yaml
from support.commands import run_command, run_expecting_error

CONFIG = Path(__file__).parents[3] / "config"
SITE_PARAMETERS = """
collision_monitor: {ros__parameters: {cmd_vel_in_topic: cmd_vel_smoothed, source_timeout: 1.0}}
local_costmap:
  local_costmap:
    ros__parameters: {width: 3, height: 12, filters: [zones], zones: {enabled: PLACEHOLDER}}
"""


def get_costmap(parameters):
    return parameters["local_costmap"]["local_costmap"]["ros__parameters"]


def test_output_matches_the_snippets_and_keeps_the_sites_parameters(tmp_path):
    source, output, repeated = (tmp_path / f"{name}.yaml" for name in "abc")
    source.write_text(SITE_PARAMETERS)
    run_command("nav2", source, output, "--velocity-filter", "--costmap")
    actual = yaml.safe_load(output.read_text())

    snippet = yaml.safe_load((CONFIG / "nav2_velocity_filter.yaml").read_text())
    expected = snippet["collision_monitor"]["ros__parameters"] | {"source_timeout": 1.0}
    assert actual["collision_monitor"]["ros__parameters"] == expected
    snippet = get_costmap(yaml.safe_load((CONFIG / "nav2_predictions.yaml").read_text()))
    assert get_costmap(actual) == {
        "width": snippet["width"],
        "height": 12,
        "filters": ["zones", "prediction_filter"],
        "zones": {"enabled": "PLACEHOLDER"},
        "prediction_filter": snippet["prediction_filter"],
    }
    run_command("nav2", output, repeated, "--velocity-filter", "--costmap", "--namespace", "/a/")
    expected = output.read_text().replace("/prediction_filter_info", "/a/prediction_filter_info")
    assert repeated.read_text() == expected


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("amcl: {}", "no collision_monitor.ros__parameters"),
        ("[", "not valid YAML"),
        ("", "must be a mapping"),
        (SITE_PARAMETERS.replace("cmd_vel_smoothed", "muxed"), "velocity_input_topic:=muxed"),
    ],
)
def test_unusable_source_is_rejected(tmp_path, text, expected_error):
    source, output = tmp_path / "source.yaml", tmp_path / "output.yaml"
    source.write_text(text)
    assert expected_error in run_expecting_error("nav2", source, output, "--velocity-filter")
    assert not output.exists()
