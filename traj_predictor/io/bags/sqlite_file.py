"""rosbag2's SQLite storage, read in ranges of row ids so that corrupt pages can be skipped."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from traj_predictor.core.errors import InputError
from traj_predictor.io.bags.blocks import Block, BlockReader, Channel, StorageFile, StoredMessage
from traj_predictor.io.bags.compression import MAX_RECORD_BYTES, Decompressor

_BLOCK_ROWS = 1024
_MAX_ROW_ID = 2**40
# The step through a corrupt range grows with the rows skipped, to bound the number of queries.
_SKIPPED_ROWS_PER_STEP = 256
_ROWS_IN_RANGE = (
    "FROM messages NOT INDEXED WHERE id >= ? AND id < ? AND typeof(timestamp) = 'integer'"
)
# A corrupt schema can put invalid UTF-8 in SQLite's error message.
_DATABASE_ERRORS = (sqlite3.DatabaseError, UnicodeDecodeError)


class SqliteFile(StorageFile):
    MAGIC = b"SQLite format 3\0"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            with closing(self._connect()) as database:
                self._read_channels(database)
                self._scan_rows(database)
        except _DATABASE_ERRORS as error:
            raise InputError(f"its list of topics is corrupt ({error})") from None

    def _connect(self) -> sqlite3.Connection:
        """Open the database without writing or locking any file."""
        log_path = self.path.with_name(f"{self.path.name}-wal")
        # `immutable` would ignore the write-ahead log that a killed recorder leaves.
        options = "mode=ro&vfs=unix-none" if log_path.is_file() else "immutable=1"
        uri = f"{self.path.resolve().as_uri()}?{options}"
        database = sqlite3.connect(uri, uri=True, check_same_thread=False)
        database.text_factory = lambda text: text.decode(errors="replace")
        database.execute("PRAGMA locking_mode = EXCLUSIVE")  # Keeps the log's index in memory.
        database.execute("PRAGMA writable_schema = ON")  # Accepts a truncated file.
        return database

    def _read_channels(self, database: sqlite3.Connection) -> None:
        query = "SELECT name FROM sqlite_master WHERE type = 'table'"
        tables = {name for (name,) in database.execute(query)}
        if not {"topics", "messages"} <= tables:
            raise InputError("it is an SQLite database with no topics and messages tables")
        definitions: dict[str, bytes] = {}
        if "message_definitions" in tables:
            query = "SELECT topic_type, CAST(encoded_message_definition AS BLOB)"
            with suppress(*_DATABASE_ERRORS):
                definitions = dict(database.execute(f"{query} FROM message_definitions"))
        query = "SELECT id, name, type, serialization_format FROM topics"
        for key, topic, name, encoding in database.execute(query):
            if isinstance(key, int):
                definition = definitions.get(name) or b""
                self.channels[key] = Channel(str(topic), str(name), definition, str(encoding))

    def _scan_rows(self, database: sqlite3.Connection) -> None:
        count_query = (
            f"SELECT topic_id, count(*), min(timestamp), max(id) {_ROWS_IN_RANGE} GROUP BY 1"
        )
        next_id_query = "SELECT id FROM messages WHERE id >= ? AND typeof(id) = 'integer' LIMIT 1"
        start, width, gap_rows, last_id = 1, _BLOCK_ROWS, 0, 0
        while start < _MAX_ROW_ID:
            end = start + width
            try:
                rows = database.execute(count_query, (start, end)).fetchall()
                if not rows:
                    next_row = database.execute(next_id_query, (end,)).fetchone()
                    if next_row is None:
                        break
                    end = max(end, next_row[0])
            except _DATABASE_ERRORS:
                step = 0 if width > 1 else 1 + gap_rows // _SKIPPED_ROWS_PER_STEP
                start, width, gap_rows = start + step, max(width // 2, 1), gap_rows + step
                continue
            if counts := {key: count for key, count, _, _ in rows if key in self.channels}:
                self.message_counts.update(counts)
                start_time, last_id = min(row[2] for row in rows), max(row[3] for row in rows)
                self.blocks.append(Block(start_time, start, end, frozenset(counts)))
            start, width, gap_rows = end, min(2 * width, _BLOCK_ROWS), 0
        self._describe_loss(database, last_id, is_truncated=gap_rows > 0)

    def _describe_loss(
        self, database: sqlite3.Connection, last_id: int, *, is_truncated: bool
    ) -> None:
        recovered_count = self.message_counts.total()
        try:  # SQLite counts the rows of the timestamp index.
            (total_count,) = database.execute("SELECT count(*) FROM messages").fetchone()
            is_truncated &= total_count <= recovered_count
        except _DATABASE_ERRORS:  # The recorder numbers the rows consecutively.
            total_count = last_id
        lost_count = max(total_count - recovered_count, 0)
        if lost_count or is_truncated:
            losses = [f"{lost_count} messages on all topics"] * bool(lost_count)
            losses += ["everything after the last recovered message"] * is_truncated
            self.damage = (
                f"is {'truncated' if is_truncated else 'corrupt'}: "
                f"{recovered_count} messages were recovered; lost: {'; '.join(losses)}"
            )

    @contextmanager
    def _open_block_reader(
        self,
        channel_ids: set[int],
        decompressor: Decompressor,  # noqa: ARG002 - No chunks.
    ) -> Iterator[BlockReader]:
        query = (
            f"SELECT id, topic_id, timestamp, data {_ROWS_IN_RANGE} "
            f"AND topic_id IN ({', '.join(map(str, channel_ids))}) "
            f"AND typeof(data) = 'blob' AND length(data) <= {MAX_RECORD_BYTES}"
        )

        def read_rows(start: int, end: int) -> Iterator[StoredMessage]:
            try:
                for row_id, channel_id, log_time, data in database.execute(query, (start, end)):
                    start = max(start, row_id + 1)
                    yield channel_id, log_time, data
            except _DATABASE_ERRORS:  # Bisect to isolate the row whose payload is corrupt.
                if end - start > 1:
                    yield from read_rows(start, middle := (start + end) // 2)
                    yield from read_rows(middle, end)

        with closing(self._connect()) as database:
            yield lambda block: read_rows(block.start, block.end)
