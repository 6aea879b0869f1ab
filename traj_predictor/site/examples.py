"""Site memory by retrieval: where earlier pedestrians went from a similar position and velocity."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from traj_predictor.core.arrays import Array, Floats, Ints
from traj_predictor.core.planar import Points

HORIZON_FRACTIONS = np.array([0.25, 0.5, 0.75, 1.0])
"""The times of an example's displacements, as fractions of the model's horizon."""
FORWARD_COUNT, REVERSED_COUNT = 16, 8
"""Examples retrieved in the direction of travel, and in the opposite one, played backwards."""
EXAMPLE_COUNT = FORWARD_COUNT + REVERSED_COUNT

_CELLS = np.array([1.0, 3.0])
"""Metres. The fine level serves a busy site, and the coarse one a site with few examples."""
_SECTOR_COUNT = 6
_BUCKET_COUNT, _BUCKET_SIZE = 2**14, 8
_HASH_FACTORS = (73_856_093, 19_349_663, 83_492_791, 2_654_435_761)
_CORNERS = np.indices((2, 2, 2)).reshape(3, -1)

# Positions are often round numbers, so round-off from a transform would decide their cell.
_DECIMALS = 6
_STANDING_SPEED = 0.2
_STANDING_INTERVAL_STEPS = 8
_VELOCITY_STEPS = 2
_VELOCITY_WEIGHT = 3.0
"""Square seconds: the weight of the velocity difference in the squared distance to an example."""
_MAX_SQUARED_DISTANCE = 25.0
_MIN_OWN_AGE = 6.0
"""Seconds. A person's newer examples only repeat their history."""

_STORED = np.dtype(
    [
        ("level", np.uint8),
        ("position", np.complex128),
        ("velocity", np.complex64),
        ("horizon_counts", np.uint8, 2),
        ("displacements", np.complex64, (2, len(HORIZON_FRACTIONS))),
    ]
)
"""One example. Axis 0 of the last two fields is the future, then the past."""


class Examples(NamedTuple):
    """What is retrieved for N people: first the forward examples, then the reversed ones."""

    vectors: Points
    """(N, EXAMPLE_COUNT, 6): offset from the person, velocity, and the four displacements."""
    flags: Floats
    """(N, EXAMPLE_COUNT, 2): how many displacements are known (0 for no example), and 1 where
    the example is from the same track."""

    @classmethod
    def create_empty(cls, person_count: int, example_count: int = EXAMPLE_COUNT) -> "Examples":
        shape = (person_count, example_count)
        vectors = np.zeros((*shape, 2 + len(HORIZON_FRACTIONS)), np.complex64)
        return cls(vectors, np.zeros((*shape, 2), np.float32))


