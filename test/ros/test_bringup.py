from pathlib import Path

import pytest
import yaml

from traj_predictor.core.errors import InputError
from traj_predictor.io.datasets.thor_magni import ROLES
from traj_predictor.ros.bringup import build_launch_plan, list_launch_arguments
from traj_predictor.ros.settings import NODE_SETTINGS, PredictorSettings
from traj_predictor.tracks.profiles import Profiles

ROOT = Path(__file__).parents[2]
CONFIG = ROOT / "config"


def test_defaults_set_no_overrides_and_no_playback():
    plan = build_launch_plan({spec.name: "" for spec in list_launch_arguments()}, CONFIG)
    assert plan.nodes == {"predictor_node": {}, "marker_node": {}}
    assert (plan.namespace, plan.rviz_arguments) == ("", None)


def test_arguments_are_typed_and_routed_to_their_nodes():
    arguments = {"modes": "3", "topic": "/people", "fields": "id=name", "use_sim_time": "True"}
    plan = build_launch_plan(arguments | {"rviz": "true", "fixed_frame": "world"}, CONFIG)
    assert plan.nodes["predictor_node"] == {
        "modes": 3,
        "topic": "/people",
        "fields": ["id=name"],
        "use_sim_time": True,
        "fixed_frame": "world",
    }
    assert plan.nodes["marker_node"] == {"use_sim_time": True}
    assert plan.rviz_arguments[-2:] == ["-f", "world"]


def test_playback_routes_topic_to_player_and_disables_site_file():
    arguments = {"recording": "run.mcap", "topic": "/people", "site_file": "hall.site"}
    plan = build_launch_plan(arguments | {"namespace": "robot1"}, CONFIG)
    assert plan.namespace == "robot1/playback"
    assert plan.nodes["player_node"]["topic"] == "/people"
    assert plan.nodes["predictor_node"]["topic"] == "tracked_people"
    assert plan.nodes["predictor_node"]["site_file"] == ""


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        ({"params_file": "missing.yaml"}, "missing.yaml"),
        ({"demo": "yes"}, "demo must be true or false"),
        ({"demo": "true", "recording": "run.mcap"}, "mutually exclusive"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, expected_error):
    with pytest.raises(InputError, match=expected_error):
        build_launch_plan(arguments, CONFIG)


def test_shared_parameters_have_identical_specs():
    arguments = {spec.name: spec for spec in list_launch_arguments()}
    for settings in NODE_SETTINGS.values():
        assert all(arguments[spec.name] == spec for spec in settings.get_specs())


def test_default_parameter_file_is_valid_and_covers_all_roles():
    values = yaml.safe_load((CONFIG / "magni.yaml").read_bytes())["/**"]["ros__parameters"]
    profiles = Profiles(PredictorSettings.from_mapping(values).label_profiles)
    assert all(role in profiles for role in ROLES)


def test_user_facing_files_do_not_restrict_dds_discovery():
    for path in [*ROOT.glob("tools/*.sh"), *ROOT.glob("launch/*.py"), *CONFIG.iterdir()]:
        for variable in ("ROS_DOMAIN_ID", "DISCOVERY_RANGE", "ROS_LOCALHOST_ONLY"):
            assert variable not in path.read_text(), path


def test_velocity_filter_topics_are_remapped_except_in_a_playback():
    arguments = {"velocity_filter": "true", "velocity_output_topic": "/base", "robot_speed": "0.5"}
    plan = build_launch_plan(arguments, CONFIG)
    assert plan.nodes["velocity_filter_node"] == {"robot_speed": 0.5}
    assert ("cmd_vel_filtered", "/base") in plan.remappings
    playback = build_launch_plan(arguments | {"demo": "true"}, CONFIG)
    assert "cmd_vel_filtered" not in dict(playback.remappings)
