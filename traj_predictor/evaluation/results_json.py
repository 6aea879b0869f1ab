"""An assessment as the JSON that `evaluate --json` prints and the report renders."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from traj_predictor.core.planar import Points
from traj_predictor.evaluation.assessment import Assessment
from traj_predictor.evaluation.breakdown import (
    CELL_SIZE,
    DISTANCE_EDGES,
    SPEED_EDGES,
    Breakdown,
    Location,
)
from traj_predictor.evaluation.motion import Motion
from traj_predictor.evaluation.scoring import FORMAT_VERSION, replace_nan_with_none, sum_by_key

_MAX_LOCATIONS = 8
_MAX_CELLS = 800
# The mean error of fewer windows is mostly noise.
_MIN_WINDOWS_PER_CELL = 8
_MAX_SPARSE_CELL_SIZE = 2.0


def build_results(
    assessment: Assessment, failed: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """Return the JSON data. `failed` maps each skipped recording to its error message."""
    reference, breakdowns = assessment.select_best_baseline(), assessment.breakdowns
    return {
        "format": FORMAT_VERSION,
        "recordings": assessment.recordings,
        "failed": dict(failed or {}),
        "reference": reference,
        "models": {
            name: scores.as_dict()
            | {
                "verdict": breakdowns[name].compute_verdict(reference),
                "slices": _build_slices(breakdowns[name], reference),
                "calibration": assessment.calibrations[name].as_dict(),
                "trained_on": assessment.trained_on[name],
            }
            for name, scores in assessment.scores.items()
        },
        "places": [
            _build_error_map(location, breakdowns, reference)
            for location in _select_locations(breakdowns[reference], reference)
        ],
    }


def _build_slices(breakdown: Breakdown, reference: str) -> dict[str, list[dict[str, Any]]]:
    formatters: dict[str, Callable[[Any], str]] = {
        "label": str,
        "history": lambda step_count: f"{(step_count - 1) * breakdown.times[0]:.4g} s",
        "crowd": lambda minimum: "1" if minimum == 1 else f"{minimum} to {2 * minimum - 1}",
        "speed": lambda index: _format_bin(SPEED_EDGES, index, "m/s"),
        "motion": lambda value: Motion(value).name.lower(),
        "distance": lambda index: _format_bin(DISTANCE_EDGES, index, "m"),
        "recording": str,
    }
    slices = {}
    for dimension, format_key in formatters.items():
        keys, sums = breakdown.get_table(dimension)
        metrics = breakdown.compute_metrics(sums, reference)
        slices[dimension] = [
            {"name": format_key(key)}
            | replace_nan_with_none({name: values[row].item() for name, values in metrics.items()})
            for row, key in enumerate(keys)
        ]
    return slices


def _format_bin(edges: Sequence[float], index: int, unit: str) -> str:
    low, high = (*edges, math.inf)[index : index + 2]
    return f"{low:g} to {high:g} {unit}" if high < math.inf else f"over {low:g} {unit}"


def _select_locations(breakdown: Breakdown, reference: str) -> list[Location]:
    window_counts = Counter(
        {
            location: _count_windows(breakdown, location, reference)
            for location in breakdown.sums
            if isinstance(location, Location)
        }
    )
    return [location for location, count in window_counts.most_common(_MAX_LOCATIONS) if count]


def _count_windows(breakdown: Breakdown, location: Location, reference: str) -> int:
    sums = breakdown.get_table(location)[1]
    return int(breakdown.compute_metrics(sums, reference)["windows"].sum())


def _build_error_map(
    location: Location, breakdowns: Mapping[str, Breakdown], reference: str
) -> dict[str, Any]:
    """Return the ADE by start position, for the cells with a window that reaches the horizon."""
    factor, models = _compute_downsampling_factor(breakdowns[reference], location, reference), {}
    for name, breakdown in breakdowns.items():
        keys, sums = breakdown.get_table(location)
        cells = dict(sum_by_key(_downsample_cells(keys, factor), sums))
        cell_sums = np.array(list(cells.values())).reshape(-1, *sums.shape[1:])
        metrics = breakdown.compute_metrics(cell_sums, reference)
        rows = np.isfinite(metrics["ade"])
        corners = np.array(list(cells), complex)[rows] * CELL_SIZE * factor
        models[name] = {"x": corners.real.tolist(), "y": corners.imag.tolist()} | {
            key: metrics[key][rows].round(3).tolist() for key in ("windows", "ade", "reference_ade")
        }
    return {**location._asdict(), "cell": CELL_SIZE * factor, "models": models}


def _compute_downsampling_factor(breakdown: Breakdown, location: Location, reference: str) -> int:
    keys, window_count = (
        list(breakdown.sums[location]),
        _count_windows(breakdown, location, reference),
    )
    factor = 1
    while True:
        cell_count = len(np.unique(_downsample_cells(keys, factor)))
        is_sparse = window_count < _MIN_WINDOWS_PER_CELL * cell_count
        if cell_count <= _MAX_CELLS and not (
            is_sparse and factor * CELL_SIZE < _MAX_SPARSE_CELL_SIZE
        ):
            return factor
        factor *= 2


def _downsample_cells(keys: list[complex], factor: int) -> Points:
    cells = np.array(keys, complex)
    downsampled: Points = cells.real // factor + 1j * (cells.imag // factor)
    return downsampled
