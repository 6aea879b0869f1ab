import pytest

from traj_predictor.ros.watchdog import ClockOffsetEstimator


@pytest.mark.parametrize(
    ("delays", "expected"),
    [
        ([0.3] * 20, 0),
        ([-6] * 20, 0),
        ([6.05, 6.0, 6.02], 6),
        ([0.1] * 20 + [6], 0),
        ([0.1] * 20 + [6] * 10, 6),
        ([6] * 20 + [0.1], 0),
        ([6 + 0.1 * index for index in range(20)], 0),
    ],
    ids=["latency", "ahead", "offset", "stray", "step", "corrected", "repeated stamp"],
)
def test_only_a_persistent_large_delay_is_a_clock_offset(delays, expected):
    estimator = ClockOffsetEstimator(max_latency=1)
    for index, delay in enumerate(delays):
        now = 100 + 0.1 * index
        estimator.add_sample(round(now - delay, 6), now)
    assert estimator.offset == pytest.approx(expected)
