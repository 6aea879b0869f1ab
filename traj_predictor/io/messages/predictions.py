"""Conversion of `PredictionArray` messages, from rclpy or a bag, to forecasts."""

import math
from typing import Any

import numpy as np

from traj_predictor.core.arrays import Array, Floats, Ints
from traj_predictor.core.errors import InputError
from traj_predictor.core.forecast import Forecast
from traj_predictor.core.limits import MAX_MODES, MAX_PEOPLE
from traj_predictor.io.messages.adapter import to_seconds

PREDICTIONS_TYPE = "traj_predictor/msg/PredictionArray"

_MAX_INFLUENCERS = 32


def forecast_of(message: Any) -> Forecast:
    """Convert a `PredictionArray` to a forecast in the frame of its header.

    People with fewer modes than the maximum are padded with their first mode, at probability 0.
    Messages of the 0.1.0 layout get the forecast's default existence probabilities and mode ids.

    Raises:
        InputError: An array has the wrong length or a non-finite value, or the message exceeds
            `MAX_PEOPLE` or `MAX_MODES`.
    """
    people, steps, step = message.predictions, message.steps, to_seconds(message.time_step)
    counts = np.array([len(person.probabilities) for person in people], int)
    modes = counts.max(initial=1)
    check_forecast_size(len(people), modes)
    if steps < 1 or step <= 0 or not counts.all():
        raise InputError(
            "predictions need steps >= 1, time_step > 0 and at least one mode per person, got "
            f"steps={steps}, time_step={step:g}, mode counts from {counts.min(initial=modes)}"
        )
    mode_mask = np.arange(modes) < counts[:, None]
    rows = (np.cumsum(counts) - counts)[:, None] + np.arange(modes) * mode_mask

    def read_padded(field: str, *shape: int) -> Floats:
        columns = [getattr(person, field) for person in people]
        if list(map(len, columns)) != (counts * math.prod(shape)).tolist():
            raise InputError(f"a prediction's {field} do not match its mode and step counts")
        values = np.frombuffer(b"".join(columns), np.float32)
        if not np.isfinite(values).all():
            raise InputError(f"a prediction's {field} are not all finite")
        padded: Floats = values.reshape(-1, *shape)[rows].astype(float)
        return padded

    paths = read_padded("positions", steps, 2)
    if any(len(getattr(person, "position_residuals", ())) for person in people):
        paths += read_padded("position_residuals", steps, 2)
    existence = np.array([getattr(person, "existence_probability", 1.0) for person in people])
    if not ((existence >= 0) & (existence <= 1)).all():
        raise InputError("a prediction's existence_probability is not in [0, 1]")

    return Forecast(
        stamp=to_seconds(message.header.stamp),
        ids=[person.id for person in people],
        times=np.arange(1, steps + 1) * step,
        positions=np.array([(p.position.x, p.position.y) for p in people]).reshape(-1, 2),
        paths=paths,
        probabilities=read_padded("probabilities") * mode_mask,
        covariances=read_padded("covariances", steps, 3)[..., [[0, 1], [1, 2]]],
        sources=np.array([person.source for person in people], np.uint8),
        labels=[person.label for person in people],
        radii=np.array([person.radius for person in people]),
        extras=_parse_extras(people, modes, steps) if people else {},
        existence_probabilities=existence,
        mode_ids=_parse_mode_ids(people, mode_mask),
    )


def check_forecast_size(person_count: int, mode_count: int) -> None:
    if person_count > MAX_PEOPLE or mode_count > MAX_MODES:
        raise InputError(
            f"predictions exceed the limit of {MAX_PEOPLE} people, {MAX_MODES} modes: "
            f"got {person_count} people, {mode_count} modes"
        )


def _parse_mode_ids(people: list[Any], mode_mask: Array) -> Ints:
    """Return (N, K) ids, -1 for padding, or an empty array if the publisher sets none."""
    columns: list[Any] = [getattr(person, "mode_ids", ()) for person in people]
    if not any(map(len, columns)):
        return np.empty(0, np.int64)
    if list(map(len, columns)) != mode_mask.sum(axis=1).tolist():
        raise InputError("a prediction's mode_ids do not match its mode count")
    mode_ids = np.full(mode_mask.shape, -1, np.int64)
    mode_ids[mode_mask] = np.frombuffer(b"".join(columns), np.int32)
    return mode_ids


def _parse_extras(people: list[Any], modes: int, steps: int) -> dict[str, Array]:
    def pad_field(field: str, length: int, fill_value: object) -> list[list[object]]:
        return [[*getattr(person, field), *[fill_value] * length][:length] for person in people]

    extras: dict[str, Array] = {}
    if any(len(person.clusters) for person in people):
        extras["clusters"] = np.array(pad_field("clusters", modes, -1))
    if any(person.actions for person in people):
        extras["actions"] = np.array(pad_field("actions", steps, ""), object)
    if influencer_count := min(max(len(person.influencers) for person in people), _MAX_INFLUENCERS):
        extras["influencers"] = np.array(pad_field("influencers", influencer_count, ""), object)
        extras["influence"] = np.array(pad_field("influence", influencer_count, 0.0))
    return extras
