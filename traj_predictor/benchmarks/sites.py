"""Real indoor sites with their maps, split into validation and test recordings."""

import dataclasses
import itertools

import numpy as np

from traj_predictor.benchmarks.splits import load_magni_runs_with_maps
from traj_predictor.benchmarks.study import StudySettings
from traj_predictor.core.grid import Grid
from traj_predictor.core.observation import Recording
from traj_predictor.core.pose import Pose
from traj_predictor.io.datasets import atc
from traj_predictor.io.images import read_rgba
from traj_predictor.io.recordings import open_recording
from traj_predictor.io.ros_map import read_ros_map

SITES = ("THÖR-MAGNI", "ATC", "NavWareSet", "SNU")

_ATC_HOURS = {"validation": (11, 16), "test": (14, 18)}
_ATC_SECONDS = {"validation": 400, "test": 1200}
_NAVWARESET_SCENES = {"validation": (6, 20, 32), "test": (15, 26, 39, 46, 52)}
_SNU_RECORDINGS = {"validation": ("train_2", "train_3", "train_4"), "test": ("val_1",)}


def load_site(settings: StudySettings, site: str, part: str) -> list[Recording]:
    """The "validation" or "test" recordings of one of `SITES`, each with its `occupancy`."""
    if site == "THÖR-MAGNI":
        return load_magni_runs_with_maps(settings, part)
    pairs: list[tuple[Recording, Grid]]
    if site == "ATC":
        directory, occupancy = settings.get_dataset_directory("atc"), read_atc_map(settings)
        hours, seconds = _ATC_HOURS[part], _ATC_SECONDS[part]
        pairs = [(atc.open_hour_prefix(directory, hour, seconds), occupancy) for hour in hours]
    elif site == "NavWareSet":
        directory = settings.get_dataset_directory("navwareset_scenes")
        stems = [directory / f"scene_{number:02}" for number in _NAVWARESET_SCENES[part]]
        pairs = [(open_recording(f"{stem}.csv.gz"), read_ros_map(f"{stem}.yaml")) for stem in stems]
    else:
        directory = settings.get_dataset_directory("snu_asri")
        recordings = [
            open_recording(directory / f"{name}.csv.gz") for name in _SNU_RECORDINGS[part]
        ]
        pairs = list(zip(recordings, itertools.repeat(read_ros_map(directory / "map.yaml"))))
    return [dataclasses.replace(recording, occupancy=occupancy) for recording, occupancy in pairs]


def read_atc_map(settings: StudySettings) -> Grid:
    """The data set's map YAML refers to an image that is not included, so read the other one."""
    pixels = read_rgba(settings.get_dataset_directory("atc") / "map/atc-occu.png")[::-1, :, 0]
    return Grid((pixels < 128) * np.int8(100), 0.05, Pose(-60, -40))
