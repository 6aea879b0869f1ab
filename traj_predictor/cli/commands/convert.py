"""`traj-predictor convert`."""

from pathlib import Path
from typing import Any

import click

from traj_predictor.cli.options import (
    PATH,
    add_overwrite_option,
    add_settings_options,
    check_output_is_new,
    find_single_recording,
)
from traj_predictor.core.progress import track_progress
from traj_predictor.io.recordings import check_not_overwriting, open_recording, write_recording
from traj_predictor.io.settings import InputSettings


@click.command()
@click.argument("recording", type=PATH)
@click.argument("out", type=PATH)
@add_overwrite_option
@add_settings_options(InputSettings)
def command(recording: Path, out: Path, overwrite: bool, **values: Any) -> None:
    """Write the tracks of RECORDING to OUT, in the fixed frame.

    The suffix of OUT is .csv, .csv.gz, .mcap, .db3 or .bag (ROS 1). Without a suffix, OUT is a ROS
    2 bag directory.
    """
    settings = InputSettings.from_known_keys(values)
    recording = find_single_recording(recording, settings)
    check_not_overwriting(recording, out.expanduser())
    if not overwrite:
        check_output_is_new(out.expanduser())
    with track_progress("Converting", [open_recording(recording, settings)]) as (stream,):
        frame_count = write_recording(stream, out, settings)
    click.echo(f"Wrote {frame_count:,} frames to {out}.")
