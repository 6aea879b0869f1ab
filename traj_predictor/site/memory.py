"""Site memory: statistics of subsequent motion, indexed by position and heading."""

import numpy as np

from traj_predictor.core.arrays import Floats, Ints, Mask
from traj_predictor.core.grid import Grid
from traj_predictor.core.planar import Points, to_xy
from traj_predictor.core.pose import Pose
from traj_predictor.core.windows import WindowSettings
from traj_predictor.site.counts import COLUMN_STRIDE, MAX_LAYERS, ROW_STRIDE, CellCounts
from traj_predictor.site.memory_sections import (
    COUNTS,
    CountSection,
    Increments,
    SectionKey,
    SectionOpener,
)

# Three maps share one `CellCounts`: fine, coarse and time-reversed. The last exists because a route
# is also evidence for the opposite direction.
_CELL_METRES = np.array([0.5, 1.5, 0.9])
_HEADING_BINS = np.array([16, 8, 12])
_IS_REVERSED = np.array([False, False, True])
# Each map's last layer holds tracks that are too slow to have a heading.
_FIRST_LAYERS = np.cumsum(_HEADING_BINS + 1) - (_HEADING_BINS + 1)
MAP_COUNT = len(_CELL_METRES)
# One extra cell holds site-wide statistics, such as path straightness. These converge within
# seconds, long before any single cell.
_GLOBAL_KEY = np.array([MAX_LAYERS - 1])
_GLOBAL_WEIGHT = 0.05

_HORIZON_FRACTIONS = np.array([0.25, 0.55, 1.0])
HORIZON_COUNT = len(_HORIZON_FRACTIONS)
SUM_COUNT = 5
"""Complex sums per horizon.

They are count + i * speed, mean velocity, initial velocity, and the second and third harmonics of
the direction, which distinguish a fork from its mean.
"""

HARMONICS = np.array([1, 1, 2, 3])
"""The rotation order of each sum except the first: its phase change per frame rotation."""

FEATURE_SHAPE = (MAP_COUNT + 1, HORIZON_COUNT, SUM_COUNT)
"""The shape of one person's query result: the maps, then the site-wide statistics."""

MAX_VISITS = 48.0
"""A cell's sums are scaled down to this count, so that new data replaces old data."""

# Per copy: the loaded, the visible and the unsaved counts, and those of the file.
_MAX_BYTES = 28 * 2**20
_STANDING_SPEED = 0.2
_VELOCITY_STEPS = 2
_MIN_VISITS = 0.02
_MAX_GRID_SIDE = 1000
_CORNERS = np.array([(x, y, turn) for x in (0, 1) for y in (0, 1) for turn in (0, 1)])
_OPPOSITE_CORNERS = (1 - _CORNERS.T).astype(np.float32)
_SIGNS = np.where(_IS_REVERSED, -1, 1)[:, None] ** np.append(0, HARMONICS)
_CORNER_KEYS = _CORNERS[:, 0] * COLUMN_STRIDE + _CORNERS[:, 1] * ROW_STRIDE
# Velocity change in one step, in m/s, above which the tracker is assumed to have swapped ids.
_SWAP_SPEED_CHANGE = 2.5


