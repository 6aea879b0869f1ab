"""Real walks through a simulated lidar tracker on a moving base, scored against the truth.

Each site is run with the track layer and the mode filter off and on, and also with no tracker
model, to show what they cost on clean tracks.
"""

import dataclasses
import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from traj_predictor.benchmarks.sites import SITES, load_site
from traj_predictor.benchmarks.study import ParallelStudySettings, Study, map_jobs, validate_choices
from traj_predictor.benchmarks.tracked_runs import (
    MODEL,
    TOP_RANK,
    Measurements,
    Variant,
    measure_clean,
    measure_tracked,
)
from traj_predictor.core.observation import Recording
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.evaluation.baselines import TUNED_BASELINES
from traj_predictor.models.registry import find_model
from traj_predictor.simulation.tracker import TrackerSettings, simulate_tracker

VARIANTS = {
    "neither": Variant(track_layer=False, filter_modes=False),
    "tracks": Variant(track_layer=True, filter_modes=False),
    "both": Variant(track_layer=True, filter_modes=True),
}

_MIN_RECORDING_SECONDS = 200
_MIN_BIN_COUNT = 100
_CLEAN_METRICS = ("ade", "fde", "min_ade", "min_fde", "nll", "coverage")

_Results = dict[tuple[str, str], Measurements]
"""By site and variant."""


@dataclass(frozen=True)
class TrackerStudySettings(ParallelStudySettings):
    part: str = setting("test", "The recordings to score.", choices=("validation", "test"))
    model: str = setting("general", "A name from `traj-predictor models`, or a model file.")
    seconds: float = setting(480.0, "Seconds of recordings per site. 0 is all.", minimum=0)
    sites: tuple[str, ...] = setting(SITES[:2], f"Sites, among {', '.join(SITES)}.")
    variants: tuple[str, ...] = setting(
        (), "neither, tracks (the track layer) or both (and the mode filter). Empty means all."
    )
    clean: bool = setting(True, "Also score the recordings with no tracker model.")
    seed: int = setting(0, "Seed of the tracker model.", minimum=0, maximum=2**31)


def run(settings: TrackerStudySettings) -> Iterator[Table]:
    variants = validate_choices("variants", settings.variants, VARIANTS)
    tracked: _Results = defaultdict(Measurements)
    clean: _Results = defaultdict(Measurements)
    for site in validate_choices("sites", settings.sites, SITES):
        recordings = select_recordings(load_site(settings, site, settings.part), settings.seconds)
        measure = functools.partial(_measure_recording, settings, variants, site)
        for results in map_jobs(settings, measure, list(enumerate(recordings))):
            for totals, result in zip((tracked, clean), results, strict=True):
                for key, measurements in result.items():
                    totals[key].merge(measurements)
    yield _make_table("One path, on moving people", tracked, _format_accuracy)
    yield _make_table("Hidden people and ghosts", tracked, _format_detection)
    yield _make_table("Stability and ranking", tracked, _format_ranking)
    yield _make_existence_table(tracked)
    if clean:
        yield _make_table("Clean tracks", clean, _format_clean)


