"""Bags for tests."""

import dataclasses
import sqlite3
from contextlib import closing

import zstandard
from mcap.writer import Writer as McapWriter

from support.messages import STORE, make_tracks_message
from traj_predictor.io.bags.writing import open_bag_writer
from traj_predictor.io.messages.trackers import TRACKED_PEOPLE_TYPE
from traj_predictor.io.tf_buffer import Transform


def write_messages(path, messages, store=STORE):
    """Write (topic, time, message) triples, of any type in `support.messages`, to a ROS 2 bag."""
    with open_bag_writer(path) as bag:
        bag.store = store
        for topic, time, message in messages:
            bag.write(topic, time, message)
    return path


def write_mcap(path, indices, *, definition=None, extra_channels=(), **options):
    """Write one message per index with the reference writer. Person "a" is at x = index.

    `extra_channels` lists (topic, type, schema encoding, schema, message encoding).
    """
    definition = definition or STORE.generate_msgdef(TRACKED_PEOPLE_TYPE, ros_version=2)[0]
    with path.open("wb") as file:
        writer = McapWriter(file, **{"chunk_size": 2000} | options)
        writer.start("ros2")
        for topic, *schema, encoding in extra_channels:
            channel_id = writer.register_channel(topic, encoding, writer.register_schema(*schema))
            writer.add_message(channel_id, 1, b"\xff" * 9, 1)
        schema_id = writer.register_schema(TRACKED_PEOPLE_TYPE, "ros2msg", definition.encode())
        channel_id = writer.register_channel("/tracked_people", "cdr", schema_id)
        for index in indices:
            message = make_tracks_message(100 + index / 10, {"a": (index, 1)})
            data, log_time = (
                STORE.serialize_cdr(message, TRACKED_PEOPLE_TYPE),
                (1000 + index) * 10**8,
            )
            writer.add_message(channel_id, log_time, bytes(data), log_time)
        writer.finish()
    return path


def execute_sql(path, *statements):
    with closing(sqlite3.connect(path)) as database, database:
        database.create_function("compress", 1, zstandard.compress)
        for statement in statements:
            database.execute(statement)
    return path


def strip_definitions(path):
    """Reduce a .db3 file to what Humble writes."""
    return execute_sql(
        path, "DROP TABLE message_definitions", "UPDATE schema SET schema_version = 3"
    )


def write_moving_frame_bag(observations, path):
    """Write the tracks in a moving robot's base_link. Each TF is logged after its tracks."""
    with open_bag_writer(path) as bag:
        for observation in observations:
            local = dataclasses.replace(
                observation, positions=observation.robot.invert().apply(observation.positions)
            )
            bag.write(
                "/tracked_people", observation.stamp, bag.make_tracks_message(local, "base_link")
            )
            links = [
                ("map", "odom", Transform()),
                ("odom", "base_link", Transform.from_pose(observation.robot)),
            ]
            bag.write(
                "/tf", observation.stamp + 0.05, bag.make_tf_message(observation.stamp, links)
            )
    return path
