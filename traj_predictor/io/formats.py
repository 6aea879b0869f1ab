"""Format detection for text recordings, and the reader of each format."""

import re
from collections.abc import Callable
from pathlib import Path

from traj_predictor.core.errors import InputError
from traj_predictor.io.datasets import (
    atc,
    eth_ucy,
    jrdb,
    mot,
    motive,
    navwareset,
    sdd,
    thor,
    thor_magni,
    trajnet,
)
from traj_predictor.io.file_types import check_not_binary
from traj_predictor.io.settings import InputSettings
from traj_predictor.io.tables.columns import normalize_column_name
from traj_predictor.io.tables.table import RowChunks, detect_header, has_column_numbers, read_table
from traj_predictor.io.tables.text import find_numeric_row, read_first_lines

READERS: dict[str, Callable[[Path, InputSettings], RowChunks]] = {
    "table": read_table,
    "ethucy": eth_ucy.read,
    "sdd": sdd.read,
    "atc": atc.read,
    "jrdb": jrdb.read,
    "navwareset": navwareset.read,
    "thor": thor.read,
    "thor-magni": thor_magni.read,
    "trajnet": trajnet.read,
    "mot": mot.read,
    "motive": motive.read,
}

_FORMATS_BY_HEADER = [
    ({"ag_id"}, "thor-magni"),
    ({"source_tracklet"}, "thor-magni"),
    ({"person_id", "description", "tracklet_id"}, "thor"),
    ({"scene", "frame", "track_id", "metres_per_pixel"}, "sdd"),
    ({"angle_of_motion", "facing_angle"}, "atc"),
    ({"timestamp", "robot_yaw_rad", "x1"}, "navwareset"),
    ({"timestamp", "robot_yaw_rad", "column"}, "navwareset"),
]
# A headerless file states no frame rate or unit, so only a data set's original file names match.
_FILE_NAME_PATTERNS = {
    "ethucy": r"biwi_|crowds_zara|students\d|uni_examples|obsmat",
    "sdd": r"annotations\.|(bookstore|coupa|deathCircle|gates|hyang|little|nexus|quad)_\d",
    "atc": r"atc-\d",
    "thor": r"exp-\d+-run-\d",
    "jrdb": r"[\w-]+-20\d\d-\d\d-\d\d_\d\.csv",
    "mot": r"(gt|det)\.txt|MOT\d\d-",
}


def detect_format(path: Path, settings: InputSettings) -> str:
    if settings.format != "auto":
        return settings.format
    head = read_first_lines(path)
    if ".ndjson" in path.suffixes or "".join(head).lstrip().startswith("{"):
        return "trajnet"
    if any("BODY_NAMES" in line for line in head):
        return "thor-magni"
    if head[0].lstrip('"').startswith("Format Version"):
        return "motive"
    if has_column_numbers(settings):
        return "table"
    if header := detect_header(head, settings):
        names = set(map(normalize_column_name, header.cells))
        return next(
            (format_name for signature, format_name in _FORMATS_BY_HEADER if signature <= names),
            "table",
        )
    for format_name, pattern in _FILE_NAME_PATTERNS.items():
        if re.match(pattern, path.name, re.IGNORECASE):
            return format_name
    layout = find_numeric_row(head)
    if layout is None or "".join(head[: layout.skipped_lines]).strip():
        return "table"
    raise InputError(
        f"{path} has {len(layout.cells)} columns and no header; number them, as in "
        "--columns time=1,id=2,x=3,y=4, or set --format to ethucy, sdd, atc, jrdb, thor or mot"
    )


def iter_row_chunks(path: Path, settings: InputSettings) -> RowChunks:
    """Read the file in chunks, applying the `scene` and `ignored_ids` settings."""
    check_not_binary(path)
    chunks = READERS[detect_format(path, settings)](path, settings)
    for rows in _filter_scene(chunks, path, settings.scene) if settings.scene else chunks:
        yield rows[~rows["id"].isin(settings.ignored_id_set)] if settings.ignored_id_set else rows


def _filter_scene(chunks: RowChunks, path: Path, scene: str) -> RowChunks:
    found = False
    for rows in chunks:
        if "scene" in rows and (selected := rows["scene"] == scene).any():
            found = True
            yield rows[selected].drop(columns="scene")
    if not found:
        raise InputError(f"{path} has no scene {scene!r}")
