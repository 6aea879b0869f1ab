"""Quality-of-service profiles."""

from rclpy.qos import DurabilityPolicy, QoSProfile

KEEP_LATEST = QoSProfile(depth=1)
"""Reliable with depth 1, for this package's outputs: a slow subscriber gets only the latest."""

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
"""Transient local, for maps: a late-joining subscriber receives the last message."""

# The same profiles as tf2's TransformListener.
TF = QoSProfile(depth=100)
TF_STATIC = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
