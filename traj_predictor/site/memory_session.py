"""Selects the site memory that belongs to the current site name, site file and map."""

from collections.abc import Callable
from pathlib import Path
from typing import cast

from traj_predictor.core.errors import InputError
from traj_predictor.core.grid import Grid
from traj_predictor.site.map_signature import MapSignature, hash_map
from traj_predictor.site.memory_file import SiteContents, open_site_file
from traj_predictor.site.memory_location import LocationMemory
from traj_predictor.site.memory_sections import MemoryOwner, SectionT

_MAX_LOCATION_COUNT = 8


class MemorySession:
    """Owns all site memory of a process, so that it survives a change of predictor or map.

    `save` and `prepare_map` may run on another thread than the predictor's.
    """

    def __init__(self) -> None:
        self._site = ""
        self._path: Path | None = None
        self._owner: MemoryOwner | None = None
        self._map = SiteContents("")
        self._odometry = LocationMemory("")
        self._locations = [LocationMemory("")]
        """Most recently used first."""

    @property
    def location(self) -> LocationMemory:
        """The memory that the predictor uses in the site frame."""
        return self._locations[0]

    @property
    def has_owner(self) -> bool:
        return self._owner is not None

    @property
    def map_problem(self) -> str:
        """Why `site_file` is set aside, or an empty string."""
        if not self.has_owner or self._path in (None, self.location.path):
            return ""
        return (
            f"{self._path} was recorded on another map, so it is set aside until that map "
            "returns; give this map its own site_file"
        )

    def configure(self, owner: MemoryOwner | None, site: str, site_file: str) -> None:
        """Attach a predictor's memory. If `site_file` is unusable, raise and change nothing."""
        path = Path(site_file).expanduser().absolute() if site_file else None
        if owner is not None and (site, path) != (self._site, self._path):
            self._open_location(site, path)
            self._site, self._path = site, path
        self._owner = owner
        self._select_location(*self._find_location(self._map))
        self._attach_owner()

    def prepare_map(self, occupancy: Grid) -> Callable[[], None]:
        """Compare `occupancy` with the known locations, without changing anything.

        Returns:
            A function that follows an edit of the map, or switches to the memory of another
            location. It raises `InputError`, after the switch, if `site_file` is set aside.
        """
        if not self.has_owner:
            return lambda: None
        contents = SiteContents("", {}, MapSignature.from_grid(occupancy), (hash_map(occupancy),))
        location, signature = self._find_location(contents)

        def apply_map() -> None:
            self._map, previous = contents, self.location
            self._select_location(location, signature)
            if self.location is not previous:
                self._attach_owner()
            if self.map_problem:
                raise InputError(self.map_problem)

        return apply_map

    def hide_learned(self) -> None:
        """Hide what was learned since loading, also in the sections that are not in use."""
        for location in (self._odometry, *self._locations):
            for section in location.sections.values():
                section.hide_learned()

    def save(self) -> bool:
        """Save each location that has a file. Return whether the current one is saved."""
        results, errors = [], []
        for location in self._locations:
            try:
                results.append(location.save())
            except (InputError, OSError) as error:
                errors.append(error)
        if errors:
            raise errors[0]
        return results[0]

    def _open_location(self, site: str, path: Path | None) -> None:
        contents = open_site_file(path, site) if path else SiteContents(site)
        if path and any((other.site, other.path) == (site, path) for other in self._locations):
            return
        for other in self._locations:
            if path in (None, other.path):
                other.path = None
        # What was learned moves to the new file, unless it is from another site.
        candidates = (
            other
            for other in self._locations
            if (other.site == site or (other is self.location and not other.site))
            and other.is_same_location(contents)
            and other.is_same_location(self._map)
        )
        location = next(candidates, None) or LocationMemory(site)
        location.set_file(path, contents)
        self._move_to_front(location)

    def _find_location(self, contents: SiteContents) -> tuple[LocationMemory, MapSignature | None]:
        """Return the location of the map in `contents`, and its signature with that map added."""
        candidates = [
            location
            for location in self._locations
            if location.site == self._site and location.is_same_location(contents)
        ]
        candidates.sort(key=lambda location: location.path != self._path)
        location = candidates[0] if candidates else LocationMemory(self._site)
        return location, contents.signature and location.overlay_map(contents.signature)

    def _select_location(self, location: LocationMemory, signature: MapSignature | None) -> None:
        self._move_to_front(location)
        if signature:
            location.set_signature(signature)

    def _move_to_front(self, location: LocationMemory) -> None:
        others = [other for other in self._locations if other is not location]
        if len(others) >= _MAX_LOCATION_COUNT:
            # Evict the least recently used location that is not the current site file's.
            others.remove(next(o for o in reversed(others) if not o.path or o.path != self._path))
        self._locations = [location, *others]

    def _attach_owner(self) -> None:
        def open_section(section: SectionT, *, in_site_frame: bool = True) -> SectionT:
            location = self.location if in_site_frame else self._odometry
            if section.is_registered:  # It holds another location's data.
                section = cast("SectionT", section.create_empty())
            return location.open_section(section)

        if self._owner is not None:
            self._owner.attach_sections(open_section)
