"""Scoring of forecasts, as per-step sums that add up exactly across recordings.

Each step is averaged over the windows that reach it, and then the steps are averaged, so that short
tracks do not lower the result. A best-of-K ADE is split into steps as the increments of the lowest
cumulative error: a step's increment does not depend on where the track ends afterwards.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from traj_predictor.core.arrays import Array, Floats, Ints, Mask
from traj_predictor.core.mixture import COVERAGE_LEVEL, compute_credible_levels
from traj_predictor.core.windows import Windows
from traj_predictor.evaluation.frames import Frames
from traj_predictor.evaluation.matching import StackedForecasts
from traj_predictor.evaluation.metrics import (
    compute_displacement_errors,
    compute_nll,
    detect_collisions,
    select_best_joint_mode,
)
from traj_predictor.evaluation.motion import Motion, classify_motion
from traj_predictor.models.predictor import Samples

FORMAT_VERSION = 1
NEARBY_DISTANCE = 4.0
"""Metres from the robot. Without a robot pose, everyone is nearby."""
ERROR_CUTOFF = 4.0
"""Metres. In `penalized_ade`, the maximum error, and the cost of a missed person or a ghost."""

MetricSums = Mapping[str, Array]
"""Metrics summed over windows: (T,) for the names that start with `step_`, otherwise scalars."""

_COUNTS = ("windows", "no_forecast", "no_future")
_WINDOW_RATES = ("collision_rate", "true_collision_rate", "fallback_share")
_DISPLACEMENT_METRICS = ("ade", "fde", "min_ade", "min_fde", "joint_ade", "joint_fde")
_HORIZON_METRICS = ("ade", "fde", "min_ade", "min_fde", "nll", "coverage")


class WindowGroup(NamedTuple):
    label: str
    complete: bool
    """Whether the whole history and the whole future were observed."""
    moving: bool


@dataclass(frozen=True)
class Scores:
    """One model's metrics. A mean over zero windows is NaN."""

    times: Floats
    modes: int = 0
    """The maximum number of paths per person."""
    groups: Mapping[WindowGroup, MetricSums] = field(default_factory=dict)
    drops: Counter[str] = field(default_factory=Counter)
    """Counts of dropped input and restarted tracks, by reason."""
    detection: MetricSums = field(default_factory=dict)
    """The sums for `summarize_detection`. Empty without a separate truth."""

    def __add__(self, other: "Scores") -> "Scores":
        if not np.array_equal(self.times, other.times):
            raise ValueError(f"cannot add scores with times {self.times} and {other.times}")
        groups = dict(self.groups)
        for group, sums in other.groups.items():
            groups[group] = _sum_metrics([groups.get(group, {}), sums])
        detection = _sum_metrics([self.detection, other.detection])
        modes = max(self.modes, other.modes)
        return Scores(self.times, modes, groups, self.drops + other.drops, detection)

    @property
    def labels(self) -> list[str]:
        return sorted({group.label for group in self.groups})

    def summary(
        self, label: str | None = None, *, complete: bool = False, moving: bool | None = None
    ) -> dict[str, float]:
        """Return the window counts and the metrics that docs/evaluation.md lists.

        If no window reaches the last `unreached_steps` steps, the errors end before them.

        Args:
            label: If given, only the windows with this label count.
            complete: If true, only the windows with a full history and future count.
            moving: If given, only the moving (True) or only the standing (False) people count.
        """
        sums = _sum_metrics(
            sums
            for group, sums in self.groups.items()
            if label in (None, group.label)
            and moving in (None, group.moving)
            and (group.complete or not complete)
        )
        means = self._compute_step_means(sums)
        step_count = int(np.count_nonzero(sums.get("step_windows", 0)))
        return {
            "unreached_steps": len(self.times) - step_count,
            **{name: int(sums.get(name, 0)) for name in _COUNTS},
            **{name: float(means[name][step_count - 1]) for name in _DISPLACEMENT_METRICS},
            **{name: _divide_sums(sums, name, "windows") for name in _WINDOW_RATES},
            "nll": float(means["nll"][: max(step_count, 1)].mean()),
            "coverage": _divide_sums(sums, "step_coverage", "step_windows"),
            **{
                name: _divide_sums(sums, name, "ranked_windows")
                for name in ("top_rank_probability", "top_rank_closest")
            },
        }

    def summarize_detection(self) -> dict[str, float]:
        """Return the metrics of missed people and ghosts. All are NaN without a separate truth.

        Returns:
            `nearby_no_forecast`: the fraction of the true people within `NEARBY_DISTANCE` of the
            robot who have no forecast. `ghost_fraction`: the fraction of the forecasts, weighted
            by existence probability, that match no true person. `penalized_ade`: the nearby
            people's ADE with errors capped at `ERROR_CUTOFF`, where every missed person and
            every ghost costs `ERROR_CUTOFF`. Dropping a person or adding a ghost never lowers it.
        """
        sums = self.detection
        errors = divide_or_nan(sums.get("step_penalized_error", 0), sums.get("step_nearby", 0))
        ghost_cost = ERROR_CUTOFF * _divide_sums(sums, "nearby_ghosts", "nearby_people")
        return {
            "nearby_no_forecast": _divide_sums(sums, "nearby_missed", "nearby_people"),
            "ghost_fraction": _divide_sums(sums, "ghosts", "forecasts"),
            "penalized_ade": float(errors.mean()) + ghost_cost,
        }

    def by_horizon(self) -> list[dict[str, float]]:
        """Return the metrics with each step as the horizon, and the fraction of windows scored."""
        sums = _sum_metrics(self.groups.values())
        means = self._compute_step_means(sums)
        fractions = divide_or_nan(
            sums.get("step_windows", np.zeros_like(self.times)),
            sum(sums.get(name, 0) for name in _COUNTS),
        )
        return [
            {"ahead": round(ahead, 6), "share_scored": float(fractions[step])}
            | {name: float(means[name][step]) for name in _HORIZON_METRICS}
            for step, ahead in enumerate(self.times.tolist())
        ]

    def as_dict(self) -> dict[str, Any]:
        """Return all metrics for JSON, with None for NaN."""
        return {
            "modes": self.modes,
            "all": replace_nan_with_none(self.summary()),
            "moving": replace_nan_with_none(self.summary(moving=True)),
            "standing": replace_nan_with_none(self.summary(moving=False)),
            "complete": replace_nan_with_none(self.summary(complete=True)),
            "detection": replace_nan_with_none(self.summarize_detection()),
            "by_label": {
                label: replace_nan_with_none(self.summary(label)) for label in self.labels
            },
            "by_horizon": list(map(replace_nan_with_none, self.by_horizon())),
            "drops": dict(self.drops),
        }

    def _compute_step_means(self, sums: MetricSums) -> dict[str, Floats]:
        """Return (T,) values of each metric. The ADEs are running means over the steps."""
        counts = sums.get("step_windows", np.zeros_like(self.times))
        means = {
            name: divide_or_nan(sums.get(f"step_{name}", 0), counts)
            for name in (*_DISPLACEMENT_METRICS, "nll", "coverage")
        }
        for name in ("ade", "min_ade", "joint_ade"):
            means[name] = means[name].cumsum() / np.arange(1, len(counts) + 1)
        return means


