"""Tracks that enter a four-way or three-way junction, with many futures for each history."""

import dataclasses

import numpy as np

from traj_predictor.core.grid import Grid
from traj_predictor.core.planar import to_xy
from traj_predictor.core.pose import IDENTITY, Pose
from traj_predictor.core.windows import Windows, WindowSettings

_HALF_WIDTH, _ARM_LENGTH, _CELL = 1.5, 10.0, 0.25
_ARMS = {0j: (1, 1j, -1, -1j), 20j: (1, -1, -1j)}
"""Each junction's centre, and the directions in which its corridors leave it."""
_MAX_LATERAL_OFFSET = 0.6
_CORNER_SMOOTHING_OFFSETS = np.linspace(-0.8, 0.8, 9)


def make_junction_map() -> Grid:
    corner = complex(-_ARM_LENGTH, -_ARM_LENGTH)
    rows, columns = (
        np.indices((round(3.4 * _ARM_LENGTH / _CELL), round(2 * _ARM_LENGTH / _CELL))) + 0.5
    )
    points = corner + _CELL * (columns + 1j * rows)
    free = np.zeros(points.shape, bool)
    for centre, arms in _ARMS.items():
        for along in ((points - centre) / arm for arm in arms):
            within = (along.real > -_HALF_WIDTH) & (along.real < _ARM_LENGTH)
            free |= within & (np.abs(along.imag) < _HALF_WIDTH)
    return Grid(np.where(free, 0, 100).astype(np.int8), _CELL, Pose(corner.real, corner.imag))


def generate_junction_windows(history_count: int, future_count: int = 30, seed: int = 0) -> Windows:
    """Return `future_count` consecutive rows for each history. Exits are equally likely."""
    rng, window = np.random.default_rng(seed), WindowSettings()
    entries = [(centre, arm) for centre, arms in _ARMS.items() for arm in arms]
    ahead = np.arange(1, window.horizon + 1) / window.horizon
    paths = []
    for index in range(history_count):
        centre, entry = entries[index % len(entries)]
        # In the local frame the track heads along +x towards the origin.
        turns = [-arm / entry for arm in _ARMS[centre] if arm != entry]
        stride = rng.normal(1.3, 0.1) * window.step
        position = complex(
            -rng.uniform(_HALF_WIDTH, 2.5), rng.uniform(-_MAX_LATERAL_OFFSET, _MAX_LATERAL_OFFSET)
        )
        history = position + stride * np.arange(1 - window.history, 1)

        turn = rng.choice(turns, (future_count, 1))
        to_corner = (
            rng.uniform(-_MAX_LATERAL_OFFSET, _MAX_LATERAL_OFFSET, (future_count, 1))
            - position.real
        )
        arc_lengths = stride * window.horizon * ahead * rng.normal(1, 0.03, (future_count, 1))
        past_corner = np.maximum(
            (arc_lengths - to_corner)[..., None] + _CORNER_SMOOTHING_OFFSETS, 0
        ).mean(axis=2)
        lateral_noise = rng.normal(0, 0.12, (future_count, 2)) @ np.sin(
            np.outer([1, 2], ahead) * np.pi / 2
        )
        future = (
            position + arc_lengths + (turn - 1) * past_corner + 1j * turn * lateral_noise * ahead
        )
        paths.append(centre - entry * np.hstack([np.tile(history, (future_count, 1)), future]))
    windows = Windows.from_paths(to_xy(np.vstack(paths)), window.history, window.step)
    return dataclasses.replace(windows, to_site=IDENTITY)