class ExampleMemory:
    """A hash table of fixed size, keyed by cell and heading. Each bucket keeps its newest examples.

    Colliding keys share a bucket, which is harmless: retrieval ranks by true distance.
    """

    def __init__(self, step: float, horizon: int) -> None:
        self._step = step
        self._horizons = np.maximum(np.round(HORIZON_FRACTIONS * horizon), 1).astype(int)
        self.clear()

    def __len__(self) -> int:
        return int(self._write_counts.clip(max=_BUCKET_SIZE).sum())

    def clear(self) -> None:
        slot_count = _BUCKET_COUNT * _BUCKET_SIZE
        self._columns = {name: np.zeros(slot_count, _STORED[name]) for name in _STORED.fields or ()}
        self._write_counts = np.zeros(_BUCKET_COUNT, np.int64)
        self._tracks, self._stamps = np.zeros(slot_count, np.int64), np.zeros(slot_count)
        self._is_empty = True
        self.detach_tracks()

    def detach_tracks(self) -> None:
        """Call when track numbers or the clock restart. The examples stay."""
        self._tracks.fill(-1)
        self._pending = np.empty(0, np.intp)
        self._stamp = -np.inf

    def add(self, history: Points, step_counts: Ints, tracks: Ints, stamp: float) -> None:
        """Call once a step with (N, H) histories of more steps than the horizon, ending at `stamp`.

        An example is stored when a person enters a bucket, and its future is filled in as it
        happens. So short tracks count, and so does someone who walks just ahead.
        """
        if not len(history):
            return
        if stamp < self._stamp:
            self.detach_tracks()
        elapsed_steps = round(np.clip((stamp - self._stamp) / self._step, 1, 4))
        self._stamp, history = stamp, history.round(_DECIMALS)
        self._fill_futures(history, step_counts, tracks)

        ends = np.array([-1, -1 - elapsed_steps]).clip(min=_VELOCITY_STEPS - history.shape[1])
        positions = history[:, ends]
        velocities = (positions - history[:, ends - _VELOCITY_STEPS]) / (2 * self._step)
        levels = np.arange(len(_CELLS))
        buckets = _find_buckets(positions[..., None], velocities[..., None], levels)
        is_due = round(stamp / self._step) % _STANDING_INTERVAL_STEPS == 0
        is_standing = np.abs(velocities[:, :1]) < _STANDING_SPEED
        is_new = (buckets[:, 0] != buckets[:, 1]) | (is_due & is_standing)
        rows, levels = np.nonzero(is_new & (step_counts > _VELOCITY_STEPS)[:, None])
        if not len(rows):
            return

        buckets = buckets[rows, 0, levels]
        slots = buckets * _BUCKET_SIZE + self._write_counts[buckets] % _BUCKET_SIZE
        self._write_counts[buckets] += 1
        has_past = step_counts[rows, None] > self._horizons
        columns, positions = self._columns, positions[rows, :1]
        columns["level"][slots] = levels
        columns["position"][slots] = positions[:, 0]
        columns["velocity"][slots] = velocities[rows, 0]
        columns["horizon_counts"][slots] = has_past.sum(axis=1, keepdims=True) * [0, 1]
        past = (history[rows[:, None], -1 - self._horizons] - positions) * has_past
        columns["displacements"][slots] = past[:, None] * [[0], [1]]
        self._tracks[slots], self._stamps[slots] = tracks[rows], stamp
        self._pending = np.append(self._pending, slots)
        self._is_empty = False

    def retrieve(self, history: Points, tracks: Ints) -> Examples:
        """The nearest examples to the end of each of (N, H) histories."""
        count, columns = len(history), self._columns
        if self._is_empty:
            return Examples.create_empty(count)
        history = history.round(_DECIMALS)
        span = min(_VELOCITY_STEPS, history.shape[1] - 1)
        positions, signs = history[:, -1, None, None], np.array([[1], [-1]], np.float32)
        displacements = positions - history[:, -1 - span, None, None]
        velocities: Array = displacements / (span * self._step) * signs
        buckets = _find_nearby_buckets(positions, velocities)
        slots = (buckets[..., None] * _BUCKET_SIZE + np.arange(_BUCKET_SIZE)).reshape(count, 2, -1)

        offsets = columns["position"].take(slots) - positions
        differences = columns["velocity"].take(slots) - velocities
        distances = np.abs(offsets) ** 2 + _VELOCITY_WEIGHT * np.abs(differences) ** 2
        entries = 2 * slots + [[0], [1]]
        horizon_counts = columns["horizon_counts"].take(entries)
        is_own = self._tracks.take(slots) == tracks[:, None, None]
        is_recent = self._stamps.take(slots) > self._stamp - _MIN_OWN_AGE
        distances[(horizon_counts == 0) | (is_own & is_recent)] = np.inf

        order = distances.argsort(axis=2)
        order += slots.shape[2] * np.arange(2 * count).reshape(count, 2, 1)
        nearest = np.concatenate([order[:, 0, :FORWARD_COUNT], order[:, 1, :REVERSED_COUNT]], 1)
        vectors, flags = Examples.create_empty(count)
        vectors[..., 0] = offsets.take(nearest)
        vectors[..., 1] = columns["velocity"].take(slots.take(nearest))
        vectors[:, FORWARD_COUNT:, 1] *= -1
        displacements = columns["displacements"].reshape(-1, len(self._horizons))
        vectors[..., 2:] = displacements.take(entries.take(nearest), axis=0)
        flags[..., 0], flags[..., 1] = horizon_counts.take(nearest), is_own.take(nearest)
        is_missing = distances.take(nearest) > _MAX_SQUARED_DISTANCE
        vectors[is_missing] = flags[is_missing] = 0
        return Examples(vectors, flags)

    def to_arrays(self) -> dict[str, Array]:
        """The examples, newest first within each bucket. Tracks and stamps are left out."""
        ranks, buckets = np.nonzero(np.arange(_BUCKET_SIZE)[:, None] < self._write_counts)
        slots = buckets * _BUCKET_SIZE + (self._write_counts[buckets] - 1 - ranks) % _BUCKET_SIZE
        return {name: column[slots] for name, column in self._columns.items()}

    def load_arrays(self, arrays: Mapping[str, Array]) -> None:
        """Replace the contents with the result of `to_arrays` or `merge_examples`."""
        self.clear()
        buckets, ranks = rank_within_buckets(arrays)
        self._write_counts = np.bincount(buckets, minlength=_BUCKET_COUNT).clip(max=_BUCKET_SIZE)
        kept = ranks < _BUCKET_SIZE
        slots = buckets * _BUCKET_SIZE + self._write_counts[buckets] - 1 - ranks
        for name, column in self._columns.items():
            column[slots[kept]] = arrays[name][kept]
        self._is_empty = not len(buckets)

    def _fill_futures(self, history: Points, step_counts: Ints, tracks: Ints) -> None:
        slots, columns = self._pending, self._columns
        ages = (self._stamp - self._stamps[slots]) / self._step
        horizon_counts = columns["horizon_counts"][slots, 0]
        is_open = (horizon_counts < len(self._horizons)) & (ages < self._horizons[-1] + 4)
        self._pending = slots[is_open]
        order = tracks.argsort()
        rows = order.take(tracks.searchsorted(self._tracks[slots], sorter=order), mode="clip")
        steps_back = ages - self._horizons.take(horizon_counts, mode="clip")
        is_due = is_open & (tracks[rows] == self._tracks[slots]) & (steps_back > -1e-3)
        is_due &= steps_back < np.minimum(step_counts[rows], history.shape[1]) - 1
        slots, rows, steps_back = slots[is_due], rows[is_due], steps_back[is_due].clip(min=0)
        whole_steps = steps_back.astype(int)
        newer, older = history[rows, -1 - whole_steps], history[rows, -2 - whole_steps]
        positions = newer + (steps_back - whole_steps) * (older - newer)
        indices = horizon_counts[is_due]
        columns["displacements"][slots, 0, indices] = positions - columns["position"][slots]
        columns["horizon_counts"][slots, 0] = indices + 1


