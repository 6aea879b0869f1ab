"""Helpers for training from recordings, used by the `train` command and the shipped models."""

import contextlib
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from traj_predictor.core.observation import Recording
from traj_predictor.core.progress import track_progress
from traj_predictor.core.windows import Windows, WindowSettings
from traj_predictor.tracks.profiles import Profiles
from traj_predictor.tracks.replay import cut_windows


def extract_windows(
    recordings: Sequence[Recording], window: WindowSettings, profiles: Profiles | None = None
) -> Windows:
    with track_progress("Reading", recordings) as streams:
        parts = [cut_windows(stream, window, profiles) for stream in streams]
    for part, recording in zip(parts, recordings, strict=True):
        part.maps = {0: recording.occupancy} if recording.occupancy else {}
    return Windows.merge_recordings(parts)


@contextlib.contextmanager
def open_checkpoint_directory(output_path: Path) -> Iterator[Path]:
    """Yield a directory next to `output_path`, and delete it unless the block raises."""
    directory = output_path.with_name(f"{output_path.name}.checkpoint")
    yield directory
    shutil.rmtree(directory, ignore_errors=True)
