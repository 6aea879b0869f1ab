import numpy as np
import pytest

from traj_predictor.simulation.buildings.layouts import crop_floor_plan, generate_building
from traj_predictor.simulation.buildings.map_errors import sample_map
from traj_predictor.simulation.buildings.pedestrians import simulate_building
from traj_predictor.simulation.layout import STANDARD_HALL


def simulate_positions(building, seed):
    tracks = {}
    for observation in simulate_building(building, 40, np.random.default_rng(seed)):
        for track_id, position in zip(observation.ids, observation.positions, strict=True):
            tracks.setdefault(track_id, []).append(position)
    return [np.array(track) for track in tracks.values()]


@pytest.mark.parametrize("seed", range(4))
def test_pedestrians_walk_and_stay_out_of_walls(seed):
    rng = np.random.default_rng(seed)
    building = generate_building(rng) if seed else crop_floor_plan(STANDARD_HALL.occupancy, rng)
    tracks = simulate_positions(building, seed)
    assert np.mean(building.occupancy.get_values(np.concatenate(tracks), 0) > 0) < 0.002
    speeds = (
        np.concatenate([np.linalg.norm(np.diff(track, axis=0), axis=1) for track in tracks]) / 0.4
    )
    assert 0.7 < np.percentile(speeds, 80) < 1.8
    assert speeds.max() < 3


def test_the_same_seed_gives_the_same_walks():
    building = generate_building(np.random.default_rng(1))
    first, second, other = (
        np.concatenate(simulate_positions(building, seed)) for seed in (5, 5, 6)
    )
    np.testing.assert_array_equal(first, second)
    assert not np.array_equal(first, other)


def test_sampled_maps_have_each_kind_of_error():
    rng = np.random.default_rng(1)
    building = generate_building(rng)
    maps = [sample_map(building, rng) for _ in range(40)]
    blocked = [(grid.values[building.free] > 0).any() for grid in maps]
    assert any(blocked)
    assert not all(blocked)
    assert any((grid.values < 0).any() for grid in maps)
    assert any(np.hypot(grid.origin.x, grid.origin.y) > 0.3 for grid in maps)
