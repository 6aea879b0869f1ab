"""Short training runs on tracks whose label determines their turn."""

import dataclasses

import numpy as np

from support.forks import make_fork_windows
from traj_predictor.benchmarks.trials import compute_top_k_errors, predict_samples
from traj_predictor.training.job import TrainingSettings
from traj_predictor.training.train import train_model

TRAIN, TEST = make_fork_windows(120), make_fork_windows(60, seed=1)
# ADE bounds in metres. Going straight, the best estimate without a label, gives about 1.7.
MAX_INFORMED_ADE, MIN_UNINFORMED_ADE = 0.5, 1.2


def train_on_forks(kind, steps=80, data=TRAIN, start=None, **settings):
    # Mirror augmentation would swap the courier's turn with the porter's.
    settings = {"augment": False, "batch_size": 32, "learning_rate": 0.01, **settings}
    return train_model(kind, data, data, settings, TrainingSettings(steps=steps), start=start)


def compute_ade(model, windows=TEST, top=1, **changes):
    windows = dataclasses.replace(windows, **changes)
    return compute_top_k_errors(predict_samples(model, windows), windows, top).mean()


def repeat_label(label):
    return np.full(len(TEST), label, object)