class ScoredBatch(NamedTuple):
    """One model's results on a batch of N windows, of which S are scored."""

    scores: Scores
    forecasts: StackedForecasts
    forecast_rows: Ints
    """(N,) each window's row in `forecasts`, or -1."""
    scored: Mask
    """(N,) true for the windows with a forecast and at least one future step."""
    metrics: MetricSums
    """(S,) or (S, T) values, before summation. Empty if S is 0."""
    levels: Floats
    """(S, T) credible levels of the true positions. NaN where the truth or the covariance is."""
    closest_modes: Ints
    """(S,) the rank with the lowest ADE. -1 if the future is incomplete or there is one mode."""

    def compute_window_ades(self) -> Floats:
        """Return each scored window's (S,) mean error over its observed steps."""
        if not self.metrics:
            return np.empty(0)
        return divide_or_nan(self.metrics["step_ade"].sum(1), self.metrics["step_windows"].sum(1))

    def find_matched_forecasts(self) -> Mask:
        """Return which rows of `forecasts` are matched to a window."""
        return np.isin(np.arange(len(self.forecasts.ids)), self.forecast_rows)


def score_forecasts(
    windows: Windows, times: Floats, forecasts: StackedForecasts, forecast_rows: Ints
) -> ScoredBatch:
    """Score each window against its row in `forecasts`. -1 in `forecast_rows` means no forecast."""
    has_future = windows.future_mask[:, 0]
    scored = has_future & (forecast_rows >= 0)
    counts = {"windows": scored, "no_forecast": has_future & ~scored, "no_future": ~has_future}
    moving = classify_motion(windows) != Motion.STANDING
    scores = Scores(times, 0, _sum_by_group(windows, moving, counts))
    if not scored.any():
        empty_levels, empty_modes = np.empty((0, len(times))), np.empty(0, int)
        return ScoredBatch(scores, forecasts, forecast_rows, scored, {}, empty_levels, empty_modes)

    windows, modes = windows.take(scored), forecasts.modes.take(forecast_rows[scored])
    assert modes.covariances is not None
    levels = compute_credible_levels(modes.paths, modes.weights, modes.covariances, windows.truth)
    levels[np.isnan(modes.covariances[:, 0, :, 0, 0])] = np.nan
    single_paths = forecasts.single_paths[forecast_rows[scored]]
    metrics, closest_modes = _compute_metrics(windows, single_paths, modes, levels)
    scores += Scores(times, modes.paths.shape[1], _sum_by_group(windows, moving[scored], metrics))
    return ScoredBatch(scores, forecasts, forecast_rows, scored, metrics, levels, closest_modes)


