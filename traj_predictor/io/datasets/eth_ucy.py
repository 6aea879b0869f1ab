"""ETH/UCY: the benchmark's `frame id x y` files, and the original `obsmat.txt`."""

from pathlib import Path

from traj_predictor.io.settings import InputSettings
from traj_predictor.io.tables.table import RowChunks, read_headerless

FRAME_ID_X_Y = {"frame": 0, "id": 1, "x": 2, "y": 3}

_FRAME_RATE = 25.0
# The original ETH sequence has 6 frames per 0.4 s step; all other files have 10.
_ORIGINAL_ETH_FRAME_RATE = 15.0


def read(path: Path, settings: InputSettings) -> RowChunks:
    if not path.name.startswith("obsmat"):
        return read_headerless(path, settings, FRAME_ID_X_Y, _FRAME_RATE)
    rate = _ORIGINAL_ETH_FRAME_RATE if path.resolve().parent.name == "seq_eth" else _FRAME_RATE
    return read_headerless(path, settings, {**FRAME_ID_X_Y, "y": 4}, rate)
