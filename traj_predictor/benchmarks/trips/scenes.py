"""Stanford Drone videos as whole trips of pedestrians and cyclists, with their label images."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from traj_predictor.core.arrays import Floats
from traj_predictor.core.errors import InputError
from traj_predictor.core.grid import Grid
from traj_predictor.core.windows import WindowSettings
from traj_predictor.io.datasets.sdd import read_scale
from traj_predictor.io.images import read_labels
from traj_predictor.io.recordings import open_recording
from traj_predictor.site.maps.navigation import NavigationMap, PatchSettings
from traj_predictor.site.maps.trajectories import Trajectories, extract_trajectories

LABELS = ("Pedestrian", "Biker")
WINDOW = WindowSettings(speed_limit=15)
FOLD_COUNT = 5

_MIN_TRIP_METRES = 5.0
_OBSERVED_STEPS = 2


@dataclass(frozen=True)
class Trip:
    """One whole track, which is predicted from its state after the first two steps."""

    track: Floats
    layer: int
    fold: int
    random_key: float
    """Uniform in [0, 1). A fraction of the data consists of the trips whose key is below it."""
    neighbours: Floats
    """(J, 2, 2) positions and velocities of the other agents at the start of the prediction."""

    @property
    def path(self) -> Floats:
        return self.track[_OBSERVED_STEPS:]

    @property
    def velocity(self) -> Floats:
        velocity: Floats = (self.path[0] - self.track[0]) / (_OBSERVED_STEPS * WINDOW.step)
        return velocity


@dataclass(frozen=True, eq=False)
class Video:
    area: str
    scene: Grid
    trips: list[Trip]

    @property
    def bounds(self) -> Floats:
        return np.array([(0, 0), np.multiply(self.scene.values.shape[::-1], self.scene.cell)])


def read_videos(directory: Path) -> list[Video]:
    """The videos that have both annotations and a label image."""
    videos: list[Video] = []
    for path in sorted(directory.glob("annotations/*/video*/annotations.txt*")):
        area = path.parents[1].name
        name = f"{area}_{path.parent.name.removeprefix('video')}"
        mask = directory / "semantic_masks" / f"{name}_mask.png"
        if mask.exists():
            scene = Grid(read_labels(mask).astype(np.uint8), read_scale(path))
            parts = extract_trajectories(open_recording(path), WINDOW)
            random = np.random.default_rng(len(videos))
            trips = [trip for walks in parts for trip in _extract_trips(walks, random)]
            videos.append(Video(area, scene, trips))
    if len({video.area for video in videos}) < 2:
        raise InputError(f"{directory} needs annotations and semantic_masks of at least two areas")
    return videos


def get_initial_states(trips: Sequence[Trip]) -> tuple[Floats, Floats, Floats]:
    """(N, 2) positions, velocities and destinations."""
    rows = np.array([(trip.path[0], trip.velocity, trip.path[-1]) for trip in trips])
    return rows[:, 0], rows[:, 1], rows[:, 2]


def fit_navigation_map(trips: Iterable[Trip], settings: PatchSettings) -> NavigationMap:
    navigation = NavigationMap(PatchSettings.from_known_keys(settings.as_dict()), WINDOW.step)
    for trip in trips:
        strides = np.stack([trip.track[:-2], trip.track[1:-1], trip.track[2:]], axis=1)
        navigation.add(strides, np.full(len(strides), trip.layer))
    return navigation


def _extract_trips(walks: Trajectories, random: np.random.Generator) -> list[Trip]:
    selected = [
        rows
        for rows in walks.get_track_slices()
        if walks.labels[rows.start] in LABELS
        and rows.stop - rows.start > _OBSERVED_STEPS + 1
        and np.linalg.norm(walks.points[rows.stop - 1] - walks.points[rows.start + _OBSERVED_STEPS])
        >= _MIN_TRIP_METRES
    ]
    folds = (random.permutation(len(selected)) + random.integers(FOLD_COUNT)) % FOLD_COUNT
    return [
        Trip(
            walks.points[rows],
            LABELS.index(walks.labels[rows.start]) + 1,
            fold,
            random.random(),
            _get_neighbour_states(walks, rows.start + _OBSERVED_STEPS),
        )
        for rows, fold in zip(selected, folds.tolist(), strict=True)
    ]


def _get_neighbour_states(walks: Trajectories, row: int) -> Floats:
    ages = walks.stamps[row] - walks.stamps
    visible = (ages >= 0) & (ages < WINDOW.step) & (walks.numbers != walks.numbers[row])
    rows = np.flatnonzero(visible & (np.diff(walks.numbers, prepend=-1) == 0))
    velocities = (walks.points[rows] - walks.points[rows - 1]) / WINDOW.step
    return np.stack([walks.points[rows] + ages[rows, None] * velocities, velocities], axis=1)
