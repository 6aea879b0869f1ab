"""Trajectory metrics.

NaN in `truth` marks an unobserved step. `scenes` holds each row's scene index, in ascending order.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from traj_predictor.core.arrays import Array, Floats, Ints, Mask
from traj_predictor.core.mixture import compute_log_densities
from traj_predictor.core.planar import compute_arc_lengths, resample_path, to_complex
from traj_predictor.core.windows import Windows
from traj_predictor.tracks.neighbours import get_scene_slices

COLLISION_DISTANCE = 0.2
_DECIMALS = 3


def compute_displacement_errors(paths: Floats, truth: Floats) -> Floats:
    """Return (N, K, T) distances in metres between (N, K, T, 2) paths and (N, T, 2) truth."""
    residuals = paths - truth[:, None]
    return np.hypot(residuals[..., 0], residuals[..., 1])


def compute_min_ade_fde(paths: Floats, truth: Floats) -> tuple[Floats, Floats]:
    """Return each row's minimum ADE and, independently, minimum FDE over its observed steps.

    Every row must have at least one observed step.
    """
    errors = compute_displacement_errors(paths, truth)
    last = np.count_nonzero(~np.isnan(truth[..., 0]), axis=1) - 1
    return np.nanmean(errors, axis=2).min(axis=1), errors[np.arange(len(last)), :, last].min(axis=1)


def compute_nll(paths: Floats, probabilities: Floats, covariances: Floats, truth: Floats) -> Floats:
    """Return the (N, T) negative log-likelihood of `truth` under each step's mixture, in nats."""
    with np.errstate(divide="ignore", invalid="ignore"):
        terms = compute_log_densities(paths, covariances, truth) + np.log(probabilities)[..., None]
        likelihoods: Floats = np.asarray(np.logaddexp.reduce(terms, axis=1))
    return -likelihoods


def select_best_joint_mode(errors: Floats, scenes: Ints) -> Floats:
    """Return (N, ...) from (N, K, ...) `errors`, at the mode with the lowest scene total."""
    _, starts, scene = np.unique(scenes, return_index=True, return_inverse=True)
    best = np.add.reduceat(errors, starts).argmin(axis=1)
    selected: Floats = np.take_along_axis(errors, best[scene, None], axis=1)[:, 0]
    return selected


def detect_collisions(paths: Floats, observed: Mask, scenes: Ints) -> Mask:
    """Return (N,) whether a (N, T, 2) path is within `COLLISION_DISTANCE` of another in its scene.

    Only `observed` steps count. Motion is linear between steps, so crossings are detected too.
    """
    points = to_complex(paths)
    rows, steps = np.nonzero(observed)
    starts, ends = points[rows, np.maximum(steps - 1, 0)], points[rows, steps]
    search_radius = np.abs(ends - starts).max(initial=0) + COLLISION_DISTANCE
    time_coordinates = (scenes[rows] * observed.shape[1] + steps) * 2 * search_radius
    midpoints = (starts + ends) / 2
    tree = KDTree(
        np.column_stack([midpoints.real, midpoints.imag, time_coordinates]), balanced_tree=False
    )
    one, other = tree.query_pairs(search_radius, output_type="ndarray").T

    offsets = starts[one] - starts[other]
    relative_motion = ends[one] - ends[other] - offsets
    fraction = np.clip(
        -(offsets * relative_motion.conj()).real / (np.abs(relative_motion) ** 2 + 1e-12), 0, 1
    )
    is_collision = np.abs(offsets + fraction * relative_motion) < COLLISION_DISTANCE
    return np.isin(np.arange(len(paths)), rows[np.append(one[is_collision], other[is_collision])])


