"""A navigation map at a new site: from its floor plan, learned online, or fitted offline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from traj_predictor.benchmarks.sites import read_atc_map
from traj_predictor.benchmarks.study import Study, StudySettings
from traj_predictor.benchmarks.timing import describe_hardware, measure_cpu_seconds
from traj_predictor.core.grid import Grid
from traj_predictor.core.observation import Recording
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.evaluation.replayed import evaluate
from traj_predictor.io.datasets.atc import open_hour, open_hour_prefix
from traj_predictor.io.recordings import open_recording
from traj_predictor.models.registry import find_model
from traj_predictor.pipeline import PipelineSettings
from traj_predictor.predictors.navmap.training import (
    SIMULATED_HALL_COUNT,
    build_simulated_halls,
    count_recordings,
    transfer_models,
)
from traj_predictor.simulation.workshop import WorkshopSettings, layout_of, simulate
from traj_predictor.site.transfer.patches import TransferSettings, classify_occupancy

_ATC_EARLIER_HOURS, _ATC_SCORED_HOUR = (9, 10, 11, 13), 14


@dataclass(frozen=True)
class NavmapSitesSettings(StudySettings):
    minutes: float = setting(10.0, "Minutes scored at each site.", minimum=0.2, maximum=60)


def run(settings: NavmapSitesSettings) -> Iterator[Table]:
    seconds = 60 * settings.minutes
    earlier, workshop = (
        WorkshopSettings(duration=seconds, seed=n, layout=SIMULATED_HALL_COUNT + 1) for n in (0, 1)
    )
    yield _build_site_table(
        "A simulated hall", simulate(workshop), [simulate(earlier)], layout_of(workshop).occupancy
    )

    directory = settings.get_dataset_directory("atc")
    scored = open_hour_prefix(directory, _ATC_SCORED_HOUR, seconds)
    before = [open_hour(directory, number) for number in _ATC_EARLIER_HOURS]
    yield _build_site_table("The ATC shopping centre", scored, before, read_atc_map(settings))

    paths = sorted(directory.glob("atc-*.csv*"))
    card = find_model("navmap").card
    fit_seconds = measure_cpu_seconds(lambda: count_recordings(card, map(open_recording, paths)))
    row = [str(len(paths)), f"{fit_seconds:.1f}"]
    yield Table(
        "Reading and fitting all of ATC", ["files", "CPU seconds"], [row], f"{describe_hardware()}."
    )


def _build_site_table(
    title: str, recording: Recording, earlier: Sequence[Recording], occupancy: Grid
) -> Table:
    empty = find_model("navmap")
    prior = transfer_models(
        build_simulated_halls(), classify_occupancy(occupancy), "", TransferSettings()
    )
    fitted = count_recordings(empty.card, earlier)
    variants = [
        ("constant velocity", find_model("constant-velocity"), False, None),
        ("Kalman filter", find_model("kalman"), False, None),
        ("Kalman filter, with walls", find_model("kalman"), False, occupancy),
        ("floor plan", prior, False, None),
        ("empty, counting", empty, True, None),
        ("floor plan, counting", prior, True, None),
        ("fitted", fitted, False, None),
        ("fitted, with walls", fitted, False, occupancy),
    ]
    summaries = {
        name: evaluate(
            model, [recording], PipelineSettings(modes=1, learn_site=learn_site), walls
        ).summary()
        for name, model, learn_site, walls in variants
    }
    baseline = summaries["constant velocity"]
    rows = [
        [
            name,
            "{ade:.3f} / {fde:.3f}".format(**summary),
            f"{summary['ade'] / baseline['ade'] - 1:+.1%}",
            f"{summary['fallback_share']:.1%}",
        ]
        for name, summary in summaries.items()
    ]
    return Table(
        f"{title}: one path, in metres",
        ["map", "ADE / FDE", "ADE vs CV", "fallback"],
        rows,
        f"{baseline['windows']:,} windows, replayed through the pipeline with default settings.",
    )


STUDY = Study(NavmapSitesSettings, run)
