import itertools
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

pytest.importorskip("traj_predictor.msg")
pytest.importorskip("nav2_msgs.msg")

from nav2_msgs.msg import CostmapFilterInfo, SpeedLimit
from nav_msgs.msg import OccupancyGrid
from rosgraph_msgs.msg import Clock
from support.forecasts import make_straight_forecast
from support.live import PredictorClient, get_stamp, make_prediction_array, make_tracks
from tf2_msgs.msg import TFMessage
from traj_predictor.msg import PredictionArray

from traj_predictor.core.grid import Grid
from traj_predictor.core.pose import Pose
from traj_predictor.io.messages.occupancy import parse_occupancy_grid
from traj_predictor.io.messages.wire import Status
from traj_predictor.ros.bringup import build_launch_plan
from traj_predictor.ros.messages import make_header, make_occupancy_grid, make_time, make_transform
from traj_predictor.ros.plumbing import qos
from traj_predictor.ros.settings import CostmapSettings

CONFIG = Path(__file__).parents[2] / "config"
ROBOT = np.array([20.0, -7.0])


class CostmapClient:
    """Runs the node on simulated time, so that forecast age does not depend on the host's speed."""

    def __init__(self, harness, **parameters):
        self.harness = harness
        parameters = {"use_sim_time": True, "costmap_rate": 20, **parameters}
        self.process = harness.start_node("costmap_node", parameters)
        self.masks = harness.subscribe(OccupancyGrid, "prediction_mask", qos.LATCHED)
        self.clock = harness.connect_publisher(Clock, "clock")
        robot = make_transform(Pose(*ROBOT, 1.0), 0, "odom", "base_link")
        # An invalid transform must not discard the other transforms in the same message.
        links = TFMessage(transforms=[make_transform(Pose(), 0, "odom", ""), robot])
        harness.connect_publisher(TFMessage, "tf_static", qos.LATCHED).publish(links)
        self.wait_for_mask(100, lambda grid: grid.origin.x > 0)

    def wait_for_mask(self, seconds, predicate=lambda grid: True):
        """Set the clock, and return the next mask with that stamp that satisfies `predicate`."""

        def find_mask():
            self.clock.publish(Clock(clock=make_time(seconds)))
            grids = (
                parse_occupancy_grid(mask)
                for mask in self.masks
                if abs(get_stamp(mask) - seconds) < 1e-6
            )
            return next(filter(predicate, grids), None)

        self.masks.clear()
        return self.harness.wait_until(find_mask)


def test_mask_origin_follows_robot(harness):
    node = CostmapClient(harness)
    moved = make_transform(Pose(-50, 0), 100, "odom", "base_link")
    harness.connect_publisher(TFMessage, "tf").publish(TFMessage(transforms=[moved]))
    assert node.wait_for_mask(100, lambda grid: grid.origin.x < 0).origin.x == pytest.approx(
        -55, abs=0.5
    )


def test_mask_grows_to_cell_count_of_subscribed_costmap(harness):
    node = CostmapClient(harness)
    # The harness subscribes to the mask, so its `costmap` topic represents Nav2's.
    costmaps = harness.connect_publisher(OccupancyGrid, "costmap", qos.LATCHED)

    def publish_costmap(shape):
        grid = Grid(np.zeros(shape), 0.025, Pose())
        costmaps.publish(make_occupancy_grid(grid, make_header(100, "odom")))

    publish_costmap((120, 321))
    mask = node.wait_for_mask(100, lambda grid: grid.values.shape != (200, 200))
    assert (mask.values.shape, mask.cell) == ((321, 321), pytest.approx(0.05))

    publish_costmap((5000, 1))
    harness.wait_until(lambda: "cannot enlarge the mask to the 5000 cells" in node.process.output)
    assert node.process.stop(signal.SIGTERM) == 0
    harness.wait_until(lambda: node.masks[-1].info.origin.position.x < 0)
    assert len(node.masks[-1].data) == 321 * 321


def get_cost(grid, x, y):
    return grid.get_values(np.add(ROBOT, [x, y]), fill_value=-2)


def make_crossing_predictions(stamp, status=Status.OK):
    return make_prediction_array(
        make_straight_forecast(np.add(ROBOT, [2, -2]), [0, 1], stamp=stamp), "odom", status
    )


def test_crossing_has_cost_before_arrival_and_none_after_departure(harness):
    predictor = PredictorClient(harness, model="general", use_sim_time=True).connect()
    # The robot lookup fails in this frame, so setup completes only after the first prediction.
    costmap = CostmapClient(harness, fixed_frame="nowhere")
    # Wait until the predictor has the clock, or its first update would trigger the input timeout.
    costmap.wait_for_mask(100, lambda _: get_stamp(predictor.predictions[-1]) == 100)

    def send_steps(first, last):
        for step in range(first, last + 1):
            stamp, y = 100 + 0.4 * step, 0.48 * (step - 12)
            costmap.wait_for_mask(stamp)
            predictor.send_tracks(make_tracks(stamp, {"a": np.add(ROBOT, [2, y])}))
        return costmap.wait_for_mask(stamp, lambda grid: get_cost(grid, 2, y) == 99)

    approach_mask = send_steps(0, 7)
    assert get_cost(approach_mask, 2, 0) > 40
    assert get_cost(approach_mask, 2, -4) == get_cost(approach_mask, -2, 0) == -1
    assert get_cost(send_steps(8, 16), 2, 0) == -1


