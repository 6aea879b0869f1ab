"""Checks of a tracker's messages (type, TF path, clock, classes), and the launch command."""

import dataclasses
import itertools
import shlex
import statistics
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from traj_predictor.core.errors import InputError
from traj_predictor.core.observation import Observation
from traj_predictor.io.inspection.tracks import Finding, TrackInspector, format_list
from traj_predictor.io.messages.adapter import (
    ReceivedMessage,
    get_message_type,
    get_stamp_and_frame,
)
from traj_predictor.io.messages.observations import ObservationBuilder
from traj_predictor.io.settings import MessageSettings
from traj_predictor.io.tf_buffer import WORLD_FRAME
from traj_predictor.tracks.association import ID_PREFIX

_FRAME_PROBE_MESSAGE_COUNT = 5_000
_MAX_LATENCY_SAMPLES = 10_000
_MAX_LATENCY_SECONDS = 0.5
_MAX_LEAD_SECONDS = 0.05
_CLOCK_MISMATCH_SECONDS = 5.0
# Simulation time starts at zero, while Unix time has exceeded this value since 2001.
_MIN_WALL_CLOCK_SECONDS = 1e9


def format_launch_command(arguments: Mapping[str, Any]) -> str:
    """Format the shell command that starts the node with these launch arguments."""
    assignments = [f"{name}:={_format_launch_value(value)}" for name, value in arguments.items()]
    return shlex.join(["ros2", "launch", "traj_predictor", "magni.launch.py", *assignments])


def _format_launch_value(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return ",".join(value) if isinstance(value, tuple) else str(value)


class MessageInspector:
    """Checks a message stream. If TF cannot reach `fixed_frame`, `settings` gets one it can."""

    def __init__(
        self, read_messages: Callable[[], Iterable[ReceivedMessage]], settings: MessageSettings
    ) -> None:
        self._read_messages, self._requested_frame = read_messages, settings.fixed_frame
        self.settings = _select_fixed_frame(read_messages(), settings)
        self.topics: dict[str, str] = {}
        """The topic of each role that received a message."""
        self.uses_sim_time = False
        self._builder = ObservationBuilder(self.settings)
        self._message_types: dict[str, str] = {}
        self._latencies: deque[float] = deque(maxlen=_MAX_LATENCY_SAMPLES)
        self._unmatched_ids: set[str] = set()
        self._message_count = self._unstamped_count = 0
        self._has_site = self._has_robot = self._has_generated_ids = False

    def measure(self, track_inspector: TrackInspector) -> None:
        track_inspector.measure(self._iter_observations())

    def iter_findings(self) -> Iterator[Finding]:
        topic, message_type = self.topics.get("tracks", ""), self._message_types.get("tracks", "")
        yield Finding("topic", f"{topic}, {self._message_count:,} messages of {message_type}")
        yield from self._check_frames()
        yield from self._check_clock()
        if self._has_generated_ids:
            yield Finding("ids", "detections with no id are associated by position")
        if "classes" in self.topics:
            yield Finding("classes", f"{self.topics['classes']}, {self._message_types['classes']}")
        if self._unmatched_ids:
            text = f"no track has the ids {format_list(sorted(self._unmatched_ids))}"
            yield Finding("class ids", text, "doubtful")
        if drops := self._builder.drops:
            counts = format_list(f"{count:,} {reason}" for reason, count in drops.most_common())
            text, is_majority = (
                f"{counts}: {self._builder.last_problem}",
                drops.total() > self._message_count / 2,
            )
            yield Finding("messages lost", text, "wrong" if is_majority else "doubtful")

    def _iter_observations(self) -> Iterator[Observation]:
        for observation in self._builder.replay(map(self._record_message, self._read_messages())):
            self._has_site |= observation.to_site is not None
            self._has_robot |= observation.robot is not None
            self._has_generated_ids |= any(name.startswith(ID_PREFIX) for name in observation.ids)
            if len(self._unmatched_ids) < 100:
                self._unmatched_ids.update(self._builder.unmatched_class_ids)
            self._unmatched_ids.difference_update(observation.ids)
            yield observation

    def _record_message(self, received: ReceivedMessage) -> ReceivedMessage:
        is_one_of_several = received.role == "tracks" and self.settings.has_several_topics
        self.topics[received.role] = self.settings.topic if is_one_of_several else received.topic
        self._message_types[received.role] = get_message_type(received.message)
        if received.role == "tracks":
            self._message_count += 1
            if stamp := get_stamp_and_frame(received.message)[0]:
                self._latencies.append(received.time - stamp)
                self.uses_sim_time = stamp < _MIN_WALL_CLOCK_SECONDS
            else:
                self._unstamped_count += 1
        return received

    def _check_frames(self) -> Iterator[Finding]:
        frames, source = self._builder.frames, self._builder.source_frame
        if self.settings.fixed_frame != self._requested_frame:
            text = f"TF has no path to {self._requested_frame}, so {frames.fixed_frame} is used"
            yield Finding("fixed frame", text, "doubtful")
        elif "optical" in frames.fixed_frame or frames.fixed_frame == self.settings.robot_frame:
            text = f"{frames.fixed_frame} is not a horizontal, world-fixed frame"
            yield Finding("fixed frame", text, "doubtful")
        if source is not None:
            try:
                yield Finding(
                    "frames", " -> ".join(frames.buffer.find_path(frames.fixed_frame, source))
                )
            except InputError as error:
                yield Finding("frames", str(error), "wrong")
        site, robot = self.settings.site_frame, self.settings.robot_frame
        if not self._has_site:
            yield Finding("site", f"TF has no {site}, so site maps are not used")
        if not self._has_robot:
            yield Finding("robot", f"TF has no {robot}, so the robot is not used as a neighbour")

    def _check_clock(self) -> Iterator[Finding]:
        if self._unstamped_count:
            text = f"{self._unstamped_count:,} messages have no stamp, so arrival time is used"
            yield Finding("stamps", text, "doubtful")
        if not self._latencies:
            return
        latency = statistics.median(self._latencies)
        text = (
            f"{'simulated' if self.uses_sim_time else 'wall'} time; messages arrive "
            f"{abs(latency):,.3f} s {'after' if latency >= 0 else 'before'} their stamps"
        )
        if abs(latency) > _CLOCK_MISMATCH_SECONDS:
            text += ", so the tracker and the receiver have different clocks"
        yield Finding(
            "clock",
            text,
            "ok" if -_MAX_LEAD_SECONDS < latency < _MAX_LATENCY_SECONDS else "doubtful",
        )


def _select_fixed_frame(
    messages: Iterable[ReceivedMessage], settings: MessageSettings
) -> MessageSettings:
    """Fall back to a world frame only, since TF does not show whether a sensor is stationary."""
    builder = ObservationBuilder(settings)
    for _ in builder.replay(itertools.islice(messages, _FRAME_PROBE_MESSAGE_COUNT)):
        pass
    if builder.source_frame is None:
        return settings
    with suppress(InputError):
        builder.frames.buffer.find_path(builder.frames.fixed_frame, builder.source_frame)
        return settings
    ancestors = builder.frames.buffer.list_ancestors(builder.source_frame)
    world = next(filter(WORLD_FRAME.fullmatch, ancestors), settings.fixed_frame)
    return dataclasses.replace(settings, fixed_frame=world)
