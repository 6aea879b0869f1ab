"""The recordings that shipped models are trained and validated on."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.ndimage import distance_transform_edt

from traj_predictor.benchmarks.sites import SITES, load_site
from traj_predictor.benchmarks.splits import load_magni_runs_with_maps
from traj_predictor.benchmarks.study import StudySettings
from traj_predictor.core.grid import Grid
from traj_predictor.core.observation import Recording
from traj_predictor.core.planar import to_xy
from traj_predictor.core.pose import Pose
from traj_predictor.core.windows import Windows, WindowSettings
from traj_predictor.io.recordings import open_recording
from traj_predictor.io.ros_map import read_ros_map
from traj_predictor.simulation.buildings.layouts import crop_floor_plan, generate_building
from traj_predictor.simulation.buildings.map_errors import sample_map
from traj_predictor.simulation.buildings.pedestrians import simulate_building
from traj_predictor.simulation.roles import ROLES
from traj_predictor.simulation.tracker import TrackerSettings, simulate_tracker
from traj_predictor.simulation.true_tracks import resample_tracks
from traj_predictor.simulation.workshop import WorkshopSettings, layout_of, simulate
from traj_predictor.tracks.replay import cut_windows
from traj_predictor.training.recordings import extract_windows

MAGNI, ETH_UCY, SIMULATION = "THÖR-MAGNI", "ETH/UCY", "simulated workshops"
CROWDS, BUILDINGS = "Jülich and MADRAS crowds", "simulated buildings"
TRACKED_MAGNI, TRACKED_ETH_UCY, TRACKED_BUILDINGS = (
    f"{name} through the tracker model" for name in (MAGNI, ETH_UCY, BUILDINGS)
)
INDOOR_SITES = "validation recordings of " + ", ".join(SITES)

_WORKSHOP_LAYOUTS = {"train": range(1, 13), "validation": range(13, 14)}
_BUILDING_SEEDS = {"train": range(200), "tracked": range(200, 280), "validation": range(1000, 1012)}
# One camera only: the two cameras of MADRAS film the same crowds.
_CROWD_FILES = (
    "madras_lyon/Topview_1B",
    "madras_lyon/Topview_1C",
    "juelich/corner",
    "juelich/bi_corr_400_b_03",
    "juelich/bo-360-050-050",
    "juelich/uo-050-180-180",
)
_WALKABLE_CELL, _WALKABLE_MARGIN = 0.2, 1.5


def _load_eth_ucy(settings: StudySettings, part: str) -> list[Recording]:
    """All five scenes, deduplicated by file name because the folds share files."""
    pattern = "*/train/*.txt" if part == "train" else "*/val/*.txt"
    paths = {path.name: path for path in settings.get_dataset_directory("eth_ucy").glob(pattern)}
    return [_add_walkable_map(open_recording(paths[name])) for name in sorted(paths)]


def _load_crowds(settings: StudySettings, _: str) -> list[Recording]:
    paths = [
        settings.get_dataset_directory(directory) / f"{name}.csv.gz"
        for directory, name in (file.split("/") for file in _CROWD_FILES)
    ]
    return [_add_walkable_map(open_recording(path)) for path in paths]


def _add_walkable_map(recording: Recording) -> Recording:
    """Give a training recording with no map one whose walls lie beyond all its tracks.

    Otherwise every real walk with a map would come from one laboratory, and the network would take
    any wall as a sign of that laboratory's frequent turns.
    """
    points = np.concatenate([observation.positions for observation in recording])
    corner = points.min(axis=0) - 2 * _WALKABLE_MARGIN
    columns, rows = ((points - corner) / _WALKABLE_CELL).astype(int).T
    padding = round(2 * _WALKABLE_MARGIN / _WALKABLE_CELL)
    unvisited = np.ones((rows.max() + padding, columns.max() + padding), bool)
    unvisited[rows, columns] = False
    occupied = distance_transform_edt(unvisited) * _WALKABLE_CELL > _WALKABLE_MARGIN
    occupancy = Grid(occupied * np.int8(100), _WALKABLE_CELL, Pose(*corner.tolist()))
    return replace(recording, occupancy=occupancy)


def _simulate_workshops(_: StudySettings, part: str) -> list[Recording]:
    """Two runs per layout, so that each provides the site memory for the other."""
    workshop, roles = WorkshopSettings(duration=160, rate=2.5, people=7), 3 * tuple(ROLES)
    # There are fewer people than roles, so the role list is rotated for each layout.
    runs = [
        replace(workshop, seed=seed, layout=layout, roles=roles[layout:][: len(ROLES)])
        for layout in _WORKSHOP_LAYOUTS[part]
        for seed in (1, 2)
    ]
    return [replace(simulate(run), occupancy=layout_of(run).occupancy) for run in runs]


def _simulate_buildings(settings: StudySettings, part: str) -> list[Recording]:
    """A quarter are crops of real floor plans. A few run for long, to fill site memory."""
    plans = sorted(settings.get_dataset_directory("floor_plans").glob("*.yaml"))
    read_plan = functools.cache(read_ros_map)
    recordings = []
    for seed in _BUILDING_SEEDS[part]:
        rng = np.random.default_rng(seed)
        if seed % 4:
            building = generate_building(rng)
        else:
            building = crop_floor_plan(read_plan(plans[seed // 4 % len(plans)]), rng)
        duration = 300 if seed % 7 == 0 else 90
        recording = simulate_building(building, duration, rng, f"building {seed}")
        recordings.append(replace(recording, occupancy=sample_map(building, rng)))
    return recordings


def _load_indoor_sites(settings: StudySettings, _: str) -> list[Recording]:
    """Their terms allow validation only."""
    return [recording for site in SITES for recording in load_site(settings, site, "validation")]


SOURCES: dict[str, Callable[[StudySettings, str], list[Recording]]] = {
    MAGNI: load_magni_runs_with_maps,
    ETH_UCY: _load_eth_ucy,
    CROWDS: _load_crowds,
    SIMULATION: _simulate_workshops,
    BUILDINGS: _simulate_buildings,
    INDOOR_SITES: _load_indoor_sites,
}
"""Each returns the recordings of the part "train" or "validation"."""

_TRACKED_SOURCES = {
    TRACKED_MAGNI: (MAGNI, "train"),
    TRACKED_ETH_UCY: (ETH_UCY, "train"),
    TRACKED_BUILDINGS: (BUILDINGS, "tracked"),
}


def load_source_windows(settings: StudySettings, name: str, part: str) -> Windows:
    """The windows of one of `SOURCES`, or the training windows of one through the tracker model."""
    if name not in _TRACKED_SOURCES:
        return extract_windows(SOURCES[name](settings, part), WindowSettings())
    source, tracked_part = _TRACKED_SOURCES[name]
    recordings = SOURCES[source](settings, tracked_part)
    return Windows.merge_recordings(
        list(itertools.starmap(_cut_tracked_windows, enumerate(recordings)))
    )


def _cut_tracked_windows(seed: int, recording: Recording) -> Windows:
    """Histories as a tracker with random noise levels reports them, with the true futures."""
    rng = np.random.default_rng(seed)
    white_noise, correlated_noise = np.exp(rng.uniform(np.log([0.002, 0.02]), np.log([0.05, 0.1])))
    tracker = TrackerSettings(
        white_noise=float(white_noise),
        correlated_noise=float(correlated_noise),
        latency=0.0,
        report_labels=seed % 2 == 0,
        seed=seed,
    )
    output = simulate_tracker(recording, tracker)
    observations = list(output.recording)
    if next(iter(recording)).robot is None:
        # These people never saw the robot, so they must not teach that nobody avoids it.
        observations = [replace(observation, robot=None) for observation in observations]
    windows = cut_windows(observations, WindowSettings())
    windows.maps = {0: recording.occupancy} if recording.occupancy else {}

    truth = resample_tracks(recording, tracker.rate)
    true_ids = {
        (frame, track_id): true_id
        for frame, observation in enumerate(observations)
        for track_id, true_id in zip(observation.ids, output.true_ids[frame], strict=True)
    }
    frames = np.rint((windows.stamps - truth.stamps[0]) * tracker.rate).astype(int)
    people = np.array([true_ids.get(key) for key in zip(frames.tolist(), windows.ids, strict=True)])
    future = np.full(windows.truth.shape[:2], complex(np.nan, np.nan))
    for track in truth.tracks:
        rows = (people == track.id) & (track.frames[0] <= frames) & (frames <= track.frames[-1])
        future_frames = frames[rows, None] + windows.settings.times * tracker.rate
        future[rows] = np.interp(
            future_frames, track.frames, track.points, right=complex(np.nan, np.nan)
        )
    windows.future = to_xy(future)
    return windows
