"""JRDB-Traj's CSV files: `frame, id, x, y` followed by bounding boxes."""

from pathlib import Path

from traj_predictor.io.datasets.eth_ucy import FRAME_ID_X_Y
from traj_predictor.io.settings import InputSettings
from traj_predictor.io.tables.table import RowChunks, read_headerless

_FRAME_RATE = 15.0


def read(path: Path, settings: InputSettings) -> RowChunks:
    return read_headerless(path, settings, FRAME_ID_X_Y, _FRAME_RATE)
