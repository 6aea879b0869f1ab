"""Reading published forecasts (`PredictionArray` or Autoware's) while a bag is replayed."""

import dataclasses
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from traj_predictor.core.arrays import Floats
from traj_predictor.core.errors import InputError
from traj_predictor.core.forecast import Forecast
from traj_predictor.core.planar import Points, to_xy
from traj_predictor.core.pose import IDENTITY, Pose
from traj_predictor.io.messages.adapter import (
    ReceivedMessage,
    get_message_type,
    get_stamp_and_frame,
    to_seconds,
    to_text,
)
from traj_predictor.io.messages.predictions import (
    PREDICTIONS_TYPE,
    check_forecast_size,
    forecast_of,
)
from traj_predictor.io.messages.trackers import get_autoware_class
from traj_predictor.io.tf_buffer import FrameResolver

AUTOWARE_TYPE = "autoware_perception_msgs/msg/PredictedObjects"

_MAX_STEPS = 200

MAX_AGE_SECONDS = 1.0
"""The maximum age of a published forecast, relative to the frame that it is matched to."""

# The maximum difference in log time between a track message and its forecast.
_MATCH_TIMEOUT_SECONDS = 2.0
_STAMP_EPSILON = 1e-4


def parse_predicted_objects(message: Any) -> Forecast:
    """Convert `PredictedObjects`, omitting objects with no path. Covariances are NaN (not sent)."""
    ranked = [
        (predicted_object, paths)
        for predicted_object in message.objects
        if (paths := _rank_paths(predicted_object))
    ]
    modes = max((len(paths) for _, paths in ranked), default=1)
    check_forecast_size(len(message.objects), modes)
    times = _compute_common_times([path for _, paths in ranked for path in paths])

    points = np.empty((len(ranked), modes, len(times)), complex)
    weights = np.zeros((len(ranked), modes))
    for row, (_, paths) in enumerate(ranked):
        for mode, path in enumerate(paths):
            points[row, mode:] = _resample_path(path, times)
            weights[row, mode] = max(path.confidence, 1e-9)
    if not (np.isfinite(points).all() and np.isfinite(weights).all()):
        raise InputError("a predicted path has a non-finite position or confidence")

    objects = [predicted_object for predicted_object, _ in ranked]
    positions = [
        predicted_object.kinematics.initial_pose_with_covariance.pose.position
        for predicted_object in objects
    ]
    return Forecast(
        stamp=to_seconds(message.header.stamp),
        ids=[to_text(predicted_object.object_id) for predicted_object in objects],
        times=times,
        positions=np.array([(position.x, position.y) for position in positions]).reshape(-1, 2),
        paths=to_xy(points),
        probabilities=weights / weights.sum(axis=1, keepdims=True),
        covariances=np.full((*points.shape, 2, 2), np.nan),
        sources=np.zeros(len(objects), np.uint8),
        labels=[get_autoware_class(predicted_object)[1] for predicted_object in objects],
        radii=np.array([predicted_object.shape.dimensions.x / 2 for predicted_object in objects]),
    )


def _rank_paths(predicted_object: Any) -> list[Any]:
    paths = predicted_object.kinematics.predicted_paths
    usable = (path for path in paths if len(path.path) > 1 and to_seconds(path.time_step) > 0)
    return sorted(usable, key=lambda path: -path.confidence)


def _compute_common_times(paths: list[Any]) -> Floats:
    """Compute one time grid for paths that differ in time step and length."""
    steps = [to_seconds(path.time_step) for path in paths]
    lengths = (step * (len(path.path) - 1) for step, path in zip(steps, paths, strict=True))
    longest = max(lengths, default=1.0)
    step = max(min(steps, default=1.0), longest / _MAX_STEPS)
    return np.arange(1, round(longest / step) + 1) * step


def _resample_path(path: Any, times: Floats) -> Points:
    """Interpolate at `times`, extrapolating linearly. The first pose is at time 0."""
    points = np.array([complex(pose.position.x, pose.position.y) for pose in path.path])
    steps = times / to_seconds(path.time_step)
    segment_indices = np.minimum(steps.astype(int), len(points) - 2)
    resampled: Points = points[segment_indices] + (steps - segment_indices) * (
        points[segment_indices + 1] - points[segment_indices]
    )
    return resampled


FORECAST_PARSERS = {PREDICTIONS_TYPE: forecast_of, AUTOWARE_TYPE: parse_predicted_objects}


class _Message(NamedTuple):
    arrival: float
    stamp: float
    to_fixed: Pose
    content: Any


@dataclass
class PredictionQuery:
    """A request for the latest forecast stamped at or before `stamp`, which may arrive later."""

    stamp: float
    created: float
    message: _Message | None = None

    def update(self, message: _Message) -> None:
        is_in_range = -_STAMP_EPSILON <= self.stamp - message.stamp <= MAX_AGE_SECONDS
        if is_in_range and (self.message is None or message.stamp > self.message.stamp):
            self.message = message


class PublishedForecasts:
    """The forecasts on one topic. Only messages that match a query are converted."""

    def __init__(self, topic: str) -> None:
        self.topic = topic
        self.drops: Counter[str] = Counter()
        self._recent: deque[_Message] = deque()
        self._open_queries: deque[PredictionQuery] = deque()
        self._now = 0.0

    def extract_predictions(
        self, messages: Iterable[ReceivedMessage], frames: FrameResolver
    ) -> Iterator[ReceivedMessage]:
        """Buffer the prediction messages and yield the others. The caller updates `frames`."""
        for received in messages:
            self._advance_to(received.time)
            if received.role != "predictions":
                yield received
                continue
            stamp, frame = get_stamp_and_frame(received.message)
            if (to_fixed := frames.lookup_to_fixed(frame, stamp)) is None:
                self.drops[f"message with no transform from {frame!r}"] += 1
                continue
            self._recent.append(_Message(self._now, stamp, to_fixed, received.message))
            for query in self._open_queries:
                query.update(self._recent[-1])

    def open_query(self, stamp: float) -> PredictionQuery:
        query = PredictionQuery(stamp, self._now)
        for message in self._recent:
            query.update(message)
        self._open_queries.append(query)
        return query

    def resolve_query(self, query: PredictionQuery) -> Forecast | None:
        """Return the matched forecast in the fixed frame, advanced to the query's stamp."""
        if query.message is None:
            return None
        _, stamp, to_fixed, content = query.message
        try:
            forecast = _transform_forecast(
                FORECAST_PARSERS[get_message_type(content)](content), to_fixed
            )
        except (InputError, AttributeError) as error:
            self.drops[f"unreadable message ({error})"] += 1
            return None
        age = query.stamp - stamp
        return forecast.advance(age) if age > _STAMP_EPSILON and len(forecast) else forecast

    def _advance_to(self, now: float) -> None:
        self._now = now
        while self._recent and abs(now - self._recent[0].arrival) > _MATCH_TIMEOUT_SECONDS:
            self._recent.popleft()
        while (
            self._open_queries and abs(now - self._open_queries[0].created) > _MATCH_TIMEOUT_SECONDS
        ):
            self._open_queries.popleft()


def _transform_forecast(forecast: Forecast, pose: Pose) -> Forecast:
    if pose == IDENTITY:
        return forecast
    return dataclasses.replace(
        forecast,
        positions=pose.apply(forecast.positions),
        paths=pose.apply(forecast.paths),
        covariances=pose.rotation @ forecast.covariances @ pose.rotation.T,
    )
