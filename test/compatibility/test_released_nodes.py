"""The executables, parameters, topics and message fields of 0.1.0, checked over DDS."""

import os
import subprocess
import time
import uuid

import pytest

messages = pytest.importorskip("traj_predictor.msg")

import rclpy
from ament_index_python.packages import get_package_prefix
from rcl_interfaces.srv import ListParameters
from rclpy.executors import SingleThreadedExecutor

TIMEOUT_SECONDS = 60
GLOBAL_TOPICS = ("clock", "tf", "tf_static", "diagnostics")
EXPORTS = ("autoware_objects", "teb_obstacles", "mpc_obstacles", "best_paths")
# For each executable: its parameter overrides, input topics and output topics.
NODES = {
    "predictor_node": (
        ["model:=kalman"],
        "tracked_people person_classes tf tf_static map",
        "predictions site_memory diagnostics",
    ),
    "marker_node": ([], "predictions", "prediction_markers"),
    "player_node": ([], "", "tracked_people clock tf tf_static map"),
    "costmap_node": (
        ["blind_speed_limit:=30.0"],
        "predictions tf tf_static",
        "prediction_mask prediction_filter_info speed_limit",
    ),
    "export_node": ([f"{name}:=true" for name in EXPORTS], "predictions", " ".join(EXPORTS)),
}
MESSAGE_FIELDS = {
    "TrackedPersonArray": "header people",
    "TrackedPerson": "id position label action",
    "PersonClassArray": "header classes",
    "PersonClass": "id label label_confidence action action_confidence",
    "PredictionArray": "header status time_step steps predictions",
    "Prediction": "id position radius label source probabilities positions covariances clusters "
    "actions influencers influence",
}


@pytest.fixture
def executor(monkeypatch):
    """An executor with one node in a unique namespace, on localhost only."""
    monkeypatch.setenv("ROS_DOMAIN_ID", str(40 + os.getpid() % 60))
    if os.environ.get("ROS_DISTRO") == "humble":
        monkeypatch.setenv("ROS_LOCALHOST_ONLY", "1")
    context = rclpy.Context()
    context.init(args=[])
    node = rclpy.create_node("client", namespace=f"/test_{uuid.uuid4().hex[:8]}", context=context)
    executor = SingleThreadedExecutor(context=context)
    executor.add_node(node)
    yield executor
    node.destroy_node()
    context.try_shutdown()


@pytest.fixture(params=NODES)
def executable(request, executor):
    """Start an installed executable in the executor's namespace, and return its name."""
    name, (node,) = request.param, executor.get_nodes()
    command = [f"{get_package_prefix('traj_predictor')}/lib/traj_predictor/{name}", "--ros-args"]
    command += ["--disable-external-lib-logs", "-r", f"__ns:={node.get_namespace()}"]
    for topic in GLOBAL_TOPICS:
        command += ["-r", f"/{topic}:={topic}"]
    for override in NODES[name][0]:
        command += ["-p", override]
    with subprocess.Popen(command) as process:
        yield name
        process.kill()


def wait_until(executor, predicate, description):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not predicate():
        assert time.monotonic() < deadline, f"timed out waiting for {description}"
        executor.spin_once(0.05)


def test_node_keeps_topics_and_parameters(executable, executor, released_names):
    (node,) = executor.get_nodes()
    _, inputs, outputs = NODES[executable]
    if executable == "predictor_node":
        # It subscribes once a publisher has given it the topic's type.
        node.create_publisher(messages.TrackedPersonArray, "tracked_people", 1)
        node.create_publisher(messages.PersonClassArray, "person_classes", 1)
    for topics, count in [(inputs, node.count_subscribers), (outputs, node.count_publishers)]:
        for topic in topics.split():
            wait_until(executor, lambda topic=topic, count=count: count(topic), topic)

    client = node.create_client(ListParameters, f"{executable}/list_parameters")
    wait_until(executor, client.service_is_ready, "list_parameters")
    response = client.call_async(ListParameters.Request())
    wait_until(executor, response.done, "the parameter list")
    expected = set(released_names["parameters"][executable].split())
    assert not expected - set(response.result().result.names)


@pytest.mark.parametrize("name", MESSAGE_FIELDS)
def test_message_keeps_fields(name):
    actual = getattr(messages, name).get_fields_and_field_types()
    assert not set(MESSAGE_FIELDS[name].split()) - set(actual)


def test_messages_keep_constants():
    for value, name in enumerate(["OK", "NO_INPUT", "NO_TRANSFORM", "DEGRADED"]):
        assert getattr(messages.PredictionArray, f"STATUS_{name}") == value
    for value, name in enumerate(["MODEL", "FALLBACK", "COASTING"]):
        assert getattr(messages.Prediction, f"SOURCE_{name}") == value
