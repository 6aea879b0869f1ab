"""The public data sets, split and windowed as each published protocol specifies."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from traj_predictor.benchmarks.study import StudySettings
from traj_predictor.core.arrays import Floats, Mask
from traj_predictor.core.errors import InputError
from traj_predictor.core.observation import Recording
from traj_predictor.core.windows import Windows, WindowSettings
from traj_predictor.io.datasets import thor_magni
from traj_predictor.io.datasets.thor_magni import ROLES, Run
from traj_predictor.io.datasets.tracklets import read_argoverse_tracks, read_thor_tracklets
from traj_predictor.io.recordings import open_recording
from traj_predictor.io.ros_map import read_ros_map
from traj_predictor.simulation.walkers import generate_walker_windows
from traj_predictor.tracks.profiles import Profile, Profiles
from traj_predictor.training.recordings import extract_windows

ETH_UCY_TEST_WINDOW_COUNTS = {
    "eth": 364,
    "hotel": 1197,
    "univ": 24334,
    "zara1": 2356,
    "zara2": 5910,
}

_UNLIMITED_SPEED = 1000.0
_SDD_TEST_WINDOW_COUNT = 2829
_SDD_VALIDATION_STRIDE = 6

SDD_CLASSES = ("Pedestrian", "Biker", "Car")
SDD_WINDOW = WindowSettings(speed_limit=15)
CLUSTER_TEST_WINDOW_COUNTS = {
    "thor": 441,
    "argoverse": 1678,
    "eth": 51,
    "hotel": 145,
    "univ": 1592,
    "zara1": 183,
    "zara2": 379,
}

_ARGOVERSE_VALIDATION_COUNT = 300
_VIDEO_SPACING_METRES = 500.0
_TEST_STRIDE = 4


class Split(NamedTuple):
    """Every test window has a complete future."""

    train: Windows
    validation: Windows
    test: Windows


def list_magni_runs(settings: StudySettings, part: str) -> list[Path]:
    """THÖR-MAGNI's run files for `part`: train, validation, test or reserved."""
    # Without the fetched data set, use raw runs that the user has downloaded.
    has_full = Path(settings.data_root, thor_magni.FULL_DATASET_NAME).expanduser().exists()
    name = thor_magni.FULL_DATASET_NAME if settings.data_root and has_full else "thor_magni"
    directory = settings.get_dataset_directory(name)
    is_reserved = part == "reserved"
    candidates = thor_magni.split(directory)["train" if is_reserved else part]
    if paths := [path for path in candidates if Run.from_path(path).is_reserved == is_reserved]:
        return paths
    raise InputError(f"{directory} holds no {part} runs; run: traj-predictor data fetch thor_magni")


def open_magni_runs(settings: StudySettings, part: str) -> list[Recording]:
    return [open_recording(path) for path in list_magni_runs(settings, part)]


def load_magni_runs_with_maps(settings: StudySettings, part: str) -> list[Recording]:
    """Each run of `part`, in memory, with its `occupancy`. Raw runs have none."""
    runs = []
    for path in list_magni_runs(settings, part):
        map_path = thor_magni.find_map(path)
        recording = Recording.from_observations(path.name, open_recording(path))
        occupancy = read_ros_map(map_path) if map_path else None
        runs.append(dataclasses.replace(recording, occupancy=occupancy))
    return runs


def open_fold_recordings(directory: Path, fold: str, part: str) -> list[Recording]:
    """The recordings of one ETH/UCY fold. `part` is train, val or test."""
    if fold not in ETH_UCY_TEST_WINDOW_COUNTS:
        raise InputError(
            f"there is no fold {fold!r}; there are: {', '.join(ETH_UCY_TEST_WINDOW_COUNTS)}"
        )
    return open_directory(directory / fold / part)


def open_directory(directory: Path) -> list[Recording]:
    return [open_recording(path) for path in sorted(directory.iterdir())]


def load_fold_windows(directory: Path, fold: str, part: str) -> Windows:
    windows = extract_windows(open_fold_recordings(directory, fold, part), WindowSettings())
    if part == "test":
        check_window_count(fold, windows, ETH_UCY_TEST_WINDOW_COUNTS[fold])
    return windows


def check_window_count(name: str, windows: Windows, expected_count: int) -> None:
    """Metrics are comparable with published ones only on the same windows."""
    count = windows.complete.sum()
    if count != expected_count:
        raise InputError(f"{name} has {count} test windows, expected {expected_count} as published")


def load_sdd_training_windows(directory: Path) -> tuple[Windows, Windows]:
    """Training and validation windows in metres, split by video."""
    videos = open_directory(directory / "ynet_split_metres" / "train")
    held_out = videos[_SDD_VALIDATION_STRIDE - 1 :: _SDD_VALIDATION_STRIDE]
    train = [video for video in videos if video not in held_out]
    return extract_windows(train, WindowSettings()), extract_windows(held_out, WindowSettings())


