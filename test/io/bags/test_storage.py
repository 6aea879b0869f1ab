"""Storage variants, recovery from truncation and corruption, and expansion limits."""

import re
import shutil
import sqlite3
import tempfile
from contextlib import closing, suppress

import numpy as np
import pytest
import zstandard
from mcap.writer import CompressionType, IndexType
from rosbags import rosbag1
from support.bags import execute_sql, write_mcap

from traj_predictor.core.errors import InputError
from traj_predictor.core.observation import Observation, Recording
from traj_predictor.io.bags import blocks, compression
from traj_predictor.io.bags.writing import BagWriter
from traj_predictor.io.recordings import open_recording, write_recording

COUNT = 400
MCAP_OPTIONS = {
    "zstd": {},
    "lz4": {"compression": CompressionType.LZ4},
    "none": {"compression": CompressionType.NONE, "chunk_size": 2**20},
    "fastwrite": {"use_chunking": False, "enable_crcs": False},
    "unindexed": {"index_types": IndexType.NONE},
}
NAMES = [*(f"{name}.mcap" for name in MCAP_OPTIONS), "none.bag", "BZ2.bag", "LZ4.bag", "a.db3"]
OBSERVATIONS = [Observation(100 + i / 10, ["a"], np.array([[i, 1.0]])) for i in range(COUNT)]


def write_storage_file(path):
    if path.suffix == ".mcap":
        return write_mcap(path, range(COUNT), **MCAP_OPTIONS[path.stem])
    if path.suffix == ".db3":
        write_recording(Recording.from_observations("", OBSERVATIONS), path)
        return path
    writer = rosbag1.Writer(path)
    writer.chunk_threshold = 4000
    if path.stem != "none":
        writer.set_compression(writer.CompressionFormat[path.stem])
    with writer:
        bag = BagWriter(writer)
        for observation in OBSERVATIONS:
            message = bag.make_tracks_message(observation, "odom")
            bag.write("/tracked_people", observation.stamp, message)
    return path


@pytest.fixture(scope="module")
def contents(tmp_path_factory):
    directory = tmp_path_factory.mktemp("bags")
    return {name: write_storage_file(directory / name).read_bytes() for name in NAMES}


def read_indices(path):
    """Return the index of each message, after checking its contents and the order."""
    rows = [(o.stamp, *o.positions[0]) for o in open_recording(path)]
    indices = [int(x) for _, x, _ in rows]
    np.testing.assert_allclose(rows, [(100 + index / 10, index, 1) for index in indices])
    assert indices == sorted(set(indices))
    return indices


def write_bytes(path, content):
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("name", NAMES)
def test_intact_file_is_read_without_warning(tmp_path, caplog, contents, name):
    assert read_indices(write_bytes(tmp_path / name, contents[name])) == list(range(COUNT))
    assert not caplog.text


@pytest.mark.parametrize("options", MCAP_OPTIONS.values(), ids=MCAP_OPTIONS)
def test_messages_are_sorted_by_log_time(tmp_path, options):
    indices = np.random.default_rng(0).permutation(100).tolist()
    assert read_indices(write_mcap(tmp_path / "a.mcap", indices, **options)) == list(range(100))


def test_sort_buffer_limit_loses_no_message(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "_MAX_BUFFERED_BYTES", 3000)
    path = write_mcap(tmp_path / "a.mcap", range(99, -1, -1), use_chunking=False)
    indices = [observation.positions[0, 0] for observation in open_recording(path)]
    assert indices != sorted(indices) == list(range(100))


@pytest.mark.parametrize("options", MCAP_OPTIONS.values(), ids=MCAP_OPTIONS)
def test_unused_mcap_channels_may_have_any_encoding(tmp_path, caplog, options):
    channels = [
        ("/spin/_action/feedback", "nav2_msgs/action/Spin_FeedbackMessage", "unknown", b"", "cdr"),
        ("/log", "foxglove.Log", "protobuf", b"\xff\xfe", "protobuf"),
    ]
    path = write_mcap(tmp_path / "a.mcap", range(3), extra_channels=channels, **options)
    assert (read_indices(path), caplog.text) == ([0, 1, 2], "")