def merge_examples(first: Mapping[str, Array], second: Mapping[str, Array]) -> dict[str, Array]:
    """The union, in which each bucket takes the newest examples of both in turn.

    An example that is in both counts once, with its longer future.
    """
    ranks = np.concatenate([rank_within_buckets(arrays)[1] for arrays in (first, second)])
    merged = {name: np.concatenate([first[name], second[name]]) for name in first}
    order = np.argsort(-merged["horizon_counts"][:, 0].astype(int), kind="stable")
    keys = np.rec.fromarrays([merged[name][order] for name in ("level", "position", "velocity")])
    unique = order[np.unique(keys, return_index=True)[1]]
    merged = {name: column[unique[ranks[unique].argsort()]] for name, column in merged.items()}
    kept = rank_within_buckets(merged)[1] < _BUCKET_SIZE
    return {name: column[kept] for name, column in merged.items()}


def rank_within_buckets(arrays: Mapping[str, Array]) -> tuple[Ints, Ints]:
    """Each example's bucket, and how many examples of that bucket come before it."""
    buckets = _find_buckets(arrays["position"], arrays["velocity"], arrays["level"].astype(int))
    order = buckets.argsort(kind="stable")
    ranks = np.empty(len(order), int)
    ranks[order] = np.arange(len(order)) - buckets[order].searchsorted(buckets[order])
    return buckets, ranks


def _find_buckets(positions: Points, velocities: Points, levels: Ints) -> Ints:
    cells = positions / _CELLS[levels]
    return _hash_keys(cells.real, cells.imag, _to_sectors(velocities), velocities, levels)


def _find_nearby_buckets(positions: Points, velocities: Points) -> Ints:
    """(..., levels, 8) from (..., 1) states: the nearest 2 x 2 cells in the nearest 2 sectors."""
    cells = (positions / _CELLS - (0.5 + 0.5j))[..., None]
    velocities = velocities[..., None]
    x, y, sector = _CORNERS
    sectors = _to_sectors(velocities) - 0.5 + sector
    levels = np.arange(len(_CELLS))[:, None]
    # Someone who stands gets the standing sector, and the one towards which they are leaning.
    return _hash_keys(cells.real + x, cells.imag + y, sectors, np.abs(velocities) + sector, levels)


def _to_sectors(velocities: Points) -> Floats:
    sectors: Floats = np.angle(velocities) * (_SECTOR_COUNT / (2 * np.pi))
    return sectors


def _hash_keys(x: Floats, y: Floats, sectors: Floats, velocities: Array, levels: Ints) -> Ints:
    is_standing = np.abs(velocities) < _STANDING_SPEED
    sectors = np.where(is_standing, _SECTOR_COUNT, np.floor(sectors) % _SECTOR_COUNT)
    x_hash, y_hash, sector_hash, level_hash = (
        np.floor(np.asarray(key, float)).astype(np.int64) * factor
        for key, factor in zip((x, y, sectors, levels), _HASH_FACTORS, strict=True)
    )
    buckets: Ints = ((x_hash ^ y_hash ^ sector_hash ^ level_hash) >> 7) % _BUCKET_COUNT
    return buckets
