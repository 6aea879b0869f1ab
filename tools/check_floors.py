"""Fail unless the installed version of each requirement equals its declared lower bound.

A resolver skips a lower bound that conflicts with another, which would leave it untested.
Usage: check_floors.py GROUP...   where GROUP is "base" or the name of an extra.
"""

import sys
from importlib import metadata

from packaging.requirements import Requirement
from packaging.version import Version


def is_in_group(requirement: Requirement, group: str) -> bool:
    if requirement.marker is None:
        return group == "base"
    return requirement.marker.evaluate({"extra": group})


errors = [
    f"{requirement.name} declares the floor {bound.version}, but {installed} is installed"
    for requirement in map(Requirement, metadata.requires("traj_predictor"))
    if any(is_in_group(requirement, group) for group in sys.argv[1:])
    for bound in requirement.specifier
    if bound.operator == ">="
    and (installed := Version(metadata.version(requirement.name)).base_version)
    and Version(installed) != Version(bound.version)
]
sys.exit("\n".join(errors) or 0)
