"""Lazy import of optional dependencies."""

import pkgutil
from typing import Any

from traj_predictor.core.errors import SetupError


def import_optional(feature: str, reference: str, *, extra: str) -> Any:
    """Import "module:name", or raise `SetupError` naming the pip `extra` that `feature` needs."""
    try:
        return pkgutil.resolve_name(reference)
    except ModuleNotFoundError as error:
        raise SetupError(
            f"{feature} needs the package {error.name}; "
            f'in the traj_predictor checkout, run: pip install ".[{extra}]" '
            f'(over a ROS install: ".[{extra},robot]")'
        ) from error
