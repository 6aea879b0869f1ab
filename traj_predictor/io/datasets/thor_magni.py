"""THÖR-MAGNI: run names, the split, and readers for processed tables, raw runs and actions."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from traj_predictor.core.errors import InputError
from traj_predictor.io.settings import METRES_PER_UNIT, InputSettings
from traj_predictor.io.tables import cells, plausibility
from traj_predictor.io.tables.columns import normalize_column_name
from traj_predictor.io.tables.table import RowChunks, read_table
from traj_predictor.io.tables.text import (
    Layout,
    find_header,
    read_chunks,
    read_first_lines,
    split_cells,
)

FULL_DATASET_NAME = "thor_magni_full"
"""The directory, under the data directory, in which `data fetch` builds `runs/` and `maps/`."""

ROLES = (
    "Visitors-Alone",
    "Visitors-Group",
    "Carrier-Box",
    "Carrier-Bucket",
    "Carrier-Large Object",
    "Visitors-Alone HRI",
    "Carrier-Storage Bin HRI",
)

_TEST_DAY = "2022-05-17"
_VALIDATION_DAY, _VALIDATION_RUN = "2022-05-13", 2
_RESERVED_DAY = "2022-05-18"
_RUN_NAME = re.compile(r"(?:THOR-Magni_)?(\d\d)(\d\d)(\d\d)_SC(\d[AB]?)_R(\d+)\.csv(?:\.gz)?")
_ROLE_DETAIL = re.compile(r"[^a-z]|leader|follower")
_CANONICAL_ROLES = {_ROLE_DETAIL.sub("", role.lower()): role for role in ROLES} | {
    "carrierlo": "Carrier-Large Object",
    "unknown": "",
}

_ROBOT_ID, _CARRIED_OBJECT_ID = "DARKO_Robot", "LO1"
_RAW_COLUMN = re.compile(r"Frame|Time|(Helmet_\d+|DARKO_Robot) (Centroid_[XY]|R[01]|- \d+ [XY])")
_ACTION_COLUMNS = ("file_name", "qtm_frame_act", "ag_id", "action")
# Not every frame is labelled, so an action holds until the next label or for 1 s at most.
_ACTION_TIMEOUT_FRAMES = 100


class Run(NamedTuple):
    """Identifies a run. Within a scenario, runs sort in recording order."""

    day: str
    number: int
    scenario: str

    @classmethod
    def from_path(cls, path: Path) -> "Run":
        """Parse the authors' file name, with or without its `THOR-Magni_` prefix."""
        match = _RUN_NAME.fullmatch(path.name)
        if match is None:
            raise InputError(f"{path}: expected a THÖR-MAGNI run name, such as 170522_SC3A_R1.csv")
        return cls(f"20{match[3]}-{match[2]}-{match[1]}", int(match[5]), match[4])

    @property
    def has_five_roles(self) -> bool:
        """True for scenarios 2 and 3, which the papers evaluate."""
        return self.scenario[0] in "23"

    @property
    def is_reserved(self) -> bool:
        """True for the four runs on which no shipped model may train or validate."""
        return self.day == _RESERVED_DAY and self.scenario[0] == "1"

    @property
    def map_name(self) -> str:
        """The stem of the run's map. Scenarios 3A and 3B share a map, as do 4 and 5."""
        _, month, day = self.day.split("-")
        if self.scenario[0] in "45":
            return f"{day}{month}"
        return f"{day}{month}_SC{'3' if self.scenario[0] == '3' else self.scenario}"


def split(folder: Path | str) -> dict[str, list[Path]]:
    """Partition the runs in a directory into "train", "validation" and "test" paths.

    Day 170522 is the test set, and the R2 runs of 130522 are the validation set. A directory
    with a `runs/` subdirectory, as `data fetch` builds it, is searched only there.

    Raises:
        InputError: if the directory holds no runs.
    """
    directory = Path(folder, "runs") if Path(folder, "runs").is_dir() else Path(folder)
    splits: dict[str, list[Path]] = {"train": [], "validation": [], "test": []}
    for path in sorted(directory.rglob("*_SC*")):
        if not _RUN_NAME.fullmatch(path.name):
            continue
        run = Run.from_path(path)
        if run.day == _TEST_DAY:
            splits["test"].append(path)
        elif (run.day, run.number) == (_VALIDATION_DAY, _VALIDATION_RUN):
            splits["validation"].append(path)
        else:
            splits["train"].append(path)
    if not any(splits.values()):
        raise InputError(
            f"{directory} holds no THÖR-MAGNI runs, such as 170522_SC3A_R1.csv; "
            f"`traj-predictor data fetch thor_magni` builds them in {FULL_DATASET_NAME}"
        )
    return splits


def find_map(run_path: Path) -> Path | None:
    """The run's ROS map file in the sibling directory `maps/`, or None if it does not exist."""
    path = run_path.parent.parent / "maps" / f"{Run.from_path(run_path).map_name}.yaml"
    return path if path.exists() else None


def normalize_role(label: str) -> str:
    """The canonical role name, without group size or leader. Other labels are unchanged."""
    return _CANONICAL_ROLES.get(_ROLE_DETAIL.sub("", label.lower()), label)


