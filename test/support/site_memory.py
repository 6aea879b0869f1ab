"""A predictor, tracks and maps for testing what site memory keeps, without running a network."""

import numpy as np

from traj_predictor.core.grid import Grid
from traj_predictor.core.observation import Observation
from traj_predictor.core.pose import IDENTITY, Pose
from traj_predictor.models.kinematic import Kalman
from traj_predictor.pipeline import Pipeline, PipelineSettings
from traj_predictor.runtime.model_file import Model, ModelCard
from traj_predictor.site.memory import locate_visits
from traj_predictor.site.memory_file import read_site_file
from traj_predictor.site.memory_store import SiteMemoryStore

LANE_COUNT = 4
VISITS_PER_WALK = 15
"""A walk has 20 steps, and the first 5 are too few for the shortest horizon."""


class CountingKalman(Kalman):
    def __init__(self, *, with_examples):
        super().__init__(Model(ModelCard("kalman")), PipelineSettings())
        self.memory_owner = SiteMemoryStore(self.card.window, with_examples=with_examples)
        self.memory = self.memory_owner.site_memory
        self.learning_steps = self.memory.history_steps

    def learn(self, windows):
        self.memory_owner.accumulate(windows)

    def forget(self):
        self.memory_owner.restore_snapshot()


def make_counting_pipeline(path="", *, with_examples=True, **settings):
    predictor = CountingKalman(with_examples=with_examples)
    return Pipeline(predictor, PipelineSettings(site_file=str(path), **settings))


def generate_walk(lane, start, to_site=IDENTITY, label=""):
    """Yield a stationary track that confirms any clock jump, then a walk along y = 5 * lane + 2."""
    for step in range(30):
        name, x = ("standing", 15) if step < 10 else (f"walking {start}", 0.5 * step - 3.9)
        position = np.array([[x, 5 * lane + 2.1]])
        yield Observation(start + 0.4 * step, [name], position, [label], to_site=to_site)


def feed_walk(pipeline, lane, start, **options):
    for observation in generate_walk(lane, start, **options):
        pipeline.take_in(observation)
    return pipeline


def count_walks(keys, sums):
    """Return the number of walks in each lane."""
    points, visits = locate_visits(keys, sums)
    lane_visits = np.bincount((points[:, 1] // 5).astype(int), visits, LANE_COUNT)
    return (lane_visits / VISITS_PER_WALK).round(3).tolist()


def count_visible_walks(pipeline):
    return count_walks(**pipeline.predictor.memory.counts.as_arrays())


def read_section(path, kind):
    sections = read_site_file(path).sections if path.exists() else {}
    return next((section.arrays for key, section in sections.items() if key.kind == kind), None)


def count_saved_walks(path):
    arrays = read_section(path, "counts")
    return count_walks(**arrays) if arrays else [0] * LANE_COUNT


def make_building_map(seed, side=200):
    """Return `side` x `side` cells of 0.1 m, cropped from a building with 40 random walls."""
    rng, values = np.random.default_rng(seed), np.zeros((300, 300), np.int8)
    for index in range(40):
        row, column = rng.integers(0, 300, 2)
        (values if index % 2 else values.T)[row : row + 2, column : column + 70] = 100
    return Grid(values[:side, :side].copy(), 0.1, Pose(-1, -1))


def edit_map(occupancy, rng):
    """Add an obstacle and clear an area, each 2 m square."""
    values = occupancy.values.copy()
    for value in (100, 0):
        row, column = rng.integers(0, len(values), 2)
        values[row : row + 20, column : column + 20] = value
    return Grid(values, occupancy.cell, occupancy.origin)
