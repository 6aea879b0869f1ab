"""Four classes of synthetic track that are separable by their motion."""

import math

import numpy as np

from traj_predictor.core.planar import to_xy
from traj_predictor.core.windows import Windows, WindowSettings

SPEEDS = {"slow-walker": 0.5, "fast-walker": 2.0, "zigzag-walker": 1.2, "random-walker": 1.2}

_ZIGZAG_ANGLE = math.pi / 4
_ZIGZAG_STEPS = 3
_RANDOM_TURN = 0.6
_NOISE_METRES = 0.01


def generate_walker_windows(count: int, seed: int = 0) -> Windows:
    """Return class-balanced labelled windows with random initial headings."""
    rng, window = np.random.default_rng(seed), WindowSettings()
    shape = (count, window.history + window.horizon)
    class_indices = np.arange(count) % len(SPEEDS)
    labels = np.array(list(SPEEDS), object)[class_indices]

    phases = np.arange(shape[1]) + rng.integers(2 * _ZIGZAG_STEPS, size=(count, 1))
    zigzag = _ZIGZAG_ANGLE * (-1) ** (phases // _ZIGZAG_STEPS)
    random_walk = rng.normal(0, _RANDOM_TURN, shape).cumsum(axis=1)
    headings = (
        rng.uniform(-math.pi, math.pi, (count, 1))
        + zigzag * (labels == "zigzag-walker")[:, None]
        + random_walk * (labels == "random-walker")[:, None]
    )
    strides = np.array(list(SPEEDS.values()))[class_indices, None] * window.step
    paths = to_xy((strides * np.exp(1j * headings)).cumsum(axis=1))
    paths = paths + rng.normal(0, _NOISE_METRES, paths.shape)
    return Windows.from_paths(paths, window.history, window.step, labels=labels)
