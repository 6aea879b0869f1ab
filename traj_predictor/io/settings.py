"""Settings for reading tracks from messages and files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from traj_predictor.core.errors import InputError
from traj_predictor.core.settings import Settings, check_known_keys, setting

TRACKS_TOPIC = "tracked_people"
CLASS_TOPIC = "person_classes"
PREDICTIONS_TOPIC = "predictions"

METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001}
TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
FORMATS = (
    "table", "bag", "ethucy", "sdd", "atc", "jrdb", "navwareset", "thor", "thor-magni", "trajnet",
    "mot", "motive",
)  # fmt: skip


@dataclass(frozen=True)
class MessageSettings(Settings):
    """Settings for converting messages to observations, live or from a bag."""

    topic: str = setting(
        "",
        "The tracker's topic, or several separated by commas; * is a wildcard. "
        f"Empty selects {TRACKS_TOPIC}, or a bag's only tracker topic.",
    )
    class_topic: str = setting("", f"The topic of labels and actions. Empty selects {CLASS_TOPIC}.")
    fixed_frame: str = setting("odom", "A continuous, world-fixed frame for tracks and forecasts.")
    site_frame: str = setting("map", "The frame of the site's map.")
    robot_frame: str = setting("base_link", "The robot's frame, used to add it as a neighbour.")
    tracker_frame: str = setting("", "The frame of tracker messages with an empty frame_id.")
    transform_wait: float = setting(
        0.3, "Timeout for a message's transform, in seconds.", minimum=0, maximum=5
    )
    fields: tuple[str, ...] = setting(
        (), 'Field paths in the tracker\'s message, such as "position=pose.position".'
    )
    class_fields: tuple[str, ...] = setting(
        (), 'Field paths in the class message, such as "label=name".'
    )
    marker_namespace: str = setting(
        "", "The namespace of the people in a MarkerArray topic; * is a wildcard."
    )
    label_names: tuple[str, ...] = setting((), 'Remappings of reported labels, such as "0=person".')
    ignored_ids: tuple[str, ...] = setting((), "Track ids to ignore, such as the robot's own.")
    association_gate: float = setting(
        0.8,
        "Maximum distance in metres between a detection with no id and a predicted track position.",
        minimum=0.01,
        maximum=20,
    )

    @cached_property
    def topic_patterns(self) -> list[str]:
        """The names and wildcard patterns in `topic`."""
        return list(dict.fromkeys(filter(None, map(str.strip, self.topic.split(",")))))

    @cached_property
    def has_several_topics(self) -> bool:
        return len(self.topic_patterns) > 1 or "*" in self.topic

    @cached_property
    def ignored_id_set(self) -> frozenset[str]:
        """`ignored_ids` split at commas, since a launch argument passes the list as one string."""
        return frozenset(name.strip() for line in self.ignored_ids for name in line.split(","))


@dataclass(frozen=True)
class InputSettings(MessageSettings):
    """Settings for reading a recording in any format."""

    format: str = setting("auto", "The file format.", choices=("auto", *FORMATS))
    columns: tuple[str, ...] = setting(
        (), 'A table\'s column names or numbers, such as "id=walker".'
    )
    unit: str = setting(
        "auto", "The unit of a table's x and y.", choices=("auto", *METRES_PER_UNIT)
    )
    time_unit: str = setting(
        "auto", "The unit of a table's times.", choices=("auto", *TICKS_PER_SECOND)
    )
    frame_rate: float = setting(
        0.0,
        "Frames per second of a file with frame numbers; 0 uses the data set's rate.",
        minimum=0,
    )
    metres_per_pixel: float = setting(
        0.0, "The scale of a file in pixels; 0 uses the data set's scale.", minimum=0
    )
    scene: str = setting("", "The scene to read from a file with several scenes.")
    actions_file: str = setting("", "THÖR-MAGNI Act's QTM_frames_actions.csv, for a raw run.")
    message_paths: tuple[str, ...] = setting(
        (), "Package directories with the .msg files of types that a bag does not define."
    )

    def apply_default_unit(self, unit: str) -> "InputSettings":
        """Return settings with `unit` in place of "auto", for files that state no unit."""
        return replace(self, unit=unit) if self.unit == "auto" else self


def parse_assignments(
    name: str, lines: Sequence[str], allowed_keys: Sequence[str] = ()
) -> dict[str, str]:
    """Parse the "key=value" entries of the setting `name`. Commas separate entries in a line."""
    values = {}
    for part in (part for line in lines for part in line.split(",")):
        key, equals, value = part.partition("=")
        if not equals:
            raise InputError(f'each entry of {name} must be "key=value", got {part!r}')
        values[key.strip()] = value.strip()
    if allowed_keys:
        check_known_keys(values, allowed_keys)
    return values
