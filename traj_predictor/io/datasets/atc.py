"""ATC shopping centre: the original daily files and the downsampled hourly files."""

import itertools
from dataclasses import replace
from pathlib import Path

from traj_predictor.core.errors import InputError
from traj_predictor.core.observation import Recording
from traj_predictor.io.settings import InputSettings
from traj_predictor.io.tables.columns import normalize_column_name
from traj_predictor.io.tables.grouping import build_recording
from traj_predictor.io.tables.table import RowChunks, detect_header, read_headerless, read_table
from traj_predictor.io.tables.text import find_numeric_row, read_first_lines

TIME_ID_X_Y = {"time": 0, "id": 1, "x": 2, "y": 3}

# The original files are in millimetres, with further columns: z, speed, motion angle, facing angle.
_ORIGINAL_COLUMNS = {**TIME_ID_X_Y, "heading": 7}


def read(path: Path, settings: InputSettings) -> RowChunks:
    head = read_first_lines(path)
    if header := detect_header(head, settings):
        columns = (
            ("heading=facing angle",)
            if "facing_angle" in map(normalize_column_name, header.cells)
            else ()
        )
        settings = replace(settings, columns=columns + settings.columns)
        return read_table(path, settings.apply_default_unit("mm"))
    layout = find_numeric_row(head)
    if layout and len(layout.cells) > _ORIGINAL_COLUMNS["heading"]:
        return read_headerless(path, settings.apply_default_unit("mm"), _ORIGINAL_COLUMNS)
    return read_headerless(path, settings, TIME_ID_X_Y)


def open_hour(directory: Path | str, hour: int) -> Recording:
    """Open one hour as a recording, merging its train and test files, which share a clock.

    Raises InputError if `directory` has no file named `atc-*-HOUR_*.csv*`.
    """
    paths = sorted(Path(directory).glob(f"atc-*-{hour}_*.csv*"))
    if not paths:
        raise InputError(f"{directory} contains no ATC file for hour {hour}")
    return build_recording(
        f"atc-{hour}", lambda: (rows for path in paths for rows in read(path, InputSettings()))
    )


def open_hour_prefix(directory: Path | str, hour: int, seconds: float) -> Recording:
    """Open the first `seconds` of an hour."""
    recording = open_hour(directory, hour)
    end = next(iter(recording)).stamp + seconds
    return Recording.from_observations(
        recording.name, itertools.takewhile(lambda observation: observation.stamp < end, recording)
    )
