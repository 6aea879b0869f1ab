"""Reading a ROS map (YAML file and image) with the semantics of Nav2's map server."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from traj_predictor.core.arrays import Array
from traj_predictor.core.errors import InputError
from traj_predictor.core.grid import Grid, crop_large_map
from traj_predictor.core.limits import MAX_COORDINATE, MAX_MAP_CELLS
from traj_predictor.core.pose import Pose
from traj_predictor.core.settings import Settings, SettingSpec, setting
from traj_predictor.io.yaml_file import read_yaml

_REQUIRED_KEYS = ("image", "resolution", "origin", "occupied_thresh", "free_thresh")
_IMAGE_SUFFIXES = (".pgm", ".png", ".bmp", ".jpg", ".jpeg")
_STRIP_CELLS = 2**20
_UNKNOWN = -1
_ORIGIN = SettingSpec("origin", 0.0, "x, y and yaw.", -MAX_COORDINATE, MAX_COORDINATE)


@dataclass(frozen=True)
class _MapMetadata(Settings):
    image: str = setting("", "The image path, absolute or relative to the YAML file.")
    resolution: float = setting(0.05, "Metres per pixel.", minimum=1e-4, maximum=1e3)
    occupied_thresh: float = setting(0.65, "Occupied threshold.", minimum=0, maximum=1)
    free_thresh: float = setting(0.25, "Free threshold.", minimum=0, maximum=1)
    negate: int = setting(0, "1 if white is occupied.")
    mode: str = setting("trinary", "How pixels are converted.", choices=("trinary", "scale", "raw"))


def read_ros_map(path: Path | str) -> Grid:
    """Read the occupancy grid that the map server would publish for a map YAML file.

    Returns:
        A grid of int8 values, bottom row first: 0 is free, 100 occupied and -1 unknown.
        A map above `MAX_GRID_CELLS` is cropped to its known cells.

    Raises:
        InputError: The YAML file or its image is missing, invalid or too large.
    """
    from traj_predictor.io.images import convert_to_rgba, read_image  # Only this needs Pillow.

    path = Path(path).expanduser()
    if path.suffix.lower() in _IMAGE_SUFFIXES:
        raise InputError(f"{path} is an image, not YAML; expected the map's YAML file")
    fields = read_yaml(path)
    try:
        metadata, origin = _parse_metadata(fields)
    except InputError as error:
        raise InputError(f"{path} is not a valid ROS map file: {error}") from error
    image = read_image(path.parent / metadata.image, MAX_MAP_CELLS)
    table, strips = _build_occupancy_table(metadata), []
    # Strips bound the memory of the RGBA copy.
    strip_height = max(_STRIP_CELLS // image.width, 1)
    for top in range(0, image.height, strip_height):
        box = (0, top, image.width, min(top + strip_height, image.height))
        red, green, blue, alpha = convert_to_rgba(image.crop(box)).transpose(2, 0, 1)
        strips.append(table[red.astype(np.uint16) + green + blue])
        if metadata.mode != "raw":
            strips[-1][alpha < 255] = _UNKNOWN
    values = np.concatenate([strip[::-1] for strip in reversed(strips)])
    return crop_large_map(Grid(values, metadata.resolution, origin))


def parse_origin(values: object) -> Pose:
    if not isinstance(values, list) or len(values) != len(Pose._fields):
        raise InputError("origin must be three numbers: [x, y, yaw]")
    return Pose(*map(_ORIGIN.validate_value, values))


def _parse_metadata(fields: Any) -> tuple[_MapMetadata, Pose]:
    missing = [
        name for name in _REQUIRED_KEYS if not isinstance(fields, dict) or fields.get(name) is None
    ]
    if missing:
        raise InputError(f"it lacks {', '.join(missing)}")
    if isinstance(fields.get("negate"), bool):
        fields["negate"] = int(fields["negate"])
    if "mode" in fields:
        fields["mode"] = str(fields["mode"]).lower()
    metadata = _MapMetadata.from_known_keys(fields)
    if metadata.free_thresh > metadata.occupied_thresh:
        raise InputError(
            f"free_thresh ({metadata.free_thresh:g}) is above "
            f"occupied_thresh ({metadata.occupied_thresh:g})"
        )
    return metadata, parse_origin(fields["origin"])


def _build_occupancy_table(metadata: _MapMetadata) -> Array:
    """Build a lookup table from red + green + blue to occupancy."""
    greys = np.arange(3 * 255 + 1) / 3
    if metadata.mode == "raw":
        return np.where(np.rint(greys) <= 100, np.rint(greys), _UNKNOWN).astype(np.int8)
    darkness = greys / 255 if metadata.negate else 1 - greys / 255
    free, occupied = metadata.free_thresh, metadata.occupied_thresh
    scaled = np.rint(np.interp(darkness, [free, occupied], [0, 100]))
    values = np.select(
        [darkness <= free, darkness >= occupied],
        [0, 100],
        scaled if metadata.mode == "scale" else _UNKNOWN,
    )
    return values.astype(np.int8)
