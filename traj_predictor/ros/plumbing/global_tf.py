"""Diagnoses a namespaced node whose robot publishes on the global /tf."""

from rclpy.node import Node


def append_global_tf_hint(node: Node, message: str) -> str:
    """Append the cause and the fix if /tf has publishers and the TF topic of `node` has none."""
    topic = node.resolve_topic_name("/tf")
    # Unlike subscriptions, `count_publishers` does not apply remappings.
    if node.count_publishers(topic) or not node.count_publishers("/tf"):
        return message
    return f"{message}; {topic} has no publisher but /tf does: launch with tf_topic:=/tf"
