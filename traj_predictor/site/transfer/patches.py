"""Navigation map transfer by retrieval of source patches with a similar context."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from traj_predictor.core.arrays import Floats, Ints
from traj_predictor.core.errors import InputError
from traj_predictor.core.grid import Grid, check_grid_size
from traj_predictor.core.settings import setting
from traj_predictor.site.counts import MAX_LAYERS
from traj_predictor.site.maps.navigation import MOVES, NavigationMap
from traj_predictor.site.maps.particles import TWO_PI
from traj_predictor.site.transfer.context import Context, ContextSettings, describe_patches
from traj_predictor.site.walls import OCCUPIED_THRESHOLD

FREE, WALL, UNKNOWN = range(3)
"""The classes of an occupancy map."""

MAX_CLASSES = 32

_MAX_EXAMPLES = 20_000
_PATCHES_PER_BATCH = 512
# A patch with fewer transferred moves than this stays unvisited.
_MIN_MOVES = 0.01


@dataclass(frozen=True)
class TransferSettings(ContextSettings):
    neighbours: int = setting(
        50, "Nearest source patches averaged for each patch.", minimum=1, maximum=2000
    )
    strength: float = setting(
        10.0,
        "Pseudo-count of moves in an average transferred patch.",
        minimum=0.1,
        maximum=1e6,
    )


def classify_occupancy(occupancy: Grid) -> Grid:
    """Convert an occupancy map to a labelled scene."""
    values = occupancy.values
    check_grid_size(*values.shape)
    classes = np.where(values < 0, UNKNOWN, np.where(values >= OCCUPIED_THRESHOLD, WALL, FREE))
    return Grid(classes.astype(np.uint8), occupancy.cell, occupancy.origin)


class PatchLibrary:
    """The patches of the source scenes, with their context descriptors and motion statistics."""

    def __init__(
        self, sources: Sequence[tuple[NavigationMap, Grid]], settings: TransferSettings
    ) -> None:
        """Each source is a map and its labelled scene.

        All must use the same layer and class ids.
        """
        maps, scenes = zip(*sources, strict=True)
        self._settings, self._patch_settings, self._step = settings, maps[0].settings, maps[0].step
        if any(
            (source_map.settings, source_map.step) != (self._patch_settings, self._step)
            for source_map in maps
        ):
            raise InputError("maps with different patches or steps cannot be transferred together")
        self._classes = _collect_classes(scenes)
        contexts = [self._describe(scene) for scene in scenes]
        descriptors = np.concatenate([context.descriptors for context in contexts])
        selected = np.random.default_rng(0).permutation(len(descriptors))[:_MAX_EXAMPLES]
        # An edge direction is ambiguous by 180 degrees, so add each patch in both orientations.
        angles = [0.0, TWO_PI / 2] if settings.oriented else [0.0]
        views = [descriptors[selected], descriptors[selected][:, contexts[0].half_turn_order]]
        self._descriptors = np.concatenate(views[: len(angles)])

        self._layers: dict[int, tuple[Floats, Floats]] = {}
        for layer in np.unique(
            np.concatenate([source_map.counts.keys % MAX_LAYERS for source_map in maps])
        ):
            sums, exposures = (
                values[selected] for values in _collect_examples(maps, contexts, layer)
            )
            rotated = [
                maps[0].rotate_histograms(sums, np.full(len(sums), angle)) for angle in angles
            ]
            self._layers[layer] = np.concatenate(rotated), np.tile(exposures, len(angles))
        if not any(exposures.any() for _, exposures in self._layers.values()):
            raise InputError("no known map lies on its scene; check their origins and scales")

    def transfer_map(self, scene: Grid) -> NavigationMap:
        """Return a map in which each patch of `scene` is the mean of its nearest source patches."""
        if np.isin(scene.values, self._classes).mean() < 0.5:
            raise InputError("most of the new scene has labels that no known scene has")
        context = self._describe(scene)
        retrieved = _retrieve_nearest(
            context.descriptors, self._descriptors, self._settings.neighbours
        )
        transferred = NavigationMap(self._patch_settings, self._step)
        for layer, (sums, exposures) in self._layers.items():
            scales = self._settings.strength / np.maximum(retrieved @ exposures, 1e-9)
            rates = transferred.rotate_histograms(
                (retrieved @ sums) * scales[:, None], context.axes, context.axis_confidence
            )
            visited = rates[:, MOVES] >= _MIN_MOVES
            keys = transferred.counts.compute_keys(context.centres[visited], layer)
            transferred.counts.add(keys, np.maximum(rates[visited], 0))
        return transferred

    def _describe(self, scene: Grid) -> Context:
        if min(scene.values.shape) * scene.cell < 2 * self._patch_settings.cell:
            raise InputError("a scene is less than two patches wide; check its scale")
        return describe_patches(scene, self._classes, self._patch_settings.cell, self._settings)


def _collect_classes(scenes: Sequence[Grid]) -> Ints:
    classes: Ints = np.unique(np.concatenate([np.unique(scene.values) for scene in scenes]))
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"the known scenes hold {len(classes)} different labels, past the limit of "
            f"{MAX_CLASSES}; a photograph needs a scene parser"
        )
    return classes


def _collect_examples(
    maps: Sequence[NavigationMap], contexts: Sequence[Context], layer: int
) -> tuple[Floats, Floats]:
    """Return each source patch's sums, rotated to its axis, and its scene's mean moves per patch.

    Dividing by the mean normalizes for scenes that were observed for different durations.
    """
    sums, exposures = [], []
    for source_map, context in zip(maps, contexts, strict=True):
        patch_sums = source_map.counts.get_sums(
            source_map.counts.compute_keys(context.centres, layer)
        )
        sums.append(source_map.rotate_histograms(patch_sums, -context.axes))
        exposures.append(np.full(len(patch_sums), patch_sums[:, MOVES].mean()))
    return np.concatenate(sums), np.concatenate(exposures)


def _retrieve_nearest(
    queries: Floats, examples: Floats, count: int
) -> "sparse.csr_matrix[np.float32]":
    """Return a (queries, examples) matrix with a 1 for each of a query's nearest examples."""
    # Deduplicate: patches in open or unknown space have identical descriptors.
    queries, inverse = np.unique(queries.round(3), axis=0, return_inverse=True)
    count = min(count, len(examples))
    half_norms = 0.5 * np.einsum("ed,ed->e", examples, examples)
    nearest = np.empty((len(queries), count), np.int64)
    for start in range(0, len(queries), _PATCHES_PER_BATCH):
        batch = slice(start, start + _PATCHES_PER_BATCH)
        nearest[batch] = np.argpartition(half_norms - queries[batch] @ examples.T, count - 1)[
            :, :count
        ]
    columns = nearest[inverse.ravel()].ravel()
    parts = np.ones(len(columns), np.float32), columns, np.arange(inverse.size + 1) * count
    return sparse.csr_matrix(parts, (inverse.size, len(examples)))
