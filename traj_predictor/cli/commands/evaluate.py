"""`traj-predictor evaluate`."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from traj_predictor.cli.batch import RecordingBatch
from traj_predictor.cli.options import (
    PATH,
    add_map_option,
    add_output_option,
    add_settings_options,
    find_single_recording,
    get_explicit_options,
    warn_on_site_mismatch,
)
from traj_predictor.cli.output import escape_controls, print_table
from traj_predictor.cli.score_tables import iter_score_tables
from traj_predictor.core.errors import InputError
from traj_predictor.core.grid import Grid
from traj_predictor.core.parallel import ParallelSettings
from traj_predictor.core.progress import ProgressCallback, iter_with_progress
from traj_predictor.core.settings import setting
from traj_predictor.evaluation.assessment import Assessment, DetailLevel, evaluate_recording
from traj_predictor.evaluation.replayed import EvaluationRun
from traj_predictor.evaluation.report.writing import write_report
from traj_predictor.evaluation.results_json import build_results
from traj_predictor.io.recordings import open_bag, open_recording
from traj_predictor.io.ros_map import read_ros_map
from traj_predictor.io.settings import InputSettings
from traj_predictor.models.registry import find_model
from traj_predictor.pipeline import PipelineSettings
from traj_predictor.runtime.model_file import Model


@dataclass(frozen=True)
class EvaluationInputSettings(InputSettings):
    published: bool = setting(True, "Also score the predictions recorded in a bag.")
    published_topic: str = setting(
        "", "Topic of the recorded predictions. Defaults to `predictions`, or the only such topic."
    )


@dataclass(frozen=True)
class _EvaluationTask:
    """Evaluates one recording. Must be picklable, to run on a remote worker."""

    models: Mapping[str, Model]
    settings: PipelineSettings
    input_settings: EvaluationInputSettings
    occupancy: Grid | None
    detail: DetailLevel
    truth_path: Path | None
    truth_settings: InputSettings

    def __call__(self, name: str, path: Path, on_progress: ProgressCallback) -> Assessment:
        input_settings, bag = self.input_settings, open_bag(path, self.input_settings)
        published = (
            bag.find_published_forecasts(input_settings.published_topic)
            if bag and input_settings.published
            else None
        )
        recording = bag.open_recording(published) if bag else open_recording(path, input_settings)
        run = EvaluationRun(
            self.models,
            self.settings,
            self.occupancy or (bag.read_occupancy() if bag else None),
            published,
            truth=open_recording(self.truth_path, self.truth_settings) if self.truth_path else None,
            tuned_baselines=True,
        )
        return evaluate_recording(
            run, name, iter_with_progress(recording, on_progress), self.detail
        )


@click.command()
@click.argument("recordings", nargs=-1, required=True, type=PATH)
@click.option(
    "--model",
    multiple=True,
    default=[PipelineSettings.model],
    show_default=True,
    help="Model name or file. Repeat the option to compare several.",
)
@click.option(
    "--truth",
    type=PATH,
    metavar="RECORDING",
    help="The true tracks, such as motion capture, on the same clock and in the same site frame.",
)
@click.option(
    "--truth-topic", default="", help="The topic of the true tracks, if --truth is a bag."
)
@add_map_option
@add_output_option(
    "A report with the metrics and failure cases", ".html", flag="--report", required=False
)
@click.option("--json", "as_json", is_flag=True, help="Print all metrics as JSON.")
@add_settings_options(
    ParallelSettings, PipelineSettings, EvaluationInputSettings, exclude=["model"]
)
def command(
    recordings: tuple[Path, ...],
    model: tuple[str, ...],
    truth: Path | None,
    truth_topic: str,
    map_file: Path | None,
    report: Path | None,
    as_json: bool,
    **values: Any,
) -> None:
    """Score models and baselines on recordings or directories of recordings."""
    models = {name: find_model(name) for name in model}
    settings, input_settings = (
        PipelineSettings.from_known_keys(values),
        EvaluationInputSettings.from_known_keys(values),
    )
    batch = RecordingBatch(recordings, ParallelSettings.from_known_keys(values))
    warn_on_site_mismatch(settings, models)
    occupancy = read_ros_map(map_file) if map_file else None
    detail = (
        DetailLevel.EXAMPLES if report else DetailLevel.METRICS if as_json else DetailLevel.VERDICT
    )
    if truth_topic and not truth:
        raise InputError(f"--truth-topic {truth_topic} requires --truth, the bag with that topic")
    # The other input options describe the tracker's format, which the truth need not share.
    truth_settings = InputSettings(
        topic=truth_topic,
        fixed_frame=input_settings.fixed_frame,
        site_frame=input_settings.site_frame,
        message_paths=input_settings.message_paths,
    )
    truth_path = find_single_recording(truth, truth_settings).absolute() if truth else None
    task = _EvaluationTask(
        models,
        _resolve_site_file(settings),
        input_settings,
        occupancy,
        detail,
        truth_path,
        truth_settings,
    )

    assessment = Assessment()
    for partial_assessment in batch.map_recordings("Evaluating", task):
        assessment.merge(partial_assessment)
    first = assessment.scores[model[0]]
    if not any(first.summary()[count] for count in ("windows", "no_forecast")):
        raise InputError(
            f"nothing to score: no track lasts {first.times[0]:g} s"
            + (f" in {truth} during the recordings; both need the same clock" if truth else "")
            + "; see `traj-predictor inspect`"
        )
    results = build_results(assessment, batch.failures) if as_json or report else {}
    if report:  # Write first: a broken pipe on stdout would abort the command.
        write_report(
            results,
            assessment.examples,
            _collect_report_settings(
                values | {"map_file": map_file, "truth": truth, "truth_topic": truth_topic}
            ),
            report,
        )
    if as_json:
        click.echo(json.dumps(results, indent=2))
    else:
        for table in iter_score_tables(assessment):
            print_table(table)
    _warn_on_training_overlap(assessment)
    _warn_on_site_file(settings)
    if report:
        click.echo(f"Wrote the report to {report}.", err=as_json)
    batch.report_failures()


def _warn_on_training_overlap(assessment: Assessment) -> None:
    for name, recording_names in assessment.trained_on.items():
        if recording_names:
            others = (
                f", and on {len(recording_names) - 1:,} more of these"
                if len(recording_names) > 1
                else ""
            )
            warning = f"{name} was trained on {recording_names[0]}{others}"
            click.echo(
                escape_controls(f"{warning}; use other recordings for an unbiased score."), err=True
            )


def _warn_on_site_file(settings: PipelineSettings) -> None:
    """A site file holds no stamps or tracks, so an overlap with the input cannot be detected."""
    if settings.site_file and Path(settings.site_file).expanduser().exists():
        click.echo(
            f"The scores are valid only if site_file {settings.site_file} was not counted on these "
            "recordings; otherwise it holds their futures.",
            err=True,
        )


def _collect_report_settings(values: Mapping[str, Any]) -> dict[str, str]:
    """Return the explicitly set options that affect the metrics."""
    parallel_names = ParallelSettings.get_names()
    return {
        name: str(value)
        for name, value in get_explicit_options(values).items()
        if name not in parallel_names
    }


def _resolve_site_file(settings: PipelineSettings) -> PipelineSettings:
    """Make `site_file` absolute, because cluster workers have different working directories."""
    site_file = settings.site_file and str(Path(settings.site_file).expanduser().absolute())
    return dataclasses.replace(settings, site_file=site_file)
