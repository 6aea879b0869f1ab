"""Fitting of a map of dynamics."""

import numpy as np

from traj_predictor.core.errors import InputError
from traj_predictor.predictors.common.rollout_training import (
    extract_position_triples,
    tune_settings,
)
from traj_predictor.predictors.mod.predictor import PREFIX, ModSettings
from traj_predictor.runtime.model_file import Model
from traj_predictor.site.maps.dynamics import VelocityCounts
from traj_predictor.training.job import TrainingJob

_TUNED_SETTINGS = (
    "stop_speed",
    "turn_beta",
    "speed_beta",
    "turn_gain",
    "speed_gain",
    "sharpness",
    "popularity",
)


def train(job: TrainingJob) -> Model:
    if job.start:
        raise InputError(
            "cannot fine-tune a mod model: it stores no counts; train it on all recordings"
        )
    settings, window = ModSettings.from_mapping(job.card.settings), job.card.window
    triples, layers = extract_position_triples(job)
    counts = VelocityCounts(settings.cell, window.speed_limit)
    counts.add(triples[:, 1], (triples[:, 2] - triples[:, 1]) / window.step, layers)
    weights = counts.fit_mixtures(settings.components).as_arrays(PREFIX)
    # float16 halves the file size. Only the weight of a very busy cell can overflow it.
    sums = np.minimum(weights[f"{PREFIX}sums"], np.finfo(np.float16).max)
    weights[f"{PREFIX}sums"] = sums.astype(np.float16)
    return tune_settings(Model(job.card, weights), job, _TUNED_SETTINGS)
