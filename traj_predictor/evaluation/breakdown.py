"""Per-step error sums by track, by slice and by map cell, paired with those of reference models."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from traj_predictor.core.arrays import Array, Floats, Ints
from traj_predictor.evaluation.matching import match_by_id
from traj_predictor.evaluation.motion import Motion, classify_motion, compute_speeds
from traj_predictor.evaluation.replayed import FrameBatch
from traj_predictor.evaluation.scoring import divide_or_nan, replace_nan_with_none, sum_by_key
from traj_predictor.evaluation.statistics import MIN_TRACK_COUNT, compute_jackknife_interval

CELL_SIZE = 0.5
SPEED_EDGES = (0.0, 0.4, 0.8, 1.2, 1.6)
DISTANCE_EDGES = (0.0, 2.0, 4.0, 6.0, 10.0)

_MODEL_METRICS = ("step_windows", "step_ade", "step_min_ade", "step_min_fde")
_COUNT, _ERROR, _MIN_ADE, _MIN_FDE, _NO_FORECAST, _FIRST_REFERENCE = range(6)
_EXCLUDED = -1
"""The integer key of a window that a dimension does not count."""


class Location(NamedTuple):
    name: str
    in_site: bool
    """Whether positions are in the site frame. If not, they are in the fixed frame."""


Dimension = str | Location


class BatchSource(NamedTuple):
    """The origin of batches. Recordings of one named site share a `Location`."""

    recording: str
    site: str = ""

    def get_location(self, batch: FrameBatch) -> Location:
        in_site = batch.frames.has_site_poses
        return Location(self.site if self.site and in_site else self.recording, in_site)

    def compute_keys(self, batch: FrameBatch, *, sliced: bool) -> dict[Dimension, Array]:
        """Return each window's key in each dimension. Without `sliced`, only in "track"."""
        windows, frames = batch.windows, batch.frames
        motions = classify_motion(windows)
        keys: dict[Dimension, Array] = {
            "track": np.where(motions == Motion.STANDING, _EXCLUDED, windows.tracks)
        }
        if not sliced:
            return keys
        cells = np.floor(frames.transform_to_site(windows.positions, windows.scenes) / CELL_SIZE)
        distances = frames.compute_robot_distances(windows.positions, windows.scenes)
        return keys | {
            "recording": np.full(len(windows), self.recording),
            "label": windows.labels,
            "history": _get_history_lengths(batch),
            "crowd": 2 ** np.log2(np.bincount(windows.scenes)[windows.scenes]).astype(int),
            "speed": np.digitize(compute_speeds(windows), SPEED_EDGES[1:]),
            "motion": motions,
            "distance": np.where(
                np.isnan(distances), _EXCLUDED, np.digitize(distances, DISTANCE_EDGES[1:])
            ),
            self.get_location(batch): cells[:, 0] + 1j * cells[:, 1],
        }


