"""Basketball plays from a user's table, split as the NBA protocol specifies."""

import dataclasses
from pathlib import Path

import numpy as np

from traj_predictor.core.errors import InputError
from traj_predictor.core.windows import Windows
from traj_predictor.io.recordings import read_rows
from traj_predictor.io.settings import InputSettings

TEAMS = ("attack", "defence")
METRES_PER_FOOT = 0.3048

_STEP, _HISTORY_LENGTH, _PLAY_LENGTH = 0.2, 10, 50
_SPLIT_FRACTIONS = (0.6, 0.8)
_MIN_PLAY_COUNT = 5


def load_team_plays(path: Path, team: str) -> list[Windows]:
    """One team's training, validation and test plays, in file order, converted to metres."""
    rows = read_rows(path, InputSettings(unit="m", frame_rate=1 / _STEP))
    if not {"scene", "label"} <= set(rows):
        raise InputError(
            f"{path} needs a scene column for the play and a label column for the team"
        )
    rows = rows[rows["label"] == team]
    rows = rows.assign(play=rows["scene"].factorize()[0]).sort_values(["play", "id", "time"])
    play_count = rows["play"].nunique()
    if play_count < _MIN_PLAY_COUNT:
        raise InputError(
            f"{path} has {play_count} plays with the label {team}; {_MIN_PLAY_COUNT} are needed"
        )
    counts = rows.dropna(subset=["x", "y"]).groupby(["scene", "id"]).size()
    if (counts != _PLAY_LENGTH).any() or counts.sum() != len(rows):
        play, player = counts.index[int(np.abs(counts.to_numpy() - _PLAY_LENGTH).argmax())]
        raise InputError(
            f"each player needs {_PLAY_LENGTH} positions per play; see {player} in play {play}"
        )
    paths = rows[["x", "y"]].to_numpy(float).reshape(-1, _PLAY_LENGTH, 2) * METRES_PER_FOOT
    windows = dataclasses.replace(
        Windows.from_paths(paths, _HISTORY_LENGTH, _STEP),
        scenes=rows["play"].to_numpy()[::_PLAY_LENGTH],
    )
    parts = np.digitize(
        windows.scenes, [round(fraction * play_count) for fraction in _SPLIT_FRACTIONS]
    )
    return [windows.take(parts == part) for part in range(3)]
