"""Datasets and network initialisation for `MotionPredictor` training."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from traj_predictor.core.arrays import Array
from traj_predictor.core.errors import InputError
from traj_predictor.core.windows import Windows
from traj_predictor.models.encoding import encode_labels
from traj_predictor.predictors.common.motion import MotionPredictor
from traj_predictor.predictors.common.motion_network import MotionNetwork
from traj_predictor.training.dataset import Batch, TensorDataset, build_targets, to_tensors
from traj_predictor.training.job import TrainingJob
from traj_predictor.training.neural import initialize_network
from traj_predictor.training.train import subsample_mask

Arrays = dict[str, Array]

_VALIDATION_ROWS = 1024
# Augmentation is sampled once, not per step, so small datasets are repeated up to this size.
_MIN_ROWS = 20_000
_MAX_COPIES = 16
_NOISY_FRACTION = 0.3
_MAX_NOISE_METRES = 0.05
_LOG_SCALE_DEVIATION = 0.1


class DatasetSplits(NamedTuple):
    train: TensorDataset
    validation: TensorDataset

    def compute_validation_loss(self, loss: Callable[[Batch], Tensor]) -> float:
        """Return the validation mean of `loss`, which gives one value per row."""
        return float(torch.cat([loss(batch) for batch in self.validation.iter_batches()]).mean())


def build_dataset_splits(predictor_class: type[MotionPredictor], job: TrainingJob) -> DatasetSplits:
    train = _augment_arrays(
        _build_arrays(predictor_class, job, job.train, len(job.train)), predictor_class, job
    )
    validation = _build_arrays(predictor_class, job, job.validation, _VALIDATION_ROWS)
    device = job.settings.device
    return DatasetSplits(
        TensorDataset(to_tensors(train, device)), TensorDataset(to_tensors(validation, device))
    )


def prepare_motion_network(
    predictor_class: type[MotionPredictor], job: TrainingJob, splits: DatasetSplits
) -> Any:
    """Initialise the network and, unless fine-tuning, fit its codec to the training split."""
    network = initialize_network(predictor_class, job)
    assert isinstance(network, MotionNetwork)
    if job.start is None:
        network.codec.fit(splits.train.tensors)
    return network


def replace_settings(job: TrainingJob, **changes: object) -> TrainingJob:
    card = dataclasses.replace(job.card, settings={**job.card.settings, **changes})
    return dataclasses.replace(job, card=card)


def _build_arrays(
    predictor_class: type[MotionPredictor], job: TrainingJob, windows: Windows, max_rows: int
) -> Arrays:
    usable = windows.future_mask[:, -1] & (
        windows.observed_step_count >= predictor_class.min_history
    )
    if not usable.any():
        raise InputError(
            f"no track has {predictor_class.min_history} observed steps and a complete future "
            f"of {job.card.window.horizon} steps"
        )
    windows = windows.take(subsample_mask(usable, max_rows))
    arrays = predictor_class.build_observed_inputs(job.card, windows) | {
        "future": build_targets(windows)["future"]
    }
    if "actions" in arrays:
        future_actions = windows.future_actions
        unknown = np.zeros(windows.truth.shape[:2], np.int64)
        arrays["future_actions"] = (
            unknown if future_actions is None else encode_labels(future_actions, job.card.actions)
        )
    return arrays


def _augment_arrays(
    arrays: Arrays, predictor_class: type[MotionPredictor], job: TrainingJob
) -> Arrays:
    settings, rng = job.card.settings, np.random.default_rng(job.settings.seed)
    if settings["augment"] or settings["withheld"]:
        copies = np.clip(_MIN_ROWS // len(arrays["history"]), 1, _MAX_COPIES)
        arrays = {name: values.repeat(copies, axis=0) for name, values in arrays.items()}
    row_count = len(arrays["history"])
    for name in ("labels", "actions", "gaze"):
        # Sampled even for absent inputs, so that all variants consume the same random stream.
        masked = rng.random(row_count) < settings["withheld"]
        if name in arrays:
            arrays[name][masked] = 0
    if not settings["augment"]:
        return arrays

    if not predictor_class.is_tied_to_site(settings):
        mirror = np.ones((row_count, 1, 2))
        mirror[rng.random(row_count) < 0.5, :, 1] = -1
        scale = rng.lognormal(0, _LOG_SCALE_DEVIATION, (row_count, 1, 1))
        arrays["history"] *= mirror * scale
        arrays["future"] *= mirror * scale
        if "gaze" in arrays:
            arrays["gaze"] *= mirror
    noise_scale = rng.uniform(0, _MAX_NOISE_METRES, row_count) * (
        rng.random(row_count) < _NOISY_FRACTION
    )
    noise = rng.normal(size=arrays["history"].shape) * noise_scale[:, None, None]
    arrays["history"] += noise - noise[:, -1:]
    arrays["future"] -= noise[:, -1:]
    return arrays
