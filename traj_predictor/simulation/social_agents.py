"""Synthetic Social Agents: all cross a circle's centre, and slower agents yield."""

import dataclasses

import numpy as np

from traj_predictor.core.arrays import Floats
from traj_predictor.core.planar import to_xy
from traj_predictor.core.windows import Windows

RADIUS = 10.0
"""Metres, which gives walking speeds. The circle's centre is the origin."""
YIELDING_DISTANCE = 0.2 * RADIUS

_OBSERVED, _PREDICTED, _STEP = 20, 40, 0.4
_MIN_AGENTS, _MAX_AGENTS = 3, 10
_MIN_ANGLE = np.radians(20)
_STRIDES = (8 / 300 * RADIUS, 12 / 300 * RADIUS)


def generate_social_agents(scenes: int, seed: int = 0) -> Windows:
    """Return scenes of 3 to 10 agents. An agent stops while a faster one is near."""
    rng = np.random.default_rng(seed)
    counts = rng.integers(_MIN_AGENTS, _MAX_AGENTS + 1, (scenes, 1))
    valid = np.arange(_MAX_AGENTS) < counts
    slack = rng.exponential(size=valid.shape) * valid
    gaps = _MIN_ANGLE + slack / slack.sum(1, keepdims=True) * (2 * np.pi - counts * _MIN_ANGLE)
    outwards = np.exp(1j * (gaps.cumsum(axis=1) + rng.uniform(0, 2 * np.pi, (scenes, 1))))
    strides: Floats = rng.uniform(*_STRIDES, valid.shape) * valid
    faster = strides[:, None] > strides[..., None]

    positions = [RADIUS * outwards]
    for _ in range(_OBSERVED + _PREDICTED - 1):
        near = np.abs(positions[-1][:, None] - positions[-1][..., None]) < YIELDING_DISTANCE
        positions.append(positions[-1] - outwards * strides * ~(near & faster).any(axis=2))
    windows = Windows.from_paths(to_xy(np.stack(positions, axis=2)[valid]), _OBSERVED, _STEP)
    return dataclasses.replace(windows, scenes=valid.nonzero()[0])
