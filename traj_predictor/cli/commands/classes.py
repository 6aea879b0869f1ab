"""`traj-predictor classes`."""

from pathlib import Path
from typing import Any

import click
import numpy as np

from traj_predictor.cli.options import (
    IMAGE_SUFFIXES,
    PATH,
    add_output_option,
    add_settings_options,
    get_explicit_options,
    open_recordings,
)
from traj_predictor.cli.output import print_table
from traj_predictor.core.arrays import Floats, Ints
from traj_predictor.core.errors import InputError
from traj_predictor.core.imports import import_optional
from traj_predictor.core.table import Table
from traj_predictor.core.windows import Windows, WindowSettings
from traj_predictor.evaluation.plots import plot_clusters, save_figure
from traj_predictor.io.settings import InputSettings
from traj_predictor.models.registry import find_model
from traj_predictor.predictors.cluster_conditioned.predictor import ClassSettings
from traj_predictor.training.job import TrainingSettings
from traj_predictor.training.recordings import extract_windows

_MAX_LABELS = 12


@click.command()
@click.argument("recordings", type=PATH, nargs=-1, required=True)
@add_output_option("A plot of each class's trajectories", *IMAGE_SUFFIXES, required=False)
@click.option(
    "--of",
    "model_name",
    metavar="MODEL",
    help="Use the classes of this cluster-conditioned model instead of fitting new ones.",
)
@add_settings_options(
    ClassSettings, TrainingSettings, WindowSettings, InputSettings, exclude=["device"]
)
def command(
    recordings: tuple[Path, ...], out: Path | None, model_name: str | None, **values: Any
) -> None:
    """Cluster trajectories into classes, and cross-tabulate them with the recordings' labels."""
    source = "traj_predictor.predictors.cluster_conditioned.classes:FittedClasses"
    classes_type = import_optional("fitting classes", source, extra="train")
    fitted, window = None, WindowSettings.from_known_keys(values)
    if model_name:
        if conflicts := [
            name for name in ClassSettings.get_names() if name in get_explicit_options(values)
        ]:
            raise InputError(f"--of uses the model's classes and conflicts with {conflicts[0]}")
        model = find_model(model_name)
        fitted, window = classes_type.from_model(model), model.card.window

    opened_recordings = open_recordings(recordings, InputSettings.from_known_keys(values))
    windows = extract_windows(opened_recordings, window)
    windows = windows.take(windows.complete)
    if not len(windows):
        seconds = window.step * (window.history - 1 + window.horizon)
        raise InputError(f"no track lasts the {seconds:g} s of a complete window")
    fitted = fitted or classes_type.fit(
        windows, ClassSettings.from_known_keys(values), TrainingSettings.from_known_keys(values)
    )
    clusters, paths, cluster_count = (
        fitted.assign_clusters(windows),
        fitted.compute_paths(windows),
        fitted.classes.count,
    )
    print_table(_make_contingency_table(windows, paths, clusters, cluster_count))
    if out:
        save_figure(plot_clusters(paths, window.history, clusters, cluster_count), out)
        click.echo(f"Wrote {out}.")


def _make_contingency_table(
    windows: Windows, paths: Floats, clusters: Ints, cluster_count: int
) -> Table:
    names, sizes = np.unique(windows.labels, return_counts=True)
    label_columns = sorted(names[np.argsort(-sizes, kind="stable")[:_MAX_LABELS]])
    speeds = np.linalg.norm(np.diff(paths, axis=1), axis=2) / windows.step
    observed_step_count = windows.history.shape[1] - 1

    def make_row(title: str, members: Any) -> list[str]:
        if not members.any():
            return [title, *["0"] * (len(label_columns) + 1), "", ""]
        counts = [np.count_nonzero(windows.labels[members] == name) for name in label_columns]
        parts = (speeds[members, :observed_step_count], speeds[members, observed_step_count:])
        return [title, *map(str, [*counts, members.sum()]), *(f"{p.mean():.2f}" for p in parts)]

    rows = [make_row(str(cluster), clusters == cluster) for cluster in range(cluster_count)]
    labels = [name or "(no label)" for name in label_columns]
    return Table(
        "Windows of each cluster, by label",
        ["Cluster", *labels, "Total", "Observed m/s", "Future m/s"],
        [*rows, make_row("Total", clusters >= 0)],
        f"The {_MAX_LABELS} most frequent labels are shown." if len(names) > _MAX_LABELS else "",
    )
