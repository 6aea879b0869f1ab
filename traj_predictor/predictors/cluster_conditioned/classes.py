"""Fitting of data-driven classes, and class assignment for windows with a known future."""

import dataclasses

import numpy as np
import torch
from torch import Tensor

from traj_predictor.core.arrays import Floats, Ints
from traj_predictor.core.errors import InputError
from traj_predictor.core.windows import Windows
from traj_predictor.predictors.cluster_conditioned.layers import PathStatistics, TrajectoryClasses
from traj_predictor.predictors.cluster_conditioned.network import ClusterConditionedNetwork
from traj_predictor.predictors.cluster_conditioned.predictor import (
    ClassSettings,
    ClusterConditioned,
)
from traj_predictor.predictors.cluster_conditioned.self_conditioned import fit_self_conditioned
from traj_predictor.predictors.common.clustering import (
    Tracklets,
    assign_dtw_clusters,
    fit_dtw_k_means,
    fit_k_means,
    select_cluster_count,
)
from traj_predictor.runtime.model_file import Model, ModelCard
from traj_predictor.runtime.torch_backend import load_network
from traj_predictor.training.job import TrainingJob, TrainingSettings


def fit_classes(
    tracklets: Tracklets, job: TrainingJob, budget_fraction: float = 1.0
) -> TrajectoryClasses:
    """Cluster `tracklets` according to the card's `ClassSettings`, largest cluster first."""
    settings, seed = ClassSettings.from_known_keys(job.card.settings), job.settings.seed
    tracklets = tracklets.subsample(seed)
    if not settings.clusters:
        # Trying every k with dtw or sc-gan would take a hundred times as long.
        fast_clusterer = "features" if settings.clusterer == "features" else "k-means"
        probe, segments = _initialize_classes(
            dataclasses.replace(settings, clusterer=fast_clusterer), tracklets, job
        )
        count = select_cluster_count(probe.embed_segments(segments), settings.fewest_clusters, seed)
        settings = dataclasses.replace(settings, clusters=count)

    torch.manual_seed(seed)
    classes, segments = _initialize_classes(settings, tracklets, job)
    if settings.clusterer == "sc-gan":
        fit_self_conditioned(classes, tracklets, job, budget_fraction)
    elif settings.clusterer == "dtw":
        barycentres = fit_dtw_k_means(classes.standardise(segments), classes.count, seed)
        classes.centroids.copy_(barycentres.flatten(1))
    else:
        classes.centroids.copy_(fit_k_means(classes.embed_segments(segments), classes.count, seed))
    sizes = assign_clusters(classes.eval(), tracklets).bincount(minlength=classes.count)
    classes.centroids.copy_(classes.centroids[sizes.argsort(descending=True, stable=True)])
    return classes


@torch.no_grad()
def assign_clusters(classes: TrajectoryClasses, tracklets: Tracklets) -> Tensor:
    """Return (N,) zero-based cluster indices. Uses the future unless `segment` is "observed"."""
    segments = classes.extract_segments(*tracklets)
    if classes.clusterer == "dtw":
        barycentres = torch.unflatten(classes.centroids, 1, (-1, 2))
        return assign_dtw_clusters(classes.standardise(segments), barycentres)
    return classes.assign_nearest_centroid(segments)


@dataclasses.dataclass(frozen=True)
class FittedClasses:
    """Classes without a forecaster, for data analysis. Windows must have a complete future."""

    classes: TrajectoryClasses
    frame: str

    @classmethod
    def fit(
        cls, windows: Windows, settings: ClassSettings, training: TrainingSettings
    ) -> "FittedClasses":
        torch.set_num_threads(training.threads)
        card = ModelCard("classes", window=windows.settings, settings=settings.as_dict())
        job = TrainingJob(card, windows, windows, training)
        return cls(
            fit_classes(Tracklets.from_windows(windows, settings.frame), job), settings.frame
        )

    @classmethod
    def from_model(cls, model: Model) -> "FittedClasses":
        card = model.card
        if card.kind != "cluster-conditioned" or not card.settings["use_cluster"]:
            raise InputError(f"this {card.kind} model has no data-driven classes")
        network = load_network(model, ClusterConditioned.network)
        assert isinstance(network, ClusterConditionedNetwork)
        return cls(network.classes, card.settings["frame"])

    def compute_paths(self, windows: Windows) -> Floats:
        """Return (N, H + T, 2) offsets from the current position in metres, in `self.frame`."""
        velocities = torch.cat(Tracklets.from_windows(windows, self.frame), dim=1).numpy()
        paths = np.pad(velocities, ((0, 0), (1, 0), (0, 0))).cumsum(axis=1) * windows.step
        offsets: Floats = paths - paths[:, windows.history.shape[1] - 1, None]
        return offsets

    def assign_clusters(self, windows: Windows) -> Ints:
        indices: Ints = assign_clusters(
            self.classes, Tracklets.from_windows(windows, self.frame)
        ).numpy()
        return indices


def _initialize_classes(
    settings: ClassSettings, tracklets: Tracklets, job: TrainingJob
) -> tuple[TrajectoryClasses, Tensor]:
    """Return classes with fitted normalisation but no centroids, and their segments."""
    classes = TrajectoryClasses(job.card.window, **settings.as_dict())
    segments = classes.extract_segments(*tracklets)
    classes.standardise.fit(segments)
    if isinstance(classes.space, PathStatistics):
        classes.space.fit(segments)
    return classes, segments
