"""Declares ROS parameters from `Settings` classes."""

import difflib
import math
import sys
from collections.abc import Collection
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node

from traj_predictor.core.settings import SettingSpec, SettingsType


def declare_settings(
    node: Node, settings_type: type[SettingsType], mutable_names: Collection[str] = ()
) -> SettingsType:
    """Declare one ROS parameter per field of `settings_type`, and return the values.

    Args:
        node: The node on which to declare the parameters.
        settings_type: A `Settings` subclass.
        mutable_names: Parameters that can be set at run time. All others are read-only.

    Raises:
        InputError: An override has the wrong type or is out of range.
    """
    # Read the overrides directly: rclpy raises a type error for `rate: 10` on a float parameter.
    # Its only public way to list them, automatic declaration, raises for any `name: []`.
    overrides = {
        name: parameter.value
        for name, parameter in node._parameter_overrides.items()
        if parameter.value is not None
    }
    names = settings_type.get_names()
    for name in overrides.keys() - names:
        # Wildcard sections contain other nodes' parameters, so report only probable typos.
        for suggestion in difflib.get_close_matches(name, names, n=1, cutoff=0.8):
            node.get_logger().warning(f"unknown parameter {name!r}; did you mean {suggestion}?")

    settings = settings_type.from_known_keys(overrides)
    for spec in settings_type.get_specs():
        descriptor = _make_descriptor(spec)
        descriptor.read_only = spec.name not in mutable_names
        value = _to_parameter_value(getattr(settings, spec.name))
        node.declare_parameter(spec.name, value, descriptor, ignore_override=True)
    return settings


def _to_parameter_value(value: Any) -> Any:
    # An empty list has no ROS parameter type. Settings ignore empty strings in lists.
    return (list(value) or [""]) if isinstance(value, tuple) else value


def _make_descriptor(spec: SettingSpec) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(description=spec.description)
    if spec.choices:
        descriptor.additional_constraints = f"one of: {', '.join(spec.choices)}"
    if math.isfinite(spec.minimum) or math.isfinite(spec.maximum):
        value_type = type(spec.default)
        max_magnitude = sys.maxsize if value_type is int else sys.float_info.max
        bounds = {
            "from_value": value_type(max(spec.minimum, -max_magnitude)),
            "to_value": value_type(min(spec.maximum, max_magnitude)),
        }
        if value_type is int:
            descriptor.integer_range = [IntegerRange(**bounds)]
        else:
            descriptor.floating_point_range = [FloatingPointRange(**bounds)]
    return descriptor
