"""The site file: the sections of site memory, with their site name and map."""

import dataclasses
import zipfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from traj_predictor.core.archive import Archive, ArchiveFormat
from traj_predictor.core.arrays import Floats
from traj_predictor.core.errors import InputError
from traj_predictor.core.files import check_writable
from traj_predictor.core.planar import to_complex
from traj_predictor.site.map_signature import MapSignature
from traj_predictor.site.memory import locate_visits
from traj_predictor.site.memory_merge import StoredSection, check_arrays
from traj_predictor.site.memory_sections import COUNTS, Arrays, SectionKey

FORMAT_VERSION = 2
_MAX_BYTES = 192 * 2**20
_HEADER_BYTES = 2**20

# Uncompressed, because a node writes it while it forecasts.
_FORMAT = ArchiveFormat(
    "site", FORMAT_VERSION, _MAX_BYTES, InputError, zipfile.ZIP_STORED, min_version=1
)
_MAP_PREFIX = "map."
_MAX_MAP_HASH_COUNT = 64
_MIN_VISIT_OVERLAP = 0.2
_LOCK_TIMEOUT_SECONDS = 30


@dataclass(frozen=True, eq=False)
class SiteContents:
    site: str
    sections: Mapping[SectionKey, StoredSection] = field(default_factory=dict)
    signature: MapSignature | None = None
    map_hashes: tuple[str, ...] = ()
    """The maps of the format-1 files that these contents include."""

    def is_same_location(self, other: "SiteContents") -> bool:
        """Compare the maps. Where only a hash is known, compare where people have walked."""
        if set(self.map_hashes) & set(other.map_hashes):
            return True
        if self.signature and other.signature:
            return self.signature.is_same_location(other.signature)
        for first, second in ((self, other), (other, self)):
            if first.signature and second.map_hashes:
                return first.signature.is_consistent_with_visits(*second._locate_visits())
        if not (self.map_hashes and other.map_hashes):
            return True
        cells, other_cells = (set(to_complex(part._locate_visits()[0])) for part in (self, other))
        return len(cells & other_cells) >= _MIN_VISIT_OVERLAP * min(len(cells), len(other_cells))

    def merge(self, other: "SiteContents") -> "SiteContents":
        """Return the union. Where both know a map cell, that of `other` is kept."""
        hashes = tuple(dict.fromkeys(self.map_hashes + other.map_hashes))[:_MAX_MAP_HASH_COUNT]
        merged = self._combine(other.sections.values(), StoredSection.merge)
        return dataclasses.replace(merged, map_hashes=hashes).overlay_map(other.signature)

    def add(self, increments: Iterable[StoredSection]) -> "SiteContents":
        return self._combine(increments, StoredSection.add)

    def overlay_map(self, signature: MapSignature | None) -> "SiteContents":
        if signature is None or signature is self.signature:
            return self
        updated = self.signature.overlay(signature) if self.signature else signature
        return dataclasses.replace(self, signature=updated)

    def summarize(self) -> dict[str, str]:
        """Return the rows that `inspect` prints."""
        rows = {"site": self.site or "unnamed", "map": "a hash only" if self.map_hashes else "none"}
        if signature := self.signature:
            area = len(signature.keys) * signature.cell**2
            rows["map"] = f"{area:,.0f} m², in cells of {signature.cell:g} m"
        for key, section in self.sections.items():
            rows[str(key)] = f"{section.describe_size()}; sources: {len(section.sources):,}"
        points, visits = self._locate_visits()
        if len(points):
            (left, bottom), (right, top) = points.min(axis=0), points.max(axis=0)
            rows["visits"] = f"{visits.sum():,.0f}"
            rows["extent"] = f"x {left:.1f} to {right:.1f} m, y {bottom:.1f} to {top:.1f} m"
        return rows

    def _combine(
        self,
        others: Iterable[StoredSection],
        combine: Callable[[StoredSection, StoredSection], StoredSection],
    ) -> "SiteContents":
        sections = dict(self.sections)
        for other in others:
            own = sections.get(other.key)
            sections[other.key] = combine(own, other) if own else other
        return dataclasses.replace(self, sections=sections)

    def _locate_visits(self) -> tuple[Floats, Floats]:
        for key, section in self.sections.items():
            if key.kind == COUNTS:
                return locate_visits(section.arrays["keys"], section.arrays["sums"])
        return np.empty((0, 2)), np.empty(0)


