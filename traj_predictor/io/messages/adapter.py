"""Adapters that extract columns from messages, by field paths like `results[0].pose.position`."""

import dataclasses
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from traj_predictor.core.errors import InputError
from traj_predictor.io.settings import parse_assignments
from traj_predictor.tracks.validation import check_person_count, find_oversized_strings

Getter = Callable[[Any], Any]

NAN_POINT = (math.nan, math.nan, math.nan)

_PATH_SEGMENT = re.compile(r"([A-Za-z]\w*)(?:\[(\d+)\])?")

Columns = dict[str, list[Any]]

_TEXT_FIELDS = ("id", "label", "action", "frame")


class ReceivedMessage(NamedTuple):
    """A message with its role, topic and arrival time."""

    role: str
    """One of tracks, classes, tf, tf_static and predictions."""
    topic: str
    time: float
    """The arrival time in seconds."""
    message: Any


def make_field_getter(path: str) -> Getter:
    """Compile a field path. The getter returns None for an index out of range; "." is identity."""
    if path == ".":
        return lambda item: item
    segments = [segment for part in path.split(".") if (segment := _PATH_SEGMENT.fullmatch(part))]
    if len(segments) != path.count(".") + 1:
        raise InputError(f"{path!r} is not a field path like results[0].pose.position")
    if "[" not in path:
        return operator.attrgetter(path)

    def get(value: Any) -> Any:
        for name, index in (segment.groups() for segment in segments):
            value = getattr(value, name)
            if index:
                if int(index) >= len(value):
                    return None
                value = value[int(index)]
        return value

    return get


class FieldPath:
    """A path that starts at an item or, if items have no such field, at the message.

    In the message it names an array parallel to the items, or one value for all of them.
    """

    def __init__(self, path: str, *, optional: bool = False) -> None:
        self._get = make_field_getter(path)
        self._root, _, remainder = path.partition(".")
        self._get_remainder = make_field_getter(remainder if self._root and remainder else ".")
        self._optional = optional

    def __call__(self, item: Any) -> Any:
        return self._get(item)

    def read_column(self, message: Any, items: Sequence[Any]) -> list[Any]:
        name = self._root.partition("[")[0]
        if not name or not len(items) or hasattr(items[0], name):
            return list(map(self._get, items))
        if not hasattr(message, name):
            return [None] * len(items) if self._optional else list(map(self._get, items))
        values = getattr(message, name)
        if name != self._root or isinstance(values, str) or not hasattr(values, "__len__"):
            return [self._get(message)] * len(items)
        if len(values) == len(items):
            return list(map(self._get_remainder, values))
        if len(values) and not self._optional:
            raise InputError(f"{name} has {len(values)} entries, expected {len(items)}")
        return [None] * len(items)


def wrap_message(message: Any) -> list[Any]:
    """The `items` getter of a message that is itself one detection."""
    return [message]


def get_message_type(message: Any) -> str:
    """Return the type name, such as "geometry_msgs/msg/Point"."""
    message_class = type(message)
    name = getattr(message_class, "__msgtype__", None)
    return name or f"{message_class.__module__.partition('.')[0]}/msg/{message_class.__name__}"


def to_seconds(time: Any) -> float:
    return float(time.sec + time.nanosec / 1e9)


def get_header(message: Any) -> Any:
    """Return the header. A `MarkerArray` has none, so that of its newest marker is used."""
    if hasattr(message, "header"):
        return message.header
    headers = (marker.header for marker in message.markers)
    return max(headers, key=lambda header: to_seconds(header.stamp), default=None)


def get_stamp_and_frame(message: Any) -> tuple[float, str]:
    """Return the header's stamp and frame id, or (0.0, "") without a standard header."""
    try:
        header = get_header(message)
        return to_seconds(header.stamp), str(header.frame_id)
    except (AttributeError, TypeError):
        return 0.0, ""


def normalize_frame_id(name: str) -> str:
    """Strip the leading slash that ROS 1 allowed."""
    return name.lstrip("/")


def to_point(value: Any) -> tuple[float, float, float]:
    """Convert a message with x and y, or an array of 2 or 3 numbers, to (x, y, z)."""
    if hasattr(value, "x"):
        return float(value.x), float(value.y), float(getattr(value, "z", 0.0))
    if value is None:
        return NAN_POINT
    if isinstance(value, str) or not hasattr(value, "__len__") or len(value) not in (2, 3):
        raise InputError(f"a position needs x and y, which {type(value).__name__} does not have")
    return float(value[0]), float(value[1]), float(value[2]) if len(value) > 2 else 0.0


def discard_origin(point: Any) -> Any:
    """Treat a position of exactly (0, 0, 0) as unset."""
    return point if point.x or point.y or point.z else None


