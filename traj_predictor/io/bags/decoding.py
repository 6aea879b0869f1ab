"""Deserialization of one channel's messages, trying each known layout in turn."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from rosbags.typesys.store import Typestore

from traj_predictor.core.errors import InputError
from traj_predictor.io.bags.blocks import Channel
from traj_predictor.io.bags.definitions import iter_known_typestores, parse_typestore


class ChannelDecoder:
    """Uses the definition in the bag, or the known layouts if it has no valid one."""

    def __init__(self, channel: Channel, directories: Sequence[str]) -> None:
        if channel.encoding not in ("cdr", "ros1"):
            raise InputError(
                f"{channel.topic} has the encoding {channel.encoding!r}, expected cdr or ros1"
            )
        self._message_type, self._is_ros1 = channel.message_type, channel.encoding == "ros1"
        self._untried_stores: Iterator[Typestore] = iter(())
        definition_error = None
        if channel.definition.strip():
            try:
                definition = channel.definition.decode(errors="replace")
                self._stores = [parse_typestore(definition, channel.message_type)]
                self.has_stored_definition = True
                return
            except InputError as error:
                definition_error = error
        self.has_stored_definition = False
        stores = iter_known_typestores(channel.message_type, directories, ros1=self._is_ros1)
        try:
            self._stores, self._untried_stores = [next(stores)], stores
        except InputError:
            if definition_error:
                raise InputError(
                    f"{definition_error}; set --message-paths to the package's .msg files"
                ) from None
            raise

    def decode(self, data: bytes) -> Any:
        """Return the message, or None if no layout fits. The last that fitted is tried first."""
        for store in self._iter_stores():
            deserialize = store.deserialize_ros1 if self._is_ros1 else store.deserialize_cdr
            try:
                message = deserialize(data, self._message_type)
            except Exception:  # noqa: BLE001 - Generated code raises more than SerdeError.
                continue
            if store is not self._stores[0]:
                self._stores.sort(key=lambda candidate: candidate is not store)
            return message
        return None

    def _iter_stores(self) -> Iterator[Typestore]:
        yield from self._stores
        for store in self._untried_stores:
            self._stores.append(store)
            yield store


class DecodingStatistics:
    """The sizes of one topic's decoded and rejected messages."""

    def __init__(self) -> None:
        self.decoded_sizes: Counter[int] = Counter()
        self.rejected_sizes: Counter[int] = Counter()

    @property
    def is_layout_wrong(self) -> bool:
        """Whether most were rejected, not counting empty lists, which fit any item layout."""
        if not self.rejected_sizes:
            return False
        min_size = min(self.decoded_sizes | self.rejected_sizes)
        empty_count = 0 if min_size in self.rejected_sizes else self.decoded_sizes[min_size]
        return self.rejected_sizes.total() > self.decoded_sizes.total() - empty_count
