"""Observation validation: malformed arguments raise, and invalid detections are dropped."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from traj_predictor.core.arrays import Array
from traj_predictor.core.errors import InputError
from traj_predictor.core.limits import MAX_COORDINATE, MAX_PEOPLE, MAX_TEXT_BYTES
from traj_predictor.core.observation import Observation
from traj_predictor.core.pose import Pose

_MAX_BYTES_PER_CHARACTER = 4


def validate_observation(raw: Observation, drops: Counter[str]) -> Observation:
    """Return the valid detections as lists and arrays. Count the others by reason in `drops`."""
    ids = _validate_strings("ids", raw.ids, None)
    count = len(ids)
    validated = Observation(
        _validate_stamp(raw.stamp),
        ids,
        _validate_array("positions", raw.positions, (count, 2), float),
        None if raw.labels is None else _validate_strings("labels", raw.labels, count),
        None if raw.actions is None else _validate_strings("actions", raw.actions, count),
        _validate_optional_array("confidences", raw.confidences, (count,), float),
        _validate_optional_array("observed", raw.observed, (count,), bool),
        _validate_optional_array("headings", raw.headings, (count,), float),
        _validate_pose("robot", raw.robot),
        _validate_pose("to_site", raw.to_site),
        _validate_optional_array("velocities", raw.velocities, (count, 2), float),
    )
    unique_ids = set(ids)
    if (
        len(unique_ids) == count
        and "" not in unique_ids
        and np.abs(validated.positions).max(initial=0) < MAX_COORDINATE
        and (validated.observed is None or validated.observed.all())
    ):
        return validated
    return validated.take(_select_valid_rows(validated, drops))


def check_person_count(person_count: int) -> None:
    if person_count > MAX_PEOPLE:
        raise InputError(f"{person_count:,} people at once is past the limit of {MAX_PEOPLE:,}")


def find_oversized_strings(strings: Sequence[str] | Array) -> list[str]:
    """Return the strings longer than `MAX_TEXT_BYTES` in UTF-8."""
    if max(map(len, strings), default=0) * _MAX_BYTES_PER_CHARACTER <= MAX_TEXT_BYTES:
        return []
    return [text for text in strings if len(text.encode(errors="replace")) > MAX_TEXT_BYTES]


def check_string_lengths(name: str, strings: Sequence[str] | Array) -> None:
    if oversized := find_oversized_strings(strings):
        raise InputError(
            f"{oversized[0][:20]!r}... in {name} is past the limit of {MAX_TEXT_BYTES} bytes"
        )


def _select_valid_rows(observation: Observation, drops: Counter[str]) -> list[int]:
    has_valid_position = np.abs(observation.positions).max(axis=1) < MAX_COORDINATE
    rows: dict[str, int] = {}
    for row, track_id in enumerate(observation.ids):
        if not has_valid_position[row]:
            drops["invalid position"] += 1
        elif not track_id:
            drops["no id"] += 1
        elif track_id in rows:
            drops["duplicate id"] += 1
        elif observation.observed is not None and not observation.observed[row]:
            drops["extrapolated"] += 1
        else:
            rows[track_id] = row
    return list(rows.values())


def _validate_stamp(stamp: float) -> float:
    try:
        if math.isfinite(stamp):
            return float(stamp)
    except TypeError:
        pass
    raise InputError(f"the stamp must be a finite number of seconds, not {stamp!r}")


def _validate_strings(name: str, values: Sequence[str], count: int | None) -> list[str]:
    if isinstance(values, str | bytes) or not hasattr(values, "__len__"):
        raise InputError(f"{name} must be a list with one string per person")
    check_person_count(len(values))
    if count is not None and len(values) != count:
        raise InputError(f"there are {count} ids but {len(values)} {name}")
    strings = ["" if value is None else str(value) for value in values]
    check_string_lengths(name, strings)
    return strings


def _validate_array(name: str, values: Any, shape: tuple[int, ...], dtype: type) -> Array:
    try:
        array: Array = np.asarray(values, dtype)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numbers in the shape {shape}") from None
    if array.shape == shape:
        return array
    if array.size == 0 == shape[0]:
        return array.reshape(shape)
    raise InputError(f"{name} must have the shape {shape}, not {array.shape}")


def _validate_optional_array(
    name: str, values: Any, shape: tuple[int, ...], dtype: type
) -> Array | None:
    return None if values is None else _validate_array(name, values, shape, dtype)


def _validate_pose(name: str, pose: Pose | None) -> Pose | None:
    if pose is None:
        return None
    numbers = _validate_array(name, pose, (3,), float).tolist()
    if not all(abs(number) < MAX_COORDINATE for number in numbers):
        raise InputError(f"{name} must be a finite (x, y, yaw), not {tuple(numbers)}")
    return Pose(*numbers)
