"""Stanford Drone Dataset: the annotation files with their classes, and the benchmark splits."""

from dataclasses import replace
from pathlib import Path

from traj_predictor.core.errors import InputError
from traj_predictor.io.datasets.eth_ucy import FRAME_ID_X_Y
from traj_predictor.io.settings import InputSettings
from traj_predictor.io.tables.table import RowChunks, detect_header, read_headerless, read_table
from traj_predictor.io.tables.text import find_numeric_row, read_first_lines
from traj_predictor.io.yaml_file import read_yaml

_FRAME_RATE = 30.0
_SCALES_FILE_NAME = "estimated_scales.yaml"
_ANNOTATION_COLUMNS = {
    "id": 0,
    "left": 1,
    "top": 2,
    "right": 3,
    "bottom": 4,
    "frame": 5,
    "lost": 6,
    "label": 9,
}


def read(path: Path, settings: InputSettings) -> RowChunks:
    head = read_first_lines(path)
    if detect_header(head, settings):
        return read_table(path, replace(settings, frame_rate=settings.frame_rate or _FRAME_RATE))
    layout = find_numeric_row(head)
    if layout and len(layout.cells) > len(FRAME_ID_X_Y):
        return _read_annotations(path, settings)
    return read_headerless(path, settings, FRAME_ID_X_Y, _FRAME_RATE)


def read_scale(annotations: Path) -> float:
    """Read the metres per pixel of `SCENE/videoN/annotations.txt` from a parent directory."""
    video = annotations.resolve().parent
    for scales_path in (directory / _SCALES_FILE_NAME for directory in video.parents):
        if scales_path.is_file():
            scales_by_scene = read_yaml(scales_path)
            try:
                return float(scales_by_scene[video.parent.name][video.name]["scale"])
            except (KeyError, TypeError, ValueError):
                break
    raise InputError(
        f"{annotations} is in pixels, and no {_SCALES_FILE_NAME} in a parent directory has "
        f"{video.parent.name}/{video.name}; set --metres-per-pixel"
    )


def _read_annotations(path: Path, settings: InputSettings) -> RowChunks:
    scale = settings.metres_per_pixel or read_scale(path)
    for boxes in read_headerless(path, settings, _ANNOTATION_COLUMNS, _FRAME_RATE):
        yield boxes[["time", "id", "label"]].assign(
            x=(boxes["left"] + boxes["right"]) * (scale / 2),
            y=(boxes["top"] + boxes["bottom"]) * (scale / 2),
        )[boxes["lost"] == 0]
