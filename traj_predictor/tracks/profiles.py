"""Label profiles: the radius, maximum speed and predictor for each label."""

from collections.abc import Sequence
from dataclasses import dataclass

from traj_predictor.core.errors import InputError
from traj_predictor.core.settings import Settings, setting


@dataclass(frozen=True)
class Profile(Settings):
    """Track properties for one label. The defaults apply to unknown labels."""

    radius: float = setting(0.3, "Footprint radius in metres.", minimum=0, maximum=50)
    top_speed: float = setting(
        15.0, "Maximum speed in m/s. A faster track is restarted as a jump.", minimum=0.1
    )
    predictor: str = setting("model", "The forecast method.", choices=("model", "kalman", "ignore"))


_BUILT_IN_PROFILES = {
    Profile(0.3, 8.0): "person, pedestrian, human",
    Profile(0.6, 15.0, "kalman"): "bicycle, bike, biker, cyclist, scooter, skater",
    Profile(0.8, 40.0, "kalman"): "motorcycle, motorbike",
    Profile(0.6, 5.0, "kalman"): "robot, agv, amr",
    Profile(1.2, 10.0, "kalman"): "forklift, cart",
    Profile(2.3, 50.0, "kalman"): "car, vehicle, van",
    Profile(5.0, 40.0, "kalman"): "truck, bus, trailer",
    Profile(predictor="ignore"): (
        "chair, couch, sofa, bench, bed, table, dining table, desk, shelf, furniture, "
        "potted plant, tv, refrigerator, oven, sink, toilet"
    ),
}
_DEFAULT = Profile()


class Profiles:
    """The built-in profiles, overridden by `lines` like "tugger: radius=0.9, predictor=kalman".

    Labels are case-insensitive.
    """

    def __init__(self, lines: Sequence[str] = (), default: Profile = _DEFAULT) -> None:
        self._default = default
        self._by_label = {
            label: profile
            for profile, labels in _BUILT_IN_PROFILES.items()
            for label in labels.split(", ")
        }
        label = ""
        # A launch argument holds all lines in one string, so a comma may also separate lines.
        for part in (part for line in lines for part in line.split(",")):
            target, equals, value = part.partition("=")
            label_text, _, name = target.rpartition(":")
            label = label_text.strip().casefold() or label
            if not (label and equals):
                raise InputError(
                    f'label_profiles must look like "tugger: radius=0.9, top_speed=4", not {part!r}'
                )
            values = self[label].as_dict() | {name.strip(): value.strip()}
            self._by_label[label] = Profile.from_mapping(values)

    def __getitem__(self, label: str) -> Profile:
        return self._by_label.get(label.casefold(), self._default)

    def __contains__(self, label: str) -> bool:
        return label.casefold() in self._by_label