def load_sdd_test_windows(directory: Path) -> tuple[Windows, Floats]:
    """The test windows in metres, and the pixels per metre of each complete window."""
    videos = directory / "ynet_split_metres" / "test"
    # The benchmark includes five tracks with jumps, which the default speed limit would split.
    window, profile = (
        WindowSettings(speed_limit=_UNLIMITED_SPEED),
        Profile(top_speed=_UNLIMITED_SPEED),
    )
    windows = extract_windows(open_directory(videos), window, Profiles(default=profile))
    check_window_count("SDD", windows, _SDD_TEST_WINDOW_COUNT)
    ratios = pd.read_csv(directory / "H_SDD.txt", sep="\t").query("Version == 'A'")
    scales = ratios.set_index(ratios["File"].str.removesuffix(".jpg"))["Ratio"]
    names = [path.name.partition(".")[0] for path in sorted(videos.iterdir())]
    return windows, 1 / np.asarray(scales[names])[windows.recordings[windows.complete]]


def subsample_windows(windows: Windows, stride: int | None = None) -> Windows:
    """Every `stride`-th complete window of each track. By default, windows do not overlap."""
    complete = windows.take(windows.complete)
    order = np.argsort(complete.tracks, kind="stable")
    ranks = np.empty(len(complete), int)
    ranks[order] = np.arange(len(complete)) - np.searchsorted(
        complete.tracks[order], complete.tracks[order]
    )
    return complete.take(
        ranks % (stride or complete.history.shape[1] + complete.truth.shape[1]) == 0
    )


def sample_track_mask(windows: Windows, fraction: float, seed: int) -> Mask:
    """Mask the rows of a random `fraction` of each label's tracks (at least one per label)."""
    random, selected = np.random.default_rng(seed), []
    for label in sorted(set(windows.labels)):
        tracks = random.permutation(np.unique(windows.tracks[windows.labels == label]))
        selected += tracks[: max(round(fraction * len(tracks)), 1)].tolist()
    return np.isin(windows.tracks, selected)


@functools.lru_cache(maxsize=1)
def load_cluster_split(settings: StudySettings, name: str) -> Split:
    """The split of the data set `name`, a key of `CLUSTER_TEST_WINDOW_COUNTS`."""
    parts = ("train", "val", "test")
    if name == "thor":
        directory = settings.get_dataset_directory("thor")
        split = Split(
            *(read_thor_tracklets(directory / f"tracklets_{part}.csv.gz") for part in parts)
        )
    elif name == "argoverse":
        # The training tracks are unavailable, so most validation tracks are used for training.
        directory = settings.get_dataset_directory("argoverse")
        development, test = (read_argoverse_tracks(directory / f"{part}.npz") for part in parts[1:])
        held_out = (
            np.random.default_rng(0).permutation(len(development)) < _ARGOVERSE_VALIDATION_COUNT
        )
        split = Split(development.take(~held_out), development.take(held_out), test)
    else:
        directory = settings.get_dataset_directory("eth_ucy")
        train, validation, test = (load_fold_windows(directory, name, part) for part in parts)
        split = Split(train, validation, subsample_windows(test))
    check_window_count(name, split.test, CLUSTER_TEST_WINDOW_COUNTS[name])
    return split


@functools.lru_cache(maxsize=1)
def load_magni_role_split(settings: StudySettings) -> Split:
    """THÖR-MAGNI's runs with five roles, restricted to labelled, complete windows."""

    def load_part(part: str) -> Windows:
        paths = [
            path for path in list_magni_runs(settings, part) if Run.from_path(path).has_five_roles
        ]
        windows = extract_windows([open_recording(path) for path in paths], WindowSettings())
        return _filter_by_label(windows, ROLES)

    return Split(
        load_part("train"),
        load_part("validation"),
        subsample_windows(load_part("test"), _TEST_STRIDE),
    )


@functools.lru_cache(maxsize=1)
def load_sdd_class_split(settings: StudySettings) -> Split:
    """Three classes, split by track. Videos are offset along x so that one map holds them all."""
    paths = sorted(
        settings.get_dataset_directory("sdd").glob("annotations/*/video*/annotations.txt*")
    )
    windows = extract_windows([open_recording(path) for path in paths], SDD_WINDOW)
    windows = _filter_by_label(windows, SDD_CLASSES)
    shift = windows.recordings[:, None, None] * np.array([_VIDEO_SPACING_METRES, 0])
    windows = dataclasses.replace(
        windows, history=windows.history + shift, future=windows.truth + shift
    )
    test, held_out = (sample_track_mask(windows, fraction, 0) for fraction in (0.25, 0.4))
    return Split(
        windows.take(~held_out),
        windows.take(held_out & ~test),
        subsample_windows(windows.take(test), 2),
    )


def simulate_walker_split(_: StudySettings) -> Split:
    return Split(
        generate_walker_windows(4000, 0),
        generate_walker_windows(1000, 1),
        generate_walker_windows(2000, 2),
    )


def _filter_by_label(windows: Windows, labels: Sequence[str]) -> Windows:
    return windows.take(windows.complete & np.isin(windows.labels, labels))
