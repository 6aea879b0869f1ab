import gzip
import json

import numpy as np
import pandas as pd
from PIL import Image

from traj_predictor.io.datasets.thor_magni_builder import build_map, build_runs
from traj_predictor.io.recordings import read_rows
from traj_predictor.io.ros_map import read_ros_map


def test_tracklets_are_split_into_runs_at_block_boundaries(tmp_path):
    columns = {"Time": [0.41, 0.01, 0.01, 0.01, 0.01], "tracklet_id": [0, 104, 105, 366, 367]}
    table = pd.DataFrame(columns).assign(ag_id="Helmet_1", x=1.2344, y=0)
    table["data_label"] = "Carrier- Large Object Leader"
    table.to_csv(tmp_path / "Scenario_5.csv.gz")
    build_runs(tmp_path, 5, tmp_path / "runs")
    paths = sorted((tmp_path / "runs").iterdir())
    actual = [pd.read_csv(path)["source_tracklet"].tolist() for path in paths]
    assert actual == [[367], [104, 0], [105], [366]]
    assert read_rows(paths[0]).loc[0, ["x", "label"]].tolist() == [1.234, "Carrier-Large Object"]


def test_cell_is_occupied_if_any_source_pixel_is(tmp_path):
    pixels = np.full((4, 6, 4), 255, np.uint8)
    pixels[0, 5, :3] = 200
    (tmp_path / "maps").mkdir()
    with gzip.open(tmp_path / "maps/1205_SC1A_map.png.gz", "wb") as file:
        Image.fromarray(pixels).save(file, "PNG")
    (tmp_path / "map_offsets.json").write_text(json.dumps({"May": [-100, -200]}))
    build_map(tmp_path, "1205_SC2", tmp_path / "output")
    occupancy = read_ros_map(tmp_path / "output/1205_SC2.yaml")
    assert occupancy.values.tolist() == [[0, 0, 0], [0, 0, 100]]
    assert (occupancy.cell, occupancy.origin) == (0.02, (-1, -2, 0))


def test_pinned_scenario_reproduces_its_runs(data, tmp_path):
    build_runs(data / "thor_magni/challenge", 5, tmp_path)
    paths = list(tmp_path.iterdir())
    assert len(paths) == 4
    for path in paths:
        expected = pd.read_csv(data / "thor_magni_full/runs" / path.name)
        pd.testing.assert_frame_equal(pd.read_csv(path), expected)
