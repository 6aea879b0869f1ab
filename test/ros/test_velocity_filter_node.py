import math
import signal

import pytest

pytest.importorskip("traj_predictor.msg")

from geometry_msgs.msg import PoseStamped, Twist, TwistStamped, Vector3
from nav_msgs.msg import Path
from rosgraph_msgs.msg import Clock
from support.forecasts import make_straight_forecast
from support.live import make_prediction_array
from tf2_msgs.msg import TFMessage
from traj_predictor.msg import PredictionArray
from visualization_msgs.msg import Marker, MarkerArray

from traj_predictor.core.pose import Pose
from traj_predictor.ros.messages import make_header, make_time, make_transform
from traj_predictor.ros.plumbing import qos

SPEED, YAW_RATE = 0.5, 0.1


class FilterClient:
    """Runs the node on simulated time, with the robot at (10, 0) in odom and (0, 0) in map."""

    def __init__(self, harness, message_type):
        self.harness, self.message_type, self.stamp = harness, message_type, 100.0
        parameters = {"use_sim_time": True, "robot_speed": SPEED, "progress_radius": 0}
        self.process = harness.start_node("velocity_filter_node", parameters | {"risk_weight": 30})
        self.outputs = harness.subscribe(message_type, "cmd_vel_filtered")
        self.markers = harness.subscribe(MarkerArray, "velocity_filter_markers")
        self.clock = harness.connect_publisher(Clock, "clock")
        self.commands = harness.connect_publisher(message_type, "cmd_vel_smoothed")
        self.predictions = harness.connect_publisher(PredictionArray, "predictions")
        links = [(Pose(10), "odom", "base_link"), (Pose(-10), "map", "odom")]
        harness.connect_publisher(TFMessage, "tf_static", qos.LATCHED).publish(
            TFMessage(transforms=[make_transform(pose, 0, *frames) for pose, *frames in links])
        )

    def wait_for_speed(self, expected_speed, people=None, speed=SPEED):
        """Send commands, and forecasts of standing `people`, until the output has that speed."""

        def find_output():
            self.stamp += 0.05
            self.clock.publish(Clock(clock=make_time(self.stamp)))
            if people is not None:
                forecast = make_straight_forecast(people, [(0, 0)] * len(people), stamp=self.stamp)
                self.predictions.publish(make_prediction_array(forecast, "odom"))
            twist = Twist(linear=Vector3(x=speed), angular=Vector3(z=YAW_RATE))
            stamped = TwistStamped(header=make_header(self.stamp, "base_link"), twist=twist)
            self.commands.publish(twist if self.message_type is Twist else stamped)
            self.spin_until_output()
            return self.outputs and get_twist(self.outputs[-1]).linear.x == pytest.approx(
                expected_speed
            )

        self.outputs.clear()
        self.harness.wait_until(find_output)
        return self.outputs[-1]

    def spin_until_output(self):
        """Drain the harness's queues. Commands that are sent during discovery have no output."""
        count = len(self.outputs)
        for _ in range(10):
            if len(self.outputs) == count:
                self.harness.executor.spin_once(0.05)

    def list_captions(self):
        markers = (marker for message in self.markers for marker in message.markers)
        return [marker.text for marker in markers if marker.type == Marker.TEXT_VIEW_FACING]


def get_twist(message):
    return getattr(message, "twist", message)


def test_filter_passes_waits_falls_back_and_stops_at_exit(harness):
    client = FilterClient(harness, Twist)
    assert client.wait_for_speed(0.2).angular.z == pytest.approx(0.2 * YAW_RATE / SPEED)
    assert client.wait_for_speed(SPEED, []).angular.z == YAW_RATE
    assert client.wait_for_speed(0, [(10.7, 0)]).angular.z == 0
    harness.wait_until(lambda: any("waiting: " in text for text in client.list_captions()))
    client.wait_for_speed(SPEED, [(10, 3)])
    assert client.wait_for_speed(0, [], speed=math.nan) == Twist()

    client.wait_for_speed(SPEED, [])
    client.wait_for_speed(0.2)
    assert "no valid predictions; limiting the speed to fallback_speed" in client.process.output
    assert client.process.stop(signal.SIGTERM) == 0
    harness.wait_until(lambda: client.outputs[-1] == Twist())


def test_stamped_commands_are_rated_along_a_plan_in_another_frame(harness):
    client = FilterClient(harness, TwistStamped)
    # The person is just beyond the contact distance of 0.7 m, beside the plan but not the arc.
    assert client.wait_for_speed(SPEED, [(9.8, 0.8)]).header.frame_id == "base_link"
    plan = Path(header=make_header(0, "map"), poses=[PoseStamped() for _ in range(3)])
    for stamped, point in zip(plan.poses, [(0.0, 0.0), (0.1, 0.3), (0.1, 4.0)], strict=True):
        stamped.pose.position.x, stamped.pose.position.y = point
    harness.connect_publisher(Path, "plan").publish(plan)
    client.wait_for_speed(0, [(9.8, 0.8)])


def test_equal_input_and_output_topics_are_rejected(harness):
    remappings = [("cmd_vel_filtered", "cmd_vel_smoothed")]
    process = harness.start_node("velocity_filter_node", remappings=remappings)
    harness.wait_until(lambda: process.popen.poll() == 1)
    assert "the input and output topics are both" in process.output
