import sys

import pytest

pytest.importorskip("traj_predictor.msg")

from support.live import make_tracks
from traj_predictor.msg import TrackedPersonArray

from traj_predictor.ros.messages import now_of

INSPECT = [sys.executable, "-m", "traj_predictor.cli", "inspect", "--seconds", "1"]


def run_inspect(harness, name):
    """Run `inspect` while publishing tracks on `people`, in a frame with no transform to odom."""
    tracker = harness.node.create_publisher(TrackedPersonArray, "people", 10)
    process = harness.start_process([*INSPECT, f"{harness.namespace}/{name}"])
    start = now_of(harness.node)

    def has_exited():
        now = now_of(harness.node)
        tracker.publish(make_tracks(now, {"a": (now - start, 0)}, "world"))
        return process.popen.poll() is not None

    harness.wait_until(has_exited)
    return process.popen.returncode, process.output


def test_live_topic_is_described_with_launch_command(harness):
    code, output = run_inspect(harness, "people")
    assert code == 0
    assert "TrackedPersonArray" in output
    launch_line = output.splitlines()[-1].split()
    assert {"magni.launch.py", f"topic:={harness.namespace}/people", "fixed_frame:=world"} <= set(
        launch_line
    )


def test_wrong_topic_error_suggests_available_topic(harness):
    code, output = run_inspect(harness, "humans")
    assert code == 1
    assert f"track topics: {harness.namespace}/people" in output
