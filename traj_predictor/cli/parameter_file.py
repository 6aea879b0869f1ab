"""Reads the predictor's settings from a ROS 2 parameter file."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from traj_predictor.core.errors import InputError
from traj_predictor.core.settings import check_known_keys
from traj_predictor.io.yaml_file import read_yaml

_NODE = "predictor_node"
_SECTION = "ros__parameters"
_DECLARED_BY_ROS = ("use_sim_time", "qos_overrides", "start_type_description_service")
_WILDCARD_PATTERNS = {"*": "/[^/]+", "**": "(/[^/]+)*"}

_Section = tuple[tuple[str, ...], dict[Any, Any]]
"""The tokens of a node name pattern, and its parameters."""


def read_parameters(
    path: Path, option_names: Sequence[str] = (), namespace: str | None = None
) -> dict[str, Any]:
    """Return the parameters of `predictor_node` that are in `option_names`.

    Later sections override earlier ones, as in ROS.

    Raises:
        InputError: A name is neither a node parameter nor in `option_names`, or `namespace` is
            None and the values differ between the file's namespaces.
    """
    sections = [
        (tokens, values)
        for tokens, values in _iter_sections(read_yaml(path), ())
        if tokens and fnmatchcase(_NODE, tokens[-1])
    ]
    if not sections:
        raise InputError(f"{path} has no {_SECTION} for {_NODE} or for /**")
    namespaces = sorted({name for tokens, _ in sections if (name := _get_namespace(tokens))})
    if namespace is not None:
        namespace = "/" + namespace.strip("/")
        if namespaces and namespace not in namespaces:
            raise InputError(
                f"{path} has no section for the namespace {namespace}; "
                f"expected one of: {', '.join(namespaces)}"
            )
        sections = _select_sections(sections, namespace)
    elif len(namespaces) > 1:
        first, *others = (
            _merge_sections(path, _select_sections(sections, name), option_names)
            for name in namespaces
        )
        if conflicts := [n for n in option_names if any(o.get(n) != first.get(n) for o in others)]:
            raise InputError(
                f"{path} has different values of {', '.join(conflicts)} for the namespaces "
                f"{', '.join(namespaces)}; select one with --config-namespace"
            )
    return _merge_sections(path, sections, option_names)


def _get_namespace(tokens: tuple[str, ...]) -> str | None:
    """Return the namespace that a node name pattern names, or None if it has only wildcards."""
    names = [token for token in tokens[:-1] if token != "**"]
    if set(names) <= {"*"} and (len(tokens) > 1 or tokens[0] != _NODE):
        return None
    return "/" + "/".join(names)


def _select_sections(sections: Sequence[_Section], namespace: str) -> list[_Section]:
    def is_match(tokens: tuple[str, ...]) -> bool:
        pattern = "".join(_WILDCARD_PATTERNS.get(token, f"/{re.escape(token)}") for token in tokens)
        return bool(re.fullmatch(pattern, f"{namespace.rstrip('/')}/{_NODE}"))

    return [(tokens, values) for tokens, values in sections if is_match(tokens)]


def _merge_sections(
    path: Path, sections: Sequence[_Section], option_names: Sequence[str]
) -> dict[str, Any]:
    from traj_predictor.ros.settings import NODE_SETTINGS  # Slow import, rarely needed.

    parameters = {str(name): value for _, values in sections for name, value in values.items()}
    parameters = {
        name: value
        for name, value in parameters.items()
        if name.partition(".")[0] not in _DECLARED_BY_ROS
    }
    node_parameters = {name for settings in NODE_SETTINGS.values() for name in settings.get_names()}
    try:
        check_known_keys(parameters, sorted(node_parameters.union(option_names)))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    for name, value in parameters.items():
        if value is None:
            raise InputError(f"{path}: {name} has no value")
    return {name: value for name, value in parameters.items() if name in option_names}


def _iter_sections(tree: object, tokens: tuple[str, ...]) -> Iterator[_Section]:
    if isinstance(tree, dict):
        for key, subtree in tree.items():
            if key != _SECTION:
                yield from _iter_sections(subtree, (*tokens, *filter(None, str(key).split("/"))))
            elif isinstance(subtree, dict):
                yield tokens, subtree
