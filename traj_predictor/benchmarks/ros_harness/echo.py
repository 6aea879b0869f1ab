"""Echo node that provides the baseline round-trip latency. Run it as a module."""

from rclpy.node import Node

from traj_predictor.io.settings import PREDICTIONS_TOPIC, TRACKS_TOPIC
from traj_predictor.msg import PredictionArray, TrackedPersonArray
from traj_predictor.ros.plumbing import qos
from traj_predictor.ros.plumbing.running import run_node


def _create_echo_node() -> Node:
    """Create a minimal node that responds to each track message with its header."""
    node = Node("echo")
    publisher = node.create_publisher(PredictionArray, PREDICTIONS_TOPIC, qos.KEEP_LATEST)
    node.create_subscription(
        TrackedPersonArray,
        TRACKS_TOPIC,
        lambda message: publisher.publish(PredictionArray(header=message.header)),
        10,
    )
    return node


if __name__ == "__main__":
    run_node(_create_echo_node)
