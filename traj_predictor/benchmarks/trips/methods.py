"""Runs each trip prediction method on the folds of the Stanford Drone videos."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from traj_predictor.benchmarks.trips.scenes import (
    FOLD_COUNT,
    LABELS,
    Trip,
    Video,
    fit_navigation_map,
    get_initial_states,
)
from traj_predictor.core.arrays import Floats
from traj_predictor.evaluation.metrics import compute_modified_hausdorff
from traj_predictor.site.maps.navigation import NavigationMap, PatchSettings
from traj_predictor.site.maps.routes import RouteSettings, simulate_routes
from traj_predictor.site.transfer.patches import PatchLibrary, TransferSettings

VALIDATION, TEST = (0,), tuple(range(1, FOLD_COUNT))
OWN, TRANSFERRED, EMPTY = "own-scene map", "transferred map", "empty map"
MOTION_SETTINGS = ("persistence", "turn_gain", "prior", "pooling", "routing")
"""The settings that are tuned for every use of a map."""

MapProvider = Callable[[Video, int], NavigationMap]
"""Returns the map for predicting one fold of a video."""
Method = Callable[[Video, list[Trip]], Sequence[Floats]]
"""Returns a path for each trip of one fold."""

# Annotations reach the image border, so a goal-directed route may cross it by this margin.
_MARGIN_METRES = np.array([[-5.0], [5.0]])


@dataclasses.dataclass(frozen=True)
class Errors:
    """One error per trip or window. `overall` weights both classes equally, as published."""

    values: Floats
    layers: Floats

    @property
    def by_class(self) -> list[Floats]:
        return [self.values[self.layers == layer + 1] for layer in range(len(LABELS))]

    @property
    def overall(self) -> float:
        return float(np.mean([errors.mean() for errors in self.by_class if len(errors)]))

    @property
    def cells(self) -> list[str]:
        """Each class's mean, then the overall one."""
        return [
            f"{mean:.2f}" for mean in (*(errors.mean() for errors in self.by_class), self.overall)
        ]

    @property
    def standard_error(self) -> float:
        return float(
            np.sqrt(sum(errors.var() / len(errors) for errors in self.by_class)) / len(LABELS)
        )

    def __sub__(self, other: "Errors") -> "Errors":
        return Errors(self.values - other.values, self.layers)


def fit_scene_maps(patches: PatchSettings, fraction: float = 1.0) -> MapProvider:
    """Maps fitted on `fraction` of the trips in the video's other folds."""

    @functools.cache
    def fit_map(video: Video, fold: int) -> NavigationMap:
        return fit_navigation_map(
            (t for t in video.trips if t.fold != fold and t.random_key < fraction), patches
        )

    return fit_map


def transfer_maps(
    videos: Sequence[Video],
    patches: PatchSettings,
    settings: TransferSettings,
    fraction: float = 1.0,
) -> MapProvider:
    """Maps transferred from `fraction` of the trips in all other areas."""
    source_maps = {
        v: fit_navigation_map((trip for trip in v.trips if trip.random_key < fraction), patches)
        for v in videos
    }
    maps: dict[Video, NavigationMap] = {}
    for area in {video.area for video in videos}:
        library = PatchLibrary(
            [(source_maps[v], v.scene) for v in videos if v.area != area], settings
        )
        maps |= {video: library.transfer_map(video.scene) for video in videos if video.area == area}
    return lambda video, _: maps[video]


def make_map_method(
    maps: MapProvider, settings: RouteSettings, selection: str, *, goal: bool = True
) -> Method:
    def predict(video: Video, trips: list[Trip]) -> list[Floats]:
        positions, velocities, goals = get_initial_states(trips)
        routes = simulate_routes(
            maps(video, trips[0].fold),
            settings,
            positions,
            velocities,
            np.array([trip.layer for trip in trips]),
            goals=goals if goal else None,
            bounds=video.bounds + _MARGIN_METRES * goal,
        )
        return [route.select(selection, settings.averaged) for route in routes]

    return predict


def compute_hausdorff_errors(
    method: Method, videos: Sequence[Video], folds: Sequence[int]
) -> Errors:
    rows = [
        (compute_modified_hausdorff(path, trip.path), trip.layer)
        for video, trips in iter_fold_trips(videos, folds)
        for path, trip in zip(method(video, trips), trips, strict=True)
    ]
    return Errors(*np.array(rows).T)


def iter_fold_trips(
    videos: Sequence[Video], folds: Sequence[int]
) -> Iterator[tuple[Video, list[Trip]]]:
    for video in videos:
        for fold in folds:
            if trips := [trip for trip in video.trips if trip.fold == fold]:
                yield video, trips
