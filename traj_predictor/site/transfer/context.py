"""Semantic context descriptors for the patches of a labelled scene."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from traj_predictor.core.arrays import Floats, Ints
from traj_predictor.core.grid import Grid, check_grid_size
from traj_predictor.core.planar import Points, to_complex, to_xy
from traj_predictor.core.settings import Settings, setting
from traj_predictor.site.maps.particles import TWO_PI

_SECTORS = 8
_RINGS = (1, 2)
_CELLS_PER_PATCH = 2
# About a hundredth of what a straight edge through the patch gives.
_EDGE_STRENGTH_OFFSET = 0.01


@dataclass(frozen=True)
class ContextSettings(Settings):
    global_weight: float = setting(
        0.5, "Weight of the class distances relative to local context.", minimum=0, maximum=1
    )
    ring_spacing: float = setting(
        2.0, "Metres between the three levels of local context.", minimum=0.1, maximum=100
    )
    sight: float = setting(
        10.0, "Distance in metres at which class distances saturate.", minimum=0.1, maximum=1e4
    )
    oriented: bool = setting(
        True, "Align descriptors with nearby edges, which makes them rotation-invariant."
    )


class Context(NamedTuple):
    """Context descriptors of the P patches of a scene."""

    centres: Floats
    descriptors: Floats
    """(P, D)."""
    axes: Floats
    """(P,) direction of each descriptor's first sector, in the map frame."""
    axis_confidence: Floats
    """(P,) from 1 beside an edge to 0 in open space, where the axis is undefined."""
    half_turn_order: Ints
    """(D,) column permutation that rotates a descriptor by 180 degrees."""


def describe_patches(scene: Grid, classes: Ints, cell: float, settings: ContextSettings) -> Context:
    """Describe each patch by its distances to `classes` and their fractions in ring sectors."""
    centres = _compute_patch_centres(scene, cell)
    fractions, size = _compute_class_fractions(scene, classes, cell / _CELLS_PER_PATCH)
    grid_points = to_complex(scene.origin.invert().apply(centres)) / size - (0.5 + 0.5j)
    spacing = settings.ring_spacing / size

    def sample_images(images: Floats, points: Points) -> Floats:
        coordinates = [points.imag, points.real]
        values = [ndimage.map_coordinates(i, coordinates, order=1, mode="nearest") for i in images]
        return np.stack(values, axis=-1).reshape(len(points), -1)

    axes, axis_confidence = np.full(len(centres), -scene.origin.yaw), np.ones(len(centres))
    if settings.oriented:
        edges = (
            to_complex(sample_images(_compute_edge_tensor(fractions, spacing), grid_points))
            * spacing**2
        )
        axes, axis_confidence = (
            np.angle(edges) / 2,
            np.abs(edges) / (np.abs(edges) + _EDGE_STRENGTH_OFFSET),
        )
    sectors = np.exp(1j * (axes[:, None] + np.arange(_SECTORS) * TWO_PI / _SECTORS))
    levels = [sample_images(_blur(fractions, _CELLS_PER_PATCH / 4), grid_points)]
    for ring in _RINGS:
        sector_points = grid_points[:, None] + ring * spacing * sectors
        levels.append(
            sample_images(_blur(fractions, ring * spacing / 3), sector_points) / np.sqrt(_SECTORS)
        )
    local = np.concatenate(levels, axis=1) / np.sqrt(len(levels))
    distances = sample_images(
        _compute_class_distances(fractions, settings.sight / size), grid_points
    )

    weight = settings.global_weight
    descriptors = np.concatenate([weight * distances, (1 - weight) * local], axis=1)
    columns = np.arange(descriptors.shape[1]).reshape(-1, len(classes))
    rings = np.roll(columns[2:].reshape(len(_RINGS), _SECTORS, -1), _SECTORS // 2, axis=1)
    half_turn_order = np.append(columns[:2], rings)
    return Context(
        centres,
        descriptors.astype(np.float32),
        axes + scene.origin.yaw,
        axis_confidence,
        half_turn_order,
    )


def _compute_patch_centres(scene: Grid, cell: float) -> Floats:
    """Return the centres of the navigation map patches that lie inside `scene`."""
    height, width = np.array(scene.values.shape) * scene.cell
    corners = scene.origin.apply(np.array([[0, 0], [width, 0], [0, height], [width, height]]))
    low, high = np.floor(corners.min(axis=0) / cell), np.ceil(corners.max(axis=0) / cell)
    check_grid_size(int(high[1] - low[1]), int(high[0] - low[0]))
    lattice = np.arange(low[0], high[0])[:, None] + 1j * np.arange(low[1], high[1])
    centres = (to_xy(lattice.ravel()) + 0.5) * cell
    return centres[scene.locate_cells(centres)[2]]


def _compute_class_fractions(
    scene: Grid, classes: Ints, target_cell: float
) -> tuple[Floats, float]:
    """Return (C, rows, columns) class fractions and their cell size, close to `target_cell`."""
    block = max(round(target_cell / scene.cell), 1)
    padding = [(0, -length % block) for length in scene.values.shape]
    padded = np.pad(scene.values, padding, "edge")
    blocks = padded.reshape(len(padded) // block, block, -1, block)
    fractions = [(blocks == label).sum(axis=1, dtype=np.float32).sum(axis=2) for label in classes]
    return np.stack(fractions) / block**2, block * scene.cell


def _compute_class_distances(fractions: Floats, max_distance: float) -> Floats:
    """Return the distance to each class, divided by `max_distance` cells and capped at 1."""
    distances = np.ones_like(fractions)
    for image, fraction in zip(distances, fractions, strict=True):
        if fraction.any():
            image[:] = np.minimum(ndimage.distance_transform_edt(fraction == 0) / max_distance, 1)
    return distances


def _compute_edge_tensor(fractions: Floats, spacing: float) -> Floats:
    """Return the cosine and sine of twice the normal direction of nearby class boundaries."""
    gradients = [
        ndimage.gaussian_filter(fractions, (0, spacing / 4, spacing / 4), order, mode="nearest")
        for order in ((0, 0, 1), (0, 1, 0))
    ]
    doubled = ((gradients[0] + 1j * gradients[1]) ** 2).sum(axis=0)
    return _blur(np.stack([doubled.real, doubled.imag]), spacing)


def _blur(images: Floats, sigma: float) -> Floats:
    blurred: Floats = ndimage.gaussian_filter(images, (0, sigma, sigma), mode="nearest")
    return blurred
