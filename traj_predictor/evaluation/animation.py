"""Rendering of forecasts as a real-time animation."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from traj_predictor.core.errors import InputError
from traj_predictor.core.files import atomic_write
from traj_predictor.core.forecast import Forecast
from traj_predictor.core.grid import Grid
from traj_predictor.core.observation import Observation
from traj_predictor.core.pose import IDENTITY
from traj_predictor.core.settings import Settings, setting
from traj_predictor.core.windows import Windows
from traj_predictor.evaluation.plots import ForecastPlot
from traj_predictor.pipeline import Pipeline
from traj_predictor.tracks.replay import replay

ANIMATION_SUFFIXES = (".gif", ".webp")

_FRAME_SECONDS = 0.2
_FIGURE_SIZE = (9.6, 6.4)
_MARGIN_METRES = 3
_FRAME_MILLISECONDS = (20, 1000)


@dataclass(frozen=True)
class AnimationSettings(Settings):
    start: float = setting(
        0.0, "Seconds into the recording at which an animation starts.", minimum=0
    )
    seconds: float = setting(20.0, "The length of an animation.", minimum=1, maximum=120)


@dataclass(frozen=True)
class Frame:
    elapsed: float
    """Seconds into the recording."""
    windows: Windows
    forecast: Forecast


def collect_frames(
    observations: Iterable[Observation], pipeline: Pipeline, settings: AnimationSettings
) -> list[Frame]:
    """Return the selected frames. Earlier observations are replayed too, as in the node."""
    elapsed, previous = 0.0, math.inf

    def forecast() -> tuple[float, Forecast | None]:
        nonlocal elapsed, previous
        elapsed += max(pipeline.tracks.stamp - previous, 0)
        previous = pipeline.tracks.stamp
        return elapsed, pipeline.forecast() if elapsed >= settings.start else None

    steps = replay(
        observations,
        pipeline.tracks,
        pipeline.take_in,
        forecast,
        _FRAME_SECONDS,
        horizon=len(pipeline.times),
    )
    selected = (
        Frame(frame_time, windows, result)
        for windows, (frame_time, result) in steps
        if result is not None
    )
    end = settings.start + settings.seconds
    frames = list(itertools.takewhile(lambda frame: frame.elapsed < end, selected))
    if not any(len(frame.forecast) for frame in frames):
        raise InputError(
            f"nobody is in view from {settings.start:g} to {end:g} s into the recording; "
            "give another --start"
        )
    return frames


def save_animation(frames: Sequence[Frame], occupancy: Grid | None, title: str, path: Path) -> None:
    """The map and the axes are drawn once, and only the people for each frame."""
    has_site_poses = all(frame.windows.to_site for frame in frames)
    labels = (label for frame in frames for label in frame.forecast.labels)
    plot = ForecastPlot(_FIGURE_SIZE, labels, occupancy if has_site_poses else None, title)
    axes, canvas = plot.axes, plot.canvas
    positions = np.vstack(
        [(f.windows.to_site or IDENTITY).apply(f.forecast.positions) for f in frames]
    )
    x, y = zip(positions.min(0) - _MARGIN_METRES, positions.max(0) + _MARGIN_METRES, strict=True)
    axes.set(xlim=x, ylim=y)
    canvas.draw()
    background = canvas.copy_from_bbox(plot.figure.bbox)

    def render_frame(frame: Frame) -> Image.Image:
        canvas.restore_region(background)
        time_label = axes.text(
            0.01, 0.99, f"{frame.elapsed:.1f} s", transform=axes.transAxes, va="top"
        )
        for artist in (*plot.draw_people(frame.windows, frame.forecast), time_label):
            axes.draw_artist(artist)
            artist.remove()
        return Image.fromarray(np.asarray(canvas.buffer_rgba())[..., :3]).quantize(
            method=Image.Quantize.FASTOCTREE
        )

    intervals = np.diff([frame.elapsed for frame in frames], append=np.inf) * 1000
    durations = np.clip(intervals, *_FRAME_MILLISECONDS).round().astype(int).tolist()
    first, *others = map(render_frame, frames)
    with atomic_write(path) as temporary:
        first.save(temporary, save_all=True, append_images=others, duration=durations, loop=0)