class SiteMemory:
    """Sums indexed by position and heading. No track, id or timestamp is stored."""

    def __init__(self, window: WindowSettings) -> None:
        key = SectionKey.create(COUNTS, step=window.step, horizon=window.horizon)
        self.section = CountSection(key, create_counts(), MAX_VISITS)
        self.window = window
        self._horizons = np.maximum(np.round(_HORIZON_FRACTIONS * window.horizon), 1).astype(int)
        self.history_steps = int(self._horizons[-1]) + _VELOCITY_STEPS + 1
        """The history length that `accumulate` requires."""

    @property
    def counts(self) -> CellCounts:
        return self.section.counts

    @property
    def was_loaded(self) -> bool:
        return self.section.was_loaded

    def attach_sections(self, open_section: SectionOpener) -> None:
        self.section = open_section(self.section)

    def accumulate(
        self, history: Points, observed_step_count: Ints, is_new: Mask | None = None
    ) -> None:
        """Add the segments that end at the last step. Rows that are not `is_new` are not saved.

        Short tracks add only the horizons they span.
        """
        self.section.add(
            lambda rows: self._compute_increments(history[rows], observed_step_count[rows]), is_new
        )

    def _compute_increments(self, history: Points, observed_step_count: Ints) -> Increments | None:
        step, horizons = self.window.step, self._horizons
        motion = history[:, 1:] - history[:, :-1]
        is_id_swap = np.abs(motion[:, 1:] - motion[:, :-1]).max(axis=1) > _SWAP_SPEED_CHANGE * step
        end, start = history[:, -1:], history[:, -1 - horizons]
        mean_velocity = (end - start) / (horizons * step)
        initial_velocity = (start - history[:, -1 - _VELOCITY_STEPS - horizons]) / (
            _VELOCITY_STEPS * step
        )
        # Exclude stationary tracks: they would dominate the statistics of moving ones.
        moving = np.maximum(np.abs(mean_velocity), np.abs(initial_velocity)) > _STANDING_SPEED
        covers_horizon = observed_step_count[:, None] > horizons + _VELOCITY_STEPS
        rows, horizon = np.nonzero(moving & covers_horizon & ~is_id_swap[:, None])
        if not len(rows):
            return None

        mean_velocity, initial_velocity = (
            mean_velocity[rows, horizon],
            initial_velocity[rows, horizon],
        )
        starts = np.where(_IS_REVERSED, end[rows], start[rows, horizon, None])
        velocities = np.where(
            _IS_REVERSED, -self._estimate_velocity(history)[rows, None], initial_velocity[:, None]
        )
        layers = self._get_layers(np.rint(_to_heading_bins(velocities)).astype(int), velocities)
        keys = self.counts.compute_keys(to_xy(starts / _CELL_METRES), layers)
        keys = np.concatenate([keys.ravel(), _GLOBAL_KEY])

        speed = np.abs(mean_velocity)
        direction = mean_velocity / (speed + _STANDING_SPEED)
        squared = direction * direction
        forward_sums = np.array(
            [1 + 1j * speed, mean_velocity, initial_velocity, squared, squared * direction]
        ).T
        map_sums = forward_sums[:, None] * _SIGNS
        map_sums[..., 2] = velocities
        increments = np.zeros((len(keys), HORIZON_COUNT, SUM_COUNT), np.complex64)
        increments[np.arange(len(keys) - 1), horizon.repeat(MAP_COUNT)] = map_sums.reshape(
            -1, SUM_COUNT
        )
        increments[-1] = _compute_global_sums(mean_velocity, initial_velocity, horizon)
        return keys, increments.view(np.float32)

    def query(self, history: Points) -> Points:
        """Return (N, *FEATURE_SHAPE) sums, interpolated between cells and heading bins."""
        person_count = len(history)
        sums = np.zeros((person_count, MAP_COUNT + 1, 1, self.counts.width), np.float32)
        features: Points = sums.view(np.complex64).reshape(person_count, *FEATURE_SHAPE)
        if not len(self.counts):
            return features
        velocities = self._estimate_velocity(history)[:, None]
        coordinates = np.empty((person_count, MAP_COUNT, 3))
        coordinates[..., :2] = to_xy(history[:, -1:] / _CELL_METRES - (0.5 + 0.5j))
        coordinates[..., 2] = _to_heading_bins(velocities)
        corners = np.floor(coordinates)
        axis_weights = np.abs(
            (coordinates - corners).astype(np.float32)[..., None] - _OPPOSITE_CORNERS
        )
        weights = axis_weights[:, :, 0] * axis_weights[:, :, 1] * axis_weights[:, :, 2]
        headings = corners[..., 2].astype(int) + _CORNERS[:, 2, None, None]
        layers = self._get_layers(headings, velocities).transpose(1, 2, 0)
        keys = self.counts.compute_keys(corners[..., :2])[..., None] + _CORNER_KEYS + layers
        sums[:, :MAP_COUNT] = weights[:, :, None] @ self.counts.get_sums(keys)
        sums[:, MAP_COUNT] = self.counts.get_sums(_GLOBAL_KEY)
        return features

    def decay(self, factor: float) -> None:
        """Multiply all sums by `factor`, and remove cells with a negligible count."""
        self.counts.scale(factor)
        negligible = self.counts.sums[:, 0] < _MIN_VISITS
        if negligible.any():
            self.counts.filter_rows(~negligible)

    def make_visit_grid(self) -> Grid | None:
        """Return the finest map as a grid of levels from 0 to 100 (saturated), -1 if unvisited."""
        centres, layers = self.counts.decode_keys(self.counts.keys)
        fine = layers < _FIRST_LAYERS[1]
        if not fine.any():
            return None
        corner = np.floor(centres[fine].min(axis=0))
        downsampling = int((centres[fine] - corner).max() // _MAX_GRID_SIDE) + 1
        columns, rows = ((centres[fine] - corner) // downsampling).astype(int).T
        visits = np.zeros((rows.max() + 1, columns.max() + 1), np.float32)
        np.add.at(visits, (rows, columns), self.counts.get_sums(self.counts.keys[fine])[:, 0])
        levels = np.minimum(np.log1p(visits) * (100 / np.log1p(MAX_VISITS)), 100)
        cell = float(_CELL_METRES[0])
        origin = Pose(*(corner * cell).tolist())
        return Grid(np.where(visits > 0, levels, -1).astype(np.int8), cell * downsampling, origin)

    def _estimate_velocity(self, history: Points) -> Points:
        steps = min(_VELOCITY_STEPS, history.shape[1] - 1)
        velocity: Points = (history[:, -1] - history[:, -1 - steps]) / (steps * self.window.step)
        return velocity

    def _get_layers(self, headings: Ints, velocities: Points) -> Ints:
        standing = np.abs(velocities) < _STANDING_SPEED
        layers: Ints = _FIRST_LAYERS + np.where(standing, _HEADING_BINS, headings % _HEADING_BINS)
        return layers


def create_counts() -> CellCounts:
    return CellCounts(1.0, 2 * HORIZON_COUNT * SUM_COUNT, _MAX_BYTES)


def locate_visits(keys: Ints, sums: Floats) -> tuple[Floats, Floats]:
    """Return the (N, 2) centres in metres and the (N,) visits of the finest map's cells."""
    centres, layers = create_counts().decode_keys(keys)
    fine = layers < _FIRST_LAYERS[1]
    return centres[fine] * _CELL_METRES[0], sums[fine, 0]


def _compute_global_sums(mean_velocities: Points, velocities: Points, horizons: Ints) -> Points:
    """Return (HORIZON_COUNT, SUM_COUNT) rotation-invariant deviations from constant velocity."""
    speeds = np.abs(velocities)
    aligned = mean_velocities * velocities.conj() / (speeds + 1e-3)
    deviation = aligned - speeds
    terms = [
        1 + 1j * np.abs(deviation),
        deviation.real,
        speeds,
        np.abs(aligned.imag),
        aligned.real < 0,
    ]
    sums: Points = (
        _GLOBAL_WEIGHT * (horizons == np.arange(HORIZON_COUNT)[:, None]) @ np.array(terms).T
    )
    return sums


def _to_heading_bins(velocities: Points) -> Floats:
    """Return headings in units of each map's heading bins."""
    bins: Floats = np.arctan2(velocities.imag, velocities.real) * (_HEADING_BINS / (2 * np.pi))
    return bins
