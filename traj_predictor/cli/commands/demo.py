"""`traj-predictor demo`."""

import dataclasses
from pathlib import Path
from typing import Any

import click

from traj_predictor.cli.options import IMAGE_SUFFIXES, add_output_option, add_settings_options
from traj_predictor.cli.output import print_table
from traj_predictor.cli.score_tables import (
    make_detection_table,
    make_label_table,
    make_overall_table,
)
from traj_predictor.core.progress import track_progress
from traj_predictor.evaluation.plots import save_forecast_plot
from traj_predictor.evaluation.replayed import compare
from traj_predictor.models.registry import find_model, load_predictor
from traj_predictor.pipeline import Pipeline, PipelineSettings
from traj_predictor.simulation.tracker import TrackerSettings, simulate_tracker
from traj_predictor.simulation.workshop import WorkshopSettings, layout_of, simulate
from traj_predictor.tracks.replay import replay


@click.command()
@add_output_option(
    "The output image", *IMAGE_SUFFIXES, default="traj_predictor_demo.png", required=False
)
@click.option(
    "--tracker", is_flag=True, help="Observe the scene with a simulated lidar tracker on a robot."
)
@add_settings_options(PipelineSettings, WorkshopSettings)
def command(out: Path, tracker: bool, **values: Any) -> None:
    """Forecast and score a simulated workshop, and plot one frame. Needs no data."""
    settings, scene = (
        PipelineSettings.from_known_keys(values),
        WorkshopSettings.from_known_keys(values),
    )
    model, recording = find_model(settings.model), simulate(scene)
    occupancy = layout_of(scene).occupancy
    truths = [dataclasses.replace(recording, occupancy=occupancy)] if tracker else None
    if truths:
        sensor = TrackerSettings(rate=scene.rate, seed=scene.seed)
        recording = simulate_tracker(truths[0], sensor).recording

    pipeline = Pipeline(load_predictor(model, settings), settings)
    pipeline.set_map(occupancy)
    # This interval yields two frames: the first, and one at 60% of the duration.
    frames = replay(
        recording,
        pipeline.tracks,
        pipeline.take_in,
        pipeline.forecast,
        0.6 * scene.duration,
        horizon=len(pipeline.times),
    )
    windows, forecast = list(frames)[-1]
    title = f"{settings.model} in a simulated workshop, at {forecast.stamp:.0f} s"
    save_forecast_plot(windows, forecast, occupancy, title, out)

    with track_progress("Scoring", [recording]) as streams:
        scores = compare(
            {settings.model: model},
            streams,
            settings,
            occupancy,
            truths=truths,
            tuned_baselines=True,
        )
    click.echo(
        f"This scene is simulated: {scene.people} people in a workshop for {scene.duration:g} s. "
        "For metrics on real people, run `traj-predictor evaluate` on a recording.\n"
    )
    print_table(make_overall_table(scores))
    print_table(make_detection_table(scores) if tracker else make_label_table(scores))
    click.echo(f"Saved an image to {out}.")
