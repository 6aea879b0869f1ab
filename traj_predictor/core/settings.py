"""Settings declarations, from which ROS parameters, CLI options and the reference are derived."""

import dataclasses
import difflib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from traj_predictor.core.errors import InputError

Value = TypeVar("Value")
SettingsType = TypeVar("SettingsType", bound="Settings")

_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
_BOOLEANS = {"true": True, "false": False}


@dataclass(frozen=True)
class SettingSpec:
    """The specification of one setting, typed by its default: bool, int, float, str or tuple."""

    name: str
    default: Any
    description: str
    minimum: float = -math.inf
    maximum: float = math.inf
    choices: Sequence[str] = ()

    def validate_value(self, value: object) -> Any:
        """Convert `value`, which may be a command-line string, and check its range or choices."""
        converted = self._convert(value)
        if self.choices and converted not in self.choices:
            raise InputError(f"{self.name} must be one of {', '.join(self.choices)}, not {value!r}")
        if isinstance(converted, int | float) and not self.minimum <= converted <= self.maximum:
            raise InputError(
                f"{self.name} must be between {self.minimum:g} and {self.maximum:g}, not {value}"
            )
        return converted

    def _convert(self, value: object) -> Any:
        value_type = type(self.default)
        if value_type is tuple:
            items = value if isinstance(value, list | tuple) else [value]
            return tuple(str(item) for item in items if item != "")
        try:
            return _BOOLEANS[str(value).lower()] if value_type is bool else value_type(str(value))
        except (KeyError, ValueError):
            raise InputError(
                f"{self.name} must be {_TYPE_NAMES[value_type]}, not {value!r}"
            ) from None


def setting(
    default: Value,
    description: str,
    *,
    minimum: float = -math.inf,
    maximum: float = math.inf,
    choices: Sequence[str] = (),
) -> Value:
    """Declare a field of a `Settings` dataclass."""
    metadata = {
        "description": description,
        "minimum": minimum,
        "maximum": maximum,
        "choices": choices,
    }
    return dataclasses.field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Settings:
    """Base class of frozen dataclasses with `setting` fields, which are validated on creation."""

    def __post_init__(self) -> None:
        for spec in self.get_specs():
            object.__setattr__(self, spec.name, spec.validate_value(getattr(self, spec.name)))

    @classmethod
    def get_specs(cls) -> list[SettingSpec]:
        return [SettingSpec(f.name, f.default, **f.metadata) for f in dataclasses.fields(cls)]

    @classmethod
    def get_names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]

    @classmethod
    def from_mapping(cls: type[SettingsType], values: Mapping[str, Any]) -> SettingsType:
        """Create settings from `values`. Raise `InputError` for an undeclared key."""
        check_known_keys(values, cls.get_names())
        return cls(**values)

    @classmethod
    def from_known_keys(cls: type[SettingsType], values: Mapping[str, Any]) -> SettingsType:
        """Create settings from `values`, ignoring undeclared keys."""
        return cls(**{name: values[name] for name in cls.get_names() if name in values})

    def as_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


def check_known_keys(values: Mapping[str, Any], known_keys: Sequence[str]) -> None:
    """Raise `InputError` for an unknown key: a misspelt setting would silently keep its default."""
    for name in values:
        if name not in known_keys:
            matches = difflib.get_close_matches(str(name), known_keys, n=1)
            hint = (
                f"did you mean {matches[0]}?"
                if matches
                else f"expected one of: {', '.join(known_keys)}"
            )
            raise InputError(f"unknown setting {name!r}; {hint}")
