"""`traj-predictor site`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from traj_predictor.cli.batch import RecordingBatch
from traj_predictor.cli.options import PATH, add_map_option, add_settings_options
from traj_predictor.core.errors import InputError
from traj_predictor.core.parallel import ParallelSettings
from traj_predictor.core.progress import ProgressCallback, iter_with_progress
from traj_predictor.io.recordings import open_with_map
from traj_predictor.io.ros_map import read_ros_map
from traj_predictor.io.settings import InputSettings
from traj_predictor.models.registry import find_model, load_predictor
from traj_predictor.pipeline import Pipeline, PipelineSettings
from traj_predictor.site.memory_file import (
    SiteContents,
    open_site_file,
    read_site_file,
    update_site_file,
)

_EXCLUDED_SETTINGS = ["modes", "learn_site", "site_file", "device", "threads"]

_add_site_output_option = click.option(
    "--out",
    type=PATH,
    required=True,
    help="The site file. If it exists, whatever it does not contain yet is added to it.",
)


@click.group()
def command() -> None:
    """Build and merge site memory."""


@command.command()
@click.argument("recordings", type=PATH, nargs=-1, required=True)
@_add_site_output_option
@add_map_option
@add_settings_options(PipelineSettings, InputSettings, ParallelSettings, exclude=_EXCLUDED_SETTINGS)
def build(recordings: tuple[Path, ...], out: Path, map_file: Path | None, **values: Any) -> None:
    """Build site memory from recordings, or directories of recordings, of one site."""
    settings, input_settings = (
        PipelineSettings.from_known_keys(values),
        InputSettings.from_known_keys(values),
    )
    model = find_model(settings.model)
    if not Pipeline(load_predictor(model), settings).memory_session.has_owner:
        raise InputError(f"{settings.model} has no site memory; use a model such as general")
    out = out.expanduser()
    contents = open_site_file(out, settings.site)
    occupancy = read_ros_map(map_file) if map_file else None
    batch = RecordingBatch(recordings, ParallelSettings.from_known_keys(values))

    def count_recording(
        name: str, path: Path, on_progress: ProgressCallback
    ) -> tuple[str, SiteContents]:
        pipeline = Pipeline(load_predictor(model), settings)
        recording, recorded_map = open_with_map(path, input_settings)
        pipeline.set_map(occupancy or recorded_map)
        location = pipeline.memory_session.location
        location.start_recording()
        for observation in iter_with_progress(recording, on_progress):
            pipeline.take_in(observation)
        if not (counted := location.take_unsaved()).sections:
            raise InputError(
                f"{name}: no track was counted; site memory needs moving people and, in a bag, a "
                "transform from the fixed frame to the site frame"
            )
        return name, counted

    rejected = {}
    for name, counted in batch.map_recordings("Counting", count_recording):
        if contents.is_same_location(counted):
            contents = contents.merge(counted)
        else:
            rejected[name] = f"it was recorded on another map than {out}"
    batch.failures |= rejected
    if len(batch.failures) == len(batch.paths):
        raise InputError(f"cannot add {', '.join(rejected)} to {out}: recorded on another map")
    _merge_into_file(out, settings.site, [("the recordings", contents)])
    batch.report_failures()


@command.command()
@click.argument("files", type=PATH, nargs=-1, required=True)
@_add_site_output_option
@add_settings_options(PipelineSettings, exclude=[*_EXCLUDED_SETTINGS, "label_profiles"])
def merge(files: tuple[Path, ...], out: Path, **values: Any) -> None:
    """Merge the site files of robots that share one site and map."""
    settings = PipelineSettings.from_known_keys(values)
    inputs = ((str(path), read_site_file(path.expanduser(), settings.site)) for path in files)
    _merge_into_file(out.expanduser(), settings.site, inputs)


def _merge_into_file(out: Path, site: str, inputs: Iterable[tuple[str, SiteContents]]) -> None:
    def merge_inputs(contents: SiteContents) -> SiteContents:
        for name, other in inputs:
            if not contents.is_same_location(other):
                raise InputError(f"cannot add {name} to {out}: it was recorded on another map")
            contents = contents.merge(other)
        return contents

    sections = update_site_file(out, site, merge_inputs).sections.values()
    click.echo(f"Wrote {out}, with {' and '.join(part.describe_size() for part in sections)}.")
