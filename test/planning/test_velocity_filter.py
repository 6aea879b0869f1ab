import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.forecasts import make_straight_forecast

from traj_predictor.core.grid import Grid
from traj_predictor.core.pose import Pose
from traj_predictor.planning.velocity_filter.limiter import CommandLimiter
from traj_predictor.planning.velocity_filter.route import Command, build_route
from traj_predictor.planning.velocity_filter.selection import RobotState, SpeedSelector
from traj_predictor.planning.velocity_filter.settings import VelocityFilterSettings
from traj_predictor.site.walls import Walls

SETTINGS = VelocityFilterSettings(robot_speed=0.5, risk_weight=30)
FORWARD = Command(0.5)
STRAIGHT_PLAN = np.linspace(0, 6 + 0j, 61)
LEFT_TURN_PLAN = np.append(np.linspace(0, 0.5 + 0j, 6), np.linspace(0.5 + 0.1j, 0.5 + 5j, 50))


def drive_past(position, velocity, settings=SETTINGS, seconds=30):
    """Drive along x past one person. Return the robot's x and the distance, every 0.1 s."""
    selector, limiter = SpeedSelector(settings), CommandLimiter(settings)
    xs, distances = [0.0], []
    for stamp in np.arange(0, seconds, 0.1):
        person = np.add(position, np.multiply(velocity, stamp))
        robot = RobotState(stamp, Pose(xs[-1]), FORWARD, limiter.speed)
        forecast = make_straight_forecast([person], [velocity], deviation=0.1)
        limit = selector.select_speed(forecast, 0, robot, STRAIGHT_PLAN).speed_limit
        xs.append(xs[-1] + 0.05 * limiter.compute_scale(stamp, FORWARD, limit))
        distances.append(math.dist(person, (xs[-1], 0)))
        if xs[-1] > 5:
            break
    return np.array(xs), np.array(distances)


def select_limit(position, velocity=(0, 0), plan=None, age=0, walls=None, existence=1):
    forecast = make_straight_forecast([position], [velocity], deviation=0.2)
    forecast.existence_probabilities[:] = existence
    robot = RobotState(0, Pose(), FORWARD, 0.5)
    return SpeedSelector(SETTINGS).select_speed(forecast, age, robot, plan, walls).speed_limit


def test_robot_lets_a_crossing_person_pass():
    unfiltered = VelocityFilterSettings(robot_speed=0.5, risk_weight=0)
    assert drive_past((2, -4), (0, 1), unfiltered)[1].min() < 0.1
    xs, distances = drive_past((2, -4), (0, 1))
    assert distances.min() > 0.6
    assert len(xs) < 130


def test_person_who_crosses_earlier_causes_no_delay():
    xs, _ = drive_past((2.5, -1), (0, 1))
    assert np.diff(xs) == pytest.approx(0.05)


def test_standing_person_delays_the_robot_within_the_progress_checkers_limits():
    # At the minimum progress rate, the 2.6 m up to and past the person take over 30 s.
    xs, _ = drive_past((2, 0.3), (0, 0), seconds=60)
    assert xs[-1] > 5
    assert len(xs) > 150
    assert (xs[100:] - xs[:-100]).min() > 0.5


@pytest.mark.parametrize("distance", [0.3, 0.6, 0.7, 0.8, 0.9])
def test_robot_brakes_with_default_weights_even_if_contact_is_unavoidable(distance):
    forecast = make_straight_forecast([(distance, 0)], [(0, 0)])
    selector, x, speed = SpeedSelector(VelocityFilterSettings(robot_speed=0.5)), 0.0, 0.5
    for stamp in np.arange(10) * 0.1:
        robot = RobotState(stamp, Pose(x), FORWARD, speed)
        limit = selector.select_speed(forecast, 0, robot, STRAIGHT_PLAN).speed_limit
        speed = np.clip(min(limit, 0.5), speed - 0.15, speed + 0.15)
        x += 0.1 * speed
    assert x < max(distance - 0.6, 0.1)


