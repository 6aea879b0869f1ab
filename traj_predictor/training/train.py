"""Entry points that train, calibrate, score and export any kind of model."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from traj_predictor.core.arrays import Mask, Strings
from traj_predictor.core.errors import InputError
from traj_predictor.core.imports import import_optional
from traj_predictor.core.windows import Windows, WindowSettings
from traj_predictor.evaluation.batch_inference import predict_ranked_samples, predict_raw_samples
from traj_predictor.evaluation.metrics import compute_min_ade_fde, compute_nll
from traj_predictor.models.encoding import normalize_label
from traj_predictor.models.predictor import NeuralPredictor
from traj_predictor.models.ranking import rank_modes
from traj_predictor.models.registry import load_predictor, resolve_predictor_class
from traj_predictor.runtime.model_file import Model, ModelCard
from traj_predictor.training.job import TrainingJob, TrainingSettings
from traj_predictor.training.spread import fit_spread

_MAX_VOCABULARY_SIZE = 64
_SCORED_WINDOWS = 2000
_SCORED_MODES = 5


def train_model(
    kind: str,
    train: Windows,
    validation: Windows,
    settings: Mapping[str, Any] | None = None,
    training: TrainingSettings | None = None,
    *,
    window: WindowSettings | None = None,
    site: str = "",
    start: Model | None = None,
    checkpoints: Path | None = None,
) -> Model:
    """Train a model. Pass the result to `finalised` before saving it.

    Args:
        kind: A registered kind of predictor, such as "hybrid".
        train: Training windows.
        validation: Windows that select the best checkpoint.
        settings: Overrides of the kind's default settings, or of those of `start`.
        training: The budget, seed and device.
        window: Window settings for the card. Defaults to those of `train`.
        site: The site name to store if the model is tied to a site.
        start: A model of the same kind to fine-tune.
        checkpoints: A directory for the checkpoints from which an interrupted run resumes.

    Returns:
        The model. A neural model has no ONNX graph yet, and runs under torch.

    Raises:
        InputError: A setting is invalid, no track has a complete future, `start` is
            incompatible, or training diverged.
    """
    predictor_class = resolve_predictor_class(kind)
    for name, windows in (("training", train), ("validation", validation)):
        if not windows.future_mask[:, -1].any():
            seconds = windows.step * windows.truth.shape[1]
            raise InputError(f"no track in the {name} data lasts the horizon of {seconds:g} s")
    source_card = start.card if start else ModelCard(kind)
    if source_card.kind != kind:
        raise InputError(
            f"cannot fine-tune: the source model has kind {source_card.kind}, expected {kind}"
        )
    resolved_settings = predictor_class.settings_type.from_mapping(
        {**source_card.settings, **(settings or {})}
    ).as_dict()
    window = window or train.settings
    if start and _get_window_shape(source_card.window) != _get_window_shape(window):
        raise InputError(
            f"step, history and horizon cannot change in fine-tuning: the source model has "
            f"{_get_window_shape(source_card.window)}, got {_get_window_shape(window)}"
        )
    card = ModelCard(
        kind,
        predictor_class.features,
        window,
        resolved_settings,
        labels=_extend_vocabulary(source_card.labels, train.labels),
        actions=_extend_vocabulary(source_card.actions, train.actions),
        site=(site or source_card.site or "unnamed")
        if predictor_class.is_tied_to_site(resolved_settings)
        else "",
    )
    job = TrainingJob(card, train, validation, training or TrainingSettings(), start, checkpoints)
    return load_trainer(kind)(job)


def load_trainer(kind: str) -> Callable[[TrainingJob], Model]:
    reference = resolve_predictor_class(kind).trainer
    if not reference:
        raise InputError(f"{kind} has no trainer")
    trainer: Callable[[TrainingJob], Model] = import_optional(
        f"training {kind}", reference, extra="train"
    )
    return trainer


def finalised(model: Model, validation: Windows, provenance: Mapping[str, Any]) -> Model:
    """Export the ONNX graph, calibrate the spread and complete the card.

    Args:
        model: The result of `train_model`.
        validation: Windows on which the spread is fitted and the card's `scores` are computed.
        provenance: JSON-serialisable values to store as the card's `training`.

    Returns:
        The model, ready to save.
    """
    predictor_class = resolve_predictor_class(model.card.kind)
    if issubclass(predictor_class, NeuralPredictor):
        export = import_optional(
            "exporting", "traj_predictor.training.export:export_graph", extra="train"
        )
        model = export(model, predictor_class)
    model = _calibrate_spread(model, validation)
    scores = compute_validation_scores(model, validation)
    card = dataclasses.replace(model.card, training=dict(provenance), scores=scores)
    return dataclasses.replace(model, card=card)


def _calibrate_spread(model: Model, validation: Windows) -> Model:
    """Fit the card's spread, unless the predictor outputs covariances or predicts no row."""
    predictor, rows = load_predictor(model), _select_scored_rows(validation)
    samples = predict_raw_samples(predictor, validation, _SCORED_MODES, rows)
    predicted = validation.observed_step_count[rows] >= predictor.min_history
    if samples.declined is not None:
        predicted &= ~samples.declined
    if samples.covariances is not None or not predicted.any():
        return model
    windows = validation.take(rows).take(predicted)
    modes = rank_modes(samples.take(predicted), _SCORED_MODES, spread=0)
    spread, growth = fit_spread(modes, windows.truth, windows.recordings)
    card = dataclasses.replace(model.card, spread=spread, spread_growth=growth)
    return dataclasses.replace(model, card=card)


def compute_validation_scores(model: Model, validation: Windows) -> dict[str, float]:
    """Return top-1 and best-of-5 ADE and FDE, and the NLL, without site memory."""
    predictor, rows = load_predictor(model), _select_scored_rows(validation)
    truth = validation.truth[rows]
    scores: dict[str, float] = {}
    for count in (1, _SCORED_MODES):
        modes = predict_ranked_samples(predictor, validation, count, rows)
        ade, fde = compute_min_ade_fde(modes.paths, truth)
        scores |= {f"ade_{count}": float(ade.mean()), f"fde_{count}": float(fde.mean())}
    assert modes.covariances is not None
    nll = compute_nll(modes.paths, modes.weights, modes.covariances, truth)
    return scores | {"nll": float(nll.mean())}


def _select_scored_rows(validation: Windows) -> Mask:
    return subsample_mask(validation.future_mask[:, -1], _SCORED_WINDOWS)


def subsample_mask(rows: Mask, max_count: int) -> Mask:
    """Return a deterministic random subset of the mask `rows` with at most `max_count` set."""
    selected = np.zeros_like(rows)
    selected[np.random.default_rng(0).permutation(np.flatnonzero(rows))[:max_count]] = True
    return selected


def _get_window_shape(window: WindowSettings) -> tuple[float, int, int]:
    return window.step, window.history, window.horizon


def _extend_vocabulary(known: tuple[str, ...], texts: Strings | None) -> tuple[str, ...]:
    """Return the `known` names in order, followed by the most frequent new ones in `texts`."""
    counts = Counter([] if texts is None else texts.ravel().tolist())
    common = sorted(name for name, _ in counts.most_common(_MAX_VOCABULARY_SIZE) if name)
    names: dict[str, str] = {}
    for name in (*known, *common):
        names.setdefault(normalize_label(name), name)
    return tuple(names.values())
