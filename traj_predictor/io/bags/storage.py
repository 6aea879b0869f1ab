"""Finding and opening the storage files of a bag."""

import logging
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import yaml

from traj_predictor.core.errors import InputError
from traj_predictor.io.bags.blocks import StorageFile
from traj_predictor.io.bags.compression import ZSTD_MAGIC, CorruptStreamError, Decompressor
from traj_predictor.io.bags.mcap_file import McapFile
from traj_predictor.io.bags.ros1_file import Ros1File
from traj_predictor.io.bags.sqlite_file import SqliteFile

_STORAGE_NAME = re.compile(r"[^.].*\.((mcap|db3)(\.zstd)?|bag(\.active)?)")
_MAGIC_BYTES = 16
_MAX_METADATA_BYTES = 2**22

_log = logging.getLogger(__name__)


def open_storage_files(path: Path) -> dict[Path, StorageFile]:
    """Open a bag's files in playback order. One that is unreadable is skipped if others remain."""
    storages, errors = {}, []
    with translate_errors(path):
        file_paths = _list_storage_files(path) if path.is_dir() else [path]
    for file_path in file_paths:
        try:
            with translate_errors(file_path):
                storages[file_path] = _open_storage_file(file_path)
        except InputError as error:
            errors.append(error)
    if not storages:
        raise errors[0]
    for skipped in errors:
        _log.warning("%s; all messages in that file are lost", skipped)
    for file_path, storage in storages.items():
        if storage.damage:
            _log.warning("%s %s", file_path, storage.damage)
    return storages


@contextmanager
def translate_errors(path: Path) -> Iterator[None]:
    """Add `path` to the message of a storage error."""
    try:
        yield
    except (OSError, InputError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {path}: {reason}") from None


def _list_storage_files(directory: Path) -> list[Path]:
    """List the files in metadata.yaml, or all storage files in numeric order if none exists."""
    listed = [directory / name for name in _read_listed_names(directory / "metadata.yaml")]
    # `zstd -d --rm` renames a listed file.
    listed = [p.with_suffix("") if p.suffix == ".zstd" and not p.exists() else p for p in listed]
    if any(file.is_file() for file in listed):
        return listed
    files = {file for file in directory.iterdir() if _STORAGE_NAME.fullmatch(file.name)}
    # `zstd -d` leaves both copies of a file, as does a recorder killed during compression.
    files -= {file.with_name(f"{file.name}.zstd") for file in files}
    if not files:
        raise InputError("it is a directory with no .mcap, .db3 or .bag file")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), file.name))


def _read_listed_names(metadata_path: Path) -> list[str]:
    with (
        suppress(OSError, yaml.YAMLError, KeyError, TypeError, ValueError, RecursionError),
        metadata_path.open("rb") as file,
    ):
        # BaseLoader builds only strings, lists and dicts, and does not expand merge keys.
        metadata = yaml.load(file.read(_MAX_METADATA_BYTES), yaml.BaseLoader)
        paths = dict.fromkeys(metadata["rosbag2_bagfile_information"]["relative_file_paths"])
        return list(filter(_STORAGE_NAME.fullmatch, dict.fromkeys(Path(p).name for p in paths)))
    return []


def _open_storage_file(path: Path) -> StorageFile:
    if not path.is_file():
        raise InputError("it is missing, or not a regular file")
    with path.open("rb") as file:
        header = file.read(_MAGIC_BYTES)
        file.seek(max(path.stat().st_size - _MAGIC_BYTES, 0))
        has_mcap_footer = file.read().endswith(McapFile.MAGIC)
    if header.startswith(ZSTD_MAGIC):
        return _open_compressed_file(path)
    return (McapFile if has_mcap_footer else _detect_format(header))(path)


def _detect_format(header: bytes) -> type[McapFile | Ros1File | SqliteFile]:
    for storage_class in (McapFile, Ros1File, SqliteFile):
        if header.startswith(storage_class.MAGIC):
            return storage_class
    found = f"starts with {header[:_MAGIC_BYTES]!r}" if header else "is empty"
    raise InputError(f"it {found}, expected an MCAP, SQLite or ROS 1 (version 2.0) bag")


def _open_compressed_file(path: Path) -> StorageFile:
    """Decompress to a temporary file, since every format needs random access."""
    directory = tempfile.mkdtemp()
    temporary_path = Path(directory, "bag")
    try:
        _decompress_file(path, temporary_path)
        with temporary_path.open("rb") as file:
            storage = _detect_format(file.read(_MAGIC_BYTES))(temporary_path)
    except BaseException:
        shutil.rmtree(directory)
        raise
    weakref.finalize(storage, shutil.rmtree, directory, ignore_errors=True)
    return storage


def _decompress_file(path: Path, output_path: Path) -> None:
    """Write the valid prefix of the stream. A corrupt stream results in a truncated bag."""
    with path.open("rb") as source, output_path.open("wb") as target:
        try:
            for output in Decompressor(path.stat().st_size).iter_output(source, "zstd"):
                if not target.tell():
                    _detect_format(output)
                target.write(output)
        except CorruptStreamError as error:
            if not target.tell():
                raise InputError(f"its zstd stream is corrupt ({error})") from None
            _log.warning("%s is corrupt after %d bytes of output (%s)", path, target.tell(), error)
        except OSError as error:
            raise InputError(
                f"cannot decompress it to {tempfile.gettempdir()} ({error.strerror}); "
                "set TMPDIR to another directory"
            ) from None
