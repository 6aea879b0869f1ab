from dataclasses import dataclass

import click
import pytest

from traj_predictor.cli.options import add_settings_options, get_explicit_options
from traj_predictor.core.errors import InputError
from traj_predictor.core.settings import Settings, setting


@dataclass(frozen=True)
class SampleSettings(Settings):
    modes: int = setting(5, "", minimum=1)
    learn_site: bool = setting(True, "")
    ignored_ids: tuple[str, ...] = setting((), "")


@pytest.fixture
def resolve_settings(tmp_path):
    """A function that returns the settings resolved from a parameter file and options."""

    @click.command()
    @add_settings_options(SampleSettings)
    def command(**values):
        return get_explicit_options(values)

    def invoke(text, *options):
        path = tmp_path / "params.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return command.main([*options, "--config", str(path)], standalone_mode=False)

    return invoke


def test_options_override_parameter_file_which_overrides_defaults(resolve_settings):
    text = "/**: {ros__parameters: {modes: 3, learn_site: false, ignored_ids: [7, robot]}}"
    assert resolve_settings(text) == {
        "modes": 3,
        "learn_site": False,
        "ignored_ids": ("7", "robot"),
    }
    options = "--modes", "5", "--learn-site", "--ignored-ids", "8"
    assert resolve_settings(text, *options) == {
        "modes": 5,
        "learn_site": True,
        "ignored_ids": ("8",),
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_only_predictor_sections_of_parameter_file_are_read(resolve_settings, encoding):
    text = """
/**:
  ros__parameters: {modes: 2, use_sim_time: true, marker_rate: 5.0}
robot1:
  predictor_node:
    ros__parameters: {modes: 3, input_timeout: 1.0, ignored_ids: robot}
amcl:
  ros__parameters: {modes: 9, alpha1: 0.2}
"""
    assert resolve_settings(text.encode(encoding)) == {"modes": 3, "ignored_ids": ("robot",)}


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("predictor_node: {ros__parameters: {mods: 3}}", "'mods'; did you mean modes"),
        ("predictr_node: {ros__parameters: {modes: 3}}", "no ros__parameters for predictor_node"),
        ("predictor_node: {ros_parameters: {modes: 3}}", "no ros__parameters"),
        ("/**: {ros__parameters: {modes: 2.5}}", "modes must be a whole number"),
        ("/**: {ros__parameters: {learn_site: maybe}}", "learn_site must be true or false"),
        ("/**: {ros__parameters: {modes: }}", "modes has no value"),
        ("", "no ros__parameters"),
        ("a: [", "not valid YAML"),
    ],
)
def test_invalid_parameter_file_is_rejected(resolve_settings, text, expected_error):
    with pytest.raises(InputError, match=expected_error):
        resolve_settings(text)


FLEET_PARAMETERS = """
/**: {ros__parameters: {learn_site: false}}
/amr1/predictor_node: {ros__parameters: {modes: 3}}
amr2: {"**": {ros__parameters: {modes: 7}}}
"""


@pytest.mark.parametrize(("namespace", "expected_modes"), [("/amr1", 3), ("amr2/", 7)])
def test_config_namespace_selects_one_robot(resolve_settings, namespace, expected_modes):
    actual = resolve_settings(FLEET_PARAMETERS, "--config-namespace", namespace)
    assert actual == {"modes": expected_modes, "learn_site": False}


def test_robots_must_agree_unless_one_is_selected(resolve_settings):
    with pytest.raises(InputError, match=r"different values of modes for .* /amr1, /amr2"):
        resolve_settings(FLEET_PARAMETERS)
    with pytest.raises(InputError, match="no section for the namespace /amr3"):
        resolve_settings(FLEET_PARAMETERS, "--config-namespace", "amr3")
    assert resolve_settings(FLEET_PARAMETERS.replace("7", "3"))["modes"] == 3