def score_detection(
    result: ScoredBatch, windows: Windows, frames: Frames, has_truth: Mask
) -> Scores:
    """Count missed people and ghosts. `has_truth` marks the frames in the truth's time range."""
    forecasts, rows = result.forecasts, result.forecast_rows
    is_nearby, is_forecast_nearby = (
        ~(frames.compute_robot_distances(*arguments) > NEARBY_DISTANCE)
        for arguments in (
            (windows.positions, windows.scenes),
            (forecasts.positions, forecasts.frames),
        )
    )
    weights = forecasts.existence_probabilities * has_truth[forecasts.frames]
    ghost_weights = weights * ~result.find_matched_forecasts()
    # As with ghosts, a forecast counts in proportion to its existence probability.
    errors = np.full(windows.future_mask.shape, ERROR_CUTOFF)
    if result.metrics:
        savings = np.maximum(ERROR_CUTOFF - result.metrics["step_fde"], 0)
        errors[result.scored] -= weights[rows[result.scored], None] * savings
    observed = windows.future_mask & is_nearby[:, None]
    sums = {
        "nearby_people": is_nearby.sum(),
        "nearby_missed": (rows[is_nearby] < 0).sum(),
        "nearby_ghosts": ghost_weights[is_forecast_nearby].sum(),
        "ghosts": ghost_weights.sum(),
        "forecasts": weights.sum(),
        "step_nearby": observed.sum(axis=0),
        "step_penalized_error": (errors * observed).sum(axis=0),
    }
    return Scores(result.scores.times, detection=sums)


def sum_by_key(keys: Array, values: Array) -> Iterator[tuple[Any, Floats]]:
    """Yield each distinct key, in ascending order, with the sum of its rows of `values`."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return zip(distinct.tolist(), np.add.reduceat(values[order], starts, dtype=float), strict=True)


def divide_or_nan(numerators: Array | float, denominators: Array | float) -> Floats:
    return np.asarray(numerators / np.where(np.equal(denominators, 0), np.nan, denominators))


def replace_nan_with_none(metrics: Mapping[str, float]) -> dict[str, float | None]:
    return {name: value if math.isfinite(value) else None for name, value in metrics.items()}


def _compute_metrics(
    windows: Windows, single_paths: Floats, modes: Samples, levels: Floats
) -> tuple[dict[str, Array], Ints]:
    """Return every metric of every window, 0 at unobserved steps, and the closest modes."""
    assert modes.covariances is not None
    truth, observed, scenes = windows.truth, windows.future_mask, windows.scenes
    paths = np.concatenate([single_paths[:, None], modes.paths], axis=1)
    errors = np.where(observed[:, None], compute_displacement_errors(paths, truth), 0)
    single_errors, mode_errors = errors[:, 0], errors[:, 1:]
    cumulative_errors = mode_errors.cumsum(axis=2)
    is_ranked = observed[:, -1] & (modes.weights[:, 0] < 1)
    closest_modes = np.where(is_ranked, cumulative_errors[..., -1].argmin(axis=1), -1)
    nll = compute_nll(modes.paths, modes.weights, modes.covariances, truth)
    is_covered = np.where(np.isnan(levels), np.nan, levels < COVERAGE_LEVEL)
    metrics = {
        "step_windows": observed,
        "step_ade": single_errors,
        "step_fde": single_errors,
        "step_min_ade": np.diff(cumulative_errors.min(axis=1), prepend=0),
        "step_min_fde": mode_errors.min(axis=1),
        "step_joint_ade": np.diff(select_best_joint_mode(cumulative_errors, scenes), prepend=0),
        "step_joint_fde": select_best_joint_mode(mode_errors, scenes),
        "step_nll": np.where(observed, nll, 0),
        "step_coverage": np.where(observed, is_covered, 0),
        "collision_rate": detect_collisions(single_paths, observed, scenes),
        "true_collision_rate": detect_collisions(truth, observed, scenes),
        "fallback_share": modes.extras["fallback"],
        "ranked_windows": is_ranked,
        "top_rank_probability": modes.weights[:, 0] * is_ranked,
        "top_rank_closest": closest_modes == 0,
    }
    return metrics, closest_modes


def _sum_by_group(
    windows: Windows, moving: Mask, metrics: MetricSums
) -> dict[WindowGroup, MetricSums]:
    group_rows: dict[tuple[str, bool, bool], list[int]] = {}
    keys = zip(windows.labels.tolist(), windows.complete.tolist(), moving.tolist(), strict=True)
    for row, key in enumerate(keys):
        group_rows.setdefault(key, []).append(row)
    return {
        WindowGroup(*key): {name: values[rows].sum(axis=0) for name, values in metrics.items()}
        for key, rows in zip(group_rows, map(np.array, group_rows.values()), strict=True)
    }


def _sum_metrics(parts: Iterable[MetricSums]) -> dict[str, Array]:
    total: dict[str, Array] = {}
    for sums in parts:
        for name, values in sums.items():
            total[name] = total.get(name, 0) + values
    return total


def _divide_sums(sums: MetricSums, numerator: str, denominator: str) -> float:
    totals = (float(np.sum(sums.get(name, 0))) for name in (numerator, denominator))
    return float(divide_or_nan(*totals))
