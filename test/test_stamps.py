"""Late, stray, slow and restarting input, through the pipeline and the replay."""

import numpy as np
import pytest
from support.walks import feed_observations

from traj_predictor.core.forecast import Source
from traj_predictor.core.observation import Observation
from traj_predictor.core.pose import IDENTITY
from traj_predictor.core.timing import StreamClock
from traj_predictor.core.windows import WindowSettings
from traj_predictor.io.recordings import open_recording
from traj_predictor.io.settings import InputSettings
from traj_predictor.pipeline import Pipeline
from traj_predictor.tracks.association import Associator
from traj_predictor.tracks.replay import cut_windows
from traj_predictor.tracks.tracks import Tracks

START = 1.8e9


def make_observation(seconds, offset=0.0, track_id="a", y=0.0):
    """Return one person who walks at 1.2 m/s, stamped `offset` seconds off the true time."""
    position = np.array([[1.2 * seconds, y]])
    return Observation(START + seconds + offset, [track_id], position, to_site=IDENTITY)


def make_track(first, last, period=0.1, **keywords):
    return [make_observation(time, **keywords) for time in np.arange(first, last, period)]


def forecast_observations(observations):
    """Return a pipeline that has forecast each of the last 15 observations."""
    pipeline = feed_observations(Pipeline.load(), observations[:-15])
    for observation in observations[-15:]:
        pipeline.take_in(observation)
        pipeline.forecast()
    return pipeline


def count_forget_calls(observations):
    pipeline, calls = Pipeline.load("kalman"), []
    pipeline.predictor.forget = lambda: calls.append(None)
    feed_observations(pipeline, observations)
    return len(calls)


@pytest.mark.parametrize("offset", [-START, -3600, -1.5, -0.5, 0.5, 1.5, 4, 3600])
@pytest.mark.parametrize("is_empty", [False, True])
def test_stray_stamp_costs_only_its_message(offset, is_empty):
    before, after = make_track(0, 7), make_track(7.1, 8)
    stray = make_observation(7, offset).take([] if is_empty else [0])
    expected = forecast_observations(before + after)
    actual = forecast_observations([*before, stray, *after])
    np.testing.assert_allclose(actual.forecast().paths, expected.forecast().paths, atol=1e-6)
    np.testing.assert_array_equal(actual.forecast().mode_ids, expected.forecast().mode_ids)
    assert actual.predictor.report() == expected.predictor.report()
    assert actual.tracks.rewind_count == 0
    assert actual.tracks.drops.total() <= 1

    windows = cut_windows([*before, stray, *after], WindowSettings())
    expected_future = cut_windows(before + after, WindowSettings()).future
    np.testing.assert_allclose(windows.future, expected_future, atol=1e-5)


@pytest.mark.parametrize("offset", [-3600, 3600])
def test_stray_stamp_keeps_assigned_ids(offset):
    associator = Associator(0.5)
    observations = [*make_track(0, 1), make_observation(1, offset), *make_track(1.1, 2)]
    ids = [associator.assign_ids(item.stamp, item.positions)[0] for item in observations]
    assert set(ids[:10] + ids[11:]) == {"auto-1"}


def test_only_a_replay_hides_what_was_learned():
    first_pass = make_track(0, 4)
    assert count_forget_calls(first_pass * 2) == 1
    assert count_forget_calls(first_pass + make_track(2.5, 4)) == 1
    assert count_forget_calls(first_pass + make_track(4, 5, offset=-30)) == 0
    burst = make_track(4, 4.25, offset=3600, track_id="b")
    assert count_forget_calls(first_pass + burst + make_track(4.3, 5)) == 0


def test_first_message_of_a_replay_does_not_use_what_was_learned():
    pipeline = feed_observations(Pipeline.load(), [*make_track(0, 4), make_observation(0)])
    assert pipeline.forecast().sources.tolist() == [Source.FALLBACK]


@pytest.mark.parametrize("period", [1.0, 2.0, 6.0])
def test_slow_tracker_is_forecast_and_scored(period):
    observations = make_track(0, 11 * period, period)
    pipeline = feed_observations(Pipeline.load("kalman"), observations)
    expected = 1.2 * (10 * period + 4.8)
    assert pipeline.forecast().paths[0, 0, -1, 0] == pytest.approx(expected, abs=0.01)
    assert len(pipeline.forecast(pipeline.tracks.stamp + period)) == 1
    assert cut_windows(observations, WindowSettings()).complete.sum() >= 3


@pytest.mark.parametrize("second_id", ["a", "b"])
@pytest.mark.parametrize(
    ("latency", "offset", "frame_step"),
    [(0, 0, 1), (0.05, 0, 1), (0.15, 0, 1), (0.6, 0, 1), (-0.45, 0, 10), (0, -6, 1), (0, 3600, 3)],
)
def test_two_publishers_lose_nobody(second_id, latency, offset, frame_step):
    pipeline = Pipeline.load("kalman")
    for frame in range(82):
        pipeline.take_in(make_observation(frame / 10))
        if frame % frame_step == 0:
            pipeline.take_in(make_observation(frame / 10 - latency, offset, second_id, y=10))
        if frame == 40:
            drops = pipeline.tracks.drops.copy()
    forecast = pipeline.forecast()
    ends = forecast.paths[forecast.positions[:, 1].argsort(), 0, -1]
    x = 1.2 * (forecast.stamp - START + 4.8)
    np.testing.assert_allclose(ends, [[x, 0], [x, 10]], atol=0.05)
    assert len(set(forecast.ids)) == 2
    assert forecast.sources.tolist() == [Source.MODEL] * 2
    assert pipeline.tracks.drops == drops


def test_slow_publisher_beside_a_fast_one_is_forecast():
    pipeline = Pipeline.load("kalman")
    for frame in range(95):
        pipeline.take_in(make_observation(frame / 10))
        if frame % 20 == 0:
            pipeline.take_in(make_observation(frame / 10, track_id="b", y=10))
    forecast = pipeline.forecast()
    np.testing.assert_allclose(forecast.positions[:, 0], 1.2 * 9.4, atol=0.01)
    assert forecast.existence_probabilities.tolist() == [1, 1]


def test_period_ignores_bursts_and_one_outage():
    clock = StreamClock()
    for frame in [*range(10), *range(16, 20)]:
        for person in range(5):
            clock.advance(frame * 0.5 + person * 1e-3)
    assert clock.period == pytest.approx(0.5, abs=0.01)


def test_real_bag_with_interleaved_stamps_loses_nothing(data):
    recording = open_recording(
        data / "strands_bag/people_tracker.bag",
        InputSettings(topic="/people_tracker/positions", fields=("items=poses,position=position",)),
    )
    tracks = Tracks(WindowSettings())
    accepted = filter(None, map(tracks.observe, recording))
    assert sum(len(observation.ids) for observation in accepted) == 379
