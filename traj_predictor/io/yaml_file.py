"""Reading a YAML file, with a limit on its size after alias expansion."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml

from traj_predictor.core.errors import InputError

MAX_YAML_BYTES = 2**20


class _Loader(yaml.SafeLoader):
    """Follows ROS: a date is a string, and repeated keys merge their mappings."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        sections: dict[str, yaml.MappingNode] = {}
        pairs = node.value if isinstance(node, yaml.MappingNode) else []
        for index, (key, value) in enumerate(pairs):
            if isinstance(key, yaml.ScalarNode) and isinstance(value, yaml.MappingNode):
                section = sections.setdefault(key.value, yaml.MappingNode(value.tag, []))
                section.value += value.value
                pairs[index] = key, section
        return super().construct_mapping(node, deep)


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _loader, node: node.value)


def read_yaml(path: Path) -> Any:
    """Parse `path`. Raises InputError if it is unreadable, malformed or over `MAX_YAML_BYTES`."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_YAML_BYTES + 1)
        loader = _Loader(content)
        if len(content) <= MAX_YAML_BYTES:
            root = loader.get_single_node()
            if root is None:
                return None
            if _compute_expanded_size(root, {}) <= MAX_YAML_BYTES:
                return loader.construct_document(root)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    # PyYAML's scalar constructors raise built-in errors, as for `!!int x`.
    except (yaml.YAMLError, RecursionError, ValueError, LookupError, OverflowError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    raise InputError(
        f"{path} exceeds the YAML limit of {MAX_YAML_BYTES // 2**20} MB, with aliases expanded"
    )


def _compute_expanded_size(node: yaml.Node, sizes: dict[yaml.Node, int]) -> int:
    """Count nodes and characters as if aliases were copied. `sizes` memoizes shared nodes."""
    if isinstance(node, yaml.ScalarNode):
        return 1 + len(node.value)
    if node not in sizes:
        is_mapping = isinstance(node, yaml.MappingNode)
        children = [child for pair in node.value for child in pair] if is_mapping else node.value
        sizes[node] = 1 + sum(_compute_expanded_size(child, sizes) for child in children)
    return sizes[node]
