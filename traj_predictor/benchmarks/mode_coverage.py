"""MG-GAN's precision and recall of modes, against a single generator with as many parameters."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from matplotlib.figure import Figure
from PIL import Image

from traj_predictor.benchmarks.social import (
    SAMPLE_COUNT,
    MultiSeedSettings,
    TrainingRun,
    format_metrics,
    replace_model_settings,
    train_runs_by_seed,
)
from traj_predictor.core.arrays import Floats, Ints
from traj_predictor.core.grid import Grid
from traj_predictor.core.table import Table
from traj_predictor.core.windows import Windows
from traj_predictor.evaluation.batch_inference import predict_raw_samples
from traj_predictor.evaluation.metrics import (
    compute_min_ade_fde,
    compute_precision_recall,
    group_by_history,
)
from traj_predictor.evaluation.plots import save_figure
from traj_predictor.models.predictor import Samples
from traj_predictor.models.registry import load_predictor
from traj_predictor.predictors.mggan.predictor import STRATEGIES, MgGan, MgGanSettings
from traj_predictor.runtime.model_file import Model, ModelCard
from traj_predictor.runtime.torch_backend import build_network
from traj_predictor.simulation.junctions import generate_junction_windows, make_junction_map

_HISTORY_COUNTS = (700, 70, 140)
_ADVERSARIAL_WEIGHTS = (5.0, 20.0)

COVERAGE_COLUMNS = ["ADE/FDE", "Precision/recall/F1, 2 m", "Precision/recall/F1, 3 m"]
PRECISION_INDEX, F1_INDEX = 2, 4
"""Indices in the result of `compute_coverage`, for the smaller radius."""

_RADII = (2.0, 3.0)

_PLOTTED_HISTORIES = (3, 6)


def build_junction_table(settings: MultiSeedSettings) -> Table:
    train, validation, test = (
        generate_junction_windows(count, seed=n) for n, count in enumerate(_HISTORY_COUNTS)
    )
    occupancy, groups = make_junction_map(), group_by_history(test.history, test.truth)
    path, image_path = (
        settings.prepare_output_path(f"mggan/junctions.{suffix}") for suffix in ("yaml", "png")
    )
    write_map(occupancy, path)
    model_settings = settings.apply_overrides(map=str(path), noise=0.0, strategy="expectation")
    multi, single = make_baseline_runs(TrainingRun("mggan", train, validation, model_settings))
    reweighted = [
        single._replace(model_settings={**single.model_settings, "adversarial_weight": weight})
        for weight in _ADVERSARIAL_WEIGHTS
    ]
    mixtures, *singles = train_runs_by_seed(settings, [multi, single, *reweighted])
    tuned = max(singles, key=lambda seeds: _compute_f1(seeds, validation, occupancy))
    weight = tuned[0].card.settings["adversarial_weight"]
    models = {"one generator": singles[0], "one generator, tuned": tuned} | {
        f"MG-GAN, {name}": [replace_model_settings(item, strategy=name) for item in mixtures]
        for name in STRATEGIES
    }

    rows, first_seed_samples = [], {}
    for name, seeds in models.items():
        samples = [predict_group_samples(model, test, groups, occupancy) for model in seeds]
        first_seed_samples[name] = samples[0]
        metrics = np.array([compute_coverage(item, test, groups) for item in samples])
        cells = format_coverage(metrics.mean(axis=0))
        precisions = " ".join(f"{precision:.2f}" for precision in metrics[:, PRECISION_INDEX])
        rows.append([name, f"{count_parameters(seeds[0].card.settings):,}", *cells, precisions])
    save_figure(
        plot_junction_samples(dict(list(first_seed_samples.items())[:3]), test, groups, occupancy),
        image_path,
    )
    columns = ["Model", "Parameters", *COVERAGE_COLUMNS, "Precision by seed, 2 m"]
    note = (
        f"{len(groups)} histories, {SAMPLE_COUNT} samples each. The tuned generator's "
        f"adversarial weight is {weight:g}, by F1 on validation data. "
        f"{settings.training_note} The plot is {image_path}."
    )
    return Table("Simulated junctions", columns, rows, note)


def _compute_f1(models: Sequence[Model], windows: Windows, occupancy: Grid) -> float:
    groups = group_by_history(windows.history, windows.truth)
    samples = [predict_group_samples(model, windows, groups, occupancy) for model in models]
    return float(np.mean([compute_coverage(item, windows, groups)[F1_INDEX] for item in samples]))


def write_map(occupancy: Grid, path: Path) -> None:
    image = path.with_suffix(".pgm")
    Image.fromarray(np.where(occupancy.values[::-1], 0, 255).astype(np.uint8)).save(image)
    fields = {"image": image.name, "resolution": occupancy.cell, "origin": list(occupancy.origin)}
    path.write_text(yaml.safe_dump(fields | {"occupied_thresh": 0.65, "free_thresh": 0.25}))


def predict_group_samples(
    model: Model, windows: Windows, groups: Sequence[Ints], occupancy: Grid | None = None
) -> Samples:
    """One forecast for each group of rows with the same history."""
    predictor = load_predictor(model)
    predictor.set_map(occupancy)
    first_rows = np.array([rows[0] for rows in groups])
    samples = predict_raw_samples(
        predictor, windows, SAMPLE_COUNT, np.isin(np.arange(len(windows)), first_rows)
    )
    return samples.take(first_rows.argsort().argsort())


def compute_coverage(samples: Samples, windows: Windows, groups: Sequence[Ints]) -> Floats:
    """ADE and FDE, then precision, recall and F1 at each radius."""
    futures = [windows.truth[rows] for rows in groups]
    repeated = samples.paths.repeat(list(map(len, groups)), axis=0)
    errors = np.mean(compute_min_ade_fde(repeated, np.concatenate(futures)), axis=1)
    scores = [compute_precision_recall(list(samples.paths), futures, radius) for radius in _RADII]
    return np.hstack([errors, *scores])


def format_coverage(metrics: Floats) -> list[str]:
    return [
        format_metrics(metrics[:2]),
        format_metrics(metrics[2:5], 2),
        format_metrics(metrics[5:], 2),
    ]


def make_baseline_runs(run: TrainingRun) -> list[TrainingRun]:
    """`run`, and a run of a single generator that is widened to the same parameter count."""
    model_settings = run.model_settings
    target_count, width = (
        count_parameters(model_settings),
        MgGanSettings.from_mapping(model_settings).generator_width,
    )
    while (
        count_parameters(single := {**model_settings, "generators": 1, "generator_width": width})
        < target_count
    ):
        width += 1
    return [run, run._replace(model_settings=single)]


def count_parameters(model_settings: Mapping[str, Any]) -> int:
    card = ModelCard("mggan", settings=MgGanSettings.from_mapping(model_settings).as_dict())
    return sum(values.numel() for values in build_network(card, MgGan.network).parameters())


def plot_junction_samples(
    samples: Mapping[str, Samples],
    windows: Windows,
    groups: Sequence[Ints],
    occupancy: Grid,
) -> Figure:
    figure = Figure(figsize=(10, 4.8), layout="constrained")
    (x, y, _), (height, width) = (
        occupancy.origin,
        np.multiply(occupancy.values.shape, occupancy.cell),
    )
    panels = figure.subplots(1, len(samples) + 1, sharey=True)
    shown = [n for n, rows in enumerate(groups) if rows[0] // len(rows) in _PLOTTED_HISTORIES]
    for axes, name in zip(panels, ["true futures", *samples], strict=True):
        extent = (x, x + width, y, y + height)
        axes.imshow(occupancy.values, "Greys", vmax=400, origin="lower", extent=extent)
        axes.set(title=name, xlabel="x (m)")
        for group in shown:
            history, futures = windows.history[groups[group][0]], windows.truth[groups[group]]
            colours = ["dimgrey"] * len(futures)
            if name in samples:
                futures = samples[name].paths[group]
                colours = [f"C{number}" for number in samples[name].extras["clusters"][group]]
            for future, colour in zip(futures, colours, strict=True):
                axes.plot(*np.vstack([history[-1], future]).T, color=colour, linewidth=1)
            axes.plot(*history.T, "k.", markersize=3)
    panels[0].set_ylabel("y (m)")
    return figure
