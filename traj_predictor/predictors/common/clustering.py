"""Euclidean and soft-DTW k-means, and selection of the cluster count."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.metrics import davies_bouldin_score
from torch import Tensor

from traj_predictor.core.errors import InputError
from traj_predictor.core.imports import import_optional
from traj_predictor.core.windows import Windows, WindowSettings
from traj_predictor.networks.layers.motion import Inputs, MotionCodec

_MAX_CLUSTERS = 25
_MAX_POINTS = 4000
_MODEL_SELECTION_POINTS = 1500
_MODEL_SELECTION_RUNS = 5
_MAX_DTW_SEGMENTS = 1000


class Tracklets(NamedTuple):
    """Complete windows as velocities, in the heading frame or the world frame."""

    observed: Tensor
    future: Tensor

    @classmethod
    def from_tensors(cls, examples: Inputs, window: WindowSettings, frame: str) -> "Tracklets":
        codec = MotionCodec(window, frame=frame, position=False, head_orientation=False)
        motion = codec.encode({"history": examples["history"].cpu()})
        return cls(motion.velocities, codec.differentiate_offsets(motion, examples["future"].cpu()))

    @classmethod
    def from_windows(cls, windows: Windows, frame: str) -> "Tracklets":
        """Every row of `windows` must have a complete future."""
        paths = {"history": windows.history, "future": windows.truth}
        current_position = windows.history[:, -1:]
        offsets = {
            name: torch.tensor(path - current_position).float() for name, path in paths.items()
        }
        return cls.from_tensors(offsets, windows.settings, frame)

    def subsample(self, seed: int) -> "Tracklets":
        """Return a random subset that is large enough for clustering."""
        rows = sample_row_indices(len(self.observed), seed)
        return Tracklets(self.observed[rows], self.future[rows])


def sample_row_indices(count: int, seed: int) -> Tensor:
    """Return at most `_MAX_POINTS` of `count` row indices, in random order."""
    return torch.tensor(np.random.default_rng(seed).permutation(count)[:_MAX_POINTS])


def fit_k_means(
    points: Tensor, count: int, seed: int, initial_centroids: Tensor | None = None
) -> Tensor:
    """Return (count, D) centroids, from `initial_centroids` or ten k-means++ restarts."""
    _check_distinct_count(points, count)
    init_options = (
        {"n_init": 10}
        if initial_centroids is None
        else {"n_init": 1, "init": initial_centroids.cpu().numpy()}
    )
    fitted = KMeans(count, random_state=seed, **init_options).fit(points.cpu().numpy())
    return torch.tensor(fitted.cluster_centers_, device=points.device)


def select_cluster_count(points: Tensor, min_count: int, seed: int) -> int:
    """Return the k with the lowest Davies-Bouldin index, summed over several k-means runs."""
    points = points[:_MODEL_SELECTION_POINTS]
    distinct = _check_distinct_count(points, min_count + 1)
    values = points.numpy()

    def compute_davies_bouldin(count: int) -> float:
        states = np.random.SeedSequence(seed).generate_state(_MODEL_SELECTION_RUNS)
        runs = (KMeans(count, n_init=1, random_state=state).fit_predict(values) for state in states)
        return sum(davies_bouldin_score(values, labels) for labels in runs)

    return min(range(min_count, min(_MAX_CLUSTERS + 1, distinct)), key=compute_davies_bouldin)


def fit_dtw_k_means(segments: Tensor, count: int, seed: int) -> Tensor:
    """Return (count, L, 2) soft-DTW barycentres of (N, L, 2) segments."""
    _check_distinct_count(segments.flatten(1), count)
    method = _import_tslearn("clustering:TimeSeriesKMeans")
    means = method(count, metric="softdtw", max_iter=10, max_iter_barycenter=10, random_state=seed)
    return torch.tensor(means.fit(segments[:_MAX_DTW_SEGMENTS].numpy()).cluster_centers_).float()


def assign_dtw_clusters(segments: Tensor, barycentres: Tensor) -> Tensor:
    costs = _import_tslearn("metrics:cdist_soft_dtw")(segments.numpy(), barycentres.numpy())
    return torch.tensor(costs.argmin(axis=1))


def _import_tslearn(reference: str) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "h5py")
        return import_optional("DTW k-means", f"tslearn.{reference}", extra="train")


def _check_distinct_count(points: Tensor, min_count: int) -> int:
    """Return the number of distinct points after rounding; raise if it is below `min_count`."""
    distinct = len(np.unique(points.cpu().numpy().round(2), axis=0))
    if distinct < min_count:
        raise InputError(
            f"clustering needs {min_count} distinct paths, but the data contains {distinct}; "
            "add data or request fewer clusters"
        )
    return distinct
