"""Navigation map plots: one row of four panels per class."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from traj_predictor.core.arrays import Array, Floats
from traj_predictor.core.grid import Grid
from traj_predictor.core.planar import to_complex, to_xy
from traj_predictor.site.maps.navigation import MOVES, VISITS, NavigationMap, compute_routing_scores
from traj_predictor.site.maps.particles import TWO_PI

_SQUARE = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])
_PANEL_INCHES = 5.0
# Patches are aggregated so that at most this many direction roses span a panel.
_ROSES_PER_ROW = 32
_BACKGROUND_PIXELS = 600


def draw_navigation_map(
    navigation: NavigationMap, layers: Mapping[str, int], background: Grid | None, *, y_down: bool
) -> Figure:
    """Plot popularity, routing score, directions and speeds for each of `layers`."""
    cell, (low, high) = navigation.settings.cell, navigation.compute_bounds(margin=1)
    width, height = high - low
    inches = _PANEL_INCHES * np.clip(0.8 * height / width, 0.3, 1.5) + 0.6
    figure = Figure((4 * _PANEL_INCHES, inches * len(layers)), layout="constrained")
    rows = figure.subplots(len(layers), 4, squeeze=False)
    for (name, layer), panels in zip(layers.items(), rows, strict=True):
        centres, sums = navigation.get_patches(layer)
        for panel, title in zip(panels, ("popularity", "routing", "directions"), strict=False):
            panel.set_title(f"{name}: {title}", parse_math=False)
            panel.set(aspect="equal", xlim=(low[0], high[0]), ylim=(low[1], high[1]), xlabel="m")
            panel.yaxis.set_inverted(y_down)
            if background is not None:
                _draw_background(panel, background, low, high)
        popularity = sums[:, VISITS] / max(float(sums[:, VISITS].max()), 1e-9)
        for panel, scores in zip(panels, (popularity, compute_routing_scores(sums)), strict=False):
            vertices = list(centres[:, None] + cell * _SQUARE)
            squares = PolyCollection(vertices, array=scores, clim=(0, 1))
            figure.colorbar(panel.add_collection(squares), ax=panel, shrink=0.7)
        size = cell * np.ceil(max(width, height) / cell / _ROSES_PER_ROW)
        roses = panels[2].add_collection(_make_direction_roses(navigation, centres, sums, size))
        figure.colorbar(roses, ax=panels[2], shrink=0.7, label="m/s")
        _draw_speeds(panels[3], navigation, sums)
        panels[3].set_title(f"{name}: speeds", parse_math=False)
    return figure


def _make_direction_roses(
    navigation: NavigationMap, centres: Floats, sums: Floats, size: float
) -> LineCollection:
    """Return one spoke per direction, with frequency as length and mean speed as colour."""
    blocks, block_indices = np.unique(to_complex(np.floor(centres / size)), return_inverse=True)
    pooled = np.zeros((len(blocks), sums.shape[1]))
    np.add.at(pooled, block_indices, sums)
    moves = pooled[:, navigation.directions] + 1e-9
    bins = navigation.settings.directions
    spokes = (
        moves
        / (moves.max(axis=1, keepdims=True) + 1)
        * np.exp(1j * TWO_PI / bins * np.arange(bins))
    )
    origins = ((blocks + 0.5 + 0.5j) * size)[:, None].repeat(bins, axis=1)
    shown = np.abs(spokes) > 0.05
    ends: Array = np.stack([origins, origins + 0.55 * size * spokes], axis=-1)
    lines = to_xy(ends[shown])
    speeds = (pooled[:, navigation.speeds] / moves)[shown]
    return LineCollection(list(lines), array=speeds, cmap="plasma", linewidths=1)


def _draw_speeds(panel: Axes, navigation: NavigationMap, sums: Floats) -> None:
    """Plot the histogram of mean speed per patch and direction, weighted by move count."""
    moves = sums[:, navigation.directions]
    has_moves = moves > 0
    speeds = sums[:, navigation.speeds][has_moves] / moves[has_moves]
    panel.hist(speeds, 40, weights=moves[has_moves] / max(float(sums[:, MOVES].sum()), 1e-9))
    panel.set(xlabel="mean speed of a patch and direction (m/s)", ylabel="fraction of steps")


def _draw_background(panel: Axes, scene: Grid, low: Floats, high: Floats) -> None:
    x, y = np.linspace(low, high, _BACKGROUND_PIXELS).T
    values = scene.get_values(np.stack(np.meshgrid(x, y), axis=-1), np.nan)
    ranks = np.where(np.isnan(values), np.nan, np.unique(scene.values).searchsorted(values))
    extent = (low[0], high[0], low[1], high[1])
    limits = panel.get_ylim()
    panel.imshow(ranks, "Greys", origin="lower", extent=extent, alpha=0.35)
    panel.set_ylim(limits)
