"""The class, action and cluster studies: their protocols, and a minimal run of each."""

import numpy as np
import pytest
from support.commands import run_command, run_expecting_error
from support.forks import make_fork_windows

pytest.importorskip("torch")

from traj_predictor.benchmarks import action_splits, splits, trials
from traj_predictor.benchmarks.studies import (
    clusters,
    combined_classes,
    observable_classes,
    ranking,
    reweighting,
    segments,
)
from traj_predictor.benchmarks.study import StudySettings
from traj_predictor.core.windows import WindowSettings
from traj_predictor.models.predictor import Samples
from traj_predictor.predictors.cluster_conditioned import classes
from traj_predictor.predictors.common import motion_dataset

FAST_OPTIONS = ("--seeds", 1, "--effort", 0.002, "--markdown")


@pytest.fixture(autouse=True)
def _disable_row_replication(monkeypatch):
    monkeypatch.setattr(motion_dataset, "_MIN_ROWS", 1)


@pytest.mark.parametrize(
    ("name", "rmse", "fde"), [("thor", 0.74, 1.21), ("argoverse", 4.05, 5.53), ("eth", 0.99, 2.19)]
)
def test_constant_velocity_matches_published_errors(data, name, rmse, fde):
    errors = trials.compute_constant_velocity_errors(
        splits.load_cluster_split(StudySettings(), name).test
    )
    actual = (trials.compute_pooled_rmse(errors), trials.compute_ade_fde(errors)[1])
    assert actual == pytest.approx((rmse, fde), abs=0.005)


def test_top_k_ignores_paths_ranked_below_k():
    windows = make_fork_windows(1)
    paths = windows.future[:, None] + np.array([[0, 0], [0, 3], [0, 2]])[:, None]
    samples = Samples(paths, np.array([[0.1, 0.6, 0.3]]))
    actual = [trials.compute_top_k_errors(samples, windows, k).mean() for k in (1, 2, 3)]
    assert actual == pytest.approx([3, 2, 0])


def test_folds_partition_the_windows():
    folds = action_splits.split_into_folds(make_fork_windows(50))
    assert sorted(track for fold in folds for track in fold.test.tracks) == list(range(50))
    for fold in folds:
        assert sorted(track for part in fold for track in part.tracks) == list(range(50))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("clusters --sets thor", "(0.53/0.84)"),
        ("ranking", "| univ | sc-gan |"),
        ("reweighting", "| argoverse | hardest |"),
        ("segments", "| Future cluster (oracle) |"),
        ("combined-classes", "| Cluster and role |"),
        ("observable-classes", "| 90% | mod |"),
    ],
)
def test_study_resumes_from_cache_without_training(name, expected, tmp_path, monkeypatch):
    def load_split(*_):
        return splits.Split(*(make_fork_windows(n, seed) for seed, n in enumerate((40, 20, 20))))

    for study in (clusters, ranking, reweighting):
        monkeypatch.setattr(study, "load_cluster_split", load_split)
    monkeypatch.setattr(combined_classes, "load_magni_role_split", load_split)
    monkeypatch.setattr(segments, "_DATASETS", {"forks": load_split})
    dataset = observable_classes._Dataset(load_split, WindowSettings(), {}, {})
    monkeypatch.setattr(observable_classes, "_DATASETS", {"forks": dataset})
    monkeypatch.setattr(classes, "select_cluster_count", lambda *_: 3)
    monkeypatch.setattr(observable_classes, "_DATA_FRACTIONS", (0.9,))
    monkeypatch.delitem(ranking._CLASSES, "dtw")
    arguments = ("benchmark", *name.split(), *FAST_OPTIONS, "--out", tmp_path)
    output = run_command(*arguments)
    assert expected in output
    assert "nan" not in output.replace("Vanilla", "")
    for module in (trials, observable_classes):
        monkeypatch.setattr(module, "train_model", None)
    assert run_command(*arguments) == output


def test_act_study_reads_raw_files(tmp_path):
    name, frames = "THOR-Magni_170522_SC3A_R1.csv", range(1, 9000, 10)
    header = (
        "BODY_NAMES,Helmet_1,Helmet_2\nBODY_ROLES,Carrier-Box,Visitors-Alone\nFrame,Time,"
        "Helmet_1 Centroid_X,Helmet_1 Centroid_Y,Helmet_2 Centroid_X,Helmet_2 Centroid_Y\n"
    )
    rows = "".join(f"{frame},{frame / 100},{10 * frame},0,0,{8 * frame}\n" for frame in frames)
    for file in (name, name.replace("R1", "R2")):
        (tmp_path / file).write_text(header + rows)
    actions = tmp_path / "actions.csv"
    labels = (
        f"0,{name},{frame},Helmet_1,Carrier-Box,{'WalkBox' if frame // 500 % 2 else 'PickBox'}\n"
        for frame in frames
    )
    actions.write_text(",file_name,qtm_frame_act,ag_id,data_label,action\n" + "".join(labels))

    arguments = ("benchmark", "act", *FAST_OPTIONS, "--out", tmp_path / "out", "--runs", tmp_path)
    output = run_command(*arguments, "--actions-file", actions)
    assert "11 windows of THÖR-MAGNI Act" in output
    assert "| 36,664 |" in output
    assert "| Repeat the last action |" in output
    assert "both --runs and --actions-file" in run_expecting_error(*arguments)
