"""Interaction and invariance properties shared by SMEMO, DAG-Net and MG-GAN."""

import dataclasses

import numpy as np
import pytest
from support.scene_training import get_scene, simulate_windows, train_briefly

from traj_predictor.core.windows import Windows
from traj_predictor.evaluation.metrics import compute_min_ade_fde
from traj_predictor.models.registry import load_predictor
from traj_predictor.predictors.smemo.predictor import ABLATIONS, BASELINES
from traj_predictor.simulation.junctions import generate_junction_windows
from traj_predictor.training.job import TrainingSettings
from traj_predictor.training.train import train_model

pytest.importorskip("torch")

SOCIAL = [
    ("smemo", {}),
    ("smemo", {"explainable": True}),
    ("smemo", {"fixed_keys": True}),
    ("smemo", {"variant": "memory-reset"}),
    ("smemo", {"variant": "state-pooling"}),
    ("dagnet", {"variant": "a-vrnn"}),
    ("dagnet", {}),
    ("mggan", {}),
]
NON_SOCIAL = [
    *(("smemo", {"variant": name}) for name in (*ABLATIONS[2:], *BASELINES)),
    ("dagnet", {"variant": "vrnn"}),
]


def predict_paths(model, windows):
    return load_predictor(model).predict(windows, 20).paths


def redirect_last_track(windows):
    history = windows.history.copy()
    history[-1] = windows.positions[0] + [0.5, 0] + 0.6 * np.arange(-7, 1)[:, None]
    return dataclasses.replace(windows, history=history)


@pytest.mark.parametrize(("kind", "settings"), SOCIAL + NON_SOCIAL)
def test_only_social_variants_depend_on_neighbours(kind, settings):
    model, windows = train_briefly(kind, **settings), get_scene()
    change = np.abs(
        predict_paths(model, windows) - predict_paths(model, redirect_last_track(windows))
    )[0].max()
    assert (change > 1e-5) == ((kind, settings) in SOCIAL)


@pytest.mark.parametrize(("kind", "settings"), SOCIAL)
def test_forecast_is_invariant_to_other_scenes_invisible_tracks_and_order(kind, settings):
    model, windows = train_briefly(kind, **settings), get_scene()
    expected = predict_paths(model, windows)
    batch = Windows.concatenate([get_scene(3), windows, get_scene(20).take([0])])
    np.testing.assert_allclose(predict_paths(model, batch)[-5:-1], expected, atol=1e-4)
    np.testing.assert_allclose(
        predict_paths(model, windows.take([3, 2, 1, 0])), expected[::-1], atol=1e-4
    )
    with_invisible = dataclasses.replace(windows, visible=np.arange(4) < 3)
    visible_only = predict_paths(model, windows.take(slice(3)))
    np.testing.assert_allclose(predict_paths(model, with_invisible)[:3], visible_only, atol=1e-4)


@pytest.mark.parametrize("kind", ["smemo", "dagnet", "mggan"])
def test_forecast_is_invariant_to_a_distant_origin(kind):
    model, windows = train_briefly(kind), get_scene()
    far = dataclasses.replace(windows, history=windows.history + 5e6)
    np.testing.assert_allclose(
        predict_paths(model, far) - 5e6, predict_paths(model, windows), atol=1e-3
    )


@pytest.mark.parametrize("kind", ["smemo", "dagnet", "mggan"])
@pytest.mark.parametrize(("history", "horizon"), [(2, 1), (6, 7)])
def test_other_window_sizes_train_and_forecast(kind, history, horizon):
    actual = predict_paths(
        train_briefly(kind, history, horizon),
        simulate_windows(history, horizon).take(slice(40, 48)),
    )
    assert actual.shape[2] == horizon
    assert np.isfinite(actual).all()


@pytest.mark.parametrize(("kind", "steps"), [("smemo", 40), ("dagnet", 120), ("mggan", 40)])
def test_training_beats_constant_velocity_at_a_junction(kind, steps):
    train, test = generate_junction_windows(70, 4), generate_junction_windows(14, 4, seed=1)
    settings, validation = {"batch_size": 32, "learning_rate": 0.015}, train.take(slice(0, None, 9))
    settings |= {"variant": "vrnn"} if kind == "dagnet" else {}
    model = train_model(kind, train, validation, settings, TrainingSettings(steps=steps))
    constant_velocity = test.history[:, -1:] + extrapolate_offsets(test)
    error = compute_min_ade_fde(predict_paths(model, test), test.truth)[0].mean()
    assert error < 0.6 * compute_min_ade_fde(constant_velocity[:, None], test.truth)[0].mean()


def extrapolate_offsets(windows):
    return np.diff(windows.history, axis=1)[:, -1:] * np.arange(1, 13)[:, None]
