import itertools
import math
import sys

import numpy as np
import pytest

pytest.importorskip("traj_predictor.msg")

from nav_msgs.msg import OccupancyGrid
from support.live import PredictorClient, make_tracks

from traj_predictor.core.grid import Grid
from traj_predictor.core.pose import Pose
from traj_predictor.io.messages.occupancy import parse_occupancy_grid
from traj_predictor.pipeline import Pipeline
from traj_predictor.ros.messages import make_header, make_occupancy_grid
from traj_predictor.ros.plumbing import qos


def test_map_clips_paths_and_site_memory_is_published_and_saved_at_shutdown(harness, tmp_path):
    file = tmp_path / "hall.site"
    site = {"site_frame": "odom", "site_file": str(file), "site_save_interval": 3600}
    node = PredictorClient(harness, model="general", **site).connect()
    visits = harness.subscribe(OccupancyGrid, "site_memory", qos.LATCHED)
    start = node.now
    assert node.send_straight_track(start, steps=31).paths[0, 0, -1, 0] > 14

    cells = np.zeros((200, 200), int)
    cells[:, 135:] = 100
    wall_at_13_5 = Grid(cells, 0.1, Pose(0, -10))
    maps = harness.connect_publisher(OccupancyGrid, "map", qos.LATCHED)
    maps.publish(make_occupancy_grid(wall_at_13_5, make_header(0, "odom")))
    stamps = itertools.count(start + 12.001, 0.001)
    harness.wait_until(
        lambda: node.request_forecast(make_tracks(next(stamps), {"a": (12, 0)})).paths.max() < 13.6
    )

    def get_visits_at(x, y):
        return parse_occupancy_grid(visits[-1]).get_values(np.array([x, y], float), fill_value=-1)

    # The first grid may have been published before the track reached this cell.
    harness.wait_until(lambda: visits and get_visits_at(4, 0) > 0)
    assert get_visits_at(4, 8) == -1
    assert not file.exists()
    assert node.process.stop() == 0
    assert Pipeline.load("general", site_file=str(file)).predictor.site_visits() is not None


def test_degraded_paths_respect_the_last_valid_map(harness):
    code = (
        "from traj_predictor.core.errors import ModelError\n"
        "from traj_predictor.models.forecaster import Forecaster\n"
        "from traj_predictor.ros.predictor_node import main\n"
        "enable = Forecaster.enable_error_fallback\n"
        "def fail(*_): raise ModelError('the graph cannot run')\n"
        "def break_model(self, reason): enable(self, reason); self._predictor.predict = fail\n"
        "Forecaster.enable_error_fallback = break_model\n"
        "main()"
    )
    command = [sys.executable, "-c", code]
    node = PredictorClient(harness, command, model="general", site_frame="odom").connect()
    wall_at_4 = Grid(np.tile([0, 100], (40, 1)), 0.5, Pose(3.5, -10))
    maps = harness.connect_publisher(OccupancyGrid, "map", qos.LATCHED)
    maps.publish(make_occupancy_grid(wall_at_4, make_header(0, "odom")))
    start = node.now
    node.send_straight_track(start, steps=4)
    offsets = itertools.count(1.201, 0.001)

    def is_clipped():
        offset = next(offsets)
        return (
            3.5
            < node.request_forecast(make_tracks(start + offset, {"a": (offset, 0)})).paths.max()
            < 4
        )

    harness.wait_until(is_clipped)
    assert node.predictions[-1].status == node.predictions[-1].STATUS_DEGRADED
    invalid = make_occupancy_grid(Grid(np.zeros((2, 2)), 1.0), make_header(0, "odom"))
    invalid.info.origin.position.x = math.nan
    maps.publish(invalid)
    node.wait_for_diagnostics(lambda report: "origin must be finite" in report.get("map", ""))
    assert is_clipped()
