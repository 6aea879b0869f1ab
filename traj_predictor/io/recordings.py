"""Finding, opening and writing recordings in any supported format.

pandas and the bag libraries are slow to import, so they are imported on first use.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from traj_predictor.core.errors import InputError
from traj_predictor.core.grid import Grid
from traj_predictor.core.observation import Recording
from traj_predictor.io.settings import InputSettings, MessageSettings

if TYPE_CHECKING:
    import pandas as pd

    from traj_predictor.io.bags.reading import BagReader

BAG_SUFFIXES = (".mcap", ".db3", ".zstd", ".bag", ".bag.active")

_METADATA_FILE_NAME = "metadata.yaml"

_TABLE_NAME = re.compile(r".*\.(csv|tsv|txt|ndjson)(\.gz)?", re.IGNORECASE)


def open_recording(path: Path | str, settings: InputSettings | None = None) -> Recording:
    """Open a bag, a table or a data set file as a re-iterable sequence of observations.

    Args:
        path: A file or a rosbag2 directory. The format is detected unless `settings` names it.
        settings: Topics, frames, columns and units. Defaults to `InputSettings()`.

    Returns:
        A recording with stamps in seconds and positions in metres.

    Raises:
        InputError: The file is missing or malformed. Errors in a bag's messages are raised
            during iteration.
    """
    if bag := open_bag(path, settings):
        return bag.open_recording()
    from traj_predictor.io.formats import iter_row_chunks
    from traj_predictor.io.tables.grouping import build_recording

    file = require_existing_path(path)
    return build_recording(file.name, lambda: iter_row_chunks(file, settings or InputSettings()))


def open_bag(path: Path | str, settings: InputSettings | None = None) -> "BagReader | None":
    """Open `path` as a bag, or return None if it is in another format."""
    bag_path, input_settings = _resolve_recording_path(path), settings or InputSettings()
    has_bag_name = bag_path.is_dir() or bag_path.name.endswith(BAG_SUFFIXES)
    if not (input_settings.format == "bag" or (has_bag_name and input_settings.format == "auto")):
        return None
    from traj_predictor.io.bags.reading import BagReader

    return BagReader(bag_path, input_settings)


def read_rows(path: Path | str, settings: InputSettings | None = None) -> "pd.DataFrame":
    """Read an entire table or data set file, in file order.

    Args:
        path: A text recording. Bags are not supported.
        settings: Format, columns and units. Defaults to `InputSettings()`.

    Returns:
        The columns `time` (seconds), `id`, `x` and `y` (metres), and any optional columns that
        the file has, such as `label` and `scene`.

    Raises:
        InputError: The file is missing, malformed or has no rows.
    """
    import pandas as pd

    from traj_predictor.io.formats import iter_row_chunks

    chunks = list(iter_row_chunks(require_existing_path(path), settings or InputSettings()))
    if not chunks:
        raise InputError(f"{path} contains no rows")
    return pd.concat(chunks).dropna(subset="time").reset_index(drop=True)


def open_with_map(
    path: Path | str, settings: InputSettings | None = None
) -> tuple[Recording, Grid | None]:
    """Open a recording, with the first map on its `map` topic if it is a bag that has one."""
    if bag := open_bag(path, settings):
        return bag.open_recording(), bag.read_occupancy()
    return open_recording(path, settings), None


def check_not_overwriting(recording: Path | str, output_path: Path) -> None:
    """Raise InputError if `output_path` is `recording` or one of its bag files."""
    source = _resolve_recording_path(recording)
    if not output_path.exists():
        return
    is_bag_file = output_path.name == _METADATA_FILE_NAME or output_path.name.endswith(BAG_SUFFIXES)
    if output_path.samefile(source) or (
        is_bag_file and output_path.resolve().parent.samefile(source)
    ):
        raise InputError(
            f"cannot write {output_path}: that would overwrite the recording being read"
        )


def _resolve_recording_path(path: Path | str) -> Path:
    """Resolve a bag's metadata.yaml to the bag directory."""
    resolved = require_existing_path(path)
    return resolved.parent if resolved.name == _METADATA_FILE_NAME else resolved


def require_existing_path(path: Path | str) -> Path:
    """Expand `~`, and raise InputError unless `path` is a regular file or a directory."""
    expanded = Path(path).expanduser()
    if not expanded.exists():
        raise InputError(f"there is no file {expanded}")
    if not (expanded.is_file() or expanded.is_dir()):
        raise InputError(
            f"{expanded} is a pipe or a device and cannot be read twice; save it as a file"
        )
    return expanded


def find_recordings(paths: Iterable[Path | str]) -> list[Path]:
    """List recordings without duplicates. Directories other than bags are searched recursively."""
    unique: dict[Path, Path] = {}
    for path in map(require_existing_path, paths):
        recordings = list(_search_directory(path, frozenset())) if path.is_dir() else [path]
        if not recordings:
            raise InputError(f"{path} is a directory with no bag or table")
        for recording in recordings:
            unique.setdefault(recording.resolve(), recording)
    return list(unique.values())


def _search_directory(directory: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    resolved = directory.resolve()
    if resolved in ancestors:
        return
    try:
        entries = sorted(entry for entry in directory.iterdir() if not entry.name.startswith("."))
    except OSError:
        yield directory  # The error is reported when it is opened, so the search continues.
        return
    # rosbag2 names files after their directory, which identifies a bag with no metadata.yaml.
    bag_marker = re.compile(rf"metadata\.yaml|{re.escape(resolved.name)}_\d+\.(mcap|db3)(\.zstd)?")
    if any(bag_marker.fullmatch(entry.name) for entry in entries):
        yield directory
        return
    for entry in entries:
        if entry.is_dir():
            yield from _search_directory(entry, ancestors | {resolved})
        elif entry.name.endswith(BAG_SUFFIXES) or _TABLE_NAME.fullmatch(entry.name):
            yield entry


def write_recording(
    recording: Recording, path: Path | str, settings: MessageSettings | None = None
) -> int:
    """Write `recording` in the format of the path's suffix. Returns the number of observations."""
    path = Path(path).expanduser()
    if path.name.lower().endswith((".csv", ".csv.gz")):
        from traj_predictor.io.tables.writing import write_table

        return write_table(recording, path)
    if path.suffix not in ("", ".mcap", ".db3", ".bag"):
        raise InputError(
            f"cannot write {path}: the suffix must be .csv, .csv.gz, .mcap, .db3 or .bag, "
            "or absent for a bag directory"
        )
    from traj_predictor.io.bags.writing import write_bag

    return write_bag(recording, path, settings or MessageSettings())
