"""Building observations from track, class and TF messages, for both nodes and bags."""

import math
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from traj_predictor.core.arrays import Floats
from traj_predictor.core.errors import InputError
from traj_predictor.core.limits import MAX_TEXT_BYTES
from traj_predictor.core.observation import Observation
from traj_predictor.core.timing import StreamClock
from traj_predictor.io.messages.adapter import (
    AdapterRegistry,
    Columns,
    ReceivedMessage,
    drop_oversized_text,
    filter_rows,
    get_message_type,
    get_stamp_and_frame,
    normalize_frame_id,
)
from traj_predictor.io.messages.classes import CLASS_ADAPTERS, ClassificationCache
from traj_predictor.io.messages.hri import HRI_TYPE, HriSampler
from traj_predictor.io.messages.marker_tracks import MARKER_ARRAY_TYPE, make_marker_adapter
from traj_predictor.io.messages.tracked_bytes import SerializedTracks
from traj_predictor.io.messages.trackers import ADAPTERS
from traj_predictor.io.messages.velocities import VelocityResolver
from traj_predictor.io.settings import MessageSettings, parse_assignments
from traj_predictor.io.tf_buffer import (
    SITE_TOLERANCE_SECONDS,
    WORLD_FRAME,
    FrameResolver,
    NoTransformError,
)
from traj_predictor.tracks.association import Associator

# The transform timeout never expires under a paused clock, so the queue length is also bounded.
_MAX_PENDING = 200
_PLACEHOLDER_SECONDS = 10.0


class _PendingMessage(NamedTuple):
    arrival: float
    stamp: float
    tolerance: float
    points: Floats
    columns: Columns


