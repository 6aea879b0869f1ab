"""Recognition of a recording by its content, across renaming, conversion and cutting."""

from collections.abc import Iterable, Iterator

import numpy as np

from traj_predictor.core.arrays import Floats
from traj_predictor.core.limits import MAX_COORDINATE
from traj_predictor.core.observation import Observation
from traj_predictor.core.pose import IDENTITY

_HASH_COUNT = 64
_HASH_DIGITS = 12
_MIN_SHARED_HASHES = 3
_BUFFER_SIZE = 256
# Of the stamp, x and y. The offset keeps round numbers away from the cell boundaries.
_CELL_SIZES = np.array([0.1, 0.01, 0.01])
_CELL_OFFSET = 0.3719
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Fingerprint:
    """A bottom-k MinHash sketch of the detections' quantized stamps and site positions."""

    def __init__(self) -> None:
        self._hashes = np.empty(0, np.uint64)

    def track_observations(self, observations: Iterable[Observation]) -> Iterator[Observation]:
        """Yield `observations`. They are all in the sketch once the iterator is exhausted."""
        buffered: list[Observation] = []
        for observation in observations:
            buffered.append(observation)
            if len(buffered) == _BUFFER_SIZE:
                self._add_observations(buffered)
                buffered = []
            yield observation
        if buffered:
            self._add_observations(buffered)

    def encode(self) -> str:
        return "".join(f"{value:0{_HASH_DIGITS}x}" for value in self._hashes.tolist())

    def _add_observations(self, observations: list[Observation]) -> None:
        positions = [
            (observation.to_site or IDENTITY).apply(np.reshape(observation.positions, (-1, 2)))
            for observation in observations
        ]
        stamps = np.repeat(
            [observation.stamp for observation in observations], list(map(len, positions))
        )
        rows: Floats = np.column_stack([stamps % MAX_COORDINATE, np.concatenate(positions)])
        rows = rows[(np.abs(rows) < MAX_COORDINATE).all(axis=1)]
        hashes = np.zeros(len(rows), np.uint64)
        for column in np.floor(rows / _CELL_SIZES + _CELL_OFFSET).astype(np.int64).T:
            hashes = (hashes ^ column.astype(np.uint64)) * _MULTIPLIER
            hashes ^= hashes >> np.uint64(32)
        hashes = hashes * _MULTIPLIER >> np.uint64(64 - 4 * _HASH_DIGITS)
        self._hashes = np.union1d(self._hashes, hashes)[:_HASH_COUNT]


def has_overlap(first: str, second: str) -> bool:
    """Return whether two encoded fingerprints share detections.

    An overlap of 10% of all detections is found 95% of the time, and a larger one almost always.
    """
    first_hashes, second_hashes = (
        {text[start : start + _HASH_DIGITS] for start in range(0, len(text), _HASH_DIGITS)}
        for text in (first, second)
    )
    return len(first_hashes & second_hashes) >= _MIN_SHARED_HASHES
