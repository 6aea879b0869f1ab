"""A model at four real indoor sites, with and without their maps and online learning."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from traj_predictor.benchmarks.cache import get_or_compute_all
from traj_predictor.benchmarks.sites import SITES, load_site
from traj_predictor.benchmarks.study import ParallelStudySettings, Study, validate_choices
from traj_predictor.core.observation import Recording
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.evaluation.replayed import evaluate
from traj_predictor.models.registry import find_model
from traj_predictor.pipeline import PipelineSettings
from traj_predictor.runtime.model_file import Model

_CONDITIONS = {
    "learning": "With the map, learning from an empty memory",
    "fixed": "With the map, learning off",
    "no-map": "With no map, learning off",
}


@dataclass(frozen=True)
class IndoorSitesSettings(ParallelStudySettings):
    model: str = setting("general", "The model to score.")
    reference: str = setting(
        "constant-velocity", "The model to compare with, such as an older one."
    )
    part: str = setting(
        "test", "The recordings. Choose settings on validation.", choices=("test", "validation")
    )
    conditions: tuple[str, ...] = setting((), f"Any of {', '.join(_CONDITIONS)}. Default: all.")


def score_model(model: Model, recordings: list[Recording], condition: str) -> dict[str, float]:
    settings = PipelineSettings(learn_site=condition == "learning")
    first, *others = (
        evaluate(model, [run], settings, None if condition == "no-map" else run.occupancy)
        for run in recordings
    )
    return sum(others, first).summary(complete=True)


def run(settings: IndoorSitesSettings) -> Iterator[Table]:
    models = [find_model(settings.model), find_model(settings.reference)]
    sites = {site: load_site(settings, site, settings.part) for site in SITES}
    contents = {site: [(list(run), run.occupancy) for run in sites[site]] for site in SITES}
    for condition in validate_choices("conditions", settings.conditions, _CONDITIONS):
        jobs = [
            (
                ["indoor-sites", model, contents[site], condition],
                functools.partial(score_model, model, sites[site], condition),
            )
            for site in SITES
            for model in models
        ]
        results = get_or_compute_all(settings, jobs)
        rows, changes = [], []
        for site, new, old in zip(SITES, results[::2], results[1::2], strict=True):
            changes.append([new[name] / old[name] - 1 for name in ("ade", "min_ade")])
            errors = [f"{scores['ade']:.3f} / {scores['min_ade']:.3f}" for scores in (old, new)]
            change = "{:+.1%} / {:+.1%}".format(*changes[-1])
            rows.append([site, f"{new['windows']:,}", *errors, change, f"{new['coverage']:.1%}"])
        rows.append(["Mean", "", "", "", "{:+.1%} / {:+.1%}".format(*np.mean(changes, axis=0)), ""])
        yield Table(
            f"{_CONDITIONS[condition]} ({settings.part})",
            ["Site", "Windows", "Reference", "Model", "Change", "In 90% region"],
            rows,
            "ADE in metres of one path / the best of 5, over complete windows.",
        )


STUDY = Study(IndoorSitesSettings, run)
