"""Typestores from the definitions in a bag, from .msg files and from built-in layouts."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from traj_predictor.core.errors import InputError
from traj_predictor.io.bags.layouts import BUILTIN_DEFINITIONS, EARLIER_DEFINITIONS

MAX_DEFINITION_BYTES = 2**18
MAX_FIELD_COUNT = 20_000
"""The limit on a type's fields, with nested types and fixed-size arrays of them expanded."""

_MAX_NESTING_DEPTH = 32
_PACKAGE_MSG_DIRECTORY = Path(__file__).with_name("msg")
_TYPE_NAME = re.compile(r"\w+/\w+/\w+", re.ASCII)
_IDL_MODULE = re.compile(r"^[ \t]*module\s+\w+\s*\{", re.MULTILINE)
_IDL_SEPARATOR = re.compile(r"^={80}\nIDL: .*\n", re.MULTILINE)
_IDL_DIRECTIVE = re.compile(r"^[ \t]*#.*", re.MULTILINE)


def parse_typestore(definition: str, message_type: str) -> Typestore:
    """Build a typestore for one message type from the ros2msg, ros2idl or ROS 1 text in a bag."""
    store, definition = get_typestore(Stores.EMPTY), definition.replace("\r\n", "\n")
    try:
        _check_type_name(message_type)
        if len(definition) > MAX_DEFINITION_BYTES:
            raise InputError(f"it exceeds the limit of {MAX_DEFINITION_BYTES:,} bytes")
        types: dict[str, Any] = {}
        if _IDL_MODULE.search(definition):
            # The bag appends each included file, so the directives are redundant.
            for idl in filter(str.strip, _IDL_SEPARATOR.split(_IDL_DIRECTIVE.sub("", definition))):
                types |= get_types_from_idl(idl)
        else:
            types = get_types_from_msg(definition, message_type)
        _register_types(store, types, [message_type])
    except Exception as error:  # noqa: BLE001 - The parser and code generator share no error type.
        reason = f": {error}" if isinstance(error, InputError) else ""
        raise InputError(f"the bag's definition of {message_type} is invalid{reason}") from None
    return store


def iter_known_typestores(
    message_type: str, directories: Sequence[str], *, ros1: bool = False
) -> Iterator[Typestore]:
    """Yield a typestore for each known layout of `message_type`, the likeliest first.

    The first prefers .msg files in `directories` and AMENT_PREFIX_PATH, and raises InputError if
    there is no valid definition. The others are built in.
    """
    _check_type_name(message_type)
    bases = [Stores.ROS1_NOETIC] if ros1 else [Stores.ROS2_HUMBLE, Stores.ROS2_FOXY]
    prefixes = filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep))
    search_path = [Path(directory).expanduser() for directory in directories]
    search_path += [Path(prefix, "share") for prefix in prefixes]
    yield build_typestore([message_type], search_path, bases[0])
    package = message_type.partition("/")[0]
    for base in bases:
        for version in [{}, *EARLIER_DEFINITIONS.get(package, [])]:
            overrides = {f"{package}/msg/{name}": fields for name, fields in version.items()}
            with suppress(InputError):
                yield build_typestore([message_type], (), base, overrides)


def build_typestore(
    message_types: Sequence[str],
    directories: Sequence[Path] = (),
    base: Stores = Stores.ROS2_HUMBLE,
    overrides: Mapping[str, str] | None = None,
) -> Typestore:
    """Build a typestore of the `base` types plus `message_types` and their dependencies.

    A definition comes from `overrides`, a .msg file in `directories` or the built-in layouts, in
    that order. Raises InputError if one is missing or invalid.
    """
    store, pending = get_typestore(base), list(message_types)
    types: dict[str, Any] = {}
    try:
        while pending:
            message_type = pending.pop()
            if message_type not in store.fielddefs and message_type not in types:
                override = (overrides or {}).get(message_type, "").replace(";", "\n")
                definition = override or _find_definition(message_type, directories)
                types |= get_types_from_msg(definition, message_type)
                pending += re.findall(r"\w+/msg/\w+", repr(types[message_type][1]))
        _register_types(store, types, message_types)
    except InputError:
        raise
    except Exception:  # noqa: BLE001 - The parser and code generator share no error type.
        raise InputError(
            f"the .msg file of {message_type} is not a valid message definition"
        ) from None
    return store


def _check_type_name(message_type: str) -> None:
    """`rosbags` puts the name in generated code, and it becomes part of a file path."""
    if not _TYPE_NAME.fullmatch(message_type):
        raise InputError(f"{message_type!r} is not a ROS message type")


def _register_types(store: Typestore, types: dict[str, Any], roots: Sequence[str]) -> None:
    """Check the expanded size of `roots`, because `rosbags` generates code per array element."""
    definitions, field_counts = store.fielddefs | types, dict[str, int]()

    def count_fields(description: Any, depth: int) -> int:
        node_type, detail = description
        if node_type == Nodetype.BASE:
            return 1
        if node_type != Nodetype.NAME:
            element, length = detail
            is_numeric = element[0] == Nodetype.BASE and element[1][0] != "string"
            is_unrolled = node_type == Nodetype.ARRAY and not is_numeric
            return count_fields(element, depth) * (max(length, 1) if is_unrolled else 1)
        if detail not in definitions:
            raise InputError(f"{detail} is not defined")
        if depth > _MAX_NESTING_DEPTH:
            raise InputError(f"{detail} is nested more than {_MAX_NESTING_DEPTH} levels deep")
        if detail not in field_counts:
            fields = definitions[detail][1]
            field_counts[detail] = 1 + sum(count_fields(field, depth + 1) for _, field in fields)
        return field_counts[detail]

    for root in roots:
        if count_fields((Nodetype.NAME, root), 0) > MAX_FIELD_COUNT:
            raise InputError(f"{root} expands to more than {MAX_FIELD_COUNT:,} fields")
    store.register({name: types[name] for name in types if name in field_counts})


def _find_definition(message_type: str, directories: Sequence[Path]) -> str:
    package, name = message_type.split("/")[0], message_type.split("/")[-1]
    search_path = [
        candidate
        for directory in directories
        for candidate in (directory / package / "msg", directory / "msg", directory)
    ]
    search_path += [_PACKAGE_MSG_DIRECTORY] * (package == "traj_predictor")
    for path in (candidate / f"{name}.msg" for candidate in search_path):
        if path.is_file():
            return path.read_text(encoding="utf-8-sig")
    if definition := BUILTIN_DEFINITIONS.get(package, {}).get(name):
        return definition.replace(";", "\n")
    raise InputError(
        f"the bag does not define {message_type}; source the workspace that has {package}, "
        f"or set --message-paths to the directory that contains {name}.msg"
    )
