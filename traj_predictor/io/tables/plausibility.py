"""Checks that reject a table whose numbers parse but cannot mean what they seem to."""

from pathlib import Path

import numpy as np
import pandas as pd

from traj_predictor.core.errors import InputError
from traj_predictor.core.planar import to_complex
from traj_predictor.io.settings import METRES_PER_UNIT, TICKS_PER_SECOND

# Speeds in m/s: above highway traffic, above any road vehicle, and above a sprinter.
_MAX_TYPICAL_SPEED = 45.0
_MAX_SPEED = 90.0
_MAX_PEDESTRIAN_SPEED = 12.0
# Vehicles pass closer than this many metres, and people stay further apart in centimetres.
_MAX_PASSING_DISTANCE = 25.0
_MIN_SAMPLE_COUNT = 10
_MAX_SAMPLED_FRAMES = 50
_THOUSANDS_HINT = "save the table with no thousands separator"


def check_thousands_crossing(rows: pd.DataFrame, path: Path) -> None:
    """Reject a track that steps between, say, 950 and 1.05: 1,050 was parsed as a fraction."""
    for name in rows.columns.intersection(["time", "x", "y"]):
        values = rows[name].abs()
        if not 500 <= values.max() < 1000:
            continue
        previous = values.groupby([rows[key] for key in _get_track_keys(rows)]).shift()
        low, high = np.minimum(values, previous), np.maximum(values, previous)
        is_crossing = (low >= 1) & (low < 2) & (high >= 500) & (high % 1 == 0)
        if is_crossing.any() and not ((values > 0) & (values < 1)).any():
            index = int(np.argmax(is_crossing))
            raise InputError(
                f"{path}, line {rows.index[index]}: {name} steps from {previous.iloc[index]:g} to "
                f"{values.iloc[index]:g}; {_THOUSANDS_HINT}"
            )


def check_position_magnitude(positions: pd.DataFrame, scale: float | None, path: Path) -> None:
    """Reject fractional mm or cm values that are too small: 1,500 was parsed as 1.5."""
    values = positions.abs()
    fractional = values.where(values % 1 > 0)
    if not values.max().max() < 1000 or fractional.isna().all(axis=None):
        return
    if scale == METRES_PER_UNIT["mm"] or (
        scale == METRES_PER_UNIT["cm"]
        and 1 < fractional.min().min() <= fractional.max().max() < 100
    ):
        raise InputError(
            f"{path}: x and y, such as {fractional.max().max():g}, are implausibly small for mm or "
            f"cm; check the unit, and {_THOUSANDS_HINT}"
        )


def check_time_magnitude(rows: pd.DataFrame, tick_rate: float | None, path: Path) -> None:
    """Reject fractional milliseconds that are all below 1000: 1,500 was parsed as 1.5."""
    times = rows["time"]
    if tick_rate == TICKS_PER_SECOND["ms"] and times.abs().max() < 1000 and (times % 1 > 0).any():
        raise InputError(
            f"{path}: all times are below 1000, implausible in ms; "
            f"check the unit, and {_THOUSANDS_HINT}"
        )


def check_time_resolution(rows: pd.DataFrame, path: Path) -> None:
    """Reject times that were rounded, as a spreadsheet does when it displays 1.7E+09."""
    keys = [*_get_track_keys(rows), "time"]
    detections = rows[rows["id"] != ""].dropna(subset=["time", "x"])
    is_repeated = detections.drop_duplicates([*keys, "x", "y"]).duplicated(keys)
    if is_repeated.sum() > _MIN_SAMPLE_COUNT and is_repeated.mean() > 0.55:
        raise InputError(
            f"{path}: {is_repeated.mean():.0%} of rows repeat an id and a time with another "
            "position; save the times with all their digits, or name a column of runs with "
            "--columns scene=NAME"
        )


def check_column_order(rows: pd.DataFrame, path: Path) -> None:
    """Reject a headerless file whose tracks are continuous only with time and id swapped."""
    numeric = rows.assign(id=rows["id"].astype(float))
    steps, swapped_steps = (
        _compute_step_lengths(numeric.sort_values(order).groupby(key)[["x", "y"]].diff()).dropna()
        for key, order in (("id", "time"), ("time", "id"))
    )
    if len(swapped_steps) < _MIN_SAMPLE_COUNT:
        return
    if steps.empty or steps.median() > 3 * swapped_steps.median() > 0:
        raise InputError(
            f"{path}: tracks are continuous only if the first two columns are swapped; number the "
            "columns instead of setting --format, as in --columns id=1,frame=2,x=3,y=4"
        )


def check_length_unit(rows: pd.DataFrame, path: Path) -> None:
    """Reject implausible speeds, measured over about 1 s to suppress high-rate tracker noise."""
    track_keys = _get_track_keys(rows)
    samples = rows[(rows["id"] != "") & np.isfinite(rows["x"] + rows["y"])]
    samples = samples.assign(second=samples["time"].round()).drop_duplicates(
        [*track_keys, "second"]
    )
    tracks = samples.sort_values("time").groupby(track_keys)[["time", "x", "y"]]
    speeds, two_step_speeds = (
        (_compute_step_lengths(deltas) / deltas["time"]).to_numpy()
        for deltas in (tracks.diff(), tracks.diff(2))
    )
    typical_speed = pd.Series(speeds).quantile(0.75)
    # A percentile that a few walkers among standing people reach, but tracker jumps do not.
    sustained = pd.Series(np.minimum(speeds, two_step_speeds)).dropna()
    top_speed = (
        sustained.quantile(0.97) if len(sustained) >= 5 * _MIN_SAMPLE_COUNT else sustained.median()
    )
    if (
        typical_speed > _MAX_TYPICAL_SPEED
        or top_speed > _MAX_SPEED
        or (top_speed > _MAX_PEDESTRIAN_SPEED and _compute_spacing(samples) > _MAX_PASSING_DISTANCE)
    ):
        speed = np.fmax(typical_speed, top_speed)
        likely_unit = "millimetres" if speed > 300 else "centimetres, millimetres or pixels"
        raise InputError(
            f"{path}: read as metres, people move at {speed:,.0f} m/s, so x and y may be "
            f"{likely_unit}; set --unit (mm, cm, or m to skip this check) or --metres-per-pixel"
        )


def _get_track_keys(rows: pd.DataFrame) -> list[str]:
    return [name for name in ("scene", "id") if name in rows]


def _compute_step_lengths(deltas: pd.DataFrame) -> pd.Series:
    return pd.Series(np.hypot(deltas["x"], deltas["y"]))


def _compute_spacing(samples: pd.DataFrame) -> float:
    """Return the 5th percentile of nearest-neighbour distances, or NaN if there are none."""
    frames = samples.groupby([name for name in ("scene", "second") if name in samples]).indices
    points, distances = to_complex(samples[["x", "y"]].to_numpy()), []
    shared_frames = [indices[:200] for indices in frames.values() if len(indices) > 1]
    for indices in shared_frames[:: len(shared_frames) // _MAX_SAMPLED_FRAMES + 1]:
        distances += np.sort(np.abs(points[indices, None] - points[indices]))[:, 1].tolist()
    return float(np.percentile(distances, 5)) if distances else np.nan