@dataclass
class Breakdown:
    """One model's sums, over the windows that it and all `references` forecast."""

    times: Floats
    references: tuple[str, ...]
    sums: dict[Dimension, dict[Any, Floats]] = field(default_factory=dict)
    """(measures, T) sums for each key of each dimension."""

    def accumulate(
        self, batch: FrameBatch, model: str, source: BatchSource, keys: Mapping[Dimension, Array]
    ) -> None:
        result = batch.results[model]
        columns = [(index, result, name) for index, name in enumerate(_MODEL_METRICS)] + [
            (index, batch.results[name], "step_ade")
            for index, name in enumerate(self.references, _FIRST_REFERENCE)
        ]
        common = np.logical_and.reduce([scored_batch.scored for _, scored_batch, _ in columns])
        values = np.zeros((len(common), *self._shape))
        values[:, _NO_FORECAST] = batch.windows.future_mask & ~result.scored[:, None]
        for index, scored_batch, name in columns if common.any() else ():
            values[common, index] = scored_batch.metrics[name][common[scored_batch.scored]]
        for dimension, window_keys in keys.items():
            rows = common | (values[:, _NO_FORECAST, 0] > 0)
            if window_keys.dtype.kind == "i":
                rows &= window_keys != _EXCLUDED
            items = sum_by_key(window_keys[rows], values[rows])
            if dimension == "track":
                items = (
                    ((source.recording, track), sums) for track, sums in items if sums[_COUNT, 0]
                )
            self._add_sums(dimension, items)

    def merge(self, other: "Breakdown") -> None:
        for dimension, table in other.sums.items():
            self._add_sums(dimension, table.items())

    def get_table(self, dimension: Dimension) -> tuple[list[Any], Floats]:
        """Return the sorted keys and their (keys, measures, T) sums."""
        table = self.sums.get(dimension, {})
        keys = list(table) if isinstance(dimension, Location) else sorted(table)
        return keys, np.array([table[key] for key in keys]).reshape(len(keys), *self._shape)

    def compute_metrics(self, sums: Floats, reference: str) -> dict[str, Array]:
        """Return (keys,) metrics from (keys, measures, T) sums. NaN if a step has no window."""
        means = divide_or_nan(sums, sums[:, _COUNT, None])
        reference_means = means[:, _FIRST_REFERENCE + self.references.index(reference)]
        return {
            "windows": sums[:, _COUNT, 0].astype(int),
            "no_forecast": sums[:, _NO_FORECAST, 0].astype(int),
            "ade": means[:, _ERROR].mean(axis=1),
            "fde": means[:, _ERROR, -1],
            "min_ade": means[:, _MIN_ADE].mean(axis=1),
            "min_fde": means[:, _MIN_FDE, -1],
            "reference_ade": reference_means.mean(axis=1),
            "reference_fde": reference_means[:, -1],
        }

    def compute_verdict(self, reference: str) -> dict[str, Any]:
        """Compare the point estimate with that of `reference`, on moving people.

        The horizon is the last step that enough tracks reach for an interval. The interval of the
        change in ADE decides the outcome.
        """
        tracks, sums = self.get_table("track")
        track_counts = np.count_nonzero(sums[:, _COUNT], axis=0)
        step_count = np.count_nonzero(track_counts >= min(len(tracks), MIN_TRACK_COUNT))
        total = sums[..., :step_count].sum(axis=0, keepdims=True)
        metrics = self.compute_metrics(
            np.vstack([total, total - sums[..., :step_count]]), reference
        )
        intervals = {}
        for name in ("ade", "fde"):
            changes = divide_or_nan(metrics[name], metrics[f"reference_{name}"]) - 1
            for key, estimates in ((name, metrics[name]), (f"{name}_change", changes)):
                interval = compute_jackknife_interval(estimates)
                intervals[key] = replace_nan_with_none(
                    dict(zip(("value", "low", "high"), interval, strict=True))
                )
        low, high = (round(intervals["ade_change"][end] or 0, 6) for end in ("low", "high"))
        return {
            "outcome": "better" if high < 0 else "worse" if low > 0 else "unclear",
            "tracks": len(tracks),
            "windows": int(metrics["windows"][0]),
            "horizon": round(float(self.times[step_count - 1]), 6),
            **intervals,
            **replace_nan_with_none({"reference_ade": float(metrics["reference_ade"][0])}),
        }

    @property
    def _shape(self) -> tuple[int, int]:
        return _FIRST_REFERENCE + len(self.references), len(self.times)

    def _add_sums(self, dimension: Dimension, items: Iterable[tuple[Any, Floats]]) -> None:
        table = self.sums.setdefault(dimension, {})
        for key, sums in items:
            table[key] = table.get(key, 0) + sums


def _get_history_lengths(batch: FrameBatch) -> Ints:
    """Return the steps that the tracker, not the truth, observed of each window."""
    if batch.has_truth is None:
        return batch.windows.observed_step_count
    first = next(iter(batch.results.values()))
    rows = match_by_id(first.forecasts, batch.tracks)
    # The extra last element is selected by the row -1, of a window with no forecast.
    lengths: Ints = np.full(len(first.forecasts.ids) + 1, _EXCLUDED)
    lengths[rows[rows >= 0]] = batch.tracks.observed_step_count[rows >= 0]
    return lengths[first.forecast_rows]