def test_unused_db3_topics_may_have_any_encoding_and_qos(tmp_path, contents):
    path = execute_sql(
        write_bytes(tmp_path / "50% ?#.db3", contents["a.db3"]),
        "INSERT INTO topics VALUES (9, '/feedback', 'a/action/B_Feedback', 'cdr', '{[', '')",
        "INSERT INTO message_definitions VALUES (9, 'a/action/B_Feedback', 'unknown', '', '')",
        "INSERT INTO messages VALUES (1000000, 9, 1, x'00')",
    )
    assert len(read_indices(path)) == COUNT


@pytest.mark.parametrize("fill", [b"\0", b"\xa5"])
@pytest.mark.parametrize("name", NAMES)
def test_corrupt_range_is_skipped_and_loss_is_exact(tmp_path, caplog, contents, name, fill):
    content = bytearray(contents[name])
    is_database = name.endswith(".db3")
    middle = content.index(np.float64(200).tobytes()) if is_database else len(content) // 2
    start, length = (middle - middle % 4096, 4096) if is_database else (middle, 1000)
    content[start : start + length] = fill * length
    indices = read_indices(write_bytes(tmp_path / name, content))
    assert (indices[0], indices[-1]) == (0, COUNT - 1)
    assert 0 < COUNT - len(indices) < 90
    assert re.search(rf"(: |lost: ){COUNT - len(indices)} messages (of|on)", caplog.text)


