"""Synthetic overhead scenes: paved strips on grass, and a roof with the colour of the paving."""

import numpy as np

from traj_predictor.core.grid import Grid
from traj_predictor.site.maps.navigation import NavigationMap, PatchSettings

GRASS, PAVING, ROOF = 1, 2, 3
RESOLUTION = 0.25
SIDE = 40.0


def make_strip_scene(angle):
    """Return a label grid with a 4 m wide strip through the centre, at `angle` radians."""
    x, y = np.meshgrid(*[np.arange(0, SIDE, RESOLUTION) + (RESOLUTION - SIDE) / 2] * 2)
    lateral_offset = y * np.cos(angle) - x * np.sin(angle)
    return Grid(np.where(np.abs(lateral_offset) < 2, PAVING, GRASS).astype(np.uint8), RESOLUTION)


def make_strip_map(speed=1.25, layer=0):
    """Return a navigation map of right-hand traffic along the strip at angle 0."""
    navigation = NavigationMap(PatchSettings(cell=1), 0.4)
    x_positions = np.arange(0, SIDE, 0.4 * speed)
    for lateral_offset in (-1.5, -0.5, 0.5, 1.5):
        points = np.stack(
            [x_positions, np.full_like(x_positions, SIDE / 2 + lateral_offset)], axis=1
        )
        points = points if lateral_offset < 0 else points[::-1]
        strides = np.stack([points[:-2], points[1:-1], points[2:]], axis=1)
        navigation.add(strides, np.full(len(strides), layer))
    return navigation


def make_photograph(angle, seed):
    """Return an RGB image and its labels. Roof and paving differ only in texture."""
    rng = np.random.default_rng(seed)
    labels = make_strip_scene(angle).values.copy()
    top, left = rng.integers(0, 20, 2)
    labels[top : top + 45, left + 90 : left + 135] = ROOF
    ridges = np.broadcast_to(np.arange(labels.shape[1]) // 3 % 2, labels.shape)
    brightness = np.where(labels == ROOF, ridges, rng.integers(0, 2, labels.shape))
    image = np.where(labels[..., None] == GRASS, (60, 130, 50), 120 + 40 * brightness[..., None])
    return (image + rng.normal(0, 6, image.shape)).clip(0, 255).astype(np.uint8), labels