def select_recordings(recordings: Sequence[Recording], seconds: float) -> list[Recording]:
    """Return equal prefixes of evenly spaced `recordings` that total at most `seconds`."""
    if not seconds:
        return list(recordings)
    count = min(len(recordings), math.ceil(seconds / _MIN_RECORDING_SECONDS))
    return [
        _truncate_recording(recordings[index * len(recordings) // count], seconds / count)
        for index in range(count)
    ]


def _truncate_recording(recording: Recording, seconds: float) -> Recording:
    end = next(iter(recording)).stamp + seconds
    prefix = itertools.takewhile(lambda observation: observation.stamp < end, recording)
    return dataclasses.replace(
        Recording.from_observations(recording.name, prefix), occupancy=recording.occupancy
    )


def _measure_recording(
    settings: TrackerStudySettings, variants: Sequence[str], site: str, job: tuple[int, Recording]
) -> tuple[_Results, _Results]:
    (index, recording), model = job, find_model(settings.model)
    output = simulate_tracker(recording, TrackerSettings(seed=settings.seed + index))
    tracked = {
        (site, name): measure_tracked(model, recording, output, VARIANTS[name]) for name in variants
    }
    clean = {
        (site, name): measure_clean(model, recording, VARIANTS[name])
        for name in variants
        if settings.clean and name != "tracks"
    }
    return tracked, clean


def _format_key(site: str, variant: str) -> dict[str, str]:
    track_layer, mode_filter = ("on" if is_on else "off" for is_on in VARIANTS[variant])
    return {"Site": site, "Track layer": track_layer, "Mode filter": mode_filter}


def _make_table(
    title: str, results: _Results, format_cells: Callable[[Measurements], dict[str, str]]
) -> Table:
    rows = [_format_key(*key) | format_cells(result) for key, result in results.items()]
    return Table(title, list(rows[0]), [list(row.values()) for row in rows])


def _format_accuracy(result: Measurements) -> dict[str, str]:
    summaries = {name: scores.summary(moving=True) for name, scores in result.scores.items()}
    best = min(TUNED_BASELINES, key=lambda name: summaries[name]["ade"])
    model = summaries[MODEL]
    return {
        "Windows": str(model["windows"]),
        "ADE": f"{model['ade']:.3f}",
        "Best baseline": best,
        "Its ADE": f"{summaries[best]['ade']:.3f}",
        "Gain": f"{1 - model['ade'] / summaries[best]['ade']:.1%}",
    }


def _format_detection(result: Measurements) -> dict[str, str]:
    detection, matches = result.scores[MODEL].summarize_detection(), result.hidden_matches
    errors = [abs(row["stated"] - row["observed"]) for row in _list_existence_bins(result)]
    return {
        "Hidden": str(len(matches)),
        "With a forecast": f"{np.mean(matches):.1%}" if matches else "",
        "Nearby with none": f"{detection['nearby_no_forecast']:.1%}",
        "Ghosts": f"{detection['ghost_fraction']:.1%}",
        "Penalized ADE": f"{detection['penalized_ade']:.3f}",
        "Max existence error": f"{max(errors):.2f}" if errors else "",
    }


def _format_ranking(result: Measurements) -> dict[str, str]:
    summary = result.scores[MODEL].summary()
    jumps: list[float] = np.percentile(result.jumps, [50, 95]).tolist() if result.jumps else []
    return {
        "Jump: median / 95% (m)": " / ".join(f"{jump:.2f}" for jump in jumps),
        "Top rank's ADE": f"{result.scores[TOP_RANK].summary(moving=True)['ade']:.3f}",
        "Best-of-5 ADE": f"{result.scores[MODEL].summary(moving=True)['min_ade']:.3f}",
        "Top rank: stated": f"{summary['top_rank_probability']:.3f}",
        "Closest": f"{summary['top_rank_closest']:.3f}",
    }


def _format_clean(result: Measurements) -> dict[str, str]:
    summary = result.scores[MODEL].summary(moving=True)
    return {name: f"{summary[name]:.3f}" for name in _CLEAN_METRICS}


def _list_existence_bins(result: Measurements) -> list[dict[str, float]]:
    bins = result.calibration.as_dict()["existence"]
    return [row for row in bins if row["forecasts"] >= _MIN_BIN_COUNT]


def _make_existence_table(results: _Results) -> Table:
    latest = {site: result for (site, _), result in results.items()}
    return Table(
        "Existence probabilities of the last variant",
        ("Site", "Forecasts", "Stated", "Real"),
        [
            (site, str(row["forecasts"]), f"{row['stated']:.2f}", f"{row['observed']:.2f}")
            for site, result in latest.items()
            for row in _list_existence_bins(result)
        ],
        f"Bins of width 0.1 with at least {_MIN_BIN_COUNT} forecasts.",
    )


STUDY = Study(TrackerStudySettings, run)
