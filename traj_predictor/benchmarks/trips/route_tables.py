"""Tables of the modified Hausdorff distance of whole routes, after tuning every method."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from traj_predictor.benchmarks.trips import baselines
from traj_predictor.benchmarks.trips.methods import (
    EMPTY,
    MOTION_SETTINGS,
    OWN,
    TEST,
    TRANSFERRED,
    VALIDATION,
    MapProvider,
    Method,
    compute_hausdorff_errors,
    fit_scene_maps,
    make_map_method,
    transfer_maps,
)
from traj_predictor.benchmarks.trips.scenes import Video
from traj_predictor.core.settings import SettingsType
from traj_predictor.core.table import Table
from traj_predictor.site.maps.routes import SELECTIONS, RouteSettings
from traj_predictor.site.transfer.patches import TransferSettings
from traj_predictor.training.search import search_settings

_PUBLISHED_RATIOS = {
    OWN: "0.27",
    TRANSFERRED: "0.46",
    "social force": "0.39",
    "linear, avoiding": "0.68",
}
_STEERING_SETTINGS = ("goal_pull", "directness", "averaged", "position_noise", *MOTION_SETTINGS)
_DATA_FRACTIONS = (0.1, 0.3, 1.0)
_BUSY_TRIP_COUNT = 30
# Routes are sampled and validation trips are few, so a smaller improvement is noise.
_MIN_IMPROVEMENT = 0.03


class RouteTables:
    """Tunes each map twice: for routes `steered` to the destination, and for `free` routes."""

    def __init__(
        self,
        videos: Sequence[Video],
        maps: Mapping[str, MapProvider],
        start: RouteSettings,
        rounds: int,
    ) -> None:
        self.videos, self.maps, self.start, self.rounds = videos, maps, start, rounds
        self.steered = {
            name: self._tune_route_settings(name, start, "mean", _STEERING_SETTINGS)
            for name in maps
        }
        free = dataclasses.replace(start, goal_pull=0, persistence=2)
        self.free = {
            name: self._tune_route_settings(name, free, "closest", MOTION_SETTINGS) for name in maps
        }

    def build_steered_table(self) -> Table:
        obstacles = {video: baselines.compute_obstacle_field(video.scene) for video in self.videos}

        def make_avoidance(settings: baselines.AvoidanceSettings) -> Method:
            return lambda _, trips: baselines.predict_collision_avoidance(trips, settings)

        def make_social_force(settings: baselines.SocialForceSettings) -> Method:
            return lambda video, trips: baselines.predict_social_force(
                trips, obstacles[video], settings
            )

        methods: dict[str, Method] = {
            "linear": lambda _, trips: baselines.predict_linear(trips),
            "linear, avoiding": self._tune_baseline(baselines.AvoidanceSettings(), make_avoidance),
            "social force": self._tune_baseline(baselines.SocialForceSettings(), make_social_force),
            **{
                name: make_map_method(maps, self.steered[name], "mean")
                for name, maps in self.maps.items()
            },
        }
        return self._compare_methods("every method steers to the destination", methods)

    def build_truncated_table(self) -> Table:
        methods: dict[str, Method] = {
            "linear": lambda _, trips: baselines.predict_constant_velocity(trips),
            **{
                name: make_map_method(maps, self.free[name], "closest")
                for name, maps in self.maps.items()
            },
        }
        return self._compare_methods("the destination only picks a path and ends it", methods)

    def build_selection_table(self) -> Table:
        uses = {
            "steers": (self.steered, True),
            "picks and ends": (self.free, True),
            "unknown": (self.free, False),
        }
        rows = [
            [use, name]
            + [
                self._format_test_error(
                    make_map_method(self.maps[name], settings[name], s, goal=goal)
                )
                for s in SELECTIONS
            ]
            for use, (settings, goal) in uses.items()
            for name in (OWN, TRANSFERRED)
        ]
        return Table("MHD in metres, by selection", ["destination", "map", *SELECTIONS], rows)

    def build_data_fraction_table(self) -> Table:
        def transfer(settings: TransferSettings, fraction: float = 1.0) -> MapProvider:
            return transfer_maps(self.videos, self.start, settings, fraction)

        def make_row(name: str, maps: Sequence[MapProvider]) -> list[str]:
            return [
                name,
                *(
                    self._format_test_error(make_map_method(item, self.steered[name], "mean"))
                    for item in maps
                ),
            ]

        reduced = [transfer(TransferSettings(), fraction) for fraction in _DATA_FRACTIONS[:-1]]
        unoriented = make_row(TRANSFERRED, [transfer(TransferSettings(oriented=False))])[1]
        return Table(
            "MHD in metres, steered, by fraction of the training trips",
            ["map", *(f"{fraction:.0%}" for fraction in _DATA_FRACTIONS)],
            [
                make_row(
                    OWN, [fit_scene_maps(self.start, fraction) for fraction in _DATA_FRACTIONS]
                ),
                make_row(TRANSFERRED, [*reduced, self.maps[TRANSFERRED]]),
            ],
            f"With descriptors that are not oriented, the transferred map gives {unoriented}.",
        )

    def _tune_route_settings(
        self, name: str, start: RouteSettings, selection: str, names: Sequence[str]
    ) -> RouteSettings:
        def compute_error(settings: RouteSettings) -> float:
            return self._compute_validation_error(
                make_map_method(self.maps[name], settings, selection)
            )

        return search_settings(start, names, compute_error, self.rounds, _MIN_IMPROVEMENT)

    def _tune_baseline(
        self, start: SettingsType, build: Callable[[SettingsType], Method]
    ) -> Method:
        # Baselines are fast and deterministic, so they get more search rounds.
        rounds = 3 * self.rounds
        return build(
            search_settings(
                start, start.get_names(), lambda s: self._compute_validation_error(build(s)), rounds
            )
        )

    def _compute_validation_error(self, method: Method) -> float:
        return compute_hausdorff_errors(method, self.videos, VALIDATION).overall

    def _format_test_error(self, method: Method) -> str:
        return compute_hausdorff_errors(method, self.videos, TEST).cells[-1]

    def _compare_methods(self, protocol: str, methods: dict[str, Method]) -> Table:
        errors = {
            name: compute_hausdorff_errors(item, self.videos, TEST)
            for name, item in methods.items()
        }
        linear = errors["linear"]
        sizes = np.array([len(v.trips) for v in self.videos for t in v.trips if t.fold in TEST])
        splits = {
            "quiet videos": sizes < _BUSY_TRIP_COUNT,
            "busy videos": sizes >= _BUSY_TRIP_COUNT,
        }
        splits = {name: part for name, part in splits.items() if part.any()}
        parts = splits.values()
        rows = [
            [
                *(
                    name,
                    *item.cells,
                    f"{item.overall / linear.overall:.2f}",
                    _PUBLISHED_RATIOS.get(name, ""),
                ),
                *(f"{item.values[part].sum() / linear.values[part].sum():.2f}" for part in parts),
            ]
            for name, item in errors.items()
        ]
        gaps = [
            f"{worse} less {better}: {gap.overall:.2f} ± {gap.standard_error:.2f}"
            for worse, better in (("linear", TRANSFERRED), (EMPTY, TRANSFERRED), (TRANSFERRED, OWN))
            for gap in [errors[worse] - errors[better]]
        ]
        pedestrians, cyclists = map(len, linear.by_class)
        return Table(
            f"MHD in metres: {protocol}",
            ["method", "pedestrians", "cyclists", "overall", "of linear", "published", *splits],
            rows,
            f"{pedestrians} pedestrians and {cyclists} cyclists in {len(self.videos)} videos. "
            "The last columns are also ratios to linear; "
            f"a busy video has {_BUSY_TRIP_COUNT} trips or more. "
            f"Paired differences, with standard errors: {'; '.join(gaps)}.",
        )
