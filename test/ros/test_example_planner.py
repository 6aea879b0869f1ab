import cmath
import sys
from pathlib import Path

import pytest

pytest.importorskip("traj_predictor.msg")

from geometry_msgs.msg import PoseStamped, Twist
from nav_msgs.msg import Odometry
from support.forecasts import make_straight_forecast
from support.live import make_prediction_array
from traj_predictor.msg import PredictionArray

from traj_predictor.io.messages.wire import Status
from traj_predictor.planning.sampling import STEP_SECONDS
from traj_predictor.ros.messages import make_header, now_of

EXAMPLE = Path(__file__).parents[2] / "examples" / "sampling_planner.py"


def test_planner_avoids_person_reaches_goal_and_stops_without_predictions(harness):
    # Without /clock, simulated time stays at 0, so the odometry cannot time out on a slow host.
    parameters = {"use_sim_time": True, "predictions_timeout": 60}
    process = harness.start_node([sys.executable, str(EXAMPLE)], parameters)
    # Depth 1, so that the simulated robot does not execute stale commands after a stall.
    commands = harness.subscribe(Twist, "cmd_vel", 1)
    predictions = harness.connect_publisher(PredictionArray, "predictions")
    odometry = harness.connect_publisher(Odometry, "odom")
    header, person = (
        make_header(now_of(harness.node), "odom"),
        make_straight_forecast([2, 0], [0, 0]),
    )
    goal = PoseStamped(header=header)
    goal.pose.position.x = 4.0

    def request_command(position, yaw, speed, status=Status.OK):
        state = Odometry(header=header)
        pose, half_turn = state.pose.pose, cmath.rect(1, yaw / 2)
        pose.position.x, pose.position.y = position.real, position.imag
        pose.orientation.z, pose.orientation.w = half_turn.imag, half_turn.real
        state.twist.twist.linear.x = speed
        odometry.publish(state)
        predictions.publish(make_prediction_array(person, "odom", status))
        commands.clear()
        return harness.wait_until(lambda: commands)[-1]

    harness.connect_publisher(PoseStamped, "goal_pose").publish(goal)
    assert request_command(0j, 0.0, 0.0, Status.NO_INPUT) == Twist()
    assert "status is not OK" in process.output

    positions, yaw, speed = [0j], 0.0, 0.0
    while abs(positions[-1] - 4) > 0.5 and len(positions) < 60:
        command = request_command(positions[-1], yaw, speed)
        speed, turn = command.linear.x, command.angular.z * STEP_SECONDS
        positions.append(positions[-1] + cmath.rect(speed * STEP_SECONDS, yaw + turn / 2))
        yaw += turn
    assert len(positions) < 60
    assert min(abs(position - 2) for position in positions) > 0.55
    assert process.stop() == 0
    harness.wait_until(lambda: commands[-1] == Twist())
