"""Windows with an action label at every step, from the simulation or from THÖR-MAGNI Act."""

from pathlib import Path

import numpy as np
from sklearn.model_selection import KFold

from traj_predictor.benchmarks.splits import Split, subsample_windows
from traj_predictor.core.errors import InputError
from traj_predictor.core.observation import Recording
from traj_predictor.core.windows import Windows, WindowSettings
from traj_predictor.io.datasets.thor_magni import ROLES, Run, list_labelled_runs, split
from traj_predictor.io.recordings import open_recording
from traj_predictor.io.settings import InputSettings
from traj_predictor.simulation.workshop import WorkshopSettings, simulate
from traj_predictor.training.recordings import extract_windows

_ACTION_FOLD_COUNT = 5

_STUDIED_ROLES = ROLES[:5]
_SIMULATED_RUN_COUNT = 6
_MAX_SPEED = 2.5
_SHUFFLE_SEED = 42
_VALIDATION_STRIDE = 8


def simulate_action_runs() -> list[Recording]:
    return [
        simulate(
            WorkshopSettings(duration=240, rate=2.5, people=9, roles=_STUDIED_ROLES, seed=seed)
        )
        for seed in range(_SIMULATED_RUN_COUNT)
    ]


def open_action_runs(directory: Path, actions: Path) -> list[Recording]:
    """The raw runs of scenarios 2 and 3 that the action file labels."""
    labelled = list_labelled_runs(actions)
    paths = sorted(
        path
        for part in split(directory).values()
        for path in part
        if path.name.removesuffix(".gz") in labelled and Run.from_path(path).has_five_roles
    )
    if not paths:
        raise InputError(f"{directory} holds no run of scenario 2 or 3 that {actions} labels")
    return [open_recording(path, InputSettings(actions_file=str(actions))) for path in paths]


def extract_action_windows(runs: list[Recording]) -> Windows:
    """Non-overlapping windows with an action at every step and a plausible speed."""
    windows = extract_windows(runs, WindowSettings())
    if windows.actions is not None and windows.future_actions is not None:
        labelled = (np.hstack([windows.actions, windows.future_actions]) != "").all(axis=1)
        windows = subsample_windows(
            windows.take(labelled & np.isin(windows.labels, _STUDIED_ROLES))
        )
        displacements = np.diff(np.hstack([windows.history, windows.truth]), axis=1)
        windows = windows.take(
            np.linalg.norm(displacements, axis=2).max(axis=1) <= _MAX_SPEED * windows.step
        )
    if windows.future_actions is None or len(windows) < 2 * _ACTION_FOLD_COUNT:
        raise InputError(
            f"fewer than {2 * _ACTION_FOLD_COUNT} windows have an action at every step"
        )
    return windows


def split_into_folds(windows: Windows) -> list[Split]:
    """Validation rows are taken from the training folds, so no model is selected on test data."""
    splits = []
    for development, test in KFold(
        _ACTION_FOLD_COUNT, shuffle=True, random_state=_SHUFFLE_SEED
    ).split(windows.tracks):
        held_out = development[::_VALIDATION_STRIDE]
        splits.append(
            Split(*map(windows.take, (np.setdiff1d(development, held_out), held_out, test)))
        )
    return splits
