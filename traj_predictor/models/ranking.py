"""Reduction of weighted samples to K ranked modes with covariances."""

import dataclasses
import functools

import numpy as np

from traj_predictor.core.arrays import Floats, Ints
from traj_predictor.models.predictor import Samples

_LLOYD_ITERATIONS = 3


def rank_modes(samples: Samples, mode_count: int, spread: float, growth: float = 1.0) -> Samples:
    """Return at most `mode_count` paths, most probable first.

    `spread` and `growth` are the card's `spread` and `spread_growth`.
    """
    kernel = make_default_covariances(samples.paths.shape[2], spread, growth)
    if samples.paths.shape[1] > mode_count:
        samples = _cluster_samples(samples, mode_count, kernel)
    weights = samples.weights
    if samples.covariances is None:
        samples = dataclasses.replace(
            samples, covariances=np.tile(kernel, (*weights.shape, 1, 1, 1))
        )
    if (weights[:, 1:] > weights[:, :-1]).any():
        order = np.arange(len(weights))[:, None], np.argsort(-weights, axis=1, kind="stable")
        return reorder_modes(samples, order)
    return dataclasses.replace(samples, extras=dict(samples.extras))


def reorder_modes(modes: Samples, order: tuple[Ints, Ints]) -> Samples:
    """Return `modes` indexed by `order`: (N, 1) rows and (N, K) mode indices."""
    assert modes.covariances is not None
    extras = dict(modes.extras)
    if "clusters" in extras:
        extras["clusters"] = extras["clusters"][order]
    return Samples(
        modes.paths[order], modes.weights[order], modes.covariances[order], extras, modes.declined
    )


@functools.lru_cache(maxsize=16)
def make_default_covariances(horizon: int, spread: float, growth: float) -> Floats:
    """Return the (T, 2, 2) covariances used for samples that have none."""
    deviations = spread * (np.arange(1, horizon + 1) / horizon) ** growth
    kernel: Floats = (deviations[:, None, None] ** 2 * np.eye(2)).astype(np.float32)
    return kernel


def _cluster_samples(samples: Samples, mode_count: int, kernel: Floats) -> Samples:
    """Run weighted k-means on whole paths. Each mode has its cluster's mean and covariance."""
    person_count, sample_count, horizon, _ = samples.paths.shape
    # Repeat along the path, because NumPy broadcasts slowly over an axis of length 2.
    origin = samples.paths[:, :1, :1].repeat(horizon, axis=2)
    paths = np.subtract(samples.paths, origin, out=np.empty(samples.paths.shape, np.float32))
    flat = paths.reshape(person_count, sample_count, -1)
    weights = samples.weights.astype(np.float32) + np.float32(1e-12)

    centres = _init_centres(flat, weights, mode_count)
    rows = np.arange(person_count)[:, None]
    for _ in range(_LLOYD_ITERATIONS if mode_count > 1 else 1):
        similarity = centres @ flat.swapaxes(1, 2)
        similarity -= 0.5 * _compute_squared_norms(centres)[..., None]
        nearest = similarity.argmax(axis=1) + rows * mode_count
        memberships = np.zeros((person_count, mode_count, sample_count), np.float32)
        memberships.put(nearest * sample_count + np.arange(sample_count), weights)
        mass = memberships.sum(axis=2, keepdims=True)
        memberships /= np.maximum(mass, np.float32(1e-30))
        centres = np.where(mass > 0, memberships @ flat, centres)

    offsets = flat - centres.reshape(person_count * mode_count, -1).take(nearest, axis=0)
    scatter = _compute_outer_products(offsets.reshape(-1, 2)).reshape(
        person_count, sample_count, -1
    )
    if samples.covariances is not None:
        scatter += samples.covariances.reshape(scatter.shape)
    covariances = (memberships @ scatter).reshape(person_count, mode_count, horizon, 2, 2)
    if samples.covariances is None:
        covariances += kernel
    else:
        covariances[mass[..., 0] == 0] = kernel

    extras = dict(samples.extras)
    if "clusters" in extras:
        extras["clusters"] = extras["clusters"][rows, memberships.argmax(axis=2)]
    return Samples(
        origin + centres.reshape(person_count, mode_count, horizon, 2),
        mass[..., 0] / mass.sum(axis=1),
        covariances,
        extras,
        samples.declined,
    )


def _compute_outer_products(vectors: Floats) -> Floats:
    """Map (M, 2) vectors to (M, 4) outer products. Writing in place is faster than stacking."""
    products = np.empty((len(vectors), 4), vectors.dtype)
    for column, (first, second) in enumerate(np.ndindex(2, 2)):
        np.multiply(vectors[:, first], vectors[:, second], out=products[:, column])
    return products


def _init_centres(flat: Floats, weights: Floats, mode_count: int) -> Floats:
    """Use weighted farthest-point initialization, starting from the mean path."""
    rows = np.arange(len(flat))
    norms = _compute_squared_norms(flat)
    centres: list[Floats] = [(weights[:, None] @ flat)[:, 0]]
    min_distances = np.full(weights.shape, np.inf, np.float32)
    for _ in range(mode_count - 1):
        last = centres[-1]
        distances = (
            norms - 2 * (flat @ last[..., None])[..., 0] + _compute_squared_norms(last)[:, None]
        )
        min_distances = np.minimum(min_distances, distances)
        farthest: Ints = (min_distances * weights).argmax(axis=1)
        centres.append(flat[rows, farthest])
    return np.stack(centres, axis=1)


def _compute_squared_norms(vectors: Floats) -> Floats:
    norms: Floats = np.einsum("...d,...d->...", vectors, vectors)
    return norms