def is_site_file(path: Path) -> bool:
    """Recognize a site file by its suffix or, failing that, by its arrays."""
    if not path.is_file() or path.suffix == ".site":
        return path.is_file()
    try:
        with zipfile.ZipFile(path) as zip_file:
            return bool({"weights/keys.npy", "weights/0.sources.npy"} & set(zip_file.namelist()))
    except (zipfile.BadZipFile, OSError):
        return False


def read_site_file(path: Path, site: str | None = None) -> SiteContents:
    """Read a file of any format version. Raise `InputError` if it is of another `site`."""
    with _FORMAT.open(path) as archive:
        try:
            contents = (_parse_archive if "sections" in archive.card else _parse_format_1)(archive)
        except InputError as error:
            raise InputError(f"{path} is damaged: {error}") from error
    if site is not None and contents.site != site:
        raise InputError(
            f"{path} was recorded with site {contents.site!r}, expected {site!r}; "
            "change the site, or use another site file"
        )
    return contents


def open_site_file(path: Path, site: str) -> SiteContents:
    """Read `path`. If it does not exist, check that it can be created and return no sections."""
    if path.exists():
        return read_site_file(path, site)
    check_writable(path)
    return SiteContents(site)


def update_site_file(
    path: Path, site: str, update: Callable[[SiteContents], SiteContents]
) -> SiteContents:
    """Atomically replace the contents of `path` with `update(contents)`, and return the result.

    Writers exclude each other with a lock that the operating system releases if they die.
    """
    import filelock  # Lazy: it imports asyncio, and most pipelines never save.

    check_writable(path)
    target = path.resolve()
    lock_path = target.with_name(f".{target.name}.lock")
    try:
        with filelock.FileLock(lock_path, _LOCK_TIMEOUT_SECONDS, mode=0o666):
            contents = update(open_site_file(path, site))
            archive = _build_archive(contents)
            byte_count = sum(values.nbytes for values in archive.arrays.values()) + _HEADER_BYTES
            if byte_count > _MAX_BYTES:
                raise InputError(
                    f"cannot write {path}: it would exceed the limit of {_MAX_BYTES // 2**20} MB; "
                    "give this model its own site file"
                )
            _FORMAT.write(path, archive)
    except filelock.Timeout:
        raise InputError(
            f"cannot write {path}: another process has locked it for {_LOCK_TIMEOUT_SECONDS} s"
        ) from None
    return contents


def _build_archive(contents: SiteContents) -> Archive:
    groups = {
        f"{index}.": section.to_arrays() for index, section in enumerate(contents.sections.values())
    }
    if contents.signature:
        groups[_MAP_PREFIX] = contents.signature.to_arrays()
    card = {
        "site": contents.site,
        "map_hashes": contents.map_hashes,
        "sections": [{"kind": key.kind, **dict(key.settings)} for key in contents.sections],
    }
    arrays = {
        prefix + name: values for prefix, group in groups.items() for name, values in group.items()
    }
    return Archive(card, arrays)


def _parse_archive(archive: Archive) -> SiteContents:
    def select_arrays(prefix: str) -> Arrays:
        return {
            name.removeprefix(prefix): values
            for name, values in archive.arrays.items()
            if name.startswith(prefix)
        }

    card = archive.card
    sections = {
        key: StoredSection.from_arrays(key, select_arrays(f"{index}."))
        for index, key in enumerate(_parse_key(**entry) for entry in card["sections"])
    }
    map_arrays = select_arrays(_MAP_PREFIX)
    signature = MapSignature.from_arrays(map_arrays) if map_arrays else None
    return SiteContents(str(card["site"]), sections, signature, tuple(map(str, card["map_hashes"])))


def _parse_format_1(archive: Archive) -> SiteContents:
    card = archive.card
    key = _parse_key(COUNTS, step=card["step"], horizon=card["horizon"])
    check_arrays(key, archive.arrays)
    sections = {key: StoredSection.from_source(key, archive.arrays)}
    return SiteContents(str(card["site"]), sections, None, (str(card["map"]),) * bool(card["map"]))


def _parse_key(kind: str, **settings: float) -> SectionKey:
    if not all(0 < value < np.inf for value in settings.values()):
        raise InputError(f"the settings of {kind} must be positive, got {settings}")
    return SectionKey.create(str(kind), **settings)
