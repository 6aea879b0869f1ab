"""Navigation maps on Stanford Drone pedestrians and cyclists: own, transferred, and baselines.

One fifth of each video's trips chooses every method's settings; the other four are scored.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from traj_predictor.benchmarks.study import Study, StudySettings
from traj_predictor.benchmarks.trips.forecast_table import build_forecast_table
from traj_predictor.benchmarks.trips.methods import (
    EMPTY,
    OWN,
    TRANSFERRED,
    fit_scene_maps,
    transfer_maps,
)
from traj_predictor.benchmarks.trips.route_tables import RouteTables
from traj_predictor.benchmarks.trips.scenes import read_videos
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.predictors.navmap.predictor import NavMapSettings
from traj_predictor.site.maps.routes import RouteSettings
from traj_predictor.site.transfer.patches import TransferSettings


@dataclass(frozen=True)
class NavmapStudySettings(StudySettings):
    cell: float = setting(1.5, "Side of a patch, in metres.", minimum=0.5, maximum=10)
    samples: int = setting(100, "Routes simulated for each trip.", minimum=1, maximum=1000)
    rounds: int = setting(1, "Rounds of search for each method's settings.", minimum=0, maximum=9)


def run(settings: NavmapStudySettings) -> Iterator[Table]:
    videos = read_videos(settings.get_dataset_directory("sdd"))
    start = RouteSettings(cell=settings.cell, samples=settings.samples, pooling=0.3)
    maps = {
        EMPTY: fit_scene_maps(start, fraction=0),
        TRANSFERRED: transfer_maps(videos, start, TransferSettings()),
        OWN: fit_scene_maps(start),
    }
    routes = RouteTables(videos, maps, start, settings.rounds)
    yield routes.build_steered_table()
    yield routes.build_truncated_table()
    yield routes.build_selection_table()
    yield routes.build_data_fraction_table()
    yield build_forecast_table(
        videos, maps, NavMapSettings.from_known_keys(start.as_dict()), settings.rounds
    )


STUDY = Study(NavmapStudySettings, run)