def test_zero_progress_radius_waits_indefinitely():
    settings = VelocityFilterSettings(robot_speed=0.5, risk_weight=30, progress_radius=0)
    assert drive_past((2, 0.3), (0, 0), settings, seconds=15)[1].min() > 0.6


def test_risk_is_rated_along_the_plan_and_at_the_forecasts_age():
    assert select_limit((0.9, 0)) < 0.5
    assert select_limit((0.5, -1.2), (0, 1), STRAIGHT_PLAN) < 0.5
    assert select_limit((0.5, -1.2), (0, 1), STRAIGHT_PLAN, age=2.5) == math.inf
    robot = RobotState(0, Pose(), FORWARD, 0.5)
    forecast = make_straight_forecast([(0.5, 1.5)], [(0, 0)])
    risks = [
        SpeedSelector(SETTINGS).select_speed(forecast, 0, robot, plan).risk
        for plan in (None, LEFT_TURN_PLAN)
    ]
    assert risks == pytest.approx([0, 1], abs=0.02)


def test_improbable_people_and_people_behind_walls_cause_no_limit():
    occupancy = np.zeros((40, 200), np.int8)
    occupancy[26:28] = 100
    walls = Walls(Grid(occupancy, 0.05, Pose(-5, -1)))
    assert select_limit((0.8, 0.55)) < 0.5
    assert select_limit((0.8, 0.55), walls=walls) == math.inf
    assert select_limit((0.8, 0.55), existence=0.001) == math.inf


@pytest.mark.parametrize(
    ("pose", "command", "expected_is_plan"),
    [
        (Pose(1, 0.4), FORWARD, True),
        (Pose(1, 0, 3), Command(0, 1), True),
        (Pose(1, 0), Command(-0.2), False),
        (Pose(1, 1.5), FORWARD, False),
        (Pose(5.9, 0), FORWARD, False),
    ],
    ids=["beside", "rotating", "reversing", "far", "finished"],
)
def test_plan_is_used_only_while_the_robot_follows_it(pose, command, expected_is_plan):
    route = build_route(pose, command, STRAIGHT_PLAN, 2)
    assert route.is_plan == expected_is_plan
    assert route.points[0] == pytest.approx(complex(pose.x, pose.y))


def test_arc_has_the_commanded_curvature():
    route = build_route(Pose(1, 1, math.pi / 2), Command(0.5, 0.25), None, 3)
    assert np.abs(route.points - (-1 + 1j)) == pytest.approx(2, abs=1e-3)


def test_limiter_brakes_and_recovers_at_the_configured_rates():
    limiter = CommandLimiter(VelocityFilterSettings(max_deceleration=2, max_acceleration=1))
    limits = [math.inf] + [0] * 6 + [math.inf] * 11
    speeds = [0.5 * limiter.compute_scale(0.05 * n, FORWARD, x) for n, x in enumerate(limits)]
    expected = [0.5, 0.4, 0.3, 0.2, 0.1, 0, 0, *np.arange(1, 11) * 0.05, 0.5]
    assert speeds == pytest.approx(expected)


def test_limiter_respects_the_angular_limit_and_passes_rotation_in_place():
    limiter = CommandLimiter(VelocityFilterSettings(max_angular_acceleration=2))
    assert limiter.compute_scale(0, Command(0.05, 2), math.inf) == 1
    assert limiter.compute_scale(0.05, Command(0.05, 2), 0) == pytest.approx(1.9 / 2)
    assert limiter.compute_scale(5, Command(0, 2), 0) == 1


@given(st.lists(st.tuples(st.floats(), st.floats(), st.floats(0, 3)), max_size=10))
def test_limiter_never_raises_a_speed_and_passes_commands_without_a_limit(inputs):
    limited, unlimited = CommandLimiter(SETTINGS), CommandLimiter(SETTINGS)
    for index, (speed, yaw_rate, limit) in enumerate(inputs):
        command = Command(speed, yaw_rate)
        scale = limited.compute_scale(0.05 * index, command, limit)
        assert 0 <= scale <= math.isfinite(speed + yaw_rate)
        if math.isfinite(abs(speed) + abs(yaw_rate)):
            assert unlimited.compute_scale(0.05 * index, command, math.inf) == 1
