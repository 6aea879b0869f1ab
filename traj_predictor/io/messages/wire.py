"""A `PredictionArray` serializer that bypasses rclpy's message objects.

For a large crowd, building those objects takes about as long as the forecast itself. The layout
is little-endian CDR, in the field order of msg/.
"""

import functools
import struct
from collections.abc import Mapping
from enum import IntEnum

import numpy as np

from traj_predictor.core.arrays import Array, Floats
from traj_predictor.core.forecast import Forecast
from traj_predictor.core.limits import MAX_MODES

NANOSECONDS = 10**9

_ENCAPSULATION_HEADER = b"\0\1\0\0"
_COUNT = struct.Struct("<I")
_TIME = struct.Struct("<iI")
_POSITION_AND_RADIUS = struct.Struct("<dddf")
_EMPTY_SEQUENCE = _COUNT.pack(0)
_PADDING = [bytes(length) for length in range(8)]
_SEQUENCES = ("probabilities", "positions", "covariances")
# Metres. Up to this coordinate, float32 rounds by less than 0.25 mm.
_MAX_FLOAT32_COORDINATE = 2**13


class Status(IntEnum):
    """The values of `PredictionArray.status`."""

    OK = 0
    NO_INPUT = 1
    NO_TRANSFORM = 2
    DEGRADED = 3


def split_seconds(seconds: float) -> tuple[int, int]:
    """Split into the (sec, nanosec) fields of a ROS time."""
    whole_seconds, fraction = divmod(float(seconds), 1)
    carry, nanoseconds = divmod(round(fraction * NANOSECONDS), NANOSECONDS)
    return int(whole_seconds) + carry, nanoseconds


def serialize_forecast(
    forecast: Forecast, frame: str, status: Status, stamp: tuple[int, int] | None = None
) -> bytes:
    """Serialize a forecast to CDR, omitting padding modes (probability 0)."""
    mode_counts = (forecast.probabilities != 0).sum(axis=1).tolist()
    buffer = bytearray(
        _TIME.pack(*(stamp or split_seconds(forecast.stamp)))
        + _pack_string_and_byte(frame, status)
        + _TIME.pack(*split_seconds(forecast.times[0]))
        + struct.pack("<H2xI", len(forecast.times), len(forecast))
    )

    people = zip(
        map(_pack_string, forecast.ids),
        forecast.positions.tolist(),
        forecast.radii.tolist(),
        map(_pack_string_and_byte, forecast.labels, forecast.sources.tolist()),
        _pack_modes(forecast, mode_counts),
        _pack_extras(forecast.extras, mode_counts)
        if forecast.extras
        else [4 * _EMPTY_SEQUENCE] * len(mode_counts),
        _pack_existence_and_mode_ids(forecast, mode_counts),
        _pack_residuals(forecast.paths, mode_counts),
        strict=True,
    )
    for track_id, (x, y), radius, label, modes, extras, existence_and_ids, residuals in people:
        buffer += track_id
        buffer += _PADDING[-len(buffer) % 8] + _POSITION_AND_RADIUS.pack(x, y, 0, radius) + label
        buffer += modes
        buffer += extras + existence_and_ids
        buffer += residuals
    return _ENCAPSULATION_HEADER + buffer


def _pack_modes(forecast: Forecast, mode_counts: list[int]) -> list[bytes]:
    """Pack each person's probabilities, positions and covariances, batched by mode count."""
    unique_counts, packed = set(mode_counts), {}
    for count in unique_counts:
        rows = np.equal(mode_counts, count) if len(unique_counts) > 1 else slice(None)
        probabilities = forecast.probabilities[rows, :count]
        records = np.empty(len(probabilities), _get_record_dtype(count, len(forecast.times)))
        records["probabilities"] = probabilities
        records["positions"] = forecast.paths[rows, :count]
        covariances, triples = forecast.covariances[rows, :count], records["covariances"]
        for index, (row, column) in enumerate([(0, 0), (0, 1), (1, 1)]):
            triples[..., index] = covariances[..., row, column]
        for name in _SEQUENCES:
            records[f"{name} length"] = records[name][0].size
        packed[count] = iter(records.view(f"V{records.itemsize}").tolist())
    return [next(packed[count]) for count in mode_counts]


@functools.lru_cache(maxsize=MAX_MODES)
def _get_record_dtype(modes: int, steps: int) -> np.dtype[np.void]:
    fields: list[tuple[str, str, tuple[int, ...]]] = []
    for name, shape in zip(_SEQUENCES, [(), (steps, 2), (steps, 3)], strict=True):
        fields += [(f"{name} length", "<u4", ()), (name, "<f4", (modes, *shape))]
    return np.dtype(fields)


def _pack_existence_and_mode_ids(forecast: Forecast, mode_counts: list[int]) -> list[bytes]:
    words = np.empty((len(forecast), 2 + forecast.mode_ids.shape[1]), "<i4")
    words[:, 0] = forecast.existence_probabilities.astype("<f4").view("<i4")
    words[:, 1] = mode_counts
    words[:, 2:] = forecast.mode_ids
    rows = words.view(f"V{words.shape[1] * 4}").ravel().tolist()
    return [row[: 8 + 4 * count] for row, count in zip(rows, mode_counts, strict=True)]


def _pack_residuals(paths: Floats, mode_counts: list[int]) -> list[bytes]:
    if max(paths.max(initial=0), -paths.min(initial=0)) <= _MAX_FLOAT32_COORDINATE:
        return [_EMPTY_SEQUENCE] * len(mode_counts)
    residuals = (paths - paths.astype(np.float32)).astype("<f4")
    return [
        _COUNT.pack(row[:count].size) + row[:count].tobytes()
        for row, count in zip(residuals, mode_counts, strict=True)
    ]


def _pack_extras(extras: Mapping[str, Array], mode_counts: list[int]) -> list[bytes]:
    clusters, actions = extras.get("clusters"), extras.get("actions")
    return [
        (_EMPTY_SEQUENCE if clusters is None else _pack_integers(clusters[row, :count].tolist()))
        + (_EMPTY_SEQUENCE if actions is None else _pack_strings(actions[row].tolist()))
        + (_pack_influence(extras, row) if "influence" in extras else 2 * _EMPTY_SEQUENCE)
        for row, count in enumerate(mode_counts)
    ]


@functools.lru_cache(maxsize=256)
def _pack_string_and_byte(text: str, number: int) -> bytes:
    return _pad(_pack_string(text) + bytes([number]))


@functools.lru_cache(maxsize=4096)
def _pack_string(text: str) -> bytes:
    # A NUL would terminate the string, and the robot's neighbour id contains one.
    encoded = text.replace("\0", "").encode()
    return _COUNT.pack(len(encoded) + 1) + encoded + b"\0"


def _pad(field: bytes) -> bytes:
    return field + bytes(-len(field) % 4)


def _pack_strings(texts: list[str]) -> bytes:
    return _COUNT.pack(len(texts)) + b"".join(_pad(_pack_string(text)) for text in texts)


def _pack_influence(extras: Mapping[str, Array], row: int) -> bytes:
    is_present = extras["influencers"][row] != ""
    ids, weights = extras["influencers"][row, is_present], extras["influence"][row, is_present]
    return _pack_strings(ids.tolist()) + struct.pack(f"<I{len(weights)}f", len(weights), *weights)


def _pack_integers(numbers: list[int]) -> bytes:
    return struct.pack(f"<I{len(numbers)}i", len(numbers), *numbers)
