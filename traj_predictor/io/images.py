"""Reading and writing site images: maps, label images and overhead photographs."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError

from traj_predictor.core.arrays import Array
from traj_predictor.core.errors import InputError
from traj_predictor.core.files import atomic_write
from traj_predictor.core.grid import check_grid_size
from traj_predictor.core.limits import MAX_GRID_CELLS

_COLOUR_FLAG = 1 << 24


def read_image(path: Path, max_cells: int = MAX_GRID_CELLS) -> Image.Image:
    """Decode an image. Its size is checked against `max_cells` before decoding."""
    try:
        with warnings.catch_warnings(), path.open("rb") as file:
            # `max_cells` is below the limit at which Pillow raises, and is checked below.
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            image = Image.open(file)
            check_grid_size(image.height, image.width, max_cells=max_cells)
            image.load()
    except Image.DecompressionBombError:
        raise InputError(f"{path} exceeds the limit of {max_cells:,} cells") from None
    except UnidentifiedImageError:
        raise InputError(f"{path} is not an image in a supported format") from None
    except (OSError, SyntaxError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read the image {path}: {cause}") from error
    return image


def read_rgba(path: Path) -> Array:
    """Read an image as (rows, columns, 4) uint8 RGBA, top row first."""
    return convert_to_rgba(read_image(path))


def convert_to_rgba(image: Image.Image) -> Array:
    if image.mode.startswith("I"):
        # Pillow would clip 16-bit grey at 255 instead of scaling it.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return np.asarray(image.convert("RGBA"))


def read_labels(path: Path) -> Array:
    """Read (rows, columns) class ids, top row first: a grey level, or 0x1RRGGBB for a colour."""
    image = read_image(path)
    if image.format == "JPEG":
        raise InputError(
            f"{path} is a JPEG, whose lossy compression corrupts labels; save it as PNG"
        )
    if image.mode == "L" or image.mode.startswith("I"):
        return np.asarray(image, np.int32)
    red, green, blue = np.asarray(image.convert("RGB"), np.int32).transpose(2, 0, 1)
    colours = _COLOUR_FLAG | red << 16 | green << 8 | blue
    labels: Array = np.where((red == green) & (green == blue), red, colours)
    return labels


def write_labels(labels: Array, path: Path) -> None:
    """Write a PNG in the encoding of `read_labels`."""
    if labels.max() >= _COLOUR_FLAG:
        channels = labels[..., None] >> np.array([16, 8, 0])
        pixels = np.where(labels[..., None] >= _COLOUR_FLAG, channels, labels[..., None]).astype(
            np.uint8
        )
    else:
        pixels = labels.astype(np.uint8 if labels.max() < 256 else np.uint16)
    with atomic_write(path) as temporary:
        Image.fromarray(pixels).save(temporary, "PNG")
