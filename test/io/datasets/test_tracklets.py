import numpy as np
import pytest

from traj_predictor.core.errors import InputError
from traj_predictor.io.datasets.tracklets import read_argoverse_tracks, read_thor_tracklets


def test_thor_tracklets_are_in_metres_with_roles(tmp_path):
    lines = ["Frame,Time,Person_ID,X,Y,Description,tracklet_id"] + [
        f"{step},{0.4 * step:.1f},4,{400 * step},{1000 * index},{role},{index}"
        for index, role in enumerate(["WORKER", "VISITOR"])
        for step in range(20)
    ]
    path = tmp_path / "tracklets_test.csv"
    path.write_text("\n".join(lines) + "\n")
    windows = read_thor_tracklets(path)
    assert windows.labels.tolist() == ["WORKER", "VISITOR"]
    np.testing.assert_allclose(windows.positions, [[2.8, 0], [2.8, 1]])
    path.write_text("\n".join(lines[:-1]) + "\n")
    with pytest.raises(InputError, match="not 20 steps long"):
        read_thor_tracklets(path)


def test_argoverse_history_is_two_seconds(tmp_path):
    path = tmp_path / "val.npz"
    np.savez(path, xy=np.zeros((3, 50, 2)))
    windows = read_argoverse_tracks(path)
    assert (windows.step, windows.history.shape[1], windows.future.shape[1]) == (0.1, 20, 30)
    np.savez(path, xy=np.zeros((3, 20, 2)))
    with pytest.raises(InputError, match="shape"):
        read_argoverse_tracks(path)
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(InputError, match="npz file"):
        read_argoverse_tracks(path)