@pytest.mark.parametrize("name", NAMES)
def test_truncated_file_is_read_up_to_its_end(tmp_path, caplog, contents, name):
    indices = read_indices(
        write_bytes(tmp_path / name, contents[name][: -len(contents[name]) // 3])
    )
    assert COUNT / 3 < len(indices) < COUNT
    if gap_count := indices[-1] + 1 - len(indices):  # SQLite's pages are not in row order.
        assert f"lost: {gap_count} messages on all topics" in caplog.text
    assert "is truncated" in caplog.text


def test_gap_in_truncated_file_is_reported_in_seconds(tmp_path, caplog, contents):
    content = bytearray(contents["fastwrite.mcap"][:30_000])
    content[10_000:14_000] = bytes(4000)
    indices = read_indices(write_bytes(tmp_path / "a.mcap", content))
    assert f"gaps of {np.diff(indices).max() / 10:.1f} s; everything after" in caplog.text


@pytest.mark.parametrize("name", ["zstd.mcap", "none.bag"])
def test_corrupt_index_loses_nothing(tmp_path, contents, name):
    content = bytearray(contents[name])
    content[-400:-200] = bytes(200)
    assert len(read_indices(write_bytes(tmp_path / name, content))) == COUNT


def test_chunk_with_wrong_checksum_is_not_trusted(tmp_path, caplog):
    path = write_mcap(tmp_path / "a.mcap", range(100), compression=CompressionType.NONE)
    path.write_bytes(path.read_bytes().replace(np.float64(50).tobytes(), np.float64(51).tobytes()))
    indices = read_indices(path)
    assert 50 not in indices
    assert f"{100 - len(indices)} messages of 100" in caplog.text


def test_unfinished_ros1_chunk_is_read(tmp_path, contents):
    """A killed recorder leaves a zero index position and a last chunk of length zero."""
    content = contents["none.bag"]
    content = bytearray(content[: content.index(np.float64(COUNT - 2).tobytes())])
    for name, length in ((b"index_pos=", 8), (b"size=", 8)):
        start = content.rindex(name) + len(name)
        content[start : start + length] = bytes(length)
    assert read_indices(write_bytes(tmp_path / "a.bag.active", content)) == list(range(COUNT - 2))


def test_write_ahead_log_is_read_without_changing_any_file(tmp_path, caplog, contents):
    path, copy = write_bytes(tmp_path / "a.db3", contents["a.db3"]), tmp_path / "copy"
    with closing(sqlite3.connect(path, isolation_level=None)) as recorder:
        recorder.execute("PRAGMA journal_mode = WAL")
        recorder.execute(
            "INSERT INTO messages SELECT NULL, topic_id, timestamp, data FROM messages"
        )
        shutil.copytree(tmp_path, copy, ignore=shutil.ignore_patterns("*-shm", "copy"))
    before = {file: file.read_bytes() for file in copy.iterdir()}
    assert (len(list(open_recording(copy))), caplog.text) == (2 * COUNT, "")
    assert {file: file.read_bytes() for file in copy.iterdir()} == before


def test_missing_and_empty_files_of_split_bag_are_reported(tmp_path, caplog):
    write_mcap(tmp_path / "run_1.mcap", range(3))
    (tmp_path / "run_2.mcap").touch()
    names = "[run_0.mcap, run_1.mcap, run_2.mcap]"
    metadata = f"rosbag2_bagfile_information: {{relative_file_paths: {names}, day: 2024-13-45}}"
    (tmp_path / "metadata.yaml").write_text(metadata)
    assert read_indices(tmp_path / "metadata.yaml") == [0, 1, 2]
    assert re.search(r"(?s)run_0\.mcap: it is missing.*run_2\.mcap: it is empty", caplog.text)


@pytest.mark.parametrize(
    "metadata", [b"", b"\xff\0", b"[" * 5000, b"rosbag2_bagfile_information: 3"], ids=len
)
def test_invalid_metadata_is_ignored(tmp_path, metadata):
    write_mcap(tmp_path / "run_0.mcap", range(3))
    (tmp_path / "metadata.yaml").write_bytes(metadata)
    assert read_indices(tmp_path) == [0, 1, 2]


def test_truncated_zstd_file_is_recovered(tmp_path, caplog, contents):
    content = contents["fastwrite.mcap"]
    compressed = zstandard.compress(content[:20_000]) + zstandard.compress(content[20_000:])[:-9]
    assert len(read_indices(write_bytes(tmp_path / "a.mcap.zstd", compressed))) > 100
    assert "is truncated" in caplog.text


@pytest.mark.parametrize(
    ("header", "expected_error"),
    [(b"", "expected an MCAP"), (b"\x89MCAP0\r\n", "exceeds the limit")],
)
def test_zstd_file_expansion_is_limited(tmp_path, monkeypatch, header, expected_error):
    monkeypatch.setattr(compression, "MAX_RECORD_BYTES", 2**20)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    path = write_bytes(tmp_path / "a.mcap.zstd", zstandard.compress(header + bytes(2**24)))
    with pytest.raises(InputError, match=expected_error):
        open_recording(path)
    assert list(tmp_path.iterdir()) == [path]


def test_chunk_expansion_is_limited(tmp_path, monkeypatch, contents):
    monkeypatch.setattr(compression, "MAX_RECORD_BYTES", 2**13)
    monkeypatch.setattr(compression, "MAX_EXPANSION_RATIO", 0)
    for name in ("zstd.mcap", "lz4.mcap", "BZ2.bag"):
        with pytest.raises(InputError, match="exceeds the limit of 8,192 bytes"):
            read_indices(write_bytes(tmp_path / name, contents[name]))


def test_oversized_compressed_message_is_skipped(tmp_path, caplog, contents):
    path = write_bytes(tmp_path / "a.db3", contents["a.db3"])
    execute_sql(path, "UPDATE messages SET data = compress(zeroblob(17000000)) WHERE id = 9")
    assert len(read_indices(path)) == COUNT - 1
    assert f"1 messages of {COUNT}" in caplog.text


def mutate_bytes(content, rng):
    """Apply one to three random overwrites, deletions, duplications or truncations."""
    content = bytearray(content)
    for _ in range(rng.integers(1, 4)):
        start, length = rng.integers(len(content) + 1), 2 ** rng.integers(11)
        source = rng.integers(len(content) + 1)
        replacements = [rng.bytes(length), bytes(length), b"\xff" * length, b""]
        replacements.append(content[source : source + length])
        if rng.random() < 0.1:
            del content[start:]
        else:
            content[start : start + length] = replacements[rng.integers(len(replacements))]
    return content


@pytest.mark.parametrize("name", NAMES)
def test_random_corruption_is_recovered_or_raises_input_error(tmp_path, contents, name):
    rng, counts = np.random.default_rng(0), []
    for _ in range(8):
        path = write_bytes(tmp_path / name, mutate_bytes(contents[name], rng))
        with suppress(InputError):
            counts.append(len(list(open_recording(path))))
    assert max(counts) > COUNT / 2
