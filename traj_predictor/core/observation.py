"""Tracker output: one observation, and a recording of many."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from traj_predictor.core.arrays import Floats, Mask
from traj_predictor.core.grid import Grid
from traj_predictor.core.pose import Pose


@dataclass(frozen=True, slots=True)
class Observation:
    """All detections at one stamp, in a fixed frame.

    An empty label or action means unknown.
    """

    stamp: float
    ids: Sequence[str]
    positions: Floats
    """(N, 2) positions in metres."""
    labels: Sequence[str] | None = None
    actions: Sequence[str] | None = None
    confidences: Floats | None = None
    """(N,) label confidences, from 0 to 1."""
    observed: Mask | None = None
    """(N,) false where the tracker extrapolated the position instead of measuring it."""
    headings: Floats | None = None
    """(N,) head orientation in radians, NaN where unknown."""
    robot: Pose | None = None
    """The robot's own pose in the frame of `positions`."""
    to_site: Pose | None = None
    """Transform from the frame of `positions` to the map frame. None if it is unavailable."""
    velocities: Floats | None = None
    """(N, 2) the tracker's velocities in m/s, in the frame of `positions`. NaN where unknown."""

    def take(self, rows: Sequence[int]) -> "Observation":
        """Return the observation with only the detections at the indices `rows`."""

        def select_rows(column: Any) -> Any:
            if isinstance(column, np.ndarray):
                return column[rows]
            return None if column is None else [column[row] for row in rows]

        return replace(self, **{name: select_rows(getattr(self, name)) for name in _COLUMNS})


_COLUMNS = (
    "ids",
    "positions",
    "labels",
    "actions",
    "confidences",
    "observed",
    "headings",
    "velocities",
)


@dataclass(frozen=True)
class Recording:
    """Observations in arrival order. Each iteration streams them again from the source."""

    name: str
    read: Callable[[], Iterable[Observation]]
    estimated_length: int = 0
    """Estimated observation count, for progress bars. 0 if unknown."""
    occupancy: Grid | None = None
    """The map of the site, where it is known without reading the observations."""

    def __iter__(self) -> Iterator[Observation]:
        return iter(self.read())

    @classmethod
    def from_observations(cls, name: str, observations: Iterable[Observation]) -> "Recording":
        """Create a recording that buffers `observations` in memory."""
        buffered = list(observations)
        return cls(name, lambda: buffered, len(buffered))