class ObservationBuilder:
    """Queues track messages until their transforms arrive, then converts them to observations.

    No method blocks, and invalid messages are counted in `drops` instead of raising. `now` is the
    receiver's clock in seconds.
    """

    def __init__(self, settings: MessageSettings) -> None:
        self.settings = settings
        self.frames = FrameResolver(settings)
        adapters = ADAPTERS | {MARKER_ARRAY_TYPE: make_marker_adapter(settings.marker_namespace)}
        self.track_adapters = AdapterRegistry(adapters, "fields", settings.fields, "position")
        self.class_adapters = AdapterRegistry(
            CLASS_ADAPTERS, "class_fields", settings.class_fields, "id"
        )
        self.drops: Counter[str] = Counter()
        self.problem = ""
        """Why the latest message was dropped. Cleared by the next valid observation."""
        self.last_problem = ""
        self.no_transform = False
        self.source_frame: str | None = None
        """The frame of the latest detection."""
        self._label_names = parse_assignments("label_names", settings.label_names)
        self._associator = Associator(settings.association_gate)
        self._velocities = VelocityResolver(self.frames)
        self._hri = HriSampler()
        self._stamp_offset = 0.0
        self._pending: deque[_PendingMessage] = deque()
        self._clock = StreamClock()
        self._classes = self._previous_classes = ClassificationCache()
        self._placeholder = ("", -math.inf)

    @property
    def unmatched_class_ids(self) -> list[str]:
        return self._classes.unmatched_ids

    @property
    def has_pending(self) -> bool:
        """Whether a new transform can produce an observation."""
        return bool(self._pending or self._hri.sample_times)

    def replay(self, messages: Iterable[ReceivedMessage]) -> Iterator[Observation]:
        """Process recorded messages in arrival order, as a node would."""
        for received in messages:
            self.add(received)
            yield from self.pop_ready(received.time)
        yield from self.pop_ready(math.inf)

    def add(self, received: ReceivedMessage) -> None:
        role, topic, now, message = received
        if role == "tracks":
            self.add_tracks(message, now, topic)
        elif role == "classes":
            self.add_classes(message, now)
        else:
            self.add_transforms(message, static=role == "tf_static")

    def add_transforms(self, message: Any, static: bool = False) -> None:
        try:
            problems = self.frames.add(message, static=static)
        except (AttributeError, TypeError) as error:
            problems = [f"cannot read the transforms of {get_message_type(message)}: {error}"]
        for problem in problems:
            self._drop("invalid transform", problem)

    def add_classes(self, message: Any, now: float) -> None:
        if (columns := self._read(self.class_adapters, message, "unreadable classes")) is not None:
            self._classes.add(columns, now)

    def add_tracks(self, message: Any, now: float, topic: str = "") -> None:
        columns = self._read(self.track_adapters, message, "unreadable message", topic)
        if columns is None:
            return
        if get_message_type(message) == HRI_TYPE:
            self._hri.set_ids(columns.get("id", []), topic)
            if columns["position"]:
                return
        self._enqueue(columns, *get_stamp_and_frame(message), now, topic)

    def _enqueue(
        self, columns: Columns, header_stamp: float, frame: str, now: float, topic: str = ""
    ) -> None:
        # An empty MarkerArray has no stamp, and must stay on the clock of the other messages.
        self._stamp_offset = header_stamp - now if header_stamp else self._stamp_offset
        stamp = header_stamp or now + (0.0 if columns["position"] else self._stamp_offset)
        self._advance_clock(stamp)

        count = len(columns["position"])
        frame = normalize_frame_id(frame or self.settings.tracker_frame)
        if "frame" in columns:
            columns["frame"] = [
                normalize_frame_id(item_frame) if item_frame else frame
                for item_frame in columns["frame"]
            ]
        else:
            columns["frame"] = [frame] * count
        self.source_frame = columns["frame"][0] if count else self.source_frame
        columns["id"] = self._clear_placeholder_ids(columns.get("id", [""] * count), stamp)
        self._classes.fill(columns, now)
        if self.settings.ignored_id_set:
            columns = filter_rows(
                columns, [x not in self.settings.ignored_id_set for x in columns["id"]]
            )
        if topic and self.settings.has_several_topics:  # Each topic has its own ids.
            columns["id"] = [x if x in ("", topic) else f"{topic}/{x}" for x in columns["id"]]
        points = np.fromiter(chain.from_iterable(columns["position"]), float).reshape(-1, 3)
        if any(columns.get("y_up", ())):
            rows = zip(columns["y_up"], columns["frame"], strict=True)
            points[[y_up and "optical" in item_frame for y_up, item_frame in rows], 1] *= -1
        # As in tf2, a zero stamp requests the latest transform.
        tolerance = 0.0 if header_stamp else math.inf
        self._pending.append(_PendingMessage(now, stamp, tolerance, points, columns))
        if len(self._pending) > _MAX_PENDING:
            self._pending.popleft()
            self._drop("backlog", f"more than {_MAX_PENDING} messages are waiting")

    def pop_ready(self, now: float) -> list[Observation]:
        """Pop the messages whose transforms are available, in order. Drop those that timed out."""
        if self._hri.sample_times and (sample := self._hri.take_sample(self.frames.buffer)):
            self._enqueue(sample[1], sample[0], "", now)
        observations = []
        while self._pending:
            try:
                observations.append(self._build_observation(self._pending[0]))
                self.no_transform, self.problem = False, ""
            except NoTransformError as error:
                if abs(now - self._pending[0].arrival) <= self.settings.transform_wait:
                    break
                if self._allow_stale_world_transform():
                    continue
                self._drop("no transform", self._describe_transform_error(self._pending[0], error))
                remainder = self._select_transformable_rows(self._pending[0])
                self.no_transform = remainder is None
                observations += [self._build_observation(remainder)] if remainder else []
            self._pending.popleft()
        return observations

    def _advance_clock(self, stamp: float) -> None:
        """Clear classes and dynamic transforms at a rewind, and restore them if it was stray."""
        was_rewound = self._clock.has_pending_rewind
        timing = self._clock.advance(stamp, contradicts_jump=False)
        if timing.rolls_back and was_rewound:
            self.frames.buffer.restore_dropped()
            self._classes = self._previous_classes
        if timing.rewinds:
            self.frames.buffer.drop_after(stamp + self._clock.max_lateness)
            self._previous_classes, self._classes = self._classes, ClassificationCache()

    def _allow_stale_world_transform(self) -> bool:
        """Raise the oldest message's tolerance if it only needs a localization correction."""
        pending = self._pending[0]
        frames = {self.frames.fixed_frame, *pending.columns["frame"]}
        if pending.tolerance or not all(map(WORLD_FRAME.fullmatch, frames)):
            return False
        self._pending[0] = pending._replace(tolerance=SITE_TOLERANCE_SECONDS)
        return True

    def _select_transformable_rows(self, pending: _PendingMessage) -> _PendingMessage | None:
        """One item's unknown frame must not drop the items in other frames."""
        frames, available = pending.columns["frame"], set()
        for frame in set(frames):
            with suppress(NoTransformError):
                self.frames.buffer.lookup(
                    self.frames.fixed_frame, frame, pending.stamp, pending.tolerance
                )
                available.add(frame)
        if not available:
            return None
        mask = [frame in available for frame in frames]
        return pending._replace(
            points=pending.points[mask], columns=filter_rows(pending.columns, mask)
        )

    def _drop(self, reason: str, problem: str, count: int = 1) -> None:
        self.drops[reason] += count
        self.problem = self.last_problem = problem

    def _read(
        self, adapters: AdapterRegistry, message: Any, reason: str, topic: str = ""
    ) -> Columns | None:
        try:
            unfiltered = (
                message.read_columns()
                if type(message) is SerializedTracks
                else adapters.read(message, topic)
            )
        except InputError as error:
            self._drop(reason, str(error))
            return None
        columns = drop_oversized_text(unfiltered)
        if columns is not unfiltered:
            dropped_count = max(map(len, unfiltered.values())) - max(map(len, columns.values()))
            problem = f"an id or label exceeds the limit of {MAX_TEXT_BYTES} bytes"
            self._drop("text too long", problem, dropped_count)
        if self._label_names and "label" in columns:
            columns["label"] = [self._label_names.get(x, x) for x in columns["label"]]
        return columns

    def _clear_placeholder_ids(self, ids: list[str], stamp: float) -> list[str]:
        """Treat an id shared by all detections, such as 0, as missing."""
        if len(ids) > 1 and ids.count(ids[0]) == len(ids):
            self._placeholder = (ids[0], stamp)
        placeholder, last_stamp = self._placeholder
        return (
            ["" if track_id == placeholder else track_id for track_id in ids]
            if abs(stamp - last_stamp) < _PLACEHOLDER_SECONDS
            else ids
        )

    def _build_observation(self, pending: _PendingMessage) -> Observation:
        _, stamp, tolerance, points, columns = pending
        positions, yaws = self.frames.transform_points(points, columns["frame"], stamp, tolerance)
        ids = columns["id"]
        if "" in ids:
            anonymous = [row for row, track_id in enumerate(ids) if not track_id]
            assigned_ids = self._associator.assign_ids(stamp, positions[anonymous])
            for row, track_id in zip(anonymous, assigned_ids, strict=True):
                ids[row] = track_id
        confidences = np.array(columns["confidence"]) if "confidence" in columns else None
        return Observation(
            stamp,
            ids,
            positions,
            columns.get("label"),
            columns["action"] if any(columns.get("action", ())) else None,
            None if confidences is None else np.where(confidences > 0, confidences, 1.0),
            np.array(columns["observed"], bool) if "observed" in columns else None,
            yaws + columns["heading"] if "heading" in columns else None,
            self.frames.lookup_robot_pose(stamp),
            self.frames.lookup_to_site(stamp),
            self._velocities.resolve(columns, points, positions, stamp, tolerance)
            if "velocity" in columns
            else None,
        )

    def _describe_transform_error(self, pending: _PendingMessage, error: NoTransformError) -> str:
        frames = pending.columns["frame"]
        if "" in frames:
            return "the tracker's messages have no frame_id; set tracker_frame"
        try:
            self.frames.buffer.find_path(self.frames.fixed_frame, frames[0])
        except NoTransformError:
            return f"{error}; if {frames[0]!r} does not move, set fixed_frame to it"
        return f"{error}; increase transform_wait if TF is late, or check that both share a clock"
