import numpy as np
import pytest
from support.forecasts import make_straight_forecast

from traj_predictor.core.errors import InputError
from traj_predictor.planning.costmap import CostGridSettings, cost_grid

ORIGIN = np.zeros(2)


def compute_costs(forecast, points, robot=ORIGIN, age=0.0, **settings):
    grid = cost_grid(forecast, robot, CostGridSettings(**settings), age)
    return grid.get_values(np.array(points, float), fill_value=-2).tolist()


def test_current_position_uses_both_radii_and_is_not_lethal():
    person = make_straight_forecast([3, 1], [0, 0], radius=0.5)
    inside, outside, far = compute_costs(person, [[3, 1.85], [3, 1.97], [-3, 0]], robot_radius=0.4)
    assert (inside, far) == (99, -1)
    assert outside < 60


def test_dense_crowd_gives_only_background_and_costs_up_to_99():
    rng = np.random.default_rng(0)
    crowd = make_straight_forecast(
        rng.uniform(-6, 6, (150, 2)), rng.normal(size=(150, 2)), deviation=0.3
    )
    values = cost_grid(crowd, ORIGIN, CostGridSettings()).values
    assert (values.shape, values.max()) == ((200, 200), 99)
    assert values.min() >= -1
    assert 0 not in values


def test_crossing_cost_peaks_at_simultaneous_arrival():
    soon, together, late = (
        compute_costs(make_straight_forecast([3, -y], [0, 1]), [3, 0]) for y in (0.8, 3, 5)
    )
    assert together > 70
    assert 0 < soon < together / 2
    assert late < together / 2
    assert compute_costs(make_straight_forecast([3, -0.8], [0, 1]), [3, 0], robot_speed=3) > 75


def test_without_robot_grid_is_centred_on_people_and_steps_have_equal_weight():
    assert (
        min(
            compute_costs(
                make_straight_forecast([103, -0.8], [0, 1]), [[103, 0], [103, 3]], robot=None
            )
        )
        > 85
    )


def test_cost_is_proportional_to_mode_probability():
    fork = make_straight_forecast([0, 2], [[1, -1], [-1, -1]], probabilities=(0.75, 0.25))
    assert compute_costs(fork, [[2, 0], [-2, 0]]) == pytest.approx([75, 25], abs=6)


def test_aged_forecast_is_advanced_until_its_horizon():
    person = make_straight_forecast([2, -2], [0, 1])
    assert compute_costs(person, [[2, -2], [2, 1]], age=3) == [-1, 99]
    assert compute_costs(person, [2, 2.6], age=4.6) == 99
    assert cost_grid(person, ORIGIN, CostGridSettings(), 4.81).values.max() == -1


@pytest.mark.parametrize("size", [1.05, 10, 60])
def test_grid_is_centred_on_robot_and_aligned_to_cells(size):
    robot = np.array([1000.012, -40.3])
    person = make_straight_forecast(np.add(robot, [0, -1]), [0, 1.5], deviation=0.2)
    grid = cost_grid(person, robot, CostGridSettings(costmap_size=size))
    assert len(grid.values) * grid.cell == pytest.approx(size)
    assert np.add(grid.origin[:2], size / 2) == pytest.approx(robot, abs=0.026)
    assert grid.origin.x / grid.cell == pytest.approx(round(grid.origin.x / grid.cell), abs=1e-6)
    assert grid.get_values(robot, -2) == pytest.approx(compute_costs(person, robot, robot), abs=2)


def test_people_outside_grid_leave_it_empty():
    assert (
        cost_grid(make_straight_forecast([500, 0], [1, 0]), ORIGIN, CostGridSettings()).values.max()
        == -1
    )


def test_oversized_grid_is_rejected():
    with pytest.raises(InputError, match="limit"):
        CostGridSettings(costmap_size=500)
