import numpy as np
import pytest

from traj_predictor.core.grid import Grid
from traj_predictor.core.pose import Pose
from traj_predictor.site.rays import RAY_COUNT, RAY_RANGE, RayCaster

EAST, NORTH, WEST = 0, RAY_COUNT // 4, RAY_COUNT // 2


def make_wall_map(cell, origin):
    """A 20 m square with a wall one cell thick at x = 10 in its own frame."""
    values = np.zeros((round(20 / cell),) * 2, np.int8)
    values[:, round(10 / cell)] = 100
    return Grid(values, cell, origin)


@pytest.mark.parametrize("cell", [0.02, 0.05, 0.1, 0.25])
def test_no_ray_misses_a_thin_wall(cell):
    distances = np.linspace(0.4, 9, 200)
    rays = RayCaster(make_wall_map(cell, Pose(0, 0))).cast_rays(10 - distances + 10j)
    np.testing.assert_allclose(rays[:, EAST], distances, atol=0.25 + cell)
    np.testing.assert_allclose(rays[:, [NORTH, WEST]], RAY_RANGE)


def test_rays_are_in_the_site_frame_at_any_map_origin():
    caster = RayCaster(make_wall_map(0.05, Pose(500_000, 6_000_000, np.pi / 2)))
    (rays,) = caster.cast_rays(np.array([499_990 + 6_000_008j]))
    assert rays[NORTH] == pytest.approx(2, abs=0.2)
    assert rays[EAST] == RAY_RANGE


def test_a_ray_that_starts_in_a_wall_leaves_it():
    (rays,) = RayCaster(make_wall_map(0.25, Pose(0, 0))).cast_rays(np.array([10.1 + 10j]))
    assert rays[EAST] == rays[WEST] == RAY_RANGE


@pytest.mark.parametrize("position", [-40 + 10j, 60 + 10j, 10 + 1e9j, -1e9 - 1e9j])
def test_far_outside_the_map_is_open_ground(position):
    rays = RayCaster(make_wall_map(0.1, Pose(0, 0))).cast_rays(np.array([position]))
    np.testing.assert_allclose(rays, RAY_RANGE)
