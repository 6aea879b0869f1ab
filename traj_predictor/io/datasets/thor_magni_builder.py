"""Builds THÖR-MAGNI's 52 runs and their ROS maps from the pinned files of its challenge."""

import gzip
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from PIL import Image

from traj_predictor.core.files import atomic_write
from traj_predictor.io.datasets.thor_magni import FULL_DATASET_NAME, Run

# The source has no run column. Each run is a consecutive block of `tracklet_id`, starting here.
_FIRST_TRACKLETS = {
    1: {
        "180522_SC1B_R2": 0,
        "130522_SC1A_R1": 169,
        "120522_SC1B_R2": 338,
        "130522_SC1B_R1": 537,
        "180522_SC1B_R1": 690,
        "170522_SC1B_R2": 862,
        "130522_SC1A_R2": 1046,
        "130522_SC1B_R2": 1207,
        "180522_SC1A_R1": 1378,
        "170522_SC1B_R1": 1550,
        "120522_SC1A_R1": 1736,
        "120522_SC1B_R1": 1951,
        "180522_SC1A_R2": 2169,
        "170522_SC1A_R1": 2342,
        "170522_SC1A_R2": 2528,
        "120522_SC1A_R2": 2712,
    },
    2: {
        "180522_SC2_R2": 0,
        "170522_SC2_R2": 169,
        "130522_SC2_R2": 361,
        "120522_SC2_R1": 530,
        "170522_SC2_R1": 739,
        "130522_SC2_R1": 926,
        "120522_SC2_R2": 1089,
        "180522_SC2_R1": 1294,
    },
    3: {
        "180522_SC3B_R1": 0,
        "170522_SC3A_R1": 169,
        "170522_SC3A_R2": 364,
        "130522_SC3A_R1": 556,
        "180522_SC3A_R2": 726,
        "120522_SC3B_R2": 910,
        "170522_SC3B_R1": 1115,
        "170522_SC3B_R2": 1307,
        "130522_SC3B_R2": 1499,
        "130522_SC3B_R1": 1677,
        "180522_SC3A_R1": 1849,
        "120522_SC3A_R1": 2029,
        "120522_SC3B_R1": 2252,
        "130522_SC3A_R2": 2468,
        "180522_SC3B_R2": 2632,
        "120522_SC3A_R2": 2809,
    },
    4: {
        "300922_SC4B_R1": 0,
        "300922_SC4A_R1": 113,
        "300922_SC4B_R4": 224,
        "300922_SC4A_R4": 359,
        "300922_SC4A_R2": 498,
        "300922_SC4B_R3": 602,
        "300922_SC4A_R3": 736,
        "300922_SC4B_R2": 868,
    },
    5: {
        "300922_SC5_R2": 0,
        "300922_SC5_R3": 105,
        "300922_SC5_R4": 238,
        "300922_SC5_R1": 367,
    },
}
_SOURCE_RESOLUTION = 0.01
_DOWNSAMPLING_FACTOR = 2
# Walls are anti-aliased, so a source pixel is free only above this grey level.
_FREE_THRESHOLD = 200
_FREE_PIXEL, _OCCUPIED_PIXEL = 254, 0


def build_dataset(data_directory: Path) -> Path:
    """Write `runs/` and `maps/` from the fetched files, and return the directory that holds them.

    Existing files are not replaced, so an interrupted build resumes.
    """
    source = data_directory / "thor_magni" / "challenge"
    output = data_directory / FULL_DATASET_NAME
    run_names = [name for blocks in _FIRST_TRACKLETS.values() for name in blocks]
    for map_name in sorted({Run.from_path(Path(f"{name}.csv")).map_name for name in run_names}):
        build_map(source, map_name, output / "maps")
    for scenario in _FIRST_TRACKLETS:
        build_runs(source, scenario, output / "runs")
    return output


def build_runs(source: Path, scenario: int, output_directory: Path) -> None:
    """Split one scenario's tracklets into a time-ordered table per run, in seconds and metres."""
    tracklets = pd.read_csv(source / f"Scenario_{scenario}.csv.gz")
    rows = pd.DataFrame(
        {
            "time": tracklets["Time"].round(2),
            "id": tracklets["ag_id"],
            "x": tracklets["x"].round(3),
            "y": tracklets["y"].round(3),
            "label": tracklets["data_label"].str.replace("Carrier- ", "Carrier-"),
            "source_tracklet": tracklets["tracklet_id"].astype(int),
        }
    ).sort_values(["time", "id"])
    blocks = _FIRST_TRACKLETS[scenario]
    block_indices = np.digitize(rows["source_tracklet"], list(blocks.values())) - 1
    output_directory.mkdir(parents=True, exist_ok=True)
    for index, name in enumerate(blocks):
        path = output_directory / f"{name}.csv.gz"
        if not path.exists():
            text = rows[block_indices == index].to_csv(index=False)
            with atomic_write(path) as temporary:
                temporary.write_bytes(gzip.compress(text.encode(), mtime=0))


def build_map(source: Path, name: str, output_directory: Path) -> None:
    """Write a ROS map at 0.02 m. A cell is free only if all of its source pixels are."""
    path = output_directory / f"{name}.yaml"
    if path.exists():
        return
    # Scenario 2's images are byte-identical to scenario 1A's, so they are fetched once.
    image_path = source / "maps" / f"{name.replace('SC2', 'SC1A')}_map.png.gz"
    with Image.open(io.BytesIO(gzip.decompress(image_path.read_bytes()))) as image:
        grey = np.asarray(image.getchannel(0))
    height, width = np.floor_divide(grey.shape, _DOWNSAMPLING_FACTOR)
    cells = grey.reshape(height, _DOWNSAMPLING_FACTOR, width, _DOWNSAMPLING_FACTOR)
    pixels = np.where(cells.min(axis=(1, 3)) > _FREE_THRESHOLD, _FREE_PIXEL, _OCCUPIED_PIXEL)
    output_directory.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.astype(np.uint8)).save(output_directory / f"{name}.png")

    pixel_offsets = json.loads((source / "map_offsets.json").read_bytes())
    offset = pixel_offsets["May" if name[2:4] == "05" else "September"]
    metadata = {
        "image": f"{name}.png",
        "resolution": _SOURCE_RESOLUTION * _DOWNSAMPLING_FACTOR,
        "origin": [round(value * _SOURCE_RESOLUTION, 4) for value in (*offset, 0)],
        "negate": 0,
        "occupied_thresh": 0.65,
        "free_thresh": 0.196,
    }
    with atomic_write(path) as temporary:
        temporary.write_text(yaml.safe_dump(metadata))
