import numpy as np

from traj_predictor.evaluation.metrics import group_by_history
from traj_predictor.simulation.junctions import generate_junction_windows, make_junction_map
from traj_predictor.simulation.social_agents import (
    RADIUS,
    YIELDING_DISTANCE,
    generate_social_agents,
)
from traj_predictor.tracks.neighbours import get_scene_slices


def test_agent_stops_exactly_while_faster_agent_is_near():
    windows, waits = generate_social_agents(40), 0
    for scene in get_scene_slices(windows):
        paths = np.concatenate([windows.history[scene], windows.truth[scene]], axis=1)
        assert 3 <= len(paths) <= 10
        np.testing.assert_allclose(np.linalg.norm(paths[:, 0], axis=1), RADIUS)
        strides = np.linalg.norm(np.diff(paths, axis=1), axis=2)
        near = np.linalg.norm(paths[:, None] - paths, axis=3)[..., :-1] < YIELDING_DISTANCE
        faster = strides[:, 0] > strides[:, :1]
        np.testing.assert_array_equal(strides == 0, (near & faster[..., None]).any(axis=1))
        waits += (strides == 0).sum()
    assert waits > 100


def test_agents_start_at_least_20_degrees_apart():
    windows = generate_social_agents(100, seed=1)
    for scene in get_scene_slices(windows):
        angles = np.sort(np.degrees(np.arctan2(*windows.history[scene, 0].T)))
        assert np.diff(angles, append=angles[0] + 360).min() > 20 - 1e-9


def test_junction_tracks_stay_in_corridors_and_use_every_exit():
    walks = generate_junction_windows(70)
    assert (
        not make_junction_map()
        .get_values(np.hstack([walks.history, walks.truth]), fill_value=100)
        .any()
    )
    groups = group_by_history(walks.history, walks.truth)
    assert [len(rows) for rows in groups] == [30] * 70
    for rows in groups:
        last = walks.truth[rows, -1] - walks.truth[rows, -2]
        exits = set(np.round(np.arctan2(*last.T) / (np.pi / 2)) % 4)
        assert len(exits) == (3 if walks.positions[rows[0], 1] < 10 else 2)
