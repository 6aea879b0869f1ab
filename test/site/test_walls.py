import numpy as np
import pytest

from traj_predictor.core.grid import Grid
from traj_predictor.core.pose import Pose
from traj_predictor.site.walls import Walls

STEPS = np.arange(1, 13)[:, None]


def make_wall_at_five_metres(value=100):
    values = np.zeros((200, 200), np.int8)
    values[:, 100] = value
    return values


def clip_straight_path(values, start, step):
    start = np.array([start], float)
    return Walls(Grid(values, 0.05)).clip_paths(start, (start + STEPS * step)[None, None])[0, 0]


def test_a_path_stops_before_a_wall_that_is_thinner_than_a_step():
    path = clip_straight_path(make_wall_at_five_metres(), (2.02, 5), (0.6, 0))
    assert 4.8 < path[-1, 0] <= path[:, 0].max() < 5


def test_a_glancing_path_slides_along_the_wall():
    path = clip_straight_path(make_wall_at_five_metres(), (4.5, 1), (0.15, 0.5))
    assert path[:, 0].max() < 5
    assert path[-1, 1] == pytest.approx(7, abs=0.5)


def test_a_path_that_clips_a_door_frame_still_goes_through():
    values = make_wall_at_five_metres()
    values[101:125] = 0
    assert clip_straight_path(values, (2.02, 5), (0.5, 0))[-1] == pytest.approx((8.02, 5), abs=0.1)


@pytest.mark.parametrize(
    ("value", "start"),
    [(-1, (2, 5)), (0, (2, 5)), (100, (5.02, 5)), (100, (2, -1))],
    ids=["unknown", "no walls", "starting inside", "off the map"],
)
def test_paths_without_a_collision_are_unchanged(value, start):
    assert (
        clip_straight_path(make_wall_at_five_metres(value), start, (0.5, 0))
        == start + STEPS * (0.5, 0)
    ).all()


def test_no_path_crosses_a_one_cell_diagonal_wall_on_a_rotated_map():
    origin = Pose(300, -20, 0.7)
    walls = Walls(Grid(100 * np.eye(600, dtype=np.int8), 0.1, origin))
    rng = np.random.default_rng(0)
    starts = origin.apply(np.array([31, 29]) + rng.uniform(-0.8, 0.8, (200, 2)))
    paths = starts[:, None, None] + rng.normal(0, 0.6, (200, 5, 12, 2)).cumsum(axis=2)

    def is_past_wall(paths):
        local = origin.invert().apply(paths)
        return (local[..., 1] > local[..., 0]).any(axis=2)

    assert is_past_wall(paths).mean() > 0.2
    assert walls.find_crossings(starts, paths)[is_past_wall(paths)].all()
    clipped = walls.clip_paths(starts, paths)
    assert not is_past_wall(clipped).any()
    assert clipped[:3] == pytest.approx(walls.clip_paths(starts[:3], paths[:3]))
