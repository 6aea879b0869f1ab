"""`traj-predictor train`."""

import dataclasses
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click

from traj_predictor.cli.options import (
    PATH,
    add_map_option,
    add_output_option,
    add_settings_options,
    get_explicit_options,
)
from traj_predictor.cli.output import escape_controls, print_table
from traj_predictor.cli.score_tables import format_change, make_overall_table
from traj_predictor.core.errors import InputError
from traj_predictor.core.grid import Grid
from traj_predictor.core.observation import Recording
from traj_predictor.core.progress import track_progress
from traj_predictor.core.windows import Windows, WindowSettings
from traj_predictor.evaluation.assessment import Assessment, DetailLevel, evaluate_recording
from traj_predictor.evaluation.fingerprints import Fingerprint, has_overlap
from traj_predictor.evaluation.replayed import EvaluationRun
from traj_predictor.io.recordings import find_recordings, open_with_map
from traj_predictor.io.ros_map import read_ros_map
from traj_predictor.io.settings import InputSettings
from traj_predictor.models.registry import find_model, resolve_predictor_class
from traj_predictor.pipeline import PipelineSettings
from traj_predictor.runtime.model_file import Model, write_model
from traj_predictor.tracks.profiles import Profiles
from traj_predictor.training.job import TrainingSettings
from traj_predictor.training.recordings import extract_windows, open_checkpoint_directory
from traj_predictor.training.splitting import split_by_time
from traj_predictor.training.train import (
    finalised,
    load_trainer,
    train_model,
)

_FINE_TUNING_MINUTES = 1.5
_OUTCOME_PHRASES = {
    "better": "outperforms",
    "worse": "is worse than",
    "unclear": "is not shown to differ from",
}
# The prefix of `--option=VALUE`, `NAME=VALUE` or `--set=NAME=VALUE`.
_ASSIGNMENT_PREFIX = re.compile(r"(--[\w-]+=)?(\w+=)?")


class _LoadedRecording(NamedTuple):
    path: Path
    recording: Recording
    windows: Windows
    fingerprint: str


@click.command()
@click.argument("kind")
@click.argument("recordings", type=PATH, nargs=-1, required=True)
@add_output_option("The model file", ".model")
@click.option(
    "--val",
    type=PATH,
    multiple=True,
    help="A validation recording. By default, the last fifth of each recording is held out.",
)
@click.option("--from", "start_name", metavar="MODEL", help="A model to fine-tune.")
@click.option(
    "--set", "assignments", metavar="NAME=VALUE", multiple=True, help="A setting of the model kind."
)
@add_map_option
@add_settings_options(
    PipelineSettings,
    TrainingSettings,
    WindowSettings,
    InputSettings,
    exclude=["model", "modes", "learn_site", "site_file"],
)
def command(
    kind: str,
    recordings: tuple[Path, ...],
    out: Path,
    val: tuple[Path, ...],
    start_name: str | None,
    assignments: tuple[str, ...],
    map_file: Path | None,
    **values: Any,
) -> None:
    """Train a model of one KIND, such as hybrid, on recordings or directories of recordings.

    `traj-predictor models` lists the kinds. Rerun the same command to resume after an interruption.
    """
    load_trainer(kind)  # Fail early if the training dependencies are missing.
    settings = _parse_assignments(assignments)
    resolve_predictor_class(kind).settings_type.from_mapping(settings)
    source_model = find_model(start_name) if start_name else None
    inherited = source_model.card.window.as_dict() if source_model else {}
    window = WindowSettings.from_known_keys(inherited | get_explicit_options(values))
    if source_model and not (values["minutes"] or values["steps"]):
        values["minutes"] = _FINE_TUNING_MINUTES

    occupancy = read_ros_map(map_file) if map_file else None
    training_set, validation_set = (
        [_load_recording(path, occupancy, window, values) for path in find_recordings(paths)]
        for paths in (recordings, val)
    )
    training_set = _exclude_validation(training_set, validation_set)
    if validation_set:
        train, validation = _merge_windows(training_set), _merge_windows(validation_set)
        held_out = [(loaded.recording, 0) for loaded in validation_set]
    else:
        train, validation = split_by_time(_merge_windows(training_set))
        held_out = [
            (loaded.recording, int(split_by_time(loaded.windows)[1].scenes.min()))
            for loaded in training_set
            if len(loaded.windows)
        ]
    with open_checkpoint_directory(out) as checkpoints:
        model = train_model(
            kind,
            train,
            validation,
            settings,
            TrainingSettings.from_known_keys(values),
            window=window,
            site=values["site"],
            start=source_model,
            checkpoints=checkpoints,
        )
        model = finalised(model, validation, _build_provenance(training_set, validation_set))
        write_model(model, out)
    click.echo(f"Wrote {out}.")
    if model.card.site:
        click.echo(f"The model is site-specific: run it with site set to {model.card.site}.")

    others = {PipelineSettings.model: find_model(PipelineSettings.model)}
    if start_name and source_model:
        others[f"{start_name} (before)" if start_name == out.name else start_name] = source_model
    assessment = _evaluate_held_out(
        {out.name: model} | others, list(others), held_out, PipelineSettings.from_known_keys(values)
    )
    _print_comparison(assessment, out.name, list(others))


