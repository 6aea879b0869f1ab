"""Everything that a process knows about one location, and its synchronization with a site file."""

import dataclasses
import logging
import secrets
import threading
from pathlib import Path
from typing import cast

from traj_predictor.core.errors import InputError
from traj_predictor.site.map_signature import MapSignature
from traj_predictor.site.memory_file import SiteContents, update_site_file
from traj_predictor.site.memory_merge import StoredSection
from traj_predictor.site.memory_sections import Section, SectionKey, SectionT

_logger = logging.getLogger(__name__)


class LocationMemory:
    """The sections in one frame. `save` may run on another thread than the other methods."""

    def __init__(self, site: str) -> None:
        self.path: Path | None = None
        self.sections: dict[SectionKey, Section] = {}
        self._stored = SiteContents(site)
        """What the file held at the last read or write."""
        self._unwritten = SiteContents(site)
        """Increments that were taken from the sections for a write that failed."""
        self._signature: MapSignature | None = None
        self._saved_signature: MapSignature | None = None
        self._source = secrets.randbits(56)
        self._is_recording = self._needs_write = False
        self._save_lock = threading.Lock()

    @property
    def site(self) -> str:
        return self._stored.site

    def is_same_location(self, other: SiteContents) -> bool:
        return self._get_identity().is_same_location(other)

    def overlay_map(self, signature: MapSignature) -> MapSignature | None:
        """Return this location's signature after a map with `signature`, for `set_signature`."""
        return self._get_identity().overlay_map(signature).signature

    def set_signature(self, signature: MapSignature) -> None:
        self._signature = signature

    def open_section(self, section: SectionT) -> SectionT:
        """Return the section with the key of `section`. If there is none, register `section`."""
        if section.key in self.sections:
            existing = self.sections[section.key]
            existing.resume()
            return cast("SectionT", existing)
        self.sections[section.key] = section
        section.is_registered = True
        self._load_section(section)
        return section

    def set_file(self, path: Path | None, contents: SiteContents) -> None:
        """Load `contents`, which were read from `path`, and save everything there from now on."""
        with self._save_lock:
            self._signature = self._get_identity().signature
            self._needs_write = bool(self._stored.sections)
            self._stored = contents.merge(self._stored)
            self.path = path
            if contents.signature and self._signature:
                self._signature = contents.signature.overlay(self._signature)
            self._saved_signature = contents.signature
            if path:
                self.start_recording()
            if contents.sections:
                for section in self.sections.values():
                    self._load_section(section)

    def start_recording(self) -> None:
        self._is_recording = True
        for section in self.sections.values():
            section.start_recording()

    def take_unsaved(self, source: int | None = None) -> SiteContents:
        """Return the data that no earlier call returned, attributed to `source`."""
        sections = {
            key: StoredSection.from_source(key, arrays, source)
            for key, section in list(self.sections.items())
            if (arrays := section.take_unsaved())
        }
        return SiteContents(self.site, sections, self._signature)

    def save(self) -> bool:
        """Add the unsaved data to the file. Return whether the file holds this memory."""
        with self._save_lock:
            if (path := self.path) is None:
                return False
            unsaved = self.take_unsaved(self._source)
            self._unwritten = self._unwritten.add(unsaved.sections.values())
            if not (self._unwritten.sections or self._stored.sections):
                return False
            has_new_map = unsaved.signature not in (None, self._saved_signature)
            if self._unwritten.sections or self._needs_write or has_new_map or not path.exists():
                self._stored = update_site_file(
                    path, self.site, lambda current: self._apply_changes(current, unsaved.signature)
                )
                self._unwritten, self._needs_write = SiteContents(self.site), False
                self._saved_signature = unsaved.signature
            return True

    def _apply_changes(self, current: SiteContents, signature: MapSignature | None) -> SiteContents:
        # Many edits since the last save can leave only the stored map similar to the file's.
        was_same = self._stored.signature and self._stored.is_same_location(current)
        if not (was_same or self.is_same_location(current)):
            raise InputError(
                f"cannot write {self.path}: another process saved it on another map; "
                "give each map its own site_file"
            )
        # The file normally contains `_stored`. It does not if it was deleted or replaced.
        restored = self._stored.merge(current)
        return restored.add(self._unwritten.sections.values()).overlay_map(signature)

    def _get_identity(self) -> SiteContents:
        """Return the contents to compare with a map. An empty memory matches any map."""
        stored, sections = self._stored, list(self.sections.values())
        if not (stored.sections or any(section.has_learned for section in sections)):
            return SiteContents(self.site)
        return dataclasses.replace(stored, signature=self._signature or stored.signature)

    def _load_section(self, section: Section) -> None:
        if self._is_recording:
            section.start_recording()
        if stored := self._stored.sections.get(section.key):
            section.load(stored.arrays)
        elif others := [key for key in self._stored.sections if key.kind == section.key.kind]:
            _logger.warning(
                "%s holds %s, but the model needs %s, which starts empty",
                *(self.path, others[0], section.key),
            )
