"""Batched inference over precomputed windows."""

from collections.abc import Callable

import numpy as np

from traj_predictor.core.arrays import Mask
from traj_predictor.core.windows import Windows
from traj_predictor.models.forecaster import Forecaster
from traj_predictor.models.predictor import Predictor, Samples

_BATCH_SIZE = 1024


def predict_raw_samples(
    predictor: Predictor, windows: Windows, modes: int, rows: Mask | None = None
) -> Samples:
    """Return the predictor's unranked samples for `rows` (default: all), as papers score them."""
    return _predict_in_batches(lambda batch: predictor.predict(batch, modes), windows, rows)


def predict_ranked_samples(
    predictor: Predictor, windows: Windows, modes: int, rows: Mask | None = None
) -> Samples:
    """Return the ranked modes that the pipeline would publish for `rows` (default: all)."""
    forecaster = Forecaster(predictor)
    return _predict_in_batches(
        lambda batch: forecaster.predict_modes(batch, modes)[0], windows, rows
    )


def _predict_in_batches(
    predict: Callable[[Windows], Samples], windows: Windows, rows: Mask | None
) -> Samples:
    """Batches hold whole scenes, so that unselected rows still count as neighbours."""
    rows = np.ones(len(windows), bool) if rows is None else rows
    needed = np.isin(windows.scenes, windows.scenes[rows])
    inputs, rows = windows.drop_future().take(needed), rows[needed]
    starts = np.unique(np.searchsorted(inputs.scenes, inputs.scenes[::_BATCH_SIZE])).tolist()
    parts = [
        predict(inputs.take(batch)).take(rows[batch])
        for batch in map(slice, starts, [*starts[1:], None])
    ]
    return Samples.concatenate(parts)
