"""Links between ids, swaps, hidden people and existence probabilities."""

import numpy as np
import pytest
from support.walks import feed_observations, run_straight_track

from traj_predictor.core.forecast import Source
from traj_predictor.core.observation import Observation
from traj_predictor.core.pose import Pose
from traj_predictor.pipeline import Pipeline
from traj_predictor.tracks.replay import replay

FAR_ROBOT = Pose(0, -30)


@pytest.fixture
def pipeline():
    return Pipeline.load("kalman", filter_modes=False)


def make_scene(seconds, *tracks, **optional):
    """Return 10 Hz messages of tracks given as (id, first time, last time, origin, velocity)."""
    observations = []
    for time in np.arange(round(seconds * 10) + 1) / 10:
        visible = [track for track in tracks if track[1] <= time <= track[2]]
        positions = [np.add(track[3], np.multiply(track[4], time)) for track in visible]
        ids = [track[0] for track in visible]
        observations.append(Observation(time, ids, np.reshape(positions, (-1, 2)), **optional))
    return observations


WALKER = ("a", 0, 4, (0, 0), (1.2, 0))


@pytest.mark.parametrize("new_id", ["a", "b"])
@pytest.mark.parametrize("gap", [0.1, 1, 2])
def test_new_id_continues_the_hidden_person(pipeline, new_id, gap):
    feed_observations(pipeline, make_scene(4.3 + gap, WALKER, (new_id, 4 + gap, 9, *WALKER[3:])))
    windows = pipeline.tracks.windows()
    assert pipeline.forecast().ids == [new_id]
    assert windows.observed_step_count.tolist() == [8]
    expected = 1.2 * (4.3 + gap + 0.4 * np.arange(-7, 1))
    np.testing.assert_allclose(windows.history[0, :, 0], expected, atol=0.1)


@pytest.mark.parametrize(("age", "velocity_variance"), [(0, 0.12 * 2), (1.3, 0)])
def test_covariance_includes_the_velocity_drift_during_a_gap(pipeline, age, velocity_variance):
    expected = run_straight_track(pipeline, 4).covariances[0, 0, -1]
    pipeline.reset()
    feed_observations(pipeline, make_scene(6 + age, WALKER, ("a", 6, 9, *WALKER[3:])))
    (actual,) = pipeline.forecast().covariances[:, 0, -1]
    np.testing.assert_allclose(actual, expected + velocity_variance * 4.8**2 * np.eye(2), rtol=1e-3)


@pytest.mark.parametrize(
    "other",
    [("b", 5, 9, (0, 3), (1.2, 0)), ("b", 2, 9, (0, 0.2), (1.2, 0))],
    ids=["elsewhere", "simultaneous"],
)
def test_another_person_is_not_linked(pipeline, other):
    forecast = feed_observations(pipeline, make_scene(6, WALKER, other)).forecast()
    assert forecast.ids == ["a", "b"]
    assert forecast.sources.tolist() == [Source.COASTING, Source.MODEL]


def test_opposite_velocity_or_another_label_is_not_linked(pipeline):
    run_straight_track(pipeline, 4, labels=["person"])
    forecast = pipeline.update(4.5, ["b"], [[5.4, 0]], ["person"], velocities=[[-1.2, 0]])
    assert forecast.ids == ["a", "b"]
    assert pipeline.update(4.6, ["c"], [[5.5, 0]], ["forklift"]).ids == ["a", "b", "c"]


def test_ambiguous_link_does_not_count_a_person_twice(pipeline):
    pair = [(name, 0, 4, (0, y), (1.2, 0)) for name, y in (("a", -0.3), ("b", 0.3))]
    scene = make_scene(5.5, *pair, ("c", 5, 9, (0, 0), (1.2, 0)))
    forecast = feed_observations(pipeline, scene).forecast()
    assert forecast.existence_probabilities.sum() == pytest.approx(2, abs=0.2)


def test_ground_truth_does_not_cross_a_link(pipeline):
    scene = make_scene(12, WALKER, ("b", 4.5, 12, *WALKER[3:]))
    frames = replay(scene, pipeline.tracks, pipeline.take_in, pipeline.forecast, 0.4)
    by_stamp = {round(forecast.stamp, 1): windows for windows, forecast in frames}
    assert by_stamp[3.2].future_mask.sum() == 2
    assert by_stamp[5.2].ids.tolist() == ["b"]
    assert by_stamp[5.2].observed_step_count.tolist() == [3]


