"""The base class of storage files: blocks of messages, merged in order of log time."""

import heapq
import itertools
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import NamedTuple

from traj_predictor.io.bags.compression import ZSTD_MAGIC, CorruptStreamError, Decompressor

_MAX_BUFFERED_BYTES = 256 * 2**20
_BYTES_PER_HEAP_ENTRY = 200


class Channel(NamedTuple):
    topic: str
    message_type: str
    definition: bytes
    """Empty if the bag stores no definition."""
    encoding: str
    """The messages' serialization format, such as "cdr" or "ros1"."""


class Block(NamedTuple):
    """A range of file offsets or row ids that can be read independently."""

    start_time: int
    start: int
    end: int
    channel_ids: frozenset[int]
    """Empty if unknown."""


StoredMessage = tuple[int, int, bytes]
"""(channel id, log time in nanoseconds, serialized message)."""

BlockReader = Callable[[Block], Iterable[StoredMessage]]


class StorageFile(ABC):
    """One .mcap, .db3 or .bag file. A subclass's constructor fills in the attributes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = path.stat().st_size
        self.channels: dict[int, Channel] = {}
        self.message_counts: Counter[int] = Counter()
        """The number of recorded messages by channel id, including any that cannot be read."""
        self.blocks: list[Block] = []
        self.damage = ""
        """A description of any loss that `message_counts` does not include."""

    def iter_messages(self, topics: Collection[str]) -> Iterator[tuple[Channel, int, bytes]]:
        """Yield the readable messages on `topics` as (channel, log time, serialized message)."""
        channel_ids = {key for key, channel in self.channels.items() if channel.topic in topics}
        blocks = [b for b in self.blocks if not b.channel_ids or b.channel_ids & channel_ids]
        decompressor = Decompressor(self.size)
        with self._open_block_reader(channel_ids, decompressor) as read_block:
            for channel_id, log_time, data in _merge_blocks(blocks, read_block):
                channel = self.channels[channel_id]
                if channel.encoding == "ros1" or not data.startswith(ZSTD_MAGIC):
                    yield channel, log_time, data
                else:
                    with suppress(CorruptStreamError):
                        yield channel, log_time, decompressor.decompress(data, "zstd")

    @abstractmethod
    def _open_block_reader(
        self, channel_ids: set[int], decompressor: Decompressor
    ) -> AbstractContextManager[BlockReader]:
        """Provide a function that returns a block's readable messages on `channel_ids`."""


def _merge_blocks(blocks: list[Block], read_block: BlockReader) -> Iterator[StoredMessage]:
    """Sort by log time. Above `_MAX_BUFFERED_BYTES` of overlap, the order is approximate."""
    heap: list[tuple[int, int, int, StoredMessage]] = []
    buffered_bytes, counter = 0, itertools.count()

    def pop_message() -> StoredMessage:
        nonlocal buffered_bytes
        message = heapq.heappop(heap)[-1]
        buffered_bytes -= len(message[2]) + _BYTES_PER_HEAP_ENTRY
        return message

    for block in sorted(blocks, key=lambda block: (block.start_time, block.start)):
        while heap and heap[0][0] < block.start_time:
            yield pop_message()
        for message in read_block(block):
            heapq.heappush(heap, (message[1], block.start, next(counter), message))
            buffered_bytes += len(message[2]) + _BYTES_PER_HEAP_ENTRY
            while buffered_bytes > _MAX_BUFFERED_BYTES:
                yield pop_message()
    while heap:
        yield pop_message()
