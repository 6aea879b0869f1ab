"""The components of site memory in RAM. They outlive the predictor that fills them.

Each section keeps what queries see apart from what is saved. So a clock restart can hide data
without losing it. `take_unsaved` may run on another thread, and never blocks the other methods
for longer than a reference swap.
"""

import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from traj_predictor.core.arrays import Array, Floats, Ints, Mask
from traj_predictor.core.planar import Points
from traj_predictor.site.counts import MAX_LAYERS, CellCounts
from traj_predictor.site.examples import ExampleMemory, merge_examples
from traj_predictor.site.replay_filter import ReplayFilter

Arrays = Mapping[str, Array]
Increments = tuple[Ints, Floats]

COUNTS, EXAMPLES, NAVIGATION = "counts", "examples", "navigation"


class SectionKey(NamedTuple):
    """Models share a section only if its kind and all the settings that shape it are equal."""

    kind: str
    settings: tuple[tuple[str, float], ...]

    @classmethod
    def create(cls, kind: str, **settings: float) -> "SectionKey":
        return cls(kind, tuple(sorted(settings.items())))

    def get_setting(self, name: str) -> float:
        return dict(self.settings)[name]

    def __str__(self) -> str:
        return f"{self.kind} ({', '.join(f'{name} {value:g}' for name, value in self.settings)})"


class Section(ABC):
    def __init__(self, key: SectionKey) -> None:
        self.key = key
        self.is_registered = False
        """Whether a `LocationMemory` owns it."""
        self.has_learned = False
        """Whether anything was ever added, even if it is hidden now."""

    @abstractmethod
    def create_empty(self) -> "Section":
        """Return a section with the same settings and no data."""

    @abstractmethod
    def load(self, arrays: Arrays) -> None:
        """Replace the loaded data with `arrays`. Unsaved data stays."""

    @abstractmethod
    def hide_learned(self) -> None:
        """Return queries to the loaded data. What is saved does not change."""

    @abstractmethod
    def start_recording(self) -> None:
        """Keep data for `take_unsaved` from now on, starting with the visible data."""

    @abstractmethod
    def take_unsaved(self) -> Arrays | None:
        """Return what to add to the file since the last call, or None if there is nothing."""

    @abstractmethod
    def resume(self) -> None:
        """Prepare for use by another predictor, or after a pause."""


SectionT = TypeVar("SectionT", bound=Section)


class SectionOpener(Protocol):
    def __call__(self, section: SectionT, *, in_site_frame: bool = True) -> SectionT:
        """Return the section to use instead of `section`. Only those `in_site_frame` are saved."""


class MemoryOwner(Protocol):
    def attach_sections(self, open_section: SectionOpener) -> None:
        """Replace each of the owner's sections with the result of `open_section`."""


class CountSection(Section):
    """Additive sums. Only the increments are saved, so that concurrent writers add up."""

    def __init__(self, key: SectionKey, counts: CellCounts, max_weight: float | None) -> None:
        super().__init__(key)
        self.counts = counts
        """What queries see."""
        self.was_loaded = False
        """Whether `counts` has data from before the current predictor started."""
        self._max_weight = max_weight
        self._loaded = counts.create_empty()
        self._unsaved: CellCounts | None = None
        self._lock = threading.Lock()
        self._replay_filter = ReplayFilter(key.get_setting("step"))

    def create_empty(self) -> "CountSection":
        return type(self)(self.key, self.counts.create_empty(), self._max_weight)

    def find_new_rows(self, history: Points, stamp: float) -> Mask | None:
        """Return the `is_new` argument of `add` for histories that end at `stamp`."""
        return None if self._unsaved is None else self._replay_filter.find_new_rows(history, stamp)

    def add(
        self, compute_increments: Callable[[Mask | slice], Increments | None], is_new: Mask | None
    ) -> None:
        """Add the increments of all rows for queries, and those of the new rows for saving."""
        if (increments := compute_increments(slice(None))) is None:
            return
        self.has_learned = True
        self.counts.add(*increments, self._max_weight)
        if is_new is not None and not is_new.all():
            increments = compute_increments(is_new) if is_new.any() else None
        with self._lock:
            if self._unsaved is not None and increments is not None:
                self._unsaved.add(*increments, self._max_weight)

    def load(self, arrays: Arrays) -> None:
        self._loaded = self.counts.create_empty()
        self._loaded.add_arrays(arrays, max_weight=self._max_weight)
        self.hide_learned()
        with self._lock:
            if self._unsaved:
                self.counts.add(self._unsaved.keys, self._unsaved.sums, self._max_weight)

    def hide_learned(self) -> None:
        self.counts.assign(self._loaded.keys, self._loaded.sums)
        self.was_loaded = len(self.counts) > 0

    def start_recording(self) -> None:
        if self._unsaved is None:
            unsaved = self.counts.create_empty()
            unsaved.assign(self.counts.keys, self.counts.sums)
            self._unsaved = unsaved

    def take_unsaved(self) -> Arrays | None:
        with self._lock:
            if not (unsaved := self._unsaved):
                return None
            self._unsaved = unsaved.create_empty()
        return unsaved.as_arrays()

    def resume(self) -> None:
        self.was_loaded = len(self.counts) > 0