def read(path: Path, settings: InputSettings) -> RowChunks:
    """Read a raw run or a processed table. Helmets become tracks, and DARKO the robot's pose."""
    lines = read_first_lines(path)
    layout = find_header(lines, lambda names: sum(bool(_RAW_COLUMN.fullmatch(n)) for n in names))
    if any(name.startswith("Helmet_") and _RAW_COLUMN.fullmatch(name) for name in layout.cells):
        chunks = _read_raw_run(path, lines, layout, settings)
    else:
        chunks = _read_processed_table(path, settings)
    for rows in chunks:
        if "label" in rows:
            roles = {label: normalize_role(label) for label in rows["label"].unique()}
            rows["label"] = rows["label"].map(roles)
        yield rows


def list_labelled_runs(actions_path: Path) -> set[str]:
    """The file names of the runs that THÖR-MAGNI Act's action file labels."""
    chunks = _read_action_chunks(actions_path)
    return {name for chunk in chunks for name in chunk["file_name"].unique()}


def _read_processed_table(path: Path, settings: InputSettings) -> RowChunks:
    chunks = list(read_table(path, settings))
    if not chunks:
        return
    # The authors' tools write one body after another, so the robot may be in any chunk.
    rows = pd.concat(chunks, ignore_index=True)
    people = rows[~rows["id"].isin([_ROBOT_ID, _CARRIED_OBJECT_ID])].copy()
    keys = [name for name in ("scene", "time") if name in rows]
    robot = rows.loc[rows["id"] == _ROBOT_ID, [*keys, "x", "y"]].drop_duplicates(keys)
    if len(robot) and "robot_x" not in rows:
        robot = robot.rename(columns={"x": "robot_x", "y": "robot_y"})
        people = people.merge(robot, how="left", on=keys)
    yield people


def _read_raw_run(
    path: Path, lines: list[str], layout: Layout, settings: InputSettings
) -> RowChunks:
    preamble = (split_cells(line, layout.separator) for line in lines[: layout.skipped_lines])
    metadata = {line[0]: line[1:] for line in preamble if line}
    roles = dict(zip(metadata.get("BODY_NAMES", []), metadata.get("BODY_ROLES", []), strict=False))
    indices = {name: i for i, name in enumerate(layout.cells) if _RAW_COLUMN.fullmatch(name)}
    if not {"Frame", "Time"} <= set(indices):
        raise InputError(f"{path} must have the columns Frame and Time")
    helmets = dict.fromkeys(name.split()[0] for name in indices if name.startswith("Helmet_"))
    actions = _read_actions(Path(settings.actions_file), path) if settings.actions_file else None
    for chunk_index, chunk in enumerate(read_chunks(path, layout, indices)):
        frames = cells.parse_number_columns(chunk, path).dropna(subset=["Frame", "Time"])
        frames = frames.drop_duplicates("Frame")
        if chunk_index == 0:
            plausibility.check_position_magnitude(
                frames.filter(regex="[XY]$"), METRES_PER_UNIT["mm"], path
            )
        robot = _compute_body_pose(frames, _ROBOT_ID).rename(columns={"heading": "yaw"})
        common = robot.fillna({"yaw": 0.0}).add_prefix("robot_")
        common = common.assign(time=frames["Time"], frame=frames["Frame"].astype(int))
        people = [
            _compute_body_pose(frames, name).join(common).assign(id=name, label=roles.get(name, ""))
            for name in helmets
        ]
        rows = pd.concat(people).dropna(subset=["x", "y"]).sort_values("frame", kind="stable")
        if actions is not None:
            rows = pd.merge_asof(
                rows.astype({"id": object}),
                actions,
                on="frame",
                by="id",
                direction="backward",
                tolerance=_ACTION_TIMEOUT_FRAMES,
            ).fillna({"action": ""})
        yield rows.drop(columns="frame")


def _compute_body_pose(frames: pd.DataFrame, name: str) -> pd.DataFrame:
    """The centroid (or the mean of the visible markers) and the heading of the body's x axis."""
    suffixes = ("Centroid_X", "Centroid_Y", "R0", "R1")
    columns = frames.reindex(columns=[f"{name} {suffix}" for suffix in suffixes])
    pose = pd.DataFrame({"heading": np.arctan2(columns[f"{name} R1"], columns[f"{name} R0"])})
    for axis in "XY":
        markers = frames.filter(regex=rf"^{name} - \d+ {axis}$").mean(axis=1)
        millimetres = columns[f"{name} Centroid_{axis}"].fillna(markers)
        pose[axis.lower()] = millimetres * METRES_PER_UNIT["mm"]
    return pose


def _read_actions(path: Path, run_path: Path) -> pd.DataFrame:
    """One run's `frame`, `id` and `action`, sorted by frame."""
    name = run_path.name.removesuffix(".gz")
    parts = [chunk[chunk["file_name"] == name] for chunk in _read_action_chunks(path)]
    if not any(map(len, parts)):
        raise InputError(f"{path} has no actions for the file {name}")
    rows = pd.concat(parts)
    actions = {
        "frame": cells.parse_numbers(rows["qtm_frame_act"], path),
        "id": cells.parse_strings(rows["ag_id"]),
        "action": cells.parse_strings(rows["action"]),
    }
    return pd.DataFrame(actions).dropna().astype({"frame": int}).sort_values("frame")


def _read_action_chunks(path: Path) -> RowChunks:
    layout = find_header(
        read_first_lines(path),
        lambda names: sum(normalize_column_name(name) in _ACTION_COLUMNS for name in names),
    )
    names = list(map(normalize_column_name, layout.cells))
    if missing := [name for name in _ACTION_COLUMNS if name not in names]:
        raise InputError(f"{path} has no column {missing[0]!r}")
    indices = {name: names.index(name) for name in _ACTION_COLUMNS}
    return read_chunks(path, layout, indices, _ACTION_COLUMNS)
