"""Nearest-neighbour search among the visible tracks of a scene."""

import numpy as np

from traj_predictor.core.arrays import Ints, Mask
from traj_predictor.core.planar import Points, to_complex
from traj_predictor.core.windows import Windows

# Up to this size, all pairwise distances are cheaper than a k-d tree.
_MAX_BRUTE_FORCE_SIZE = 100


def find_nearest_neighbours(windows: Windows, count: int) -> Ints:
    """Return the (N, count) row indices of neighbours, nearest first, padded with -1."""
    points = to_complex(windows.positions)
    if not len(windows) or windows.scenes[0] == windows.scenes[-1]:
        return _find_nearest_in_scene(points, windows.visible, count)
    nearest = np.full((len(windows), count), -1)
    for scene in get_scene_slices(windows):
        if scene.stop - scene.start > 1:
            indices = _find_nearest_in_scene(points[scene], windows.visible[scene], count)
            nearest[scene] = np.where(indices < 0, -1, indices + scene.start)
    return nearest


def get_scene_slices(windows: Windows) -> list[slice]:
    """Return the row slice of each scene."""
    starts = np.flatnonzero(np.diff(windows.scenes, prepend=-1)).tolist()
    return list(map(slice, starts, [*starts[1:], len(windows)]))


def _find_nearest_in_scene(points: Points, visible: Mask, count: int) -> Ints:
    person_count = len(points)
    if person_count > _MAX_BRUTE_FORCE_SIZE:
        return _query_kd_tree(points, visible, count)
    distances = np.full((person_count, max(person_count, count)), np.inf)
    np.abs(points[:, None] - points, out=distances[:, :person_count], where=visible)
    np.fill_diagonal(distances, np.inf)
    nearest: Ints = distances.argsort(axis=1)[:, :count]
    nearest[np.arange(count) >= (np.count_nonzero(visible) - visible)[:, None]] = -1
    return nearest


def _query_kd_tree(points: Points, visible: Mask, count: int) -> Ints:
    from scipy.spatial import cKDTree  # Lazy: slow to import, and only large crowds need it.

    xy = np.column_stack([points.real, points.imag])
    rows = np.append(np.flatnonzero(visible), -1)
    indices = rows[cKDTree(xy[visible]).query(xy, count + 1)[1]]
    self_last_order = np.argsort(indices == np.arange(len(points))[:, None], axis=1, kind="stable")
    nearest: Ints = np.take_along_axis(indices, self_last_order[:, :count], axis=1)
    return nearest
