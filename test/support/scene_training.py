"""Cached short training runs of the scene predictors on a simulated workshop."""

import functools

from traj_predictor.core.windows import WindowSettings
from traj_predictor.simulation.workshop import WorkshopSettings, simulate
from traj_predictor.tracks.replay import cut_windows
from traj_predictor.training.job import TrainingSettings
from traj_predictor.training.train import train_model


@functools.cache
def simulate_windows(history=8, horizon=12):
    recording = simulate(WorkshopSettings(duration=16, rate=2.5, people=4))
    return cut_windows(recording, WindowSettings(history=history, horizon=horizon))


@functools.cache
def train_briefly(kind, history=8, horizon=12, **settings):
    windows = simulate_windows(history, horizon)
    validation = windows.take(windows.scenes == 10)
    return train_model(
        kind, windows, validation, {"batch_size": 8, **settings}, TrainingSettings(steps=3)
    )


def get_scene(scene=12):
    return simulate_windows().take(simulate_windows().scenes == scene).drop_future()
