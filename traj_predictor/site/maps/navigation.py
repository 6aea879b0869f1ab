"""The navigation map of Ballan et al. (ECCV 2016): how each class moves through each patch."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from traj_predictor.core.arrays import Floats, Ints, Mask
from traj_predictor.core.errors import InputError
from traj_predictor.core.planar import to_complex
from traj_predictor.core.settings import Settings, setting
from traj_predictor.site.counts import COLUMN_STRIDE, MAX_LAYERS, ROW_STRIDE, CellCounts

ALL_CLASSES_LAYER = 0
"""The layer that aggregates all classes. It is also used for tracks of unknown class."""
MAX_MAP_BYTES = 48 * 2**20

# Column indices of a patch's scalar sums. The histograms follow.
MOVES, VISITS, BENDS, STOPS, WAITS, STARTS = range(6)
_HISTOGRAM_START = 6

# This turning radius gives a routing score of 1. Unlike a percentile, a fixed scale is consistent
# between growing and transferred maps.
_TIGHT_RADIUS_METRES = 1.0
_NEIGHBOURHOOD_KEYS = (
    np.arange(-1, 2)[:, None] * COLUMN_STRIDE + np.arange(-1, 2) * ROW_STRIDE
).ravel()


@dataclass(frozen=True)
class PatchSettings(Settings):
    cell: float = setting(0.5, "Side of a patch, in metres.", minimum=0.05, maximum=50)
    directions: int = setting(16, "Bins in a histogram of directions.", minimum=4, maximum=64)
    stop_speed: float = setting(
        0.3, "Speed in m/s below which a track is stationary.", minimum=0.001, maximum=10
    )


class NavigationMap:
    """Popularity, routing score, and direction and speed histograms, stored as additive sums.

    Layer 0 is `ALL_CLASSES_LAYER`. The caller numbers its classes from 1.
    """

    def __init__(self, settings: PatchSettings, step: float) -> None:
        self.settings = settings
        self.step = step
        bins = settings.directions
        self.counts = CellCounts(settings.cell, _HISTOGRAM_START + 3 * bins, MAX_MAP_BYTES)
        self.directions, self.speeds, self.squared_speeds = (
            slice(start, start + bins) for start in range(_HISTOGRAM_START, self.counts.width, bins)
        )
        """Columns of the sums. Bin `i` is centred on `i / bins` of a turn from the x axis."""

    def add(self, triplets: Floats, layers: Ints) -> None:
        """Add (M, 3, 2) `triplets` of previous, current and next position."""
        self.counts.add(*self.compute_sums(triplets, layers))

    def compute_sums(self, triplets: Floats, layers: Ints) -> tuple[Ints, Floats]:
        """Return the keys and sums that `add` adds."""
        cells = self.counts.compute_keys(triplets[:, 1])
        columns, increments = self._compute_increments(
            triplets, self.counts.compute_keys(triplets[:, 0]) != cells
        )
        keys, rows = np.unique(cells + layers, return_inverse=True)
        width = self.counts.width
        indices = (rows * width + columns).ravel()
        sums = np.bincount(indices, increments.ravel(), len(keys) * width).astype(np.float32)
        return append_all_classes_layer(keys, sums.reshape(-1, width))

    def merge(self, other: "NavigationMap", layers: Ints | None = None) -> None:
        """Add the counts of `other`. `layers` maps its layer indices to those of this map."""
        if (other.settings, other.step) != (self.settings, self.step):
            raise InputError(
                "maps with different patches or steps cannot be merged: "
                f"expected {self.settings} and step {self.step}, "
                f"got {other.settings} and step {other.step}"
            )
        keys, source_layers = other.counts.keys, other.counts.keys % MAX_LAYERS
        target_layers = source_layers if layers is None else layers[source_layers]
        included = (source_layers == ALL_CLASSES_LAYER) | (target_layers != ALL_CLASSES_LAYER)
        self.counts.add(
            (keys - source_layers + target_layers)[included], other.counts.sums[included]
        )

    def get_sums(self, points: Floats, layers: Ints | None, pooling: float) -> Floats:
        """Return (M, width) class sums at `points`, plus `pooling` times the all-classes sums."""
        if layers is None:
            return self.counts.get_sums(self.counts.compute_keys(points))
        # Particles concentrate in few patches, so pooling each patch once halves the time.
        keys, rows = np.unique(self.counts.compute_keys(points, layers), return_inverse=True)
        return pool_class_sums(self.counts.get_sums, keys, pooling).take(rows, axis=0)

    def count_nearby_visits(self, points: Floats) -> Floats:
        """Return the (M,) visits of all classes to the 3 x 3 patches around each point."""
        neighbourhood = self.counts.get_sums(
            self.counts.compute_keys(points)[:, None] + _NEIGHBOURHOOD_KEYS
        )
        visits: Floats = neighbourhood[..., VISITS].sum(axis=1)
        return visits

    def get_patches(self, layer: int) -> tuple[Floats, Floats]:
        """Return the (P, 2) centres and (P, width) sums of the patches in `layer`."""
        centres, layers = self.counts.decode_keys(self.counts.keys)
        return centres[layers == layer], self.counts.sums[layers == layer]

    def compute_bounds(self, margin: int) -> Floats:
        """Return the (2, 2) minimum and maximum corners of the map, padded by `margin` patches."""
        centres = self.counts.decode_keys(self.counts.keys)[0]
        border = (margin + 0.5) * self.settings.cell
        return np.stack([centres.min(axis=0) - border, centres.max(axis=0) + border])

    def rotate_histograms(
        self, sums: Floats, angles: Floats, axis_confidence: Floats | None = None
    ) -> Floats:
        """Return (P, width) `sums` with each patch's histograms rotated by its angle.

        As `axis_confidence` falls from 1 to 0, the histograms are blended towards uniform.
        """
        bins = self.settings.directions
        bin_shift, fraction = np.divmod(angles * bins / (2 * np.pi), 1)
        sources = (np.arange(bins) - bin_shift.astype(np.int64)[:, None]) % bins
        histograms = sums[:, _HISTOGRAM_START:].reshape(len(sums), 3, bins)
        rolled = np.take_along_axis(histograms, sources[:, None], axis=2)
        rolled += fraction[:, None, None] * (np.roll(rolled, 1, axis=2) - rolled)
        if axis_confidence is not None:
            rolled += (1 - axis_confidence[:, None, None]) * (
                rolled.mean(axis=2, keepdims=True) - rolled
            )
        return np.concatenate(
            [sums[:, :_HISTOGRAM_START], rolled.reshape(len(sums), 3 * bins)], axis=1
        )

    def _compute_increments(self, triplets: Floats, entered: Mask) -> tuple[Ints, Floats]:
        """Return the (12, M) column indices and increments of the triplets."""
        bins = self.settings.directions
        before, after = np.diff(to_complex(triplets), axis=1).T / self.step
        speeds = np.abs(after)
        was_moving, is_moving = (
            np.abs(before) >= self.settings.stop_speed,
            speeds >= self.settings.stop_speed,
        )
        metres = np.maximum(speeds, self.settings.stop_speed) * self.step
        curvatures = np.abs(np.angle(after * before.conj())) / metres
        bends = np.minimum(curvatures * _TIGHT_RADIUS_METRES, 1) * (was_moving & is_moving)
        events = [
            is_moving,
            entered & was_moving,
            bends,
            was_moving & ~is_moving,
            ~was_moving & ~is_moving,
            ~was_moving & is_moving,
        ]

        # Splitting a heading between its two nearest bins preserves the mean heading.
        lower, upper_weight = np.divmod(np.angle(after) * bins / (2 * np.pi), 1)
        pair = (lower.astype(np.int64) + np.array([[0], [1]])) % bins
        weights = np.stack([1 - upper_weight, upper_weight]) * is_moving
        columns = [
            np.broadcast_to(np.arange(_HISTOGRAM_START)[:, None], (_HISTOGRAM_START, len(speeds)))
        ]
        columns += [_HISTOGRAM_START + moment * bins + pair for moment in range(3)]
        increments = [np.stack(events), weights, weights * speeds, weights * speeds**2]
        return np.concatenate(columns), np.concatenate(increments)


def pool_class_sums(get_sums: Callable[[Ints], Floats], keys: Ints, pooling: float) -> Floats:
    """Return the sums at `keys`. Class layers also get `pooling` times the all-classes sums."""
    classes = keys % MAX_LAYERS
    sums = get_sums(keys)
    sums += get_sums(keys - classes) * ((classes != ALL_CLASSES_LAYER) * pooling)[:, None]
    return sums


def compute_routing_scores(sums: Floats) -> Floats:
    """Return scores from 0 (all paths are straight) to 1 (all paths turn sharply)."""
    scores: Floats = sums[..., BENDS] / (sums[..., MOVES] + 1)
    return scores


def append_all_classes_layer(keys: Ints, increments: Floats) -> tuple[Ints, Floats]:
    """Duplicate class-specific increments into `ALL_CLASSES_LAYER`."""
    layers = keys % MAX_LAYERS
    has_class = layers != ALL_CLASSES_LAYER
    return np.append(keys, (keys - layers)[has_class]), np.concatenate(
        [increments, increments[has_class]]
    )
