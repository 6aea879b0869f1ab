"""Models on THÖR-MAGNI's test day or validation runs, replayed through the pipeline."""

import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path

from traj_predictor.benchmarks.splits import load_magni_runs_with_maps
from traj_predictor.benchmarks.study import ParallelStudySettings, Study, map_jobs
from traj_predictor.core.grid import Grid
from traj_predictor.core.observation import Recording
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.evaluation.replayed import BASELINES, add_baselines, compare
from traj_predictor.evaluation.scoring import Scores
from traj_predictor.models.registry import find_model, list_shipped_models
from traj_predictor.pipeline import PipelineSettings
from traj_predictor.runtime.model_file import Model

_DEFAULT_MODES, _EXTENDED_MODES = 5, 20


@dataclass(frozen=True)
class MagniSettings(ParallelStudySettings):
    model: tuple[str, ...] = setting(("general",), "A model to score; may be given many times.")
    part: str = setting(
        "test", "The runs to score. Choose settings on validation.", choices=("test", "validation")
    )
    learn_site: bool = setting(True, "Update site memory during each run.")
    walls: bool = setting(True, "Give each run's map to every model except the baselines.")


def run(settings: MagniSettings) -> Iterator[Table]:
    models = {name: find_model(name) for name in settings.model or BASELINES}
    recordings = load_magni_runs_with_maps(settings, settings.part)
    runs = list(map_jobs(settings, partial(_score_run, settings, models), recordings))
    default_scores, extended_scores = (
        {name: reduce(operator.add, (part[name] for part in parts)) for name in parts[0]}
        for parts in zip(*runs, strict=True)
    )

    for complete, title in ((False, "all windows"), (True, "complete windows")):
        baseline = default_scores["constant-velocity"].summary(complete=complete)
        rows = []
        for name, scores in default_scores.items():
            summary, extended_summary = (
                scores.summary(complete=complete),
                extended_scores[name].summary(complete=complete),
            )
            rows.append(
                [
                    name,
                    "{ade:.3f} / {fde:.3f}".format(**summary),
                    f"{summary['ade'] / baseline['ade'] - 1:+.1%}",
                    *(
                        "{min_ade:.3f} / {min_fde:.3f}".format(**item)
                        for item in (summary, extended_summary)
                    ),
                    f"{summary['nll']:.2f}",
                    f"{summary['coverage']:.1%}",
                    _format_model_size(name),
                ]
            )
        yield Table(
            f"THÖR-MAGNI {settings.part} runs, {title}: ADE / FDE in metres",
            [
                *(
                    "model",
                    "one path",
                    "ADE vs CV",
                    f"best of {_DEFAULT_MODES}",
                    f"best of {_EXTENDED_MODES}",
                ),
                *("NLL", "in 90% region", "MB"),
            ],
            rows,
            f"{baseline['windows']:,} windows of {len(runs)} runs. NLL and coverage are those of "
            f"{_DEFAULT_MODES} modes.",
        )


def _score_run(
    settings: MagniSettings, models: Mapping[str, Model], recording: Recording
) -> list[dict[str, Scores]]:
    """One run's scores with the default and with the extended number of modes."""

    def score(selected: Mapping[str, Model], modes: int, grid: Grid | None) -> dict[str, Scores]:
        pipeline_settings = PipelineSettings(modes=modes, learn_site=settings.learn_site)
        return compare(selected, [recording], pipeline_settings, grid) if selected else {}

    every_model = add_baselines(models)
    baselines = {name: model for name, model in every_model.items() if name in BASELINES}
    others = {name: model for name, model in every_model.items() if name not in BASELINES}
    baseline_scores = score(baselines, _DEFAULT_MODES, None)
    return [
        score(others, modes, recording.occupancy if settings.walls else None) | baseline_scores
        for modes in (_DEFAULT_MODES, _EXTENDED_MODES)
    ]


def _format_model_size(name: str) -> str:
    path = list_shipped_models().get(name, Path(name).expanduser())
    return f"{path.stat().st_size / 1e6:.2f}" if path.is_file() else "-"


STUDY = Study(MagniSettings, run)
