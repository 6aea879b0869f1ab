import os
import shutil
from pathlib import Path

import pytest

from traj_predictor.core.errors import InputError
from traj_predictor.core.files import atomic_write


def write_interrupted(path):
    with atomic_write(path) as temporary_path:
        temporary_path.write_text("half")
        raise KeyboardInterrupt


def test_interrupted_write_preserves_the_old_file(tmp_path):
    path = tmp_path / "target.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_interrupted(path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_write_follows_symlinks_and_preserves_permissions(tmp_path):
    target, link = tmp_path / "target.txt", tmp_path / "link.txt"
    target.touch(0o600)
    link.symlink_to(target)
    with atomic_write(link) as temporary_path:
        temporary_path.write_text("new")
    assert (link.is_symlink(), target.read_text(), target.stat().st_mode & 0o777) == (
        True,
        "new",
        0o600,
    )


def test_a_pipe_is_not_replaced_by_a_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="a device or a pipe"):
        write_interrupted(tmp_path / "pipe")


def test_missing_directory_is_reported(tmp_path):
    with pytest.raises(InputError, match="nowhere does not exist"):
        write_interrupted(tmp_path / "nowhere" / "file.txt")


def test_read_only_file_is_not_replaced(tmp_path, monkeypatch):
    path = tmp_path / "target.txt"
    path.touch(0o444)
    # os.access always succeeds for root, so emulate the check for the file's owner.
    monkeypatch.setattr(os, "access", lambda checked_path, _: checked_path.stat().st_mode & 0o200)
    with pytest.raises(InputError, match="write-protected"):
        write_interrupted(path)


def test_write_removes_partial_files_of_killed_writers_only(tmp_path):
    with atomic_write(tmp_path / "first.txt") as live_path:
        live_path.write_text("first")
        (live_directory,) = tmp_path.iterdir()
        # A copy has the same content but no process holding its lock.
        stale_directory = shutil.copytree(live_directory, Path(f"{live_directory}-stale"))
        with atomic_write(tmp_path / "second.txt") as temporary_path:
            temporary_path.write_text("second")
        assert not stale_directory.exists()
    assert sorted(path.read_text() for path in tmp_path.iterdir()) == ["first", "second"]
