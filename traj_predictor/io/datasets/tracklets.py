"""Benchmarks distributed as single-agent windows: THÖR tracklets and Argoverse."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from traj_predictor.core.archive import parse_npy, read_member
from traj_predictor.core.errors import InputError
from traj_predictor.core.windows import Windows
from traj_predictor.io.recordings import read_rows

_THOR_STEPS, _THOR_HISTORY, _THOR_STEP = 20, 8, 0.4
_ARGOVERSE_STEPS, _ARGOVERSE_HISTORY, _ARGOVERSE_STEP = 50, 20, 0.1
_MAX_NPZ_BYTES = 2**30


def read_thor_tracklets(path: Path) -> Windows:
    """Read one of `tracklets_{train,val,test}.csv.gz`, with roles as labels."""
    rows = read_rows(path)
    if "scene" not in rows or "label" not in rows:
        raise InputError(f"{path} must have the columns tracklet_id and Description")
    tracklets = rows.groupby("scene", sort=False)
    if (tracklets.size() != _THOR_STEPS).any():
        raise InputError(f"{path} has a tracklet that is not {_THOR_STEPS} steps long")
    rows = rows.iloc[np.lexsort((rows["time"], tracklets.ngroup()))]
    paths = rows[["x", "y"]].to_numpy().reshape(-1, _THOR_STEPS, 2)
    labels = rows["label"].tolist()[::_THOR_STEPS]
    return Windows.from_paths(paths, _THOR_HISTORY, _THOR_STEP, labels=labels)


def read_argoverse_tracks(path: Path) -> Windows:
    """Read an `.npz` file whose array `xy` is (N, 50, 2): 5 s tracks at 10 Hz, in metres."""
    try:
        with zipfile.ZipFile(path) as zip_file:
            member = zip_file.getinfo("xy.npy")
            if member.file_size > _MAX_NPZ_BYTES:
                raise ValueError(f"xy exceeds the limit of {_MAX_NPZ_BYTES // 2**20} MB")
            paths = np.array(parse_npy(read_member(zip_file, member)), np.float64)
    except (EOFError, KeyError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is not an .npz file with an array xy: {error}") from error
    if paths.shape[1:] != (_ARGOVERSE_STEPS, 2) or not np.isfinite(paths).all():
        raise InputError(
            f"{path} must contain finite tracks of shape (n, {_ARGOVERSE_STEPS}, 2), "
            f"got shape {paths.shape}"
        )
    return Windows.from_paths(paths, _ARGOVERSE_HISTORY, _ARGOVERSE_STEP)
