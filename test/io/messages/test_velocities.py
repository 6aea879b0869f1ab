import math

import numpy as np
import pytest
from support.messages import build_message, make_header, make_tf_message, make_xyz

from traj_predictor.core.pose import Pose
from traj_predictor.io.messages.observations import ObservationBuilder
from traj_predictor.io.settings import MessageSettings
from traj_predictor.io.tf_buffer import Transform

GROUND_VELOCITY = np.array([-0.6, 0.8])


def get_robot_pose(time):
    """1 m/s on a circle of radius 4 m."""
    return Pose(4 * math.sin(time / 4), 4 - 4 * math.cos(time / 4), time / 4)


def get_local_position(time):
    return get_robot_pose(time).invert().apply(np.array([6.0, 0.0]) + GROUND_VELOCITY * time)


def track_from_moving_base(message_type, *, is_relative, noise=0.0):
    builder, rng = ObservationBuilder(MessageSettings()), np.random.default_rng(0)
    velocities = []
    for time in np.arange(40) / 10:
        robot = get_robot_pose(time)
        builder.add_transforms(
            make_tf_message(10 + time, "odom", "base_link", Transform.from_pose(robot))
        )
        velocity = (
            (get_local_position(time + 1e-4) - get_local_position(time)) / 1e-4
            if is_relative
            else robot.rotation.T @ GROUND_VELOCITY
        )
        position = get_local_position(time) + rng.normal(0, noise, 2)
        item = {"position": make_xyz(*position), "velocity": make_xyz(*velocity)}
        field = "people" if message_type.endswith("People") else "obstacles"
        values = {"header": make_header(10 + time, "base_link"), field: [item]}
        builder.add_tracks(build_message(message_type, values), 10 + time)
        (observation,) = builder.pop_ready(10 + time)
        velocities.append(observation.velocities[0])
    return np.array(velocities)


@pytest.mark.parametrize("is_relative", [False, True])
def test_convention_in_moving_frame_is_estimated(is_relative):
    velocities = track_from_moving_base(
        "people_msgs/msg/People", is_relative=is_relative, noise=0.05
    )
    assert np.isnan(velocities[:3]).all()
    assert np.isfinite(velocities[15:]).all()
    assert np.nanmax(np.abs(velocities - GROUND_VELOCITY)) < 0.06


def test_declared_convention_applies_once_frame_motion_is_known():
    velocities = track_from_moving_base("nav2_dynamic_msgs/msg/ObstacleArray", is_relative=True)
    assert np.isnan(velocities[0]).all()
    assert np.abs(velocities[1:] - GROUND_VELOCITY).max() < 0.04


def convert_velocity(builder, frame, velocity):
    values = {"header": make_header(10, frame), "obstacles": [{"velocity": make_xyz(*velocity)}]}
    builder.add_tracks(build_message("nav2_dynamic_msgs/msg/ObstacleArray", values), 10)
    return builder.pop_ready(10)[0].velocities


def test_optical_frame_velocity_is_rotated_in_three_dimensions():
    builder = ObservationBuilder(MessageSettings())
    optical = Transform((5, 0, 1), (-0.5, 0.5, -0.5, 0.5))
    builder.add_transforms(make_tf_message(0, "odom", "optical", optical), static=True)
    np.testing.assert_allclose(convert_velocity(builder, "optical", (0.5, 9, 1)), [[1, -0.5]])
    assert convert_velocity(builder, "optical", (0, 0, 0)) is None


def test_localization_jump_adds_no_velocity():
    builder = ObservationBuilder(MessageSettings())
    for stamp, x in ((9.9, 0), (10, 2)):
        builder.add_transforms(make_tf_message(stamp, "map", "odom", Transform((x, 0, 0))))
    np.testing.assert_allclose(convert_velocity(builder, "map", (1, 0)), [[1, 0]])
