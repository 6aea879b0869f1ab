import pytest


@pytest.fixture
def harness(monkeypatch):
    from traj_predictor.benchmarks.ros_harness.nodes import NodeHarness

    # Without field checks, a value of the wrong type is serialized incorrectly instead of raising.
    monkeypatch.setenv("ROS_PYTHON_CHECK_FIELDS", "1")
    node_harness = NodeHarness()
    yield node_harness
    node_harness.close()
