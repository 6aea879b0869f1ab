"""The stored form of a section of site memory, and how two of them combine."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from traj_predictor.core.arrays import Array, Floats, Ints
from traj_predictor.core.errors import InputError
from traj_predictor.site.counts import MAX_LAYERS, CellCounts
from traj_predictor.site.examples import ExampleMemory, merge_examples, rank_within_buckets
from traj_predictor.site.maps.navigation import NavigationMap, PatchSettings
from traj_predictor.site.memory import MAX_VISITS, create_counts
from traj_predictor.site.memory_sections import (
    COUNTS,
    EXAMPLES,
    NAVIGATION,
    Arrays,
    SectionKey,
    extend_layers,
    remap_layers,
)

_MAX_SOURCE_COUNT = 2**14
# Gives a positive weight to a cell whose first sum is 0.
_MIN_WEIGHT = 1e-3
_MAX_MAGNITUDE = 1e15
_EXAMPLES_PER_CHUNK = 2000


@dataclass(frozen=True, eq=False)
class StoredSection:
    key: SectionKey
    arrays: Arrays
    sources: Mapping[int, float]
    """A version vector: the weight that each source has added, oldest source first.

    A source is one run of a pipeline, one recording or one format-1 file.
    """

    @classmethod
    def from_source(
        cls, key: SectionKey, arrays: Arrays, source: int | None = None
    ) -> "StoredSection":
        """Wrap the data of one `source`. By default that is a hash, so equal data counts once."""
        if source is None:
            digest = hashlib.sha256(b"".join(arrays[name].tobytes() for name in sorted(arrays)))
            source = int.from_bytes(digest.digest()[:7], "big")
        weight = 1.0 if key.kind == EXAMPLES else float(_get_weights(arrays["sums"]).sum())
        return cls(key, arrays, {source: weight})

    @classmethod
    def from_arrays(cls, key: SectionKey, arrays: Arrays) -> "StoredSection":
        """The inverse of `to_arrays`. Raises `ValueError` if `arrays` are invalid."""
        data = dict(arrays)
        sources, weights = data.pop("sources"), data.pop("source_weights")
        if not (sources.dtype == np.int64 and (np.isfinite(weights) & (weights >= 0)).all()):
            raise InputError(f"{key} needs int64 sources with finite, non-negative weights")
        check_arrays(key, data)
        return cls(key, data, dict(zip(sources.tolist(), weights.tolist(), strict=True)))

    def to_arrays(self) -> dict[str, Array]:
        return {
            **self.arrays,
            "sources": np.array(list(self.sources), np.int64),
            "source_weights": np.array(list(self.sources.values()), float),
        }

    def describe_size(self) -> str:
        if self.key.kind == EXAMPLES:
            return f"{len(self.arrays['level']):,} examples"
        return f"{len(self.arrays['keys']):,} cells"

    def add(self, increment: "StoredSection") -> "StoredSection":
        """Add data that this section does not contain yet."""
        totals = {
            source: self.sources.get(source, 0.0) + weight
            for source, weight in increment.sources.items()
        }
        return self._combine(increment, totals, 0.0)

    def merge(self, other: "StoredSection") -> "StoredSection":
        """Return the union, in which data that both contain counts once."""
        if self._contains(other):
            return self
        if other._contains(self):
            return other
        shared = {source: self.sources.get(source, 0.0) for source in other.sources}
        shared_weight = sum(map(min, shared.values(), other.sources.values()))
        totals = {source: max(shared[source], weight) for source, weight in other.sources.items()}
        return self._combine(other, totals, shared_weight / sum(other.sources.values()))

    def _contains(self, other: "StoredSection") -> bool:
        return all(
            self.sources.get(source, 0.0) >= weight for source, weight in other.sources.items()
        )

    def _combine(
        self, other: "StoredSection", totals: dict[int, float], shared_fraction: float
    ) -> "StoredSection":
        older = [item for item in self.sources.items() if item[0] not in totals]
        sources = dict([*older, *totals.items()][-_MAX_SOURCE_COUNT:])
        if self.key.kind == EXAMPLES:
            return StoredSection(self.key, _merge_in_chunks(other.arrays, self.arrays), sources)
        keys, sums, extras = other.arrays["keys"], other.arrays["sums"], {}
        if self.key.kind == NAVIGATION:
            labels, layers = extend_layers(
                self.arrays["labels"].tolist(), other.arrays["labels"].tolist()
            )
            keys, sums = remap_layers(keys, sums, layers)
            extras["labels"] = np.array(labels, str)
        counts, max_weight = _create_counts(self.key)
        counts.assign(self.arrays["keys"], self.arrays["sums"])
        if shared_fraction:
            own_weights = _get_weights(counts.get_sums(keys)) * np.isin(keys, counts.keys)
            new_fractions = _estimate_new_fractions(
                own_weights, _get_weights(sums), shared_fraction, max_weight
            )
            sums = sums * new_fractions[:, None]
        counts.add(keys, sums, max_weight)
        return StoredSection(self.key, counts.as_arrays() | extras, sources)


def check_arrays(key: SectionKey, arrays: Arrays) -> None:
    """Raise `ValueError` unless `arrays` are a valid section of type `key`."""
    table = ExampleMemory(1.0, 1) if key.kind == EXAMPLES else None
    expected = _create_counts(key)[0].as_arrays() if table is None else table.to_arrays()
    row_count = len(arrays[next(iter(expected))])
    for name, template in expected.items():
        values, shape = arrays[name], (row_count, *template.shape[1:])
        if (values.dtype, values.shape) != (template.dtype, shape):
            raise InputError(
                f"{name} of {key} must be {template.dtype} {shape}, "
                f"got {values.dtype} {values.shape}"
            )
        if values.dtype.kind in "fc" and not (np.abs(values) < _MAX_MAGNITUDE).all():
            raise InputError(f"{name} of {key} must be finite")
    if arrays.keys() - expected.keys() != ({"labels"} if key.kind == NAVIGATION else set()):
        raise InputError(f"{key} has the wrong arrays: {', '.join(arrays)}")
    if table is not None:
        _check_examples(table, arrays)
    elif (np.diff(arrays["keys"]) <= 0).any() or (arrays["sums"][:, 0] < 0).any():
        raise InputError(f"{key} needs ascending keys and non-negative weights")
    elif key.kind == NAVIGATION:
        labels, layers = arrays["labels"], arrays["keys"] % MAX_LAYERS
        if labels.dtype.kind != "U" or labels.ndim != 1 or (layers > len(labels)).any():
            raise InputError(f"{key} needs a label for each layer")


def _merge_in_chunks(first: Arrays, second: Arrays) -> Arrays:
    """Run `merge_examples` on a few buckets at a time, because its sort holds the GIL."""
    parts = [(arrays, rank_within_buckets(arrays)[0]) for arrays in (first, second)]
    chunk_count = sum(len(buckets) for _, buckets in parts) // _EXAMPLES_PER_CHUNK + 1

    def select_chunk(arrays: Arrays, buckets: Ints, index: int) -> Arrays:
        rows = np.flatnonzero(buckets % chunk_count == index)
        return {name: column[rows] for name, column in arrays.items()}

    chunks = [
        merge_examples(*(select_chunk(*part, index) for part in parts))
        for index in range(chunk_count)
    ]
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in first}


def _check_examples(table: ExampleMemory, arrays: Arrays) -> None:
    try:
        table.load_arrays(arrays)
    except IndexError:
        raise InputError("an example's level is out of range") from None
    if (arrays["horizon_counts"] > arrays["displacements"].shape[2]).any():
        raise InputError("an example's horizon_counts exceed its displacements")


def _create_counts(key: SectionKey) -> tuple[CellCounts, float | None]:
    """Return empty counts for `key`, and their maximum weight per cell."""
    if key.kind == COUNTS:
        return create_counts(), MAX_VISITS
    if key.kind == NAVIGATION:
        settings = PatchSettings.from_known_keys(dict(key.settings))
        return NavigationMap(settings, key.get_setting("step")).counts, None
    raise InputError(f"unknown section kind {key.kind!r}")


def _get_weights(sums: Floats) -> Floats:
    weights: Floats = sums[:, 0].astype(float) + _MIN_WEIGHT
    return weights


def _estimate_new_fractions(
    own_weights: Floats, weights: Floats, shared_fraction: float, max_weight: float | None
) -> Floats:
    """Return the fraction of each of `weights` that `own_weights` does not include.

    The version vectors give only the total, `shared_fraction`. It is distributed in proportion to
    the most that each cell can share, so no cell ends below either input.
    """
    overlaps = np.minimum(own_weights, weights)
    scale = min(1.0, shared_fraction * weights.sum() / max(overlaps.sum(), _MIN_WEIGHT))
    fractions: Floats = 1 - scale * overlaps / weights
    if max_weight is not None:
        # The weight of a saturated cell does not grow with new data.
        is_saturated = weights >= max_weight
        fractions[is_saturated] = fractions[is_saturated].clip(min=1 - shared_fraction)
    return fractions
