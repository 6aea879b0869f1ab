from dataclasses import dataclass

import pytest

from traj_predictor.core.errors import InputError
from traj_predictor.core.settings import Settings, setting


@dataclass(frozen=True)
class SampleSettings(Settings):
    count: int = setting(3, "A count.", minimum=1, maximum=9)
    fraction: float = setting(0.5, "A fraction.")
    on: bool = setting(True, "A switch.")
    colour: str = setting("red", "A choice.", choices=("red", "blue"))
    tags: tuple[str, ...] = setting((), "A list.")


def test_strings_are_converted_to_the_declared_type():
    settings = SampleSettings.from_mapping(
        {"count": "4", "fraction": 1, "on": "False", "tags": ["a", 2]}
    )
    assert settings == SampleSettings(4, 1.0, False, "red", ("a", "2"))


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"count": 10}, "between 1 and 9"),
        ({"count": 2.5}, "a whole number"),
        ({"fraction": float("nan")}, "fraction must be between"),
        ({"on": "maybe"}, "true or false"),
        ({"colour": "green"}, "one of red, blue"),
        ({"cuont": 1}, "did you mean count"),
    ],
)
def test_invalid_value_is_reported(values, cause):
    with pytest.raises(InputError, match=cause):
        SampleSettings.from_mapping(values)
