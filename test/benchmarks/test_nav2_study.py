import sys

import numpy as np
import pytest
from support.commands import run_expecting_error

from traj_predictor.benchmarks.cache import get_or_compute
from traj_predictor.benchmarks.navigation.driving.follower import follow_plan
from traj_predictor.benchmarks.navigation.driving.forecasting import KalmanTuning, SceneForecaster
from traj_predictor.benchmarks.navigation.driving.scenes import (
    REACTIVE,
    WARM_UP_TICKS,
    Scene,
    build_scenes,
)
from traj_predictor.benchmarks.navigation.driving.setups import SETUP_NAMES, build_setup
from traj_predictor.benchmarks.navigation.driving.tuning import FilterEvaluator
from traj_predictor.benchmarks.navigation.driving.world import SCAN_RANGE, World
from traj_predictor.benchmarks.studies.nav2 import build_table, run_setup
from traj_predictor.benchmarks.study import StudySettings
from traj_predictor.models.registry import find_model
from traj_predictor.planning.velocity_filter.route import Command
from traj_predictor.planning.velocity_filter.settings import VelocityFilterSettings
from traj_predictor.simulation.visibility import ClearanceMap

SETTINGS = VelocityFilterSettings(robot_radius=0.22, robot_speed=0.5)
NAV2_PARAMETERS = {
    "controller_server": {"ros__parameters": {}},
    "velocity_smoother": {"ros__parameters": {}},
    "collision_monitor": {"ros__parameters": {"cmd_vel_out_topic": "/base/cmd_vel"}},
    "local_costmap": {"local_costmap": {"ros__parameters": {"filters": ["zones"]}}},
}


def make_scene(position=2 - 4j, velocity=1j, name="crossing"):
    """A 3 m plan along x, and one person who is at `position` when the episode starts."""

    def make_people():
        ticks = iter(range(-WARM_UP_TICKS, 1000))
        return lambda *_: np.array([position + velocity * 0.1 * next(ticks)])

    return Scene(name, name, None, ClearanceMap(None), np.linspace(0, 3 + 0j, 61), make_people)


def test_filter_avoids_the_moving_contact_of_an_unfiltered_robot_through_the_tracker_model():
    unfiltered = follow_plan(World(make_scene(), 0.22), SETTINGS, None)
    assert unfiltered[:4] == pytest.approx((1, 1, 5.55, 1), abs=0.06)

    def drive_filtered(scene):
        world, forecaster = World(scene, 0.22), SceneForecaster(find_model("kalman"))
        forecaster.start_episode(scene)
        return follow_plan(
            world, SETTINGS, lambda: forecaster.compute_forecast(world.take_observations())
        )

    # The name seeds the tracker's noise, with which the robot may stop within the person's reach.
    outcomes = [drive_filtered(make_scene(name=name)) for name in ("crossing", *"abcdefg")]
    assert {(outcome.moving_contacts, outcome.has_arrived) for outcome in outcomes} == {(0, True)}
    assert sum(outcome.has_contact for outcome in outcomes) <= len(outcomes) / 2
    assert min(outcome.seconds for outcome in outcomes) > unfiltered.seconds


def test_contact_with_a_standing_robot_is_not_a_moving_contact():
    world = World(make_scene(2, -1), 0.22)
    scan = world.compute_scan()
    assert (scan[180], scan[0]) == pytest.approx((1.7, SCAN_RANGE))
    for step in range(30):
        world.advance(Command(0.5 * (step > 18)), 0.1)
    assert world.get_outcome(has_arrived=False)[:2] == (0, True)


def test_tracker_messages_are_consecutive_and_never_ahead_of_the_clock():
    world, stamps = World(make_scene(), 0.22), []
    for _ in range(23):
        world.advance(Command(0.5), 0.05)
        stamps += [observation.stamp for observation in world.take_observations()]
        assert world.time - 0.1 < stamps[-1] <= world.time + 1e-6
    assert np.diff(stamps) == pytest.approx(0.1)


def test_reactive_people_keep_further_from_a_robot_than_from_its_absence():
    def compute_min_distance(scene, robot):
        step = scene.make_people()
        distances = [np.abs(step(robot, 0j) - scene.plan[60]).min() for _ in range(200)]
        return min(distances[WARM_UP_TICKS:])

    (scene,) = build_scenes(StudySettings(), REACTIVE, "validation", 1)
    assert compute_min_distance(scene, 1e3 + 0j) + 0.1 < compute_min_distance(scene, scene.plan[60])


def test_tuning_prefers_a_risk_weight_that_avoids_the_contact(tmp_path):
    evaluator = FilterEvaluator(StudySettings(out=str(tmp_path)), [make_scene()])
    start = KalmanTuning(robot_speed=0.5, risk_weight=0)
    tuned = evaluator.tune(
        start,
        [("risk_weight", [20])],
        lambda tuning: evaluator.evaluate(tuning, tuning.make_model()),
    )
    assert tuned.risk_weight == 20


def test_setups_start_their_nodes_and_publish_only_relative_commands():
    actual = {}
    for name in SETUP_NAMES:
        setup = build_setup(name, NAV2_PARAMETERS, "", find_model("kalman"), SETTINGS)
        monitor = setup.nav2_parameters["collision_monitor"]["ros__parameters"]
        costmap = setup.nav2_parameters["local_costmap"]["local_costmap"]["ros__parameters"]
        assert monitor["cmd_vel_out_topic"] == "cmd_vel"
        actual[name] = (*setup.node_parameters, monitor["cmd_vel_in_topic"], costmap.get("filters"))
    assert actual["stock"] == ("cmd_vel_smoothed", None)
    assert actual["filter"] == ("velocity_filter_node", "cmd_vel_filtered", None)
    assert actual["kalman-filter"] == actual["filter"]
    assert actual["mask"] == ("costmap_node", "cmd_vel_smoothed", ["prediction_filter"])


def test_cached_episodes_resume_without_nav2(tmp_path):
    settings, scene = StudySettings(out=str(tmp_path)), make_scene()
    setup = build_setup("stock", NAV2_PARAMETERS, "", find_model("kalman"), SETTINGS)
    get_or_compute(settings, ("nav2", setup, scene.name, scene.plan), lambda: [2, 1, 9.5, 1, 0])
    assert run_setup(settings, setup, [scene]).tolist() == [[2, 1, 9.5, 1, 0]]


def test_table_has_paired_changes_and_lost_goals():
    scenes = [make_scene(name=name) for name in "ab"]
    outcomes = {
        "stock": np.array([[2, 1, 10, 1, 0], [4, 1, 20, 1, 0]]),
        "filter": np.array([[1, 1, 15, 1, 0], [2, 1, 30, 0, 3]]),
    }
    stock, _, change = build_table("", scenes, outcomes).rows
    assert stock[1] == "300 (200 to 400)"
    assert change[1:5] == [
        "-50% (-50% to -50%)",
        "+0% (+0% to +0%)",
        "+50% (+50% to +50%)",
        "1 lost",
    ]


def test_study_names_what_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "ament_index_python", None)
    assert "ros-$ROS_DISTRO-navigation2" in run_expecting_error("benchmark", "nav2")
