"""Atomic file writes that leave no partial files."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from traj_predictor.core.errors import InputError

_STAGING_PREFIX = ".traj_predictor-partial-"
_LOCK_NAME = ".lock"
_WRITE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path that is renamed to `path` if the `with` block succeeds.

    Symbolic links are followed, and an existing file's permissions are preserved.
    """
    with open_staging_directory(path) as directory:
        target, temporary_path = path.resolve(), directory / path.name
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary_path)
        temporary_path.replace(target)


@contextmanager
def open_staging_directory(path: Path) -> Iterator[Path]:
    """Yield a temporary directory on the file system of `path`, locked while it is in use.

    Staging directories that killed processes left beside `path` are removed first.
    """
    from filelock import FileLock  # Lazy: slow to import, and most nodes never write.

    check_writable(path)
    parent = path.resolve().parent
    for stale_directory in parent.glob(f"{_STAGING_PREFIX}*"):
        with suppress(OSError):  # Includes filelock's Timeout, if the writer is alive.
            # A writer takes the lock before it creates any other entry.
            if any(entry.name != _LOCK_NAME for entry in stale_directory.iterdir()):
                with FileLock(stale_directory / _LOCK_NAME, timeout=0):
                    pass
                shutil.rmtree(stale_directory)
    try:
        with (
            tempfile.TemporaryDirectory(prefix=_STAGING_PREFIX, dir=parent) as directory,
            FileLock(Path(directory, _LOCK_NAME)),
        ):
            content_directory = Path(directory, "content")
            content_directory.mkdir()
            yield content_directory
    except OSError as error:
        if error.errno not in _WRITE_ERRNOS:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error


def check_writable(path: Path) -> None:
    """Raise `InputError` if `path` cannot be written. Call it before a long computation."""
    directory = (path.resolve() if path.is_symlink() else path).parent
    if path.exists() and not path.is_file():
        # The rename would replace a special file, such as /dev/null, with a regular file.
        file_type = "a directory" if path.is_dir() else "a device or a pipe"
        raise InputError(f"cannot write {path}: it is {file_type}")
    if path.exists() and not os.access(path, os.W_OK):
        # A rename checks only the directory's permissions, so check the file's explicitly.
        raise InputError(f"cannot write {path}: it is write-protected")
    if not directory.is_dir():
        raise InputError(f"cannot write {path}: the directory {directory} does not exist")
    if not os.access(directory, os.W_OK):
        raise InputError(f"cannot write {path}: no permission to write in {directory}")
