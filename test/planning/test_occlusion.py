import dataclasses

import numpy as np
import pytest
from support.forecasts import TIMES, make_straight_forecast

from traj_predictor.core.grid import Grid
from traj_predictor.core.pose import Pose
from traj_predictor.pipeline import Pipeline
from traj_predictor.planning.costmap import MAX_COST, CostGridSettings, cost_grid
from traj_predictor.planning.risk import collision_risk
from traj_predictor.site.walls import Walls

CELL, ORIGIN = 0.05, Pose(-10, -10)


def make_map(*rectangles):
    """A 20 m map around the origin with walls at (left, right, bottom, top) in metres."""
    values = np.zeros((400, 400), np.int8)
    for rectangle in rectangles:
        left, right, bottom, top = (round((edge + 10) / CELL) for edge in rectangle)
        values[bottom:top, left:right] = 100
    return Grid(values, CELL, ORIGIN)


# A 2 m corridor along x that turns towards +y at x = 0 to 2.
CORNER = make_map((-10, 2.05, -1.05, -1), (2, 2.05, -1, 10), (-10, 0, 1, 1.05), (-0.05, 0, 1, 10))


def compute_standing_risk(forecast, position, walls=None):
    return collision_risk(forecast, np.tile(position, (len(TIMES), 1)), TIMES, 0.3, walls=walls)


def make_walker(deviation=0.6):
    return make_straight_forecast([(-2, 0)], [(0.8, 0)], deviation=deviation)


@pytest.mark.parametrize("position", [(2.4, 0), (0, -1.4), (-1.5, 1.4)])
def test_robot_behind_a_wall_has_no_risk(position):
    assert compute_standing_risk(make_walker(), position) > 0.05
    assert compute_standing_risk(make_walker(), position, Walls(CORNER)) < 0.001


@pytest.mark.parametrize("model", ["general", "kalman"])
def test_walker_before_a_corner_is_no_risk_behind_the_wall(model):
    pipeline, walls = Pipeline.load(model), Walls(CORNER)
    pipeline.set_map(CORNER)
    for step in range(8):
        forecast = pipeline.update(0.4 * step, ["a"], [(0.5 * (step - 7) - 2, 0)], to_site=Pose())
    assert compute_standing_risk(forecast, (2.4, 0), walls) < 0.01
    assert compute_standing_risk(forecast, (0, 0), walls) > 0.3


@pytest.mark.parametrize("position", [(1, 0), (1, 1.5), (0.4, 1.4)])
def test_risk_in_the_same_corridor_is_unchanged(position):
    expected = compute_standing_risk(make_walker(), position)
    actual = compute_standing_risk(make_walker(), position, Walls(CORNER))
    assert actual == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    "obstacle",
    [(0.35, 0.65, -0.15, 0.15), (0.9, 1.1, -0.1, 0.1), (-0.3, 0.3, -0.3, 0.3)],
    ids=["pillar between", "cells under the robot", "cells under the person"],
)
def test_small_obstacles_hide_nobody(obstacle):
    forecast = make_straight_forecast([(0, 0)], [(0, 0)], deviation=0.6)
    actual = compute_standing_risk(forecast, (1, 0), Walls(make_map(obstacle)))
    assert actual == pytest.approx(compute_standing_risk(forecast, (1, 0)), rel=1e-5)


def test_path_that_ends_inside_a_wall_stays_separated():
    forecast = make_straight_forecast([(0, 0)], [(2.02 / TIMES[-1], 0)], deviation=0.6)
    assert compute_standing_risk(forecast, (2.4, 0), Walls(CORNER)) < 0.001


def test_thin_diagonal_wall_obstructs_exactly_the_segments_that_cross_it():
    walls, rng = (
        Walls(Grid(100 * np.eye(400, dtype=np.int8), CELL, ORIGIN)),
        np.random.default_rng(0),
    )
    points = rng.uniform(-3, 3, (2, 5000)) + 1j * rng.uniform(-3, 3, (2, 5000))
    sides = points.imag - points.real
    is_clear = (np.abs(sides) > CELL).all(axis=0)
    actual = walls.find_obstructed(*points[:, is_clear])
    np.testing.assert_array_equal(actual, sides[:, is_clear].prod(axis=0) < 0)


def test_block_distance_transform_gives_the_same_results(monkeypatch):
    points = np.random.default_rng(0).uniform(-3, 3, (500, 1, 2, 2))
    expected = Walls(CORNER).clip_paths(points[:, 0, 0], points)
    monkeypatch.setattr("traj_predictor.site.walls._MAX_TRANSFORM_CELLS", 7000)
    np.testing.assert_array_equal(Walls(CORNER).clip_paths(points[:, 0, 0], points), expected)


def test_walls_are_transformed_to_the_forecast_frame():
    to_map = Pose(690_000, 5_330_000, 0.7)
    origin = Pose(*to_map.apply(np.array(ORIGIN[:2])), to_map.yaw)
    walls = Walls(dataclasses.replace(CORNER, origin=origin)).to_frame(to_map)
    assert compute_standing_risk(make_walker(), (2.4, 0), walls) < 0.001
    assert compute_standing_risk(make_walker(), (1.6, 0), walls) > 0.5


@pytest.mark.parametrize("shift", [0, 0.15, 0.35])
def test_mask_is_empty_behind_walls_and_keeps_the_corridor(shift):
    forecast = make_straight_forecast([(-2, shift - 0.8)], [(0.8, 0)], deviation=0.6)
    walls, settings = Walls(CORNER).to_frame(Pose(0, -shift)), CostGridSettings()
    free, walled = (cost_grid(forecast, None, settings, walls=value) for value in (None, walls))
    x = np.linspace(-3, 1.5, 30)
    behind, inside = (np.column_stack([x, np.full(30, shift + y)]) for y in (-1.35, -0.4))
    assert free.get_values(behind, 0).max() == MAX_COST
    assert walled.get_values(behind, 0).max() == -1
    np.testing.assert_allclose(walled.get_values(inside, 0), free.get_values(inside, 0), atol=1)


def test_existence_probability_scales_risk_and_mask():
    certain = make_walker(deviation=0.2)
    doubtful = dataclasses.replace(certain, existence_probabilities=np.array([1 / 3]))
    expected = compute_standing_risk(certain, (0, 0)) / 3
    assert compute_standing_risk(doubtful, (0, 0)) == pytest.approx(expected, rel=1e-5)
    full, scaled = (
        cost_grid(f, np.zeros(2), CostGridSettings()).values for f in (certain, doubtful)
    )
    assert scaled.max() == 33
    np.testing.assert_allclose(scaled.clip(0), full.clip(0) / 3, atol=0.7)
