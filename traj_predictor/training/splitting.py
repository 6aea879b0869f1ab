"""The default train/validation split."""

import numpy as np

from traj_predictor.core.errors import InputError
from traj_predictor.core.windows import Windows
from traj_predictor.training.resampling import is_continuous, split_by_recording

_VALIDATION_FRACTION = 0.2


def split_by_time(windows: Windows) -> tuple[Windows, Windows]:
    """Split each recording into its first 80% for training and its last 20% for validation.

    Windows that overlap the split time are dropped, so that the two sets share no position.
    """
    if not len(windows):
        raise InputError("these recordings contain no tracks to train on")
    window_duration = windows.step * (windows.truth.shape[1] + windows.history.shape[1] - 1)
    train_parts, validation_parts = [], []
    for part in split_by_recording(windows):
        complete_rows = np.flatnonzero(part.future_mask[:, -1])
        split_row = (
            complete_rows[int(len(complete_rows) * (1 - _VALIDATION_FRACTION))]
            if len(complete_rows)
            else len(part) - 1
        )
        before = part.scenes < part.scenes[split_row]
        validation_parts.append(part.take(~before))
        if is_continuous(part):
            before &= np.abs(part.stamps - part.stamps[split_row]) > window_duration
        train_parts.append(part.take(before))
    return Windows.concatenate(train_parts), Windows.concatenate(validation_parts)