def to_text(value: Any) -> str:
    """Convert a string, number or UUID to a string. None and the nil UUID become ""."""
    if isinstance(value, str):
        return value
    if hasattr(value, "uuid"):
        return bytes(value.uuid).hex() if any(value.uuid) else ""
    return "" if value is None else str(value)


@dataclass(frozen=True)
class Adapter:
    """The field getters for one message type.

    `items` takes the message and returns its list of detections. Every other getter takes one
    item of that list. A getter is None if the type lacks that field.
    """

    items: Getter | None = None
    id: Getter | None = None
    position: Getter | None = None
    label: Getter | None = None
    confidence: Getter | None = None
    """The label's confidence, up to 1. Zero means unknown."""
    action: Getter | None = None
    action_confidence: Getter | None = None
    heading: Getter | None = None
    """Radians about the z axis."""
    observed: Getter | None = None
    """False for a position that the tracker extrapolated."""
    frame: Getter | None = None
    """The item's frame id. If empty, the frame id of the message's header is used."""
    wanted: Getter | None = None
    """A predicate; items for which it is false are dropped."""
    velocity: Getter | None = None
    """In m/s along the axes of the item's frame. Exactly zero means unknown."""
    relative_velocity: Getter | None = None
    """True if `velocity` is relative to a moving frame, false if it is over the ground."""
    y_up: Getter | None = None
    """True if y points up, although an optical frame's points down."""

    def read(self, message: Any) -> Columns:
        """Return one column per getter. Raises InputError if a field cannot be read."""
        name = "items"
        try:
            items = self.items(message) if self.items else []
            check_person_count(len(items))
            columns = {}
            for name, getter in vars(self).items():
                if getter and name != "items":
                    is_path = isinstance(getter, FieldPath)
                    values = getter.read_column(message, items) if is_path else map(getter, items)
                    columns[name] = list(map(_CONVERTERS[name], values))
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(
                f"cannot read the {name} of {get_message_type(message)}: {error}"
            ) from None
        return filter_rows(columns, columns.pop("wanted")) if "wanted" in columns else columns


def _to_float(value: Any) -> float:
    return float("nan" if value is None else value)


_CONVERTERS: dict[str, Getter] = {
    **dict.fromkeys(_TEXT_FIELDS, to_text),
    **dict.fromkeys(("confidence", "action_confidence", "heading"), _to_float),
    **dict.fromkeys(("observed", "wanted", "relative_velocity", "y_up"), bool),
    **dict.fromkeys(("position", "velocity"), to_point),
}


def filter_rows(columns: Columns, mask: Sequence[bool]) -> Columns:
    return {
        name: [value for value, keep in zip(column, mask, strict=True) if keep]
        for name, column in columns.items()
    }


def drop_oversized_text(columns: Columns) -> Columns:
    """Drop rows with a string over `MAX_TEXT_BYTES`. Returns `columns` itself if none has one."""
    texts = [columns[name] for name in _TEXT_FIELDS if name in columns]
    if not (oversized := {text for column in texts for text in find_oversized_strings(column)}):
        return columns
    return filter_rows(columns, list(map(oversized.isdisjoint, zip(*texts, strict=True))))


class AdapterRegistry:
    """The built-in adapters by message type, with the user's field paths as overrides."""

    def __init__(
        self,
        builtin_adapters: Mapping[str, Adapter],
        setting_name: str,
        lines: Sequence[str],
        required_field: str,
    ) -> None:
        names = [field.name for field in dataclasses.fields(Adapter)]
        paths = parse_assignments(setting_name, lines, names)
        overrides: dict[str, Getter | None] = {
            name: FieldPath(path) if path else None for name, path in paths.items()
        }
        if paths.get("items") == ".":
            overrides["items"] = wrap_message
        if "position" in overrides:
            # A built-in velocity and axis convention describe the built-in position.
            overrides = {"velocity": None, "y_up": None} | overrides
        if "velocity" in overrides:
            overrides = {"relative_velocity": None} | overrides
        self._adapters = {
            message_type: dataclasses.replace(adapter, **overrides)
            for message_type, adapter in builtin_adapters.items()
        }
        self._default_adapter = Adapter(**overrides)
        self._setting_name, self._required_field = setting_name, required_field

    def get_adapter(self, message_type: str) -> Adapter:
        adapter = self._adapters.get(message_type, self._default_adapter)
        if not (adapter.items and getattr(adapter, self._required_field)):
            raise InputError(
                f"{message_type} needs field paths; set {self._setting_name} to "
                f'"items=PATH,{self._required_field}=PATH" and any optional fields'
            )
        return adapter

    def read(self, message: Any, topic: str = "") -> Columns:
        """Read the columns. A message that is one detection with no id is named after `topic`."""
        adapter = self.get_adapter(get_message_type(message))
        columns = adapter.read(message)
        if adapter.items is wrap_message:
            count = len(columns[self._required_field])
            columns["id"] = [track_id or topic for track_id in columns.get("id", [""] * count)]
        return columns
