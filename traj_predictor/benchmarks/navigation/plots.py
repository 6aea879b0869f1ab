"""The plot of collisions against time to goal."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter

from traj_predictor.benchmarks.navigation.curves import DELAYS, compute_interval
from traj_predictor.benchmarks.navigation.episodes import Outcomes
from traj_predictor.benchmarks.navigation.methods import METHODS
from traj_predictor.core.arrays import Floats
from traj_predictor.evaluation.plots import save_figure

_COLOURS = ("#999999", "#e69f00", "#d55e00", "#0072b2", "#56b4e9", "#000000")
_MARKERS = "sv^oD*"
_MIN_RATE = 0.1


def plot_curves(panels: Mapping[str, tuple[Mapping[str, Outcomes], Floats]], path: Path) -> None:
    """`panels` maps a title to every method's outcomes and their `compute_bootstrap_weights`."""
    figure = Figure(figsize=(5.6 * len(panels), 5), layout="constrained")
    for axes, (title, (outcomes, weights)) in zip(
        figure.subplots(1, len(panels), sharey=True, squeeze=False)[0], panels.items(), strict=True
    ):
        for name, colour, marker in zip(METHODS, _COLOURS, _MARKERS, strict=True):
            rates = compute_interval(100 * weights @ outcomes[name].collisions.T).clip(
                min=_MIN_RATE
            )
            seconds = compute_interval(weights @ outcomes[name].seconds.T)[0]
            axes.fill_between(seconds, *rates[1:], color=colour, alpha=0.13, linewidth=0)
            axes.plot(seconds, rates[0], marker=marker, markersize=4, color=colour, label=name)
        for compared in seconds[0] * np.add(1, DELAYS):
            axes.axvline(compared, color="grey", linestyle=":", linewidth=0.8)
        axes.set(yscale="log", xlim=(seconds[0] - 0.1, 1.5 * seconds[0]), ylim=(_MIN_RATE, 250))
        axes.set(title=f"{title}, {weights.shape[1]:,} crossings", xlabel="mean time to goal (s)")
        axes.yaxis.set_major_formatter(FormatStrFormatter("%g"))
    figure.axes[0].set_ylabel("collisions in 100 crossings, with 95% intervals")
    figure.axes[-1].legend(loc="lower left", frameon=False)
    save_figure(figure, path)
