import time
from unittest.mock import Mock

import pytest

pytest.importorskip("traj_predictor.msg")

from std_msgs.msg import String

from traj_predictor.benchmarks.studies.node_latency import NodeSettings, run
from traj_predictor.ros.plumbing import qos
from traj_predictor.ros.plumbing.subscriptions import BacklogDownsampler, BufferedSubscription


def test_disabled_subscription_queues_messages_without_waking_executor(harness):
    wakeups, should_wake = [], Mock(return_value=False)
    subscription = BufferedSubscription(
        harness.node, String, "text", qos.TF, lambda: wakeups.append(1), should_wake
    )
    received = harness.subscribe(String, "text")
    publisher = harness.connect_publisher(String, "text")
    for count, text in enumerate("abc", 1):
        publisher.publish(String(data=text))
        harness.wait_until(lambda count=count: len(received) == count)
    should_wake.reset_mock()
    harness.executor.spin_once(0.3)
    # The executor calls should_wake once per wait, so a high count indicates busy-waiting.
    assert (wakeups, should_wake.call_count < 30) == ([], True)
    should_wake.return_value = True
    harness.wait_until(lambda: wakeups)
    assert [
        subscription.deserialize(serialized).data for serialized in subscription.take_messages()
    ] == list("abc")


def test_backlog_is_downsampled_to_time_budget_and_keeps_latest(monkeypatch):
    cpu_time = [0.0]
    monkeypatch.setattr(time, "thread_time", lambda: cpu_time[0])
    downsampler = BacklogDownsampler()

    def read(count):
        items = []
        for item in downsampler(list(range(count))):
            cpu_time[0] += 0.003
            items.append(item)
        return items

    assert all(read(3) == [0, 1, 2] for _ in range(10))
    assert read(41) == [0, 20, 40]
    assert downsampler.skipped_count == 38


def test_latency_study_gets_responses_during_and_after_overload():
    # A site-specific model falls back to the Kalman filter unless the study configures its site.
    settings = NodeSettings(model=("magni-observable-class",), people=("9", "2"), seconds=0.3)
    latency, footprint, overload = run(settings)
    assert [(row[1], row[-1]) for row in latency.rows] == [("9", "0%"), ("2", "0%")]
    assert float(footprint.rows[0][3]) > 0
    _, during, after = overload.rows
    assert float(during[1]) > float(during[2]) > 0
    assert float(after[3]) > 0