def _load_recording(
    path: Path, occupancy: Grid | None, window: WindowSettings, values: Mapping[str, Any]
) -> _LoadedRecording:
    recording, bag_occupancy = open_with_map(path, InputSettings.from_known_keys(values))
    recording = dataclasses.replace(recording, occupancy=occupancy or bag_occupancy)
    fingerprint = Fingerprint()
    hashed = dataclasses.replace(recording, read=lambda: fingerprint.track_observations(recording))
    windows = extract_windows([hashed], window, Profiles(values["label_profiles"]))
    return _LoadedRecording(path, recording, windows, fingerprint.encode())


def _merge_windows(recordings: Sequence[_LoadedRecording]) -> Windows:
    return Windows.merge_recordings([loaded.windows for loaded in recordings])


def _exclude_validation(
    training_set: list[_LoadedRecording], validation_set: list[_LoadedRecording]
) -> list[_LoadedRecording]:
    """Remove the `--val` recordings and their copies from `training_set`, unless none remains."""
    validation_paths = {loaded.path.resolve() for loaded in validation_set}
    candidates = [
        loaded for loaded in training_set if loaded.path.resolve() not in validation_paths
    ] or training_set
    disjoint, overlapping = [], []
    for loaded in candidates:
        if any(has_overlap(loaded.fingerprint, other.fingerprint) for other in validation_set):
            overlapping.append(loaded)
        else:
            disjoint.append(loaded)
    effect = "it is not trained on" if disjoint else "the validation scores are biased"
    for loaded in overlapping:
        message = f"{loaded.path} shares detections with a --val recording, so {effect}."
        click.echo(escape_controls(message), err=True)
    return disjoint or candidates


def _parse_assignments(assignments: tuple[str, ...]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set expects NAME=VALUE, got {assignment!r}")
        settings[name] = value.split(",") if "," in value else value
    return settings


def _build_provenance(
    training_set: Sequence[_LoadedRecording], validation_set: Sequence[_LoadedRecording]
) -> dict[str, Any]:
    """Record file names without their directories, because model files are shared."""
    return {
        "data": [loaded.path.name for loaded in training_set],
        "fingerprints": [loaded.fingerprint for loaded in training_set],
        "validation": [loaded.path.name for loaded in validation_set]
        or ["the last fifth of each recording"],
        "command": shlex.join(["traj-predictor", *map(_strip_directories, sys.argv[1:])]),
    }


def _strip_directories(argument: str) -> str:
    value = _ASSIGNMENT_PREFIX.sub("", argument, count=1)
    names = (Path(item).name or item for item in value.split(","))
    return argument.removesuffix(value) + ",".join(names)


def _evaluate_held_out(
    models: Mapping[str, Model],
    references: Sequence[str],
    held_out: Sequence[tuple[Recording, int]],
    settings: PipelineSettings,
) -> Assessment:
    """Replay each recording with its map and online site memory, and score from its frame index."""
    assessment = Assessment()
    with track_progress("Evaluating", [recording for recording, _ in held_out]) as streams:
        for stream, (recording, first_frame) in zip(streams, held_out, strict=True):
            run = EvaluationRun(
                models,
                settings,
                recording.occupancy,
                tuned_baselines=True,
                first_frame=first_frame,
            )
            name = f"{len(assessment.recordings)}: {recording.name}"  # File names may repeat.
            assessment.merge(evaluate_recording(run, name, stream, DetailLevel.VERDICT, references))
    return assessment


def _print_comparison(assessment: Assessment, name: str, other_names: Sequence[str]) -> None:
    references = dict.fromkeys([*other_names, assessment.select_best_baseline()])
    table = make_overall_table({key: assessment.scores[key] for key in (name, *references)})
    print_table(dataclasses.replace(table, title=f"Held-out replay: {table.title}"))
    for reference in references:
        verdict = assessment.breakdowns[name].compute_verdict(reference)
        click.echo(
            f"{name} {_OUTCOME_PHRASES[verdict['outcome']]} {reference} on {verdict['tracks']:,} "
            f"moving tracks: ADE {format_change(verdict['ade_change'])}."
        )
