"""Matching a table's column names to roles."""

import functools
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from traj_predictor.core.errors import InputError

# The column names recognized for each role, in order of priority.
COLUMN_ALIASES = {
    "time": ("time", "timestamp", "stamp", "t", "datetime"),
    "frame": ("frame", "frame_id", "frame_number", "frame_no", "frame_index", "fr"),
    "id": (
        "id",
        "track_id",
        "person_id",
        "agent_id",
        "ped_id",
        "ag_id",
        "pers_id",
        "pedestrian_id",
        "object_id",
    ),
    "x": ("x", "pos_x", "position_x"),
    "y": ("y", "pos_y", "position_y"),
    "label": ("label", "class", "role", "agent_type", "data_label"),
    "action": ("action",),
    "confidence": ("label_confidence",),
    "observed": ("observed",),
    "interpolated": ("interpolated",),
    "heading": ("head_yaw",),
    "robot_x": ("robot_x",),
    "robot_y": ("robot_y",),
    "robot_yaw": ("robot_yaw",),
    "to_site_x": ("to_site_x",),
    "to_site_y": ("to_site_y",),
    "to_site_yaw": ("to_site_yaw",),
    "tracker_vx": ("tracker_vx",),
    "tracker_vy": ("tracker_vy",),
    "scene": ("scene", "tracklet_id"),
    "metres_per_pixel": ("metres_per_pixel",),
}
TEXT_ROLES = ("id", "label", "action", "scene")
FLAG_ROLES = ("observed", "interpolated")
LENGTH_ROLES = (
    "x",
    "y",
    "robot_x",
    "robot_y",
    "to_site_x",
    "to_site_y",
    "tracker_vx",
    "tracker_vy",
)
ANGLE_ROLES = ("heading", "robot_yaw", "to_site_yaw")

_UNIT_PATTERNS = {
    "m": r"m|met(er|re)s?",
    "cm": r"cm|centimet(er|re)s?",
    "mm": r"mm|millimet(er|re)s?",
    "km": r"km",
    "ft": r"ft|feet",
    "inch": r"inch(es)?",
    "px": r"px|pixels?",
    "s": r"s|sec(ond)?s?",
    "ms": r"ms|m(illi)?sec(ond)?s?|millis",
    "us": r"[uμ]s|(u|μ|micro)sec(ond)?s?",
    "ns": r"ns|n(ano)?sec(ond)?s?",
    "min": r"minutes?",
    "rad": r"rad(ians?)?",
    "deg": r"deg(rees?)?",
}
_UNIT = re.compile("|".join(f"(?P<{unit}>{names})" for unit, names in _UNIT_PATTERNS.items()))


class Column(NamedTuple):
    column_index: int
    unit: str
    """The unit in the column name, as in "x (mm)" or "time_ns". Empty if there is none."""


def normalize_column_name(name: str) -> str:
    """Convert a column name to snake case: "X (mm)" becomes "x_mm"."""
    if not name.isascii():
        # Remove invisible format characters, and fold full-width letters and the micro sign.
        name = "".join(c for c in name if unicodedata.category(c) != "Cf").replace("°", " deg")
        name = unicodedata.normalize("NFKC", name)
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def parse_unit(text: str) -> str:
    """Return the symbol of the unit that `text` names, or "": "[Millimetres]" gives "mm"."""
    match = _UNIT.fullmatch(normalize_column_name(text))
    return (match and match.lastgroup) or ""


def split_unit(name: str) -> tuple[str, str]:
    """Split a column name into its normalized quantity and unit: "X in mm" gives ("x", "mm")."""
    normalized = normalize_column_name(name)
    quantity, _, suffix = normalized.rpartition("_")
    unit = parse_unit(suffix) if quantity else ""
    return (quantity.removesuffix("_in"), unit) if unit else (normalized, "")


def match_columns(header: Sequence[str], overrides: Mapping[str, str]) -> dict[str, Column]:
    """Map roles to columns. `overrides` maps a role to a name that replaces its aliases."""
    # Ascending priority: the name without its unit, the whole name, and its exact spelling.
    by_quantity, by_name, by_spelling = {}, {}, {}
    for index, name in reversed(list(enumerate(header))):
        quantity, unit = split_unit(name)
        column = Column(index, unit)
        by_quantity[_make_key(quantity)] = by_name[_make_key(name)] = column
        by_spelling[name.casefold()] = column
    columns = by_quantity | by_name | by_spelling

    def find_column(name: str) -> Column | None:
        return (name and (columns.get(name.casefold()) or columns.get(_make_key(name)))) or None

    overridden = {role: find_column(name) for role, name in overrides.items()}
    matched = {role: column for role, column in overridden.items() if column}
    for role, aliases in COLUMN_ALIASES.items():
        candidates = () if role in overrides else map(find_column, aliases)
        if found := next((c for c in candidates if c and c not in overridden.values()), None):
            matched[role] = found
    if "time" in matched and "frame" in matched:
        del matched["time" if "frame" in overrides else "frame"]
    return matched


def require_columns(
    path: Path, header: Sequence[str], overrides: Mapping[str, str], *, is_wide: bool = False
) -> dict[str, Column]:
    """Like `match_columns`, but raise InputError for a missing or ambiguous column."""
    matched = match_columns(header, overrides)
    required = ["frame" if "frame" in matched else "time"]
    if not is_wide:
        required += ["x", "y"] if overrides.get("id") == "" else ["id", "x", "y"]
    required += [role for role, name in overrides.items() if name and role not in required]
    missing = [role for role in required if role not in matched]
    if missing:
        missing_names = ", ".join(repr(overrides.get(role, role)) for role in missing)
        raise InputError(
            f"{path} has no column {missing_names} "
            f"among {', '.join(header)[:200]!r}; "
            f"name it with --columns {','.join(f'{role}=NAME' for role in missing)}"
            + (", or pass --columns id= if the file is one track" if missing == ["id"] else "")
        )
    names = [name.casefold() for name in header]
    for column in matched.values():
        if names.count(names[column.column_index]) > 1:
            raise InputError(f"{path} has two columns named {header[column.column_index]!r}")
    return matched


@functools.lru_cache(maxsize=256)
def _make_key(name: str) -> str:
    """Ignore word boundaries, so that `trackId` matches `track_id`."""
    return normalize_column_name(name).replace("_", "")