def test_filter_info_names_mask_topic_and_shutdown_publishes_empty_mask(harness):
    costmap = CostmapClient(harness)
    infos = harness.subscribe(CostmapFilterInfo, "prediction_filter_info", qos.LATCHED)
    (info,) = harness.wait_until(lambda: infos)
    assert (info.type, info.base, info.multiplier) == (0, 0, 1)
    assert info.filter_mask_topic == f"{harness.namespace}/prediction_mask"

    harness.connect_publisher(PredictionArray, "predictions").publish(
        make_crossing_predictions(100)
    )
    grid = costmap.wait_for_mask(100, lambda grid: grid.values.max() == 99)
    assert (grid.values.shape, grid.origin) == ((200, 200), pytest.approx((15, -12, 0)))
    assert costmap.masks[-1].header.frame_id == "odom"
    assert costmap.process.stop(signal.SIGTERM) == 0
    harness.wait_until(lambda: max(costmap.masks[-1].data) == -1)
    assert len(costmap.masks[-1].data) == 200 * 200


def test_forecast_advances_survives_malformed_message_and_expires(harness):
    costmap = CostmapClient(harness)
    predictions = harness.connect_publisher(PredictionArray, "predictions")
    predictions.publish(make_crossing_predictions(99))
    assert (
        get_cost(costmap.wait_for_mask(100, lambda grid: get_cost(grid, 2, -1) == 99), 2, -2) == -1
    )

    predictions.publish(PredictionArray())
    harness.wait_until(lambda: "predictions need steps" in costmap.process.output)
    assert get_cost(costmap.wait_for_mask(102), 2, 1) == 99
    costmap.wait_for_mask(50, lambda grid: grid.values.max() == -1)
    assert costmap.wait_for_mask(104).values.max() == -1

    predictions.publish(make_crossing_predictions(4))
    harness.wait_until(lambda: "100.0 s after their stamp" in costmap.process.output)


def test_clock_offset_does_not_empty_the_mask_and_walls_block_it(harness):
    costmap = CostmapClient(harness)
    predictions = harness.connect_publisher(PredictionArray, "predictions")
    stamps = itertools.count(94, 0.001)

    def has_current_position(grid):
        predictions.publish(make_crossing_predictions(next(stamps)))
        return get_cost(grid, 2, -2) == 99

    assert get_cost(costmap.wait_for_mask(100, has_current_position), 2.55, -2) == 99

    to_map = make_transform(Pose(*-ROBOT), 100, "map", "odom")
    harness.connect_publisher(TFMessage, "tf").publish(TFMessage(transforms=[to_map]))
    wall = Grid(np.full((400, 1), 100), 0.05, Pose(2.15, -10))
    maps = harness.connect_publisher(OccupancyGrid, "map", qos.LATCHED)
    maps.publish(make_occupancy_grid(wall, make_header(0, "map")))
    mask = costmap.wait_for_mask(100, lambda grid: get_cost(grid, 2.55, -2) == -1)
    assert get_cost(mask, 2, -2) == 99


def test_speed_limit_applies_without_valid_predictions_and_is_cleared_once(harness):
    limits = harness.subscribe(SpeedLimit, "speed_limit")
    costmap = CostmapClient(harness, blind_speed_limit=30)
    predictions = harness.connect_publisher(PredictionArray, "predictions")

    def wait_for_limit(percent):
        harness.wait_until(lambda: limits and limits[-1].speed_limit == percent)

    wait_for_limit(30)
    predictions.publish(make_crossing_predictions(100))
    wait_for_limit(0)
    for seconds in (100.2, 100.4, 100.6):
        costmap.wait_for_mask(seconds)
    assert [limit.speed_limit for limit in limits].count(0) == 1
    predictions.publish(make_crossing_predictions(100.6, Status.NO_TRANSFORM))
    wait_for_limit(30)
    predictions.publish(make_crossing_predictions(100.6))
    wait_for_limit(0)
    costmap.wait_for_mask(102)
    wait_for_limit(30)
    assert all(limit.percentage for limit in limits)


def test_mask_is_published_with_warnings_without_tf_or_nav2(harness):
    without_nav2 = "import sys; sys.modules['nav2_msgs.msg'] = None"
    code = f"{without_nav2}; from traj_predictor.ros.costmap_node import main; main()"
    process = harness.start_node([sys.executable, "-c", code], {"use_sim_time": True})
    masks = harness.subscribe(OccupancyGrid, "prediction_mask", qos.LATCHED)
    predictions = harness.connect_publisher(PredictionArray, "predictions")

    def has_cost():
        # Without /clock a forecast ages in real time, so republish it in case it expires.
        predictions.publish(make_crossing_predictions(100))
        return masks and get_cost(parse_occupancy_grid(masks[-1]), 2, -1) > 80

    harness.wait_until(has_cost)
    assert "needs the ROS package nav2_msgs" in process.output
    assert "TF does not connect" in process.output


def test_launch_arguments_and_nav2_config_match_node():
    plan = build_launch_plan(
        {"costmap": "true", "robot_radius": "0.5", "fixed_frame": "world"}, CONFIG
    )
    assert plan.nodes["costmap_node"] == {"robot_radius": 0.5, "fixed_frame": "world"}

    snippet = yaml.safe_load((CONFIG / "nav2_predictions.yaml").read_bytes())
    nav2, settings = snippet["local_costmap"]["local_costmap"]["ros__parameters"], CostmapSettings()
    assert max(nav2["width"], nav2["height"]) / nav2["resolution"] <= settings.cells
    assert nav2[nav2["filters"][0]]["filter_info_topic"] == "/prediction_filter_info"
