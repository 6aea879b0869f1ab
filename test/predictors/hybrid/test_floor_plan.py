import dataclasses

import numpy as np
import pytest

from traj_predictor.benchmarks.floor_plan_cases import CASES
from traj_predictor.core.grid import Grid
from traj_predictor.core.pose import IDENTITY, Pose
from traj_predictor.pipeline import Pipeline


@pytest.mark.parametrize("name", ["corner", "T junction"])
def test_forecasts_go_round_a_corner(name):
    case = CASES[name]
    assert case.compute_probability(case.forecast(Pipeline.load(learn_site=False))) >= 0.8


def test_a_parked_robot_halves_the_probability_of_paths_through_its_position():
    case, pipeline = CASES["parked robot"], Pipeline.load(learn_site=False)
    empty_corridor = dataclasses.replace(case, has_robot=False)
    with_robot = case.compute_probability(case.forecast(pipeline))
    assert with_robot < 0.5 * case.compute_probability(empty_corridor.forecast(pipeline))


def test_paths_split_at_a_junction():
    forecast = CASES["T junction"].forecast(Pipeline.load(learn_site=False))
    ends = forecast.paths[0, :, -1, 1]
    assert forecast.probabilities[0] @ (ends > 1.2) > 0.25
    assert forecast.probabilities[0] @ (ends < -1.2) > 0.25


def test_a_map_whose_walls_people_walk_through_is_set_aside():
    values = np.zeros((400, 900), np.int8)
    values[:, ::50] = 100
    pipeline = Pipeline.load()
    pipeline.set_map(Grid(values, 0.1, Pose(-10, -10)))
    assert pipeline.predictor.report()["floor plan"] == "in use"
    lanes = np.arange(4)
    for stamp in np.arange(100) * 0.4:
        positions = np.column_stack([1.2 * stamp + 1.1 * lanes, 7.0 * lanes])
        forecast = pipeline.update(stamp, list("abcd"), positions, to_site=IDENTITY)
    assert pipeline.predictor.report()["floor plan"] == "set aside"
    np.testing.assert_allclose(forecast.paths[:, 0, -1], positions + np.array([5.76, 0]), atol=0.8)


def test_a_longer_horizon_continues_the_same_paths():
    case = CASES["corner"]
    short, long = (
        case.forecast(Pipeline.load(learn_site=False, horizon_seconds=seconds))
        for seconds in (4.8, 9.6)
    )
    np.testing.assert_allclose(long.paths[:, :, :12], short.paths, atol=1e-5)
    assert long.paths[0, 0, -1, 1] > short.paths[0, 0, -1, 1] + 3
