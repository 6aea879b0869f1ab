"""Reference lookups by tf2's BufferCore. Runs in the system Python, with JSON input and output."""

import json
import sys

import tf2_py
from genpy import Duration, Time
from geometry_msgs.msg import Quaternion, TransformStamped, Vector3

links, lookups = json.load(sys.stdin)
buffer = tf2_py.BufferCore(Duration(100))
for parent, child, stamp, (translation, rotation), static in links:
    link = TransformStamped(child_frame_id=child)
    link.header.frame_id, link.header.stamp = parent, Time.from_sec(stamp)
    link.transform.translation, link.transform.rotation = (
        Vector3(*translation),
        Quaternion(*rotation),
    )
    (buffer.set_transform_static if static else buffer.set_transform)(link, "test")

results = []
for target, source, stamp in lookups:
    try:
        transform = buffer.lookup_transform_core(target, source, Time.from_sec(stamp)).transform
        translation, rotation = transform.translation, transform.rotation
        results.append(
            [
                [translation.x, translation.y, translation.z],
                [rotation.x, rotation.y, rotation.z, rotation.w],
            ]
        )
    except tf2_py.TransformException:
        results.append(None)
json.dump(results, sys.stdout)
