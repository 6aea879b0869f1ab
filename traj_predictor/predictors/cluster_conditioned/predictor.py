"""Inference with one proposal per data-driven class, ranked from the observation alone."""

from dataclasses import dataclass

import numpy as np

from traj_predictor.core.arrays import Array
from traj_predictor.core.limits import MAX_MODES
from traj_predictor.core.settings import setting
from traj_predictor.core.windows import Windows
from traj_predictor.models.encoding import sample_seeded_noise
from traj_predictor.models.predictor import Samples
from traj_predictor.predictors.common.motion import (
    FrameSettings,
    GenerativeSettings,
    MotionPredictor,
)
from traj_predictor.runtime.model_file import ModelCard


@dataclass(frozen=True)
class ClassSettings(FrameSettings):
    segment: str = setting(
        "full", "The part of a window that is clustered.", choices=("observed", "future", "full")
    )
    clusterer: str = setting(
        "k-means",
        "K-means on the steps, on their statistics or under soft dynamic time warping, or the "
        "Self-Conditioned GAN.",
        choices=("k-means", "features", "dtw", "sc-gan"),
    )
    relative: bool = setting(
        True, "Cluster the residuals from the current velocity instead of the velocities."
    )
    clusters: int = setting(
        0,
        "Number of clusters. 0 selects it by the Davies-Bouldin index.",
        minimum=0,
        maximum=MAX_MODES,
    )
    fewest_clusters: int = setting(
        5,
        "Lower bound of the automatic cluster count. The upper bound is 25.",
        minimum=2,
        maximum=25,
    )


@dataclass(frozen=True)
class ClusterConditionedSettings(ClassSettings, GenerativeSettings):
    architecture: str = setting("vae", "How the forecaster is trained.", choices=("gan", "vae"))
    ranking: str = setting(
        "network",
        "Rank proposals by distance to their centroid, to their cluster's nearest members (as "
        "steps, or in the clusterer's feature space), or by a classifier.",
        choices=("centroid", "neighbours", "feature-neighbours", "network"),
    )
    ranking_samples: int = setting(
        1, "Samples per cluster that the ranking averages over.", minimum=1, maximum=20
    )
    use_cluster: bool = setting(
        True,
        "If false, the forecaster is a plain GAN or VAE, and clusters only reweight its training.",
    )
    reweighting: str = setting(
        "none",
        "Upweight hard and large clusters in the loss (wL2), in batch sampling (wB) or in both.",
        choices=("none", "wL2", "wB", "wL2+wB"),
    )
    noise_size: int = setting(8, "Noise dimensions per path.", minimum=1, maximum=32)


class ClusterConditioned(MotionPredictor):
    settings_type = ClusterConditionedSettings
    trainer = "traj_predictor.predictors.cluster_conditioned.training:train"
    network = "traj_predictor.predictors.cluster_conditioned.network:ClusterConditionedNetwork"

    @classmethod
    def inputs(cls, card: ModelCard, windows: Windows, modes: int) -> dict[str, Array]:
        settings = card.settings
        sample_count = settings["ranking_samples" if settings["use_cluster"] else "samples"]
        noise = sample_seeded_noise(windows, (sample_count, settings["noise_size"]))
        return super().inputs(card, windows, modes) | {"noise": noise}

    def predict(self, windows: Windows, modes: int) -> Samples:
        settings = self.card.settings
        if not settings["use_cluster"]:
            return super().predict(windows, modes)
        outputs = self.run(self.inputs(self.card, windows, modes))
        offsets, weights = outputs["offsets"], outputs["probabilities"].astype(np.float64)
        weights /= weights.sum(axis=1, keepdims=True)
        clusters = np.tile(np.arange(offsets.shape[1]), (len(windows), 1))
        if modes == 1 and "single" in outputs:
            # The unconditioned output is the best single estimate. Recentring the proposals on it
            # makes them merge into that path, with their spread as its covariance.
            single = outputs["single"]
            clusters[:] = np.square(offsets - single).sum(axis=(2, 3)).argmin(axis=1)[:, None]
            offsets = offsets + single - np.einsum("nk,nktd->ntd", weights, offsets)[:, None]
        paths = windows.history[:, None, -1:] + offsets
        return Samples(paths, weights, extras={"clusters": clusters})