@pytest.mark.parametrize("distance", [0.5, 3])
def test_swapped_ids_keep_each_history_with_its_person(pipeline, distance):
    first, second = ((0, 0), (1.2, 0)), ((9.6, distance), (-1.2, 0))
    before = [("a", 0, 4, *first), ("b", 0, 4, *second)]
    feed_observations(
        pipeline, make_scene(4.2, *before, ("b", 4.1, 9, *first), ("a", 4.1, 9, *second))
    )
    forecast, windows = pipeline.forecast(), pipeline.tracks.windows()
    assert (forecast.ids, pipeline.tracks.drops) == (["b", "a"], {"swap": 1})
    np.testing.assert_allclose(forecast.paths[:, 0, -1], [[10.8, 0], [-1.2, distance]], atol=0.01)
    assert pipeline.tracks.limit_to_segments(windows).observed_step_count.max() == 1


def test_one_outlier_position_does_not_cost_the_history(pipeline):
    run_straight_track(pipeline, 4)
    assert pipeline.update(4.1, ["a"], [[4.9, 3]]).ids == ["a"]
    forecast = run_straight_track(pipeline, 0, start=4.2)
    assert forecast.ids == ["a"]
    np.testing.assert_allclose(forecast.paths[0, 0, -1], (10.8, 0), atol=0.15)


@pytest.mark.parametrize("hidden_timeout", [1, 5])
def test_existence_falls_until_the_hidden_timeout(hidden_timeout):
    pipeline = Pipeline.load("kalman", hidden_timeout=hidden_timeout)
    existence = []
    for observation in make_scene(10, WALKER):
        pipeline.take_in(observation)
        existence.extend(pipeline.forecast().existence_probabilities)
    assert existence[:41] == [1] * 41
    assert (np.diff(existence[40:]) < 0).all()
    assert len(existence) - 41 == pytest.approx(10 * hidden_timeout, abs=1)


def test_new_track_uses_the_velocity_of_the_tracker():
    velocities = [[0, 1.2], [np.nan, np.nan], [0, 0], [np.inf, 0]]
    positions = [[10 * index, 0] for index in range(4)]
    forecast = Pipeline.load(modes=1).update(0, list("abcd"), positions, velocities=velocities)
    expected = np.add(positions, [[0, 2.4], [0, 0], [0, 0], [0, 0]])
    np.testing.assert_allclose(forecast.at(2)[0][:, 0, 0], expected, atol=0.4)


def test_only_likely_ghosts_are_discounted(pipeline):
    ghosts = [(f"ghost {time}", time, time + 0.2, (3 * time, 20), (0, 0)) for time in range(12)]
    people = [
        ("standing", 19, 30, (0, 0), (0, 0)),
        ("walking", 19, 30, (0, 5), (1.2, 0)),
        ("close", 19, 30, (0, -29), (0, 0)),
    ]

    def get_existence(seconds, *tracks):
        pipeline.reset()
        feed_observations(pipeline, make_scene(seconds, *tracks, robot=FAR_ROBOT))
        return pipeline.forecast().existence_probabilities

    assert get_existence(19.4, *people).tolist() == [1, 1, 1]
    standing, walking, close = get_existence(19.4, *ghosts, *people)
    assert 0 < standing < 0.3
    assert (walking, close) == pytest.approx((1, 1))
    assert get_existence(20.5, *ghosts, *people).tolist() == [1, 1, 1]
    assert not len(get_existence(11.5, *ghosts))


@pytest.mark.parametrize(("robot", "person_count"), [(None, 0), (FAR_ROBOT, 1)])
def test_people_who_leave_a_fixed_sensor_are_not_kept(pipeline, robot, person_count):
    walkers = [(str(time), time, time + 2, (0, 9 * time), (1.2, 0)) for time in range(20)]
    scene = make_scene(30, *walkers, ("last", 24, 28, (0, -9), (1.2, 0)), robot=robot)
    assert len(feed_observations(pipeline, scene).forecast()) == person_count
