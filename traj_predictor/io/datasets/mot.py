"""MOTChallenge: `frame, id, left, top, width, height, confidence, x, y, z`."""

import configparser
from pathlib import Path

from traj_predictor.core.errors import InputError
from traj_predictor.io.settings import InputSettings
from traj_predictor.io.tables.table import RowChunks, read_headerless
from traj_predictor.io.tables.text import find_numeric_row, read_first_lines

_BOX_COLUMNS = {"frame": 0, "id": 1, "left": 2, "top": 3, "width": 4, "height": 5, "score": 6}
_WORLD_COLUMNS = {"frame": 0, "id": 1, "score": 6, "x": 7, "y": 8}
_WORLD_COLUMN_COUNT = 10
_MISSING = -1


def read(path: Path, settings: InputSettings) -> RowChunks:
    """Read world coordinates or, with `metres_per_pixel`, the bottom centre of each box."""
    frame_rate, scale = settings.frame_rate or _read_frame_rate(path), settings.metres_per_pixel
    layout = find_numeric_row(read_first_lines(path))
    has_position = False
    if scale or not layout or len(layout.cells) >= _WORLD_COLUMN_COUNT:
        columns = _BOX_COLUMNS if scale else _WORLD_COLUMNS
        for chunk in read_headerless(path, settings, columns, frame_rate, missing=_MISSING):
            if (chunk["id"] == str(_MISSING)).any():
                raise InputError(f"{path} has detections with id -1; expected tracks, as in gt.txt")
            rows = chunk[chunk["score"] != 0]  # Ground truth marks ignored entries with 0.
            if scale:
                x, y = rows["left"] + rows["width"] / 2, rows["top"] + rows["height"]
                rows = rows.assign(x=x * scale, y=y * scale)
            has_position = has_position or bool(rows["x"].notna().any())
            yield rows[["time", "id", "x", "y"]].dropna()
    if not has_position:
        raise InputError(
            f"{path} has no world coordinates in columns 8 to 10; "
            "for an overhead camera, set --metres-per-pixel"
        )


def _read_frame_rate(path: Path) -> float:
    """Read the rate of `SEQUENCE/gt/gt.txt` from `SEQUENCE/seqinfo.ini`."""
    sequence = configparser.ConfigParser()
    try:
        sequence.read(path.resolve().parent.parent / "seqinfo.ini", encoding="utf-8-sig")
        frame_rate = sequence.getfloat("Sequence", "frameRate")
    except (configparser.Error, ValueError):
        frame_rate = 0.0
    if not frame_rate > 0:
        raise InputError(f"{path} has no ../seqinfo.ini with a frameRate; set --frame-rate")
    return frame_rate
