"""`traj-predictor predict`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from traj_predictor.cli.options import (
    PATH,
    add_map_option,
    add_output_option,
    add_overwrite_option,
    add_settings_options,
    check_output_is_new,
    find_single_recording,
    warn_on_site_mismatch,
)
from traj_predictor.core.forecast import Forecast
from traj_predictor.core.grid import Grid
from traj_predictor.core.observation import Observation
from traj_predictor.core.progress import track_progress
from traj_predictor.evaluation.animation import (
    ANIMATION_SUFFIXES,
    AnimationSettings,
    collect_frames,
)
from traj_predictor.io.forecast_csv import is_forecast_table, open_forecast_writer
from traj_predictor.io.messages.markers import MarkerSettings
from traj_predictor.io.recordings import check_not_overwriting, open_with_map
from traj_predictor.io.ros_map import read_ros_map
from traj_predictor.io.settings import InputSettings
from traj_predictor.models.registry import find_model, load_predictor
from traj_predictor.pipeline import Pipeline, PipelineSettings

_BAG_SUFFIXES = (".mcap", ".db3")
_WriteCallback = Callable[[Observation, Forecast], object]


@click.command()
@click.argument("recording", type=PATH)
@add_output_option(
    "The table, bag or animation", ".csv", ".csv.gz", *_BAG_SUFFIXES, *ANIMATION_SUFFIXES
)
@add_overwrite_option
@add_map_option
@add_settings_options(PipelineSettings, InputSettings, MarkerSettings, AnimationSettings)
def command(
    recording: Path, out: Path, overwrite: bool, map_file: Path | None, **values: Any
) -> None:
    """Write the forecast for every message of a recording, as the node would publish it.

    A table has the columns time, id, mode, probability, ahead, x and y. A bag contains the tracks,
    the predictions, and markers for RViz or Foxglove. An animation covers an interval of the
    recording.
    """
    settings, input_settings = (
        PipelineSettings.from_known_keys(values),
        InputSettings.from_known_keys(values),
    )
    recording = find_single_recording(recording, input_settings)
    check_not_overwriting(recording, out)
    if not (overwrite or out.suffix in ANIMATION_SUFFIXES or is_forecast_table(out)):
        check_output_is_new(out)
    model = find_model(settings.model)
    source, recorded_map = open_with_map(recording, input_settings)
    warn_on_site_mismatch(settings, {settings.model: model})
    pipeline = Pipeline(load_predictor(model, settings), settings)
    occupancy = read_ros_map(map_file) if map_file else recorded_map
    pipeline.set_map(occupancy)
    with track_progress("Predicting", [source]) as (stream,):
        if out.suffix in ANIMATION_SUFFIXES:
            from traj_predictor.evaluation.animation import save_animation

            frames = collect_frames(stream, pipeline, AnimationSettings.from_known_keys(values))
            save_animation(frames, occupancy, f"{settings.model} on {source.name}", out)
            written = f"{len(frames):,} frames"
        else:
            with _open_writer(out, values, occupancy) as write:
                written = f"{_forecast_all(stream, pipeline, write):,} forecasts"
    click.echo(f"Wrote {written} to {out}.")
    for reason, drop_count in pipeline.tracks.drops.items():
        click.echo(f"Dropped or restarted, {reason}: {drop_count:,}")


def _forecast_all(stream: Iterable[Observation], pipeline: Pipeline, write: _WriteCallback) -> int:
    count = 0
    for observation in stream:
        if (accepted := pipeline.take_in(observation)) is not None:
            write(accepted, pipeline.forecast())
            count += 1
    return count


@contextmanager
def _open_writer(
    out: Path, values: dict[str, Any], occupancy: Grid | None
) -> Iterator[_WriteCallback]:
    if out.suffix not in _BAG_SUFFIXES:
        with open_forecast_writer(out) as write:
            yield lambda _, forecast: write(forecast)
        return
    from traj_predictor.io.bags.forecasts import ForecastBagWriter
    from traj_predictor.io.bags.writing import open_bag_writer

    input_settings, marker_settings = (
        InputSettings.from_known_keys(values),
        MarkerSettings.from_known_keys(values),
    )
    with open_bag_writer(out, compress=True) as bag:
        yield ForecastBagWriter(bag, input_settings, marker_settings, occupancy).write
