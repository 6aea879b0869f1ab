import numpy as np
import pytest

pytest.importorskip("traj_predictor.msg")

from nav_msgs.msg import OccupancyGrid
from rosgraph_msgs.msg import Clock
from support.live import get_stamp

from traj_predictor.core.grid import Grid
from traj_predictor.ros.messages import make_header, make_occupancy_grid, make_time
from traj_predictor.ros.plumbing import qos


def test_map_is_relayed_without_a_stamp_and_again_after_a_backward_clock_jump(harness):
    harness.start_node("marker_node", {"use_sim_time": True})
    relayed = harness.subscribe(OccupancyGrid, "display_map", qos.LATCHED)
    sent = make_occupancy_grid(Grid(np.eye(3) * 100, 0.5), make_header(12.5, "map"))
    harness.connect_publisher(OccupancyGrid, "map", qos.LATCHED).publish(sent)
    (message,) = harness.wait_until(lambda: relayed)
    assert (get_stamp(message), message.header.frame_id) == (0, "map")
    assert (message.info, message.data) == (sent.info, sent.data)

    clock, times = harness.connect_publisher(Clock, "clock"), iter(range(10**6, 0, -1))
    harness.wait_until(lambda: clock.publish(Clock(clock=make_time(next(times)))) or relayed[1:])
