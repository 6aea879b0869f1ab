"""TrajNet++ ndjson: track records, and scene records that state the frame rate."""

import json
import math
from pathlib import Path

import pandas as pd

from traj_predictor.core.errors import InputError
from traj_predictor.io.settings import InputSettings
from traj_predictor.io.tables.stream import iter_lines, open_blocks
from traj_predictor.io.tables.table import RowChunks

_DEFAULT_STEP_RATE = 2.5


def read(path: Path, settings: InputSettings) -> RowChunks:
    tracks, step_rate = [], _DEFAULT_STEP_RATE
    with open_blocks(path) as blocks:
        for line_number, line in enumerate(iter_lines(blocks), 1):
            try:
                entry = json.loads(line) if line.strip() else {"scene": {}}
                if "scene" in entry:
                    step_rate = float(entry["scene"].get("fps") or step_rate)
                elif (track := entry["track"]).get("prediction_number") is None:
                    position = float(track["x"]), float(track["y"])
                    tracks.append((float(track["f"]), str(track["p"]), *position))
            except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
                raise InputError(
                    f"{path}, line {line_number}: expected a TrajNet++ scene or track (f, p, x, y)"
                ) from None
    if not tracks:
        return
    if not 0 < step_rate < math.inf:
        raise InputError(f"{path} has a scene whose fps is {step_rate:g}; expected fps > 0")
    rows = pd.DataFrame(tracks, columns=["time", "id", "x", "y"]).drop_duplicates(["time", "id"])
    # `fps` counts annotated steps, which lie several frames apart.
    frames_per_step = rows.sort_values("time").groupby("id")["time"].diff().median()
    rate = settings.frame_rate or step_rate * (frames_per_step if frames_per_step > 0 else 1)
    yield rows.assign(time=rows["time"] / rate)
