"""Synthetic tracks that go straight, then turn left, continue or turn right by label."""

import numpy as np

from traj_predictor.core.observation import Observation, Recording
from traj_predictor.core.planar import to_xy
from traj_predictor.core.windows import Windows

TURNS = {"courier": 1, "visitor": 0, "porter": -1}
ACTIONS = {"courier": "SignalLeft", "visitor": "Stroll", "porter": "SignalRight"}


def make_fork_windows(count, seed=0, label_probabilities=None, heading=None):
    """The action is the label's entry in `ACTIONS` before the turn, and "Leave" otherwise."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(list(TURNS), count, p=label_probabilities).astype(object)
    turns = np.array([TURNS[label] for label in labels])[:, None] * (np.arange(20) >= 8)
    headings = rng.uniform(-np.pi, np.pi, (count, 1)) if heading is None else heading
    displacements = 0.4 * rng.uniform(0.95, 1.05, (count, 1)) * np.exp(1j * (headings + turns))
    paths = to_xy(displacements.cumsum(axis=1)) + rng.normal(0, 0.003, (count, 20, 2))
    actions = np.array(
        [["Leave"] + [ACTIONS[label]] * 7 + ["Leave"] * 12 for label in labels], object
    )
    return Windows.from_paths(paths, 8, 0.4, labels=labels, actions=actions)


def make_recording(windows):
    """Return `windows` as simultaneous tracks, with their labels and actions."""
    paths = np.hstack([windows.history, windows.future])
    actions = np.hstack([windows.actions, windows.future_actions])
    ids, labels = windows.ids.tolist(), windows.labels.tolist()
    observations = [
        Observation(100 + 0.4 * step, ids, paths[:, step], labels, actions[:, step].tolist())
        for step in range(20)
    ]
    return Recording.from_observations("forks", observations)