class LabelledCountSection(CountSection):
    """Counts whose layers from 1 up are class labels. Each writer numbers them differently."""

    labels: tuple[str, ...] = ()

    def map_layers(self, labels: Sequence[str]) -> Ints:
        """Return the layer of each of `labels`, adding those that are new."""
        self.labels, layers = extend_layers(self.labels, labels)
        return layers

    def load(self, arrays: Arrays) -> None:
        layers = self.map_layers(arrays["labels"].tolist())
        keys, sums = remap_layers(arrays["keys"], arrays["sums"], layers)
        super().load({"keys": keys, "sums": sums})

    def take_unsaved(self) -> Arrays | None:
        arrays = super().take_unsaved()
        return arrays and {**arrays, "labels": np.array(self.labels, str)}


class ExampleSection(Section):
    """Retrieved examples. The whole table is saved, because merging it is idempotent."""

    def __init__(self, key: SectionKey) -> None:
        super().__init__(key)
        self.examples = self._create_table()
        """What queries see."""
        # The same object as `examples` until something is hidden.
        self._recorded: ExampleMemory | None = None
        self._loaded: Arrays | None = None
        self._has_unsaved = self._differs_from_loaded = False
        self._deferred: deque[tuple[ExampleMemory, Points, Ints, Ints, float]] = deque()
        self._lock = threading.Lock()

    def create_empty(self) -> "ExampleSection":
        return ExampleSection(self.key)

    def add(
        self, history: Points, step_counts: Ints, tracks: Ints, stamp: float, is_new: Mask | None
    ) -> None:
        self.has_learned = self._differs_from_loaded = True
        if self._recorded is not self.examples:
            self.examples.add(history, step_counts, tracks, stamp)
        else:
            is_new = None  # Nothing is hidden, so the one table needs all rows.
        rows = np.arange(len(history)) if is_new is None else np.flatnonzero(is_new)
        if self._recorded is None or not len(rows):
            return
        self._deferred.append(
            (self._recorded, history[rows], step_counts[rows], tracks[rows], stamp)
        )
        # While another thread copies the table, the rows wait for the next call.
        if self._lock.acquire(blocking=False):
            try:
                self._add_deferred()
            finally:
                self._lock.release()

    def load(self, arrays: Arrays) -> None:
        visible = self._loaded = arrays
        with self._lock:
            self._add_deferred()
            if self._has_unsaved and self._recorded is not None:
                visible = merge_examples(self._recorded.to_arrays(), arrays)
            self.examples = self._create_table(visible)
            if self._recorded is not None:
                self._recorded = self.examples

    def hide_learned(self) -> None:
        if self._differs_from_loaded:
            self.examples, self._differs_from_loaded = self._create_table(self._loaded), False

    def start_recording(self) -> None:
        if self._recorded is None:
            self._recorded, self._has_unsaved = self.examples, self._differs_from_loaded

    def take_unsaved(self) -> Arrays | None:
        with self._lock:
            if not self._has_unsaved or self._recorded is None:
                return None
            self._has_unsaved = False
            return self._recorded.to_arrays() if len(self._recorded) else None

    def resume(self) -> None:
        for table in (self.examples, self._recorded):
            if table is not None:
                table.detach_tracks()

    def _add_deferred(self) -> None:
        while self._deferred:
            table, history, step_counts, tracks, stamp = self._deferred.popleft()
            table.add(history, step_counts, tracks, stamp)
            self._has_unsaved = True

    def _create_table(self, arrays: Arrays | None = None) -> ExampleMemory:
        table = ExampleMemory(self.key.get_setting("step"), int(self.key.get_setting("horizon")))
        if arrays is not None:
            table.load_arrays(arrays)
        return table


def extend_layers(known: Sequence[str], labels: Sequence[str]) -> tuple[tuple[str, ...], Ints]:
    """Return `known` plus the new `labels`, and a lookup table from the layers of `labels` to it.

    Layer 0 is all classes. A label for which no layer is left maps to -1.
    """
    extended = tuple(dict.fromkeys([*known, *labels]))[: MAX_LAYERS - 1]
    layers = [extended.index(label) + 1 if label in extended else -1 for label in labels]
    return extended, np.array([0, *layers])


def remap_layers(keys: Ints, sums: Floats, layers: Ints) -> Increments:
    """Move each cell from layer `i` to `layers[i]`, or drop it if that is negative."""
    old_layers = keys % MAX_LAYERS
    kept = layers[old_layers] >= 0
    return (keys - old_layers + layers[old_layers])[kept], sums[kept]
