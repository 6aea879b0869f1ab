"""Grouping rows into one Observation per stamp: streamed if in time order, otherwise sorted."""

import itertools
import logging
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from traj_predictor.core.arrays import Ints, Mask
from traj_predictor.core.errors import InputError
from traj_predictor.core.observation import Observation, Recording
from traj_predictor.core.pose import IDENTITY, Pose
from traj_predictor.io.tables.table import RowChunks
from traj_predictor.tracks.validation import check_person_count, check_string_lengths

# Longer than any model's gap limit, so that no track continues into the next scene.
_SECONDS_BETWEEN_SCENES = 100

_log = logging.getLogger(__name__)


def build_recording(name: str, read_chunks: Callable[[], RowChunks]) -> Recording:
    """Validate all rows in a first pass, so that errors are raised before any forecasting."""
    is_sorted, latest, has_position, untimed_count, frame_count = True, -math.inf, False, 0, 0
    for rows in read_chunks():
        _check_limits(name, rows)
        times = rows["time"].to_numpy()[_is_usable(rows)]
        untimed_count += len(rows) - len(times)
        has_position = has_position or bool(
            (_is_usable(rows) & np.isfinite(rows["x"] + rows["y"])).any()
        )
        steps = np.diff(times, prepend=latest)
        is_sorted &= "scene" not in rows and bool((steps >= 0).all())
        frame_count += int(np.count_nonzero(steps))
        latest = times.max(initial=latest)
    if not has_position:
        raise InputError(f"{name} contains no rows with a time, an id and a position")
    if untimed_count:
        _log.warning(
            "%s: %d rows have no time or no id, or are totals, and were skipped",
            name,
            untimed_count,
        )

    def iter_observations() -> Iterator[Observation]:
        chunks = (rows[_is_usable(rows)] for rows in read_chunks())
        for rows in (
            _align_chunks_to_frames(chunks) if is_sorted else [_sort_rows(pd.concat(chunks))]
        ):
            yield from _iter_observations(rows)

    return Recording(name, iter_observations, frame_count if is_sorted else 0)


def _is_usable(rows: pd.DataFrame) -> Mask:
    """Select detections, and rows with a time but no id or position, which are empty frames."""
    return np.asarray(np.isfinite(rows["time"]) & ((rows["id"] != "") | rows["x"].isna()))


def _check_limits(name: str, rows: pd.DataFrame) -> None:
    """Check the pipeline's input limits now, instead of partway through a replay."""
    frame_sizes = rows.groupby([column for column in ("scene", "time") if column in rows]).size()
    try:
        check_person_count(int(frame_sizes.to_numpy().max(initial=0)))
        for column in ("id", "label", "action"):
            check_string_lengths(f"{column}s", rows[column].unique() if column in rows else ())
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _align_chunks_to_frames(chunks: RowChunks) -> RowChunks:
    """Move the rows of each chunk's last stamp into the next chunk."""
    pending = next(chunks)
    for rows in chunks:
        last = pending["time"] == pending["time"].max()
        yield pending[~last]
        pending = pd.concat([pending[last], rows])
    yield pending


def _sort_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Sort by time. Scenes have independent clocks and ids, so they are offset in sequence."""
    rows = rows.reset_index(drop=True)
    if "scene" in rows:  # A value that only labels a summary row is not a scene.
        rows = rows[rows["scene"].isin(rows.loc[rows["id"] != "", "scene"].unique())].copy()
    if "scene" in rows and rows["scene"].nunique() > 1:
        spans = rows.groupby("scene", sort=False)["time"].agg(["min", "max"])
        lengths = np.ceil(spans["max"] - spans["min"]) + _SECONDS_BETWEEN_SCENES
        rows["time"] += rows["scene"].map(lengths.cumsum() - lengths - spans["min"])
        rows["id"] = (rows["scene"] + "/" + rows["id"]).where(rows["id"] != "", "")
    return rows.sort_values("time", kind="stable")


def _parse_poses(
    rows: pd.DataFrame, prefix: str, starts: Ints, default: Pose | None
) -> list[Pose | None]:
    """Return each frame's pose: None where a cell is empty, and `default` if there is no column."""
    names = [f"{prefix}_{field}" for field in Pose._fields]
    if not set(names[:2]) <= set(rows):
        return [default] * len(starts)
    poses = rows.reindex(columns=names, fill_value=0.0).to_numpy()[starts].tolist()
    return [Pose(*pose) if math.isfinite(sum(pose)) else None for pose in poses]


def _iter_observations(rows: pd.DataFrame) -> Iterator[Observation]:
    times = rows["time"].to_numpy()
    starts = np.flatnonzero(np.diff(times, prepend=-np.inf))
    robots = _parse_poses(rows, "robot", starts, None)
    site_transforms = _parse_poses(rows, "to_site", starts, IDENTITY)
    # A row with only a time represents a frame with no detections.
    is_detection = (rows["id"] != "").to_numpy()
    bounds = np.append(0, is_detection.cumsum())[np.append(starts, len(rows))].tolist()
    rows = rows[is_detection]
    columns: dict[str, Any] = {"ids": rows["id"].tolist()}
    columns["positions"] = rows[["x", "y"]].to_numpy(float).copy()
    columns |= {f"{name}s": rows[name].tolist() for name in ("label", "action") if name in rows}
    if "confidence" in rows:
        columns["confidences"] = rows["confidence"].fillna(1.0).to_numpy()
    if "heading" in rows:
        columns["headings"] = rows["heading"].to_numpy()
    if "observed" in rows:
        columns["observed"] = (rows["observed"] != 0).to_numpy()
    if "tracker_vx" in rows and "tracker_vy" in rows:
        columns["velocities"] = rows[["tracker_vx", "tracker_vy"]].to_numpy(float).copy()
    frames = zip(
        times[starts].tolist(), robots, site_transforms, itertools.pairwise(bounds), strict=True
    )
    for stamp, robot, to_site, (start, stop) in frames:
        fields = {name: column[start:stop] for name, column in columns.items()}
        yield Observation(stamp, **fields, robot=robot, to_site=to_site)
