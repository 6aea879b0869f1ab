"""Training code shared by `navmap` and `mod`."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from traj_predictor.core.arrays import Floats, Ints
from traj_predictor.core.settings import Settings
from traj_predictor.evaluation.batch_inference import predict_ranked_samples
from traj_predictor.evaluation.metrics import compute_min_ade_fde
from traj_predictor.models.encoding import encode_labels
from traj_predictor.models.registry import load_predictor, resolve_predictor_class
from traj_predictor.predictors.common.rollouts import RolloutSettings
from traj_predictor.runtime.model_file import Model
from traj_predictor.training.job import TrainingJob
from traj_predictor.training.search import search_settings
from traj_predictor.training.train import subsample_mask

_TUNING_WINDOWS = 2000
_TUNING_SAMPLES = 32


def extract_position_triples(job: TrainingJob) -> tuple[Floats, Ints]:
    """Return each training window's previous, current and next position, and its map layer.

    The shapes are (M, 3, 2) and (M,).
    """
    windows = job.train
    rows = (windows.observed_step_count > 1) & windows.future_mask[:, 0]
    triples = np.concatenate([windows.history[rows, -2:], windows.truth[rows, :1]], axis=1)
    labels = job.card.labels if job.card.settings["use_class"] else ()
    return triples, encode_labels(windows.labels[rows], labels)


def tune_settings(model: Model, job: TrainingJob, names: Sequence[str]) -> Model:
    """Search the settings in `names` for the lowest top-1 validation ADE, for `tuning_rounds`."""
    card = model.card
    usable = job.validation.future_mask[:, -1] & (job.validation.observed_step_count > 1)
    windows = job.validation.take(subsample_mask(usable, _TUNING_WINDOWS))

    def build_model(settings: Settings, **changes: int) -> Model:
        return Model(
            dataclasses.replace(card, settings=settings.as_dict() | changes), model.weights
        )

    def compute_ade(settings: Settings) -> float:
        predictor = load_predictor(build_model(settings, samples=_TUNING_SAMPLES))
        paths = predict_ranked_samples(predictor, windows, 1).paths
        return float(compute_min_ade_fde(paths, windows.truth)[0].mean())

    initial_settings = resolve_predictor_class(card.kind).settings_type.from_mapping(card.settings)
    rounds = RolloutSettings.from_known_keys(card.settings).tuning_rounds
    return build_model(search_settings(initial_settings, names, compute_ade, rounds))
