"""Reading a bag as a stream of deserialized messages or as a recording."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from traj_predictor.core.errors import InputError
from traj_predictor.core.grid import Grid
from traj_predictor.core.observation import Observation, Recording
from traj_predictor.io.bags.blocks import Channel
from traj_predictor.io.bags.compression import MAX_RECORD_BYTES
from traj_predictor.io.bags.decoding import ChannelDecoder, DecodingStatistics
from traj_predictor.io.bags.storage import open_storage_files, translate_errors
from traj_predictor.io.messages.adapter import ReceivedMessage
from traj_predictor.io.messages.observations import ObservationBuilder
from traj_predictor.io.messages.occupancy import OCCUPANCY_TYPE, parse_occupancy_grid
from traj_predictor.io.messages.published import PublishedForecasts
from traj_predictor.io.messages.topics import find_predictions_topic, resolve_roles, resolve_topic
from traj_predictor.io.settings import InputSettings

_TF_TYPES = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
# Deserialization creates an object for each item, so lists have a lower limit than numeric arrays.
_MAX_MESSAGE_BYTES = {"map": MAX_RECORD_BYTES, "predictions": 64 * 2**20}
_DEFAULT_MAX_MESSAGE_BYTES = 16 * 2**20

_log = logging.getLogger(__name__)


class BagReader:
    """Reads a bag file or directory. Only the topics in use are deserialized."""

    def __init__(self, path: Path, settings: InputSettings) -> None:
        self.path, self.settings = path, settings
        self._storages = open_storage_files(path)
        self._decoders: dict[Channel, ChannelDecoder] = {}
        self._has_warned = False
        self._reported_topics: set[str] = set()
        self._message_counts: Counter[Channel] = Counter()
        for storage in self._storages.values():
            for key, channel in storage.channels.items():
                if count := storage.message_counts[key]:
                    self._message_counts[channel] += count
        # If a topic has several types, the most frequent is listed.
        by_count = sorted(self._message_counts, key=self._message_counts.__getitem__)
        self.topics = {channel.topic: channel.message_type for channel in by_count}
        if not self.topics:
            raise InputError(f"{path} contains no messages")
        try:
            roles = resolve_roles(self.topics, settings)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        self.roles = {
            topic: role
            for topic, role in roles.items()
            if not role.startswith("tf") or self.topics[topic] in _TF_TYPES
        }
        """The role of each topic in use."""
        self._tracks_topic = next(iter(roles))

    def iter_messages(self) -> Iterator[ReceivedMessage]:
        return self._iter_decoded(self.roles)

    def find_published_forecasts(self, topic: str = "") -> PublishedForecasts | None:
        """Find the bag's forecast topic, if any. Pass the result to `open_recording` to fill it."""
        try:
            resolved_topic = find_predictions_topic(self.topics, self._tracks_topic, topic)
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None
        return PublishedForecasts(resolved_topic) if resolved_topic else None

    def open_recording(self, published: PublishedForecasts | None = None) -> Recording:
        """Open the bag as a recording. Adapters and message definitions are validated now."""
        builder = ObservationBuilder(self.settings)
        adapters = {"tracks": builder.track_adapters, "classes": builder.class_adapters}
        for topic, role in self.roles.items():
            if role in adapters:
                adapters[role].get_adapter(self.topics[topic])
        for channel in self._message_counts:
            if channel.topic in self.roles:
                self._get_decoder(channel)
        expected_count = sum(
            n for c, n in self._message_counts.items() if self.roles.get(c.topic) == "tracks"
        )
        return Recording(
            self.path.resolve().name, partial(self._iter_observations, published), expected_count
        )

    def read_occupancy(self) -> Grid | None:
        """Read the first valid map. A later one could leak cells not yet observed."""
        topic = resolve_topic(self._tracks_topic, "map", self.topics)
        if self.topics.get(topic) != OCCUPANCY_TYPE:
            return None
        problem = ""
        for received in self._iter_decoded({topic: "map"}):
            try:
                if len(received.message.data):
                    return parse_occupancy_grid(received.message)
            except (InputError, AttributeError) as error:
                problem = str(error)
        if problem:
            _log.warning("%s: no map on %s can be used: %s", self.path, topic, problem)
        return None

    def _iter_observations(self, published: PublishedForecasts | None) -> Iterator[Observation]:
        builder, count = ObservationBuilder(self.settings), 0
        unmatched_ids: set[str] = set()
        messages = self.iter_messages()
        if published:
            all_messages = self._iter_decoded(self.roles | {published.topic: "predictions"})
            messages = published.extract_predictions(all_messages, builder.frames)
        for observation in builder.replay(messages):
            count += bool(observation.ids)
            if len(unmatched_ids) < 5:
                unmatched_ids.update(builder.unmatched_class_ids[:5])
            unmatched_ids.difference_update(observation.ids)
            yield observation
        if builder.drops and not count:
            raise InputError(f"{self.path} yields no tracks: {builder.last_problem}")
        if not count and self.settings.marker_namespace:
            raise InputError(
                f"{self.path} has no marker with the namespace {self.settings.marker_namespace!r}"
            )
        if builder.drops and not self._has_warned:
            drops = ", ".join(f"{n} ({reason})" for reason, n in builder.drops.items())
            _log.warning("%s: dropped %s; last error: %s", self.path, drops, builder.last_problem)
        if unmatched_ids and not self._has_warned:
            _log.warning(
                "%s: class ids match no track, for example %s", self.path, sorted(unmatched_ids)
            )
        self._has_warned = True

    def _iter_decoded(self, roles: Mapping[str, str]) -> Iterator[ReceivedMessage]:
        statistics = defaultdict[Channel, DecodingStatistics](DecodingStatistics)
        for path, storage in self._storages.items():
            with translate_errors(path):
                for channel, time, data in storage.iter_messages(roles):
                    role = roles[channel.topic]
                    if len(data) > _MAX_MESSAGE_BYTES.get(role, _DEFAULT_MAX_MESSAGE_BYTES):
                        continue
                    if (message := self._get_decoder(channel).decode(data)) is None:
                        statistics[channel].rejected_sizes[len(data)] += 1
                        continue
                    statistics[channel].decoded_sizes[len(data)] += 1
                    yield ReceivedMessage(role, channel.topic, time / 1e9, message)
        for topic, role in roles.items():
            channels = [channel for channel in self._message_counts if channel.topic == topic]
            for channel in channels:
                self._check_layout(channel, statistics[channel])
            decoded_count = sum(statistics[channel].decoded_sizes.total() for channel in channels)
            recorded_count = sum(self._message_counts[channel] for channel in channels)
            self._report_loss(topic, role, recorded_count - decoded_count, recorded_count)

    def _check_layout(self, channel: Channel, statistics: DecodingStatistics) -> None:
        if statistics.is_layout_wrong and not self._get_decoder(channel).has_stored_definition:
            raise InputError(
                f"{self.path}: {statistics.rejected_sizes.total()} messages on {channel.topic} "
                f"do not match any known layout of {channel.message_type}; "
                "set --message-paths to the recorded version's .msg files"
            )

    def _report_loss(self, topic: str, role: str, lost_count: int, recorded_count: int) -> None:
        problem = (
            f"{self.path}: {lost_count} messages of {recorded_count} on {topic} are lost, "
            "because they are corrupt or exceed the size limit"
        )
        if lost_count == recorded_count and role == "tracks":
            raise InputError(problem)
        if lost_count > 0 and topic not in self._reported_topics:
            self._reported_topics.add(topic)
            _log.warning("%s", problem)

    def _get_decoder(self, channel: Channel) -> ChannelDecoder:
        if channel not in self._decoders:
            self._decoders[channel] = ChannelDecoder(channel, self.settings.message_paths)
        return self._decoders[channel]
