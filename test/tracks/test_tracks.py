import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from traj_predictor.core.observation import Observation
from traj_predictor.core.windows import Windows, WindowSettings
from traj_predictor.tracks.neighbours import find_nearest_neighbours
from traj_predictor.tracks.replay import cut_windows
from traj_predictor.tracks.tracks import Tracks

deterministic = settings(derandomize=True, max_examples=40, deadline=None)
HISTORY_OFFSETS = np.arange(-7, 1)[:, None] * 0.4
VELOCITIES = {"a": (1.0, 0.5), "b": (-0.7, 0.0), "c": (0.0, 1.4)}


def generate_straight_tracks(intervals, seed, start=0.0):
    """Yield three constant-velocity tracks, each missing from random messages."""
    rng = np.random.default_rng(seed)
    last = dict.fromkeys(VELOCITIES, -np.inf)
    for time in np.cumsum(intervals):
        ids = [
            track_id for track_id in VELOCITIES if time - last[track_id] > 0.6 or rng.random() < 0.7
        ]
        rng.shuffle(ids)
        last |= dict.fromkeys(ids, time)
        positions = np.reshape([VELOCITIES[track_id] for track_id in ids], (-1, 2)) * time
        yield Observation(start + time, ids, positions)


@deterministic
@given(
    st.lists(st.floats(0.004, 0.7), min_size=30, max_size=400),
    st.integers(0, 99),
    st.sampled_from([0.0, 1.8e9]),
)
def test_any_sampling_of_a_straight_walk_gives_the_same_window(intervals, seed, start):
    tracks = Tracks(WindowSettings())
    for observation in generate_straight_tracks([*intervals, 0.4, 0.4], seed, start):
        tracks.observe(observation)
    windows = tracks.windows()
    assert sorted(windows.ids) == sorted(VELOCITIES)
    for track_id, stamp, history in zip(windows.ids, windows.stamps, windows.history, strict=True):
        expected = (stamp - start + HISTORY_OFFSETS) * VELOCITIES[track_id]
        np.testing.assert_allclose(history, expected, atol=0.04)


@deterministic
@given(st.lists(st.floats(0.02, 0.7), min_size=40, max_size=300), st.integers(0, 99))
def test_futures_are_the_later_positions_until_the_track_ends(intervals, seed):
    observations = list(generate_straight_tracks(intervals, seed))
    windows = cut_windows(observations, WindowSettings())
    ends = {track_id: item.stamp for item in observations for track_id in item.ids}
    for track_id, stamp, future in zip(windows.ids, windows.stamps, windows.future, strict=True):
        times = stamp + np.arange(1, 13) * 0.4
        observed = ~np.isnan(future[:, 0])
        assert observed[times < ends[track_id] - 0.1].all()
        assert not observed[times > ends[track_id] + 0.1].any()
        np.testing.assert_allclose(
            future[observed], times[observed, None] * VELOCITIES[track_id], atol=1e-3
        )


def test_low_rate_input_is_not_smoothed():
    positions = np.random.default_rng(0).normal(0, 0.1, (8, 2))
    tracks = Tracks(WindowSettings())
    for step, position in enumerate(positions):
        tracks.observe(Observation(step * 0.4, ["a"], position[None]))
    np.testing.assert_allclose(tracks.windows().history[0], positions, atol=1e-9)


def test_high_rate_input_is_smoothed():
    rng = np.random.default_rng(0)
    ids = list(map(str, range(200)))
    tracks = Tracks(WindowSettings())
    for frame in range(150):
        tracks.observe(Observation(frame / 30, ids, rng.normal(0, 0.05, (200, 2))))
    assert tracks.windows().history.std() < 0.03


def test_actions_are_those_reported_by_each_step():
    tracks = Tracks(WindowSettings())
    for frame in range(41):
        action = "Walk" if frame < 32 else "PickBox"
        tracks.observe(Observation(frame / 10, ["a"], np.zeros((1, 2)), actions=[action]))
    assert tracks.windows().actions[0].tolist() == ["Walk"] * 5 + ["PickBox"] * 3


def test_least_recently_updated_tracks_are_evicted():
    tracks = Tracks(WindowSettings())
    for message, count in enumerate((600, 1000, 1000)):
        ids = [f"{message}-{person}" for person in range(count)]
        tracks.observe(Observation(message / 10, ids, np.zeros((count, 2))))
    assert {track_id[0] for track_id in tracks.table.ids} == {"1", "2"}
    assert tracks.drops == {"too many tracks": 600}


@pytest.mark.parametrize("person_count", [1, 5, 40, 300])
def test_neighbours_are_the_nearest_visible_tracks(person_count):
    rng = np.random.default_rng(person_count)
    windows = Windows.from_paths(rng.uniform(0, 20, (2 * person_count, 9, 2)), 8, 0.4)
    windows.scenes = np.repeat([0, 1], person_count)
    windows.visible = rng.random(2 * person_count) < 0.8
    for row, actual in enumerate(find_nearest_neighbours(windows, 8)):
        order = np.linalg.norm(windows.positions - windows.positions[row], axis=1).argsort()[1:]
        expected = order[windows.visible[order] & (windows.scenes[order] == windows.scenes[row])]
        assert actual.tolist() == [*expected.tolist(), *[-1] * 8][:8]
