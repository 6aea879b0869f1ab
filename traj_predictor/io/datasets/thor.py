"""THÖR: whole runs in metres, and tracklets with roles in millimetres."""

from dataclasses import replace
from pathlib import Path

from traj_predictor.io.datasets.atc import TIME_ID_X_Y
from traj_predictor.io.settings import InputSettings
from traj_predictor.io.tables.table import RowChunks, detect_header, read_headerless, read_table
from traj_predictor.io.tables.text import read_first_lines


def read(path: Path, settings: InputSettings) -> RowChunks:
    if not detect_header(read_first_lines(path), settings):
        return read_headerless(path, settings, TIME_ID_X_Y)
    settings = replace(settings, columns=("label=Description", *settings.columns))
    return read_table(path, settings.apply_default_unit("mm"))
