from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from PIL import Image

from traj_predictor.core.errors import InputError
from traj_predictor.io.images import read_labels, write_labels
from traj_predictor.io.messages.occupancy import parse_occupancy_grid
from traj_predictor.io.ros_map import read_ros_map

GREYS = np.array([[0, 205, 254], [100, 140, 255]], np.uint8)
FIELDS = {
    "resolution": 0.5,
    "origin": [1, 2, 0],
    "negate": 0,
    "occupied_thresh": 0.65,
    "free_thresh": 0.196,
}


def write_map(directory, pixels=GREYS, name="map.pgm", **overrides):
    Image.fromarray(pixels).save(directory / name)
    (directory / "map.yaml").write_text(yaml.safe_dump({"image": name, **FIELDS, **overrides}))
    return directory / "map.yaml"


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, [[-1, -1, 0], [100, -1, 0]]),
        ({"free_thresh": 0.25}, [[-1, -1, 0], [100, 0, 0]]),
        ({"negate": True}, [[-1, -1, 100], [0, 100, 100]]),
        ({"mode": "Scale"}, [[91, 56, 0], [100, 0, 0]]),
        ({"mode": "raw"}, [[100, -1, -1], [0, -1, -1]]),
    ],
)
def test_pixels_become_occupancy_bottom_row_first(tmp_path, overrides, expected):
    assert read_ros_map(write_map(tmp_path, **overrides)).values.tolist() == expected


def test_origin_translates_and_rotates_map(tmp_path):
    grid = read_ros_map(write_map(tmp_path, origin=[1, 2, np.pi / 2]))
    assert grid.get_values(np.array([[0.25, 2.25], [0.75, 3.25], [1.25, 2.25]]), 7).tolist() == [
        100,
        0,
        7,
    ]


@pytest.mark.parametrize(
    ("pixels", "name"),
    [(GREYS.astype(np.uint16) * 257, "deep.png"), (np.dstack([GREYS] * 3), "colour.bmp")],
)
def test_other_pixel_formats_give_same_grid(tmp_path, pixels, name):
    assert read_ros_map(write_map(tmp_path, pixels, name)).values.tolist() == [
        [-1, -1, 0],
        [100, -1, 0],
    ]


def test_transparent_pixels_are_unknown(tmp_path):
    pixels = np.dstack([GREYS, np.full_like(GREYS, 254)])
    assert (read_ros_map(write_map(tmp_path, pixels, "map.png")).values == -1).all()


@pytest.mark.parametrize("side", [10_001, 100_000])
def test_oversized_map_is_rejected_from_header(tmp_path, side):
    path = write_map(tmp_path)
    (tmp_path / "map.pgm").write_bytes(f"P5\n{side} {side}\n255\n".encode())
    with pytest.raises(InputError, match="limit of 100,000,000 cells"):
        read_ros_map(path)


@pytest.mark.parametrize(
    ("overrides", "expected_error"),
    [
        ({"resolution": None}, "lacks resolution"),
        ({"resolution": "0,05"}, "resolution must be a number"),
        ({"resolution": 0}, "resolution must be between"),
        ({"origin": [0, 0]}, "origin must be three numbers"),
        ({"origin": [0, float("nan"), 0]}, "origin must be between"),
        ({"free_thresh": 0.9}, "above occupied_thresh"),
        ({"mode": "binary"}, "trinary, scale, raw"),
        ({"image": "gone.pgm"}, "gone.pgm: No such file"),
        ({"image": "map.yaml"}, "not an image"),
    ],
)
def test_invalid_field_is_reported(tmp_path, overrides, expected_error):
    with pytest.raises(InputError, match=expected_error):
        read_ros_map(write_map(tmp_path, **overrides))


def test_truncated_image_and_image_passed_as_yaml_are_rejected(tmp_path):
    path, image = write_map(tmp_path), tmp_path / "map.pgm"
    image.write_bytes(image.read_bytes()[:-2])
    with pytest.raises(InputError, match="cannot read the image"):
        read_ros_map(path)
    with pytest.raises(InputError, match="not YAML"):
        read_ros_map(image)


def test_label_colours_differ_from_greys_and_round_trip(tmp_path):
    pixels = np.array([[[0, 0, 255], [255, 255, 255], [3, 3, 3]]], np.uint8)
    Image.fromarray(pixels).save(tmp_path / "labels.png")
    labels = read_labels(tmp_path / "labels.png")
    assert labels.tolist() == [[0x10000FF, 255, 3]]
    write_labels(labels, tmp_path / "again.png")
    assert (np.asarray(Image.open(tmp_path / "again.png")) == pixels).all()


def test_large_map_is_cropped_to_known_cells_from_file_and_topic(tmp_path, monkeypatch):
    monkeypatch.setattr("traj_predictor.io.ros_map._STRIP_CELLS", 30)
    pixels = np.full((8, 10), 205, np.uint8)
    pixels[2:5, 6:8] = [[0, 254], [254, 254], [254, 254]]
    path = write_map(tmp_path, pixels, origin=[1, 2, np.pi / 2])
    full = read_ros_map(path)
    assert full.values.shape == (8, 10)
    monkeypatch.setattr("traj_predictor.core.grid.MAX_GRID_CELLS", 79)
    origin = SimpleNamespace(
        position=SimpleNamespace(x=1, y=2, z=0),
        orientation=SimpleNamespace(x=0, y=0, z=0.5**0.5, w=0.5**0.5),
    )
    info = SimpleNamespace(width=10, height=8, resolution=0.5, origin=origin)
    message = SimpleNamespace(info=info, data=full.values.ravel())
    for cropped in (read_ros_map(path), parse_occupancy_grid(message)):
        assert cropped.values.tolist() == [[0, 0], [0, 0], [100, 0]]
        assert cropped.origin == pytest.approx((-0.5, 5, np.pi / 2))
