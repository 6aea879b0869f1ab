"""Placement of RViz captions so that they do not overlap in the default view."""

import itertools
import math
from collections.abc import Sequence

# The default view looks along +y at a pitch of 1 rad, so height appears as an offset in y.
_Y_PER_HEIGHT = 1 / math.tan(1.0)
_CHARACTER_ASPECT = 0.55
_CELL_METRES = 0.1
_LINE_SPACING = 1.35


class CaptionLayout:
    """Reserves the ground-plane cells that each caption covers on screen."""

    def __init__(self) -> None:
        self._reserved: set[tuple[int, int]] = set()

    def reserve(self, text: str, size: float, position: Sequence[float], height: float) -> bool:
        """Reserve the area of `text`, centred on (x, y) `position`. Return False if it is taken."""
        lines = text.split("\n")
        extent = (
            _CHARACTER_ASPECT * size * max(map(len, lines)),
            _LINE_SPACING * size * len(lines),
        )
        centre = (position[0], position[1] + _Y_PER_HEIGHT * height)
        columns, rows = (
            range(round((mid - side / 2) / _CELL_METRES), round((mid + side / 2) / _CELL_METRES))
            for mid, side in zip(centre, extent, strict=True)
        )
        is_free = self._reserved.isdisjoint(itertools.product(columns, rows))
        if is_free:
            self._reserved.update(itertools.product(columns, rows))
        return is_free
