"""Matplotlib plots of forecasts and trajectory clusters."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import Affine2D

from traj_predictor.core.arrays import Floats, Ints
from traj_predictor.core.files import atomic_write
from traj_predictor.core.forecast import Forecast
from traj_predictor.core.grid import Grid
from traj_predictor.core.pose import IDENTITY
from traj_predictor.core.windows import Windows

_MAX_COLUMNS = 5
_MAX_MEMBERS = 80
_PANEL_SIZE = 3.0
_SEGMENT_COLOURS = {"observed": "tab:grey", "future": "tab:blue"}


def save_figure(figure: Figure, path: Path) -> None:
    with atomic_write(path) as temporary:
        figure.savefig(temporary, dpi=110)


def save_forecast_plot(
    windows: Windows, forecast: Forecast, occupancy: Grid, title: str, path: Path
) -> None:
    """Plot one frame and save it in the format given by the suffix of `path`."""
    plot = ForecastPlot((12, 6.5), forecast.labels, occupancy, title)
    plot.draw_people(windows, forecast)
    save_figure(plot.figure, path)


class ForecastPlot:
    """Axes with a map and a legend. People are drawn in the site's frame where that is known."""

    def __init__(
        self,
        figure_size: tuple[float, float],
        labels: Iterable[str],
        occupancy: Grid | None,
        title: str,
    ) -> None:
        self.figure = Figure(figsize=figure_size, layout="constrained")
        self.canvas: Any = FigureCanvasAgg(self.figure)
        self.axes = self.figure.subplots()
        palette = colormaps["tab10"]
        self._colours = {
            name: palette(n % palette.N)[:3] for n, name in enumerate(sorted(set(labels)))
        }
        if occupancy:
            self._draw_map(occupancy)
        self._draw_legend([name for name in self._colours if name][: palette.N])
        self.axes.set(title=_escape_mathtext(title), xlabel="x (m)", ylabel="y (m)", aspect="equal")

    def draw_people(self, windows: Windows, forecast: Forecast) -> list[Artist]:
        if not len(forecast):
            return []
        axes, to_site = self.axes, (windows.to_site or IDENTITY).apply
        row_by_id = {name: row for row, name in enumerate(windows.ids)}
        selected = windows.take(np.array([row_by_id[name] for name in forecast.ids]))
        colours = np.array([self._colours[label] for label in forecast.labels])
        positions, modes = to_site(forecast.positions)[:, None], forecast.paths.shape[1]

        weights = (forecast.probabilities / forecast.probabilities[:, :1]).ravel()
        paths = to_site(forecast.paths).reshape(len(weights), -1, 2)
        ranked = LineCollection(
            list(np.hstack([positions.repeat(modes, axis=0), paths])),
            colors=np.column_stack([colours.repeat(modes, axis=0), 0.25 + 0.6 * weights]).tolist(),
            linewidths=((0.7 + 2 * weights) * (weights > 0)).tolist(),
        )
        truths = list(np.hstack([positions, to_site(selected.truth)]))
        truth_lines = LineCollection(truths, colors="k", linestyles="--", linewidths=1)
        steps = selected.history.shape[1]
        people, step_indices = np.nonzero(
            np.arange(steps) >= steps - selected.observed_step_count[:, None]
        )
        history = to_site(selected.history[people, step_indices])
        return [
            axes.scatter(history[:, 0], history[:, 1], s=5, c=colours[people]),
            axes.add_collection(ranked),
            axes.add_collection(truth_lines),
            axes.scatter(
                positions[:, 0, 0],
                positions[:, 0, 1],
                s=100,
                c=colours,
                edgecolors="white",
                zorder=3,
            ),
        ]

    def _draw_map(self, occupancy: Grid) -> None:
        rows, columns = occupancy.values.shape
        x, y, yaw = occupancy.origin
        transform = Affine2D().scale(occupancy.cell).rotate(yaw).translate(x, y)
        self.axes.imshow(
            occupancy.values,
            cmap="Greys",
            vmin=0,
            vmax=220,
            origin="lower",
            extent=(0, columns, 0, rows),
            transform=transform + self.axes.transData,
        )
        corners = transform.transform([(0, 0), (columns, 0), (0, rows), (columns, rows)])
        self.axes.ignore_existing_data_limits = True
        self.axes.update_datalim(corners)
        self.axes.autoscale()

    def _draw_legend(self, labels: list[str]) -> None:
        handles = [
            Line2D([], [], color="grey", linestyle="", marker=".", label="history"),
            Line2D([], [], color="grey", linewidth=2.5, label="forecast, bolder if likelier"),
            Line2D([], [], color="k", linestyle="--", linewidth=1, label="ground truth"),
            *(
                Line2D(
                    [],
                    [],
                    color=self._colours[name],
                    ls="",
                    marker="o",
                    label=_escape_mathtext(name[:30]),
                )
                for name in labels
            ),
        ]
        self.axes.legend(
            handles=handles, loc="upper center", bbox_to_anchor=(0.5, -0.09), ncol=4, frameon=False
        )


def _escape_mathtext(text: str) -> str:
    return text.replace("$", r"\$")


def plot_clusters(paths: Floats, history: int, clusters: Ints, count: int) -> Figure:
    """Plot one panel per cluster. The (N, H + T, 2) paths are relative to the current position."""
    columns = min(count, _MAX_COLUMNS)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(_PANEL_SIZE * columns, _PANEL_SIZE * rows + 0.5), layout="constrained")
    panels = np.ravel(figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False))
    rng = np.random.default_rng(0)
    for index, axes in enumerate(panels[:count]):
        members = paths[clusters == index]
        axes.set(title=f"{index}: {len(members):,} windows", aspect="equal")
        sample = rng.permutation(members)[:_MAX_MEMBERS]
        parts = (sample[:, :history], sample[:, history - 1 :])
        for part, (name, colour) in zip(parts, _SEGMENT_COLOURS.items(), strict=True):
            lines = LineCollection(list(part), colors=colour, linewidths=0.7, alpha=0.4, label=name)
            axes.add_collection(lines)
        if len(members):
            axes.plot(*members.mean(axis=0).T, color="tab:red", linewidth=2, label="mean")
    for axes in panels[count:]:
        axes.remove()
    panels[0].legend(loc="upper left", fontsize="small")
    figure.supxlabel("metres from the present position")
    return figure
