"""The cluster framework's Top-3 errors on THÖR, Argoverse and ETH/UCY, beside the published."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from traj_predictor.benchmarks.splits import CLUSTER_TEST_WINDOW_COUNTS, Split, load_cluster_split
from traj_predictor.benchmarks.study import Study, validate_choices
from traj_predictor.benchmarks.trials import (
    TrialSettings,
    compute_ade_fde,
    compute_constant_velocity_errors,
    compute_pooled_rmse,
    compute_top_k_errors,
    format_means,
    predict_samples,
    run_seeds,
    train_cluster_model,
)
from traj_predictor.core.arrays import Floats
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table

_FORECASTER_STEPS = 600
_UNCONDITIONED = {"use_cluster": False, "samples": 3, "batch_size": 64}
_VARIANTS: dict[str, dict[str, Any]] = {
    "GAN": {"architecture": "gan", **_UNCONDITIONED},
    "cGAN": {"architecture": "gan"},
    "VAE": {"architecture": "vae", **_UNCONDITIONED},
    "cVAE": {"architecture": "vae"},
}
_PUBLISHED = {
    "thor": ("0.57/1.04", "0.53/0.84", "0.62/1.05", "0.56/0.89"),
    "argoverse": ("1.62/2.81", "1.56/2.69", "1.96/3.44", "1.62/2.82"),
    "eth": ("0.84/1.64", "0.77/1.60", "0.94/1.84", "0.82/1.60"),
    "hotel": ("0.87/1.64", "0.81/1.46", "1.08/1.95", "0.97/1.72"),
    "univ": ("0.56/1.08", "0.51/0.98", "0.61/1.16", "0.56/1.06"),
    "zara1": ("0.43/0.82", "0.37/0.72", "0.48/0.98", "0.44/0.91"),
    "zara2": ("0.46/0.81", "0.40/0.65", "0.49/0.86", "0.43/0.73"),
}


@dataclass(frozen=True)
class ClustersSettings(TrialSettings):
    seeds: int = setting(1, "Runs of each variant.", minimum=1, maximum=100)
    sets: tuple[str, ...] = setting(tuple(CLUSTER_TEST_WINDOW_COUNTS), "The data sets to run.")
    variants: tuple[str, ...] = setting(tuple(_VARIANTS), "The models to run.")
    world: bool = setting(False, "Read motion along the world's axes, as the paper does.")


def run(settings: ClustersSettings) -> Iterator[Table]:
    titles = validate_choices("variants", settings.variants, _VARIANTS)
    frame = {"frame": "world"} if settings.world else {}
    variants = [_VARIANTS[title] | frame for title in titles]
    rmse_rows, ade_rows = [], []
    for name in validate_choices("sets", settings.sets, CLUSTER_TEST_WINDOW_COUNTS):
        split = load_cluster_split(settings, name)
        baseline = _compute_metrics(compute_constant_velocity_errors(split.test))
        runs = [
            np.array(run_seeds(settings, "clusters", _run_trial, split, model_settings))
            for model_settings in variants
        ]
        published = dict(zip(_VARIANTS, _PUBLISHED[name], strict=True))
        cells = [
            f"{format_means(metrics[:, [0, 2]], 3)} ({published[title]})"
            for metrics, title in zip(runs, titles, strict=True)
        ]
        rmse_rows.append([name, format_means([baseline[::2]]), *cells])
        counts = ", ".join(f"{count:.0f}" for count in runs[-1][:, 3])
        ade_rows.append(
            [
                name,
                format_means([baseline[1:2]]),
                *(format_means(metrics[:, 1]) for metrics in runs),
                counts,
            ]
        )
    columns = ["Data", "Constant velocity", *titles]
    yield Table(
        "Top-3 in the authors' metric, pooled RMSE/FDE in metres: ours (published)",
        columns,
        rmse_rows,
    )
    yield Table("Top-3 in plain ADE, metres", [*columns, "k by seed"], ade_rows)


def _run_trial(
    settings: ClustersSettings, split: Split, model_settings: dict[str, Any], seed: int
) -> list[float]:
    model = train_cluster_model(settings, split, model_settings, _FORECASTER_STEPS, seed)
    errors = compute_top_k_errors(predict_samples(model, split.test), split.test, 3)
    return [*_compute_metrics(errors), model.card.settings["clusters"]]


def _compute_metrics(errors: Floats) -> list[float]:
    return [compute_pooled_rmse(errors), *compute_ade_fde(errors)]


STUDY = Study(ClustersSettings, run)
