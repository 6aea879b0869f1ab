import dataclasses

import numpy as np
import pytest
from support.forks import make_fork_windows

from traj_predictor.benchmarks import cache
from traj_predictor.benchmarks.cache import get_or_compute, get_or_train_model, hash_key
from traj_predictor.benchmarks.study import StudySettings
from traj_predictor.models.registry import find_model


def test_result_is_keyed_on_file_content_and_settings(tmp_path):
    settings, path = StudySettings(out=str(tmp_path)), tmp_path / "run.csv"
    path.write_text("old")
    assert get_or_compute(settings, ["study", path, {"steps": 1}], lambda: 1) == 1
    assert get_or_compute(settings, ["study", path, {"steps": 1}], lambda: 2) == 1
    assert get_or_compute(settings, ["study", path, {"steps": 2}], lambda: 3) == 3
    path.write_text("new")
    assert get_or_compute(settings, ["study", path, {"steps": 1}], lambda: 4) == 4


def test_key_depends_on_window_content_but_not_on_rounding_errors():
    windows = make_fork_windows(5)

    def hash_changed(**changes):
        return hash_key([dataclasses.replace(windows, **changes)])

    assert hash_changed(history=windows.history + 1e-13) == hash_changed()
    assert hash_changed(history=windows.history + 1e-3) != hash_changed()
    assert hash_changed(labels=np.full_like(windows.labels, "other")) != hash_changed()


def test_key_distinguishes_float16_arrays():
    assert hash_key([np.array([1, 2], np.float16)]) != hash_key([np.array([1, 3], np.float16)])


def test_key_depends_on_source_code(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_SOURCE_ROOT", tmp_path)
    monkeypatch.setattr(cache, "_hash_source_code", cache._hash_source_code.__wrapped__)
    (tmp_path / "module.py").write_text("STEPS = 1")
    before = hash_key(["study"])
    (tmp_path / "module.py").write_text("STEPS = 2")
    assert hash_key(["study"]) != before


def test_model_is_retrained_only_for_a_new_key(tmp_path):
    def get_kind(key, name):
        return get_or_train_model(tmp_path / "a.model", [key], lambda _: find_model(name)).card.kind

    assert get_kind(1, "kalman") == get_kind(1, "constant-velocity") == "kalman"
    assert get_kind(2, "constant-velocity") == "constant-velocity"


def test_interrupted_training_resumes_only_for_the_same_key(tmp_path):
    def interrupt(checkpoints):
        resumed.append(checkpoints.exists())
        checkpoints.mkdir(exist_ok=True)
        raise KeyboardInterrupt

    resumed = []
    for key in (1, 1, 2):
        with pytest.raises(KeyboardInterrupt):
            get_or_train_model(tmp_path / "a.model", [key], interrupt)
    assert resumed == [False, True, False]