def compute_crossing_times(history: Floats, future: Floats) -> Floats:
    """Return (N,) steps until the origin is crossed. Uncrossed rows sort last, by distance."""
    start = history[:, 0]
    path = np.concatenate([history[:, -1:], future], axis=1)
    projections = np.einsum("ntd,nd->nt", path, start)
    crossed = projections <= 0
    rows, after = np.arange(len(path)), np.maximum(crossed.argmax(axis=1), 1)
    before, beyond = projections[rows, after - 1], projections[rows, after]
    times = after - 1 + before / np.maximum(before - beyond, 1e-12)
    uncrossed_times = path.shape[1] + np.linalg.norm(path[:, -1], axis=1)
    ordering: Floats = np.where(crossed.any(axis=1), times, uncrossed_times)
    return ordering


def compute_kendall_tau(first: Array, second: Array) -> float:
    """Return (concordant pairs - discordant pairs) / all pairs."""
    agreement = np.sign(first[:, None] - first) * np.sign(second[:, None] - second)
    return float(agreement.sum() / (len(first) * (len(first) - 1)))


def compute_crossing_agreement(windows: Windows, paths: Floats) -> tuple[float, float]:
    """Return two forms of Kendall's tau of the crossing order, averaged over multi-agent scenes.

    `paths` is (N, T, 2). The first form compares each agent's rank. The second, which SMEMO's
    authors use, compares the two sorting permutations, so it depends on the agent numbering.
    """
    true, predicted = (
        compute_crossing_times(windows.history, future) for future in (windows.truth, paths)
    )
    scenes = [scene for scene in get_scene_slices(windows) if scene.stop - scene.start > 1]
    rank_taus = [compute_kendall_tau(true[scene], predicted[scene]) for scene in scenes]
    permutation_taus = [
        compute_kendall_tau(true[scene].argsort(), predicted[scene].argsort()) for scene in scenes
    ]
    return float(np.mean(rank_taus)), float(np.mean(permutation_taus))


def compute_modified_hausdorff(first: Floats, second: Floats, spacing: float | None = 0.1) -> float:
    """Return the modified Hausdorff distance between two (P, 2) paths.

    Both are resampled at `spacing` metres, so that stationary points have no extra weight.
    With None, they are compared as point sets.
    """
    if spacing is not None:
        first, second = (
            resample_path(path, math.ceil(compute_arc_lengths(path)[-1] / spacing) + 1)
            for path in (first, second)
        )
    pairs = (first, second), (second, first)
    return max(float(np.mean(KDTree(other).query(points)[0])) for points, other in pairs)


def group_by_history(history: Floats, futures: Floats) -> list[Ints]:
    """Return the row indices of each history that has several distinct futures, to 1 mm."""
    history_indices, future_indices = (_index_unique_paths(paths) for paths in (history, futures))
    order = np.argsort(history_indices, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(history_indices[order])) + 1)
    return [rows for rows in groups if len(set(future_indices[rows])) > 1]


def compute_coverage_mask(paths: Floats, others: Floats, radius: float) -> Mask:
    """Return which (K, T, 2) paths are within a threshold of any of `others` at every step.

    The threshold grows linearly with time, to `radius` at the last step.
    """
    steps = paths.shape[1]
    nearest = np.linalg.norm(paths[:, None] - others, axis=3).min(axis=1)
    inside: Mask = np.all(nearest <= radius * np.arange(1, steps + 1) / steps, axis=1)
    return inside


def compute_precision_recall(
    forecasts: Sequence[Floats], futures: Sequence[Floats], radius: float
) -> tuple[float, float, float]:
    """Return precision and recall averaged over histories, and their F1 score."""
    pairs = list(zip(forecasts, futures, strict=True))
    precision = float(
        np.mean(
            [compute_coverage_mask(predicted, true, radius).mean() for predicted, true in pairs]
        )
    )
    recall = float(
        np.mean(
            [compute_coverage_mask(true, predicted, radius).mean() for predicted, true in pairs]
        )
    )
    return precision, recall, 2 * precision * recall / (precision + recall or 1)


def _index_unique_paths(paths: Floats) -> Ints:
    rounded = np.round(paths, _DECIMALS).reshape(len(paths), -1) + 0.0
    indices: Ints = np.unique(rounded, axis=0, return_inverse=True)[1].ravel()
    return indices
