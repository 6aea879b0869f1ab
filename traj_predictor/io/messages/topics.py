"""Topic selection from a {topic name: message type} mapping."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

from traj_predictor.core.errors import InputError
from traj_predictor.io.messages.hri import HRI_FRAME_PREFIXES, HRI_TYPE
from traj_predictor.io.messages.marker_tracks import MARKER_ARRAY_TYPE
from traj_predictor.io.messages.published import FORECAST_PARSERS
from traj_predictor.io.messages.trackers import ADAPTERS, PRIMARY_ADAPTERS, SECONDARY_ADAPTERS
from traj_predictor.io.settings import CLASS_TOPIC, PREDICTIONS_TOPIC, TRACKS_TOPIC, MessageSettings

_MAX_LISTED = 12


def resolve_roles(topics: Mapping[str, str], settings: MessageSettings) -> dict[str, str]:
    """Map each topic in use to its `ReceivedMessage.role`. The first is a tracker topic."""
    tracks_topics = find_tracks_topics(topics, settings)
    tracks_topic = tracks_topics[0]
    roles = {role: resolve_topic(tracks_topic, role, topics) for role in ("tf", "tf_static")}
    if settings.class_topic.lstrip("/") in ("", CLASS_TOPIC):
        roles["classes"] = resolve_topic(tracks_topic, CLASS_TOPIC, topics)
    else:
        roles["classes"] = resolve_topic(tracks_topic, settings.class_topic, topics)
        roles["classes"] = roles["classes"] or _require_topic(settings.class_topic, topics)
    other_roles = {
        topic: role for role, topic in roles.items() if topic not in ("", *tracks_topics)
    }
    return dict.fromkeys(tracks_topics, "tracks") | other_roles


def match_topics(pattern: str, topics: Mapping[str, str], settings: MessageSettings) -> list[str]:
    """List the topics that match a wildcard pattern and have a type that can be read."""
    return sorted(
        name
        for name, message_type in topics.items()
        if fnmatchcase(f"/{name.lstrip('/')}", pattern if pattern[0] == "/" else f"*/{pattern}")
        and (message_type in ADAPTERS or settings.fields)
    )


def find_tracks_topics(topics: Mapping[str, str], settings: MessageSettings) -> list[str]:
    selected: list[str] = []
    for pattern in settings.topic_patterns:
        matches = match_topics(pattern, topics, settings) if "*" in pattern else []
        selected += matches or [_require_topic(pattern, topics)]
    return list(dict.fromkeys(selected)) or [_find_default_topic(topics, settings)]


def _find_default_topic(topics: Mapping[str, str], settings: MessageSettings) -> str:
    def list_topics(*message_types: str) -> list[str]:
        return [name for name, message_type in topics.items() if message_type in message_types]

    default_named = [name for name in topics if name.rpartition("/")[2] == TRACKS_TOPIC]
    hri_topics = [
        [name for name in list_topics(HRI_TYPE) if name.endswith(f"/{group}/tracked")]
        for group in HRI_FRAME_PREFIXES
    ]
    candidates_by_priority = [
        list_topics(MARKER_ARRAY_TYPE) if settings.marker_namespace else [],
        [name for name in default_named if topics[name] in ADAPTERS or settings.fields],
        list_topics(*PRIMARY_ADAPTERS),
        list_topics(*SECONDARY_ADAPTERS.keys() - {HRI_TYPE}),
        *hri_topics,
        default_named,
    ]
    if len(candidates := next(filter(None, candidates_by_priority), [])) == 1:
        return candidates[0]
    if candidates:
        listing = _format_topics({name: topics[name] for name in candidates})
        raise InputError(f"several topics contain tracks: {listing}; choose one with --topic")
    raise InputError(
        f"no topic has a supported tracker type; available topics: {_format_topics(topics)}; "
        "select poses or markers with --topic, and another type with --topic and --fields"
    )


def find_predictions_topic(
    topics: Mapping[str, str], tracks_topic: str, requested: str = ""
) -> str:
    """Find the topic of published forecasts, or "". The node's own topic takes precedence."""
    if requested:
        topic = resolve_topic(tracks_topic, requested, topics) or _require_topic(requested, topics)
        if topics[topic] not in FORECAST_PARSERS:
            raise InputError(
                f"{topic} has type {topics[topic]}, expected {' or '.join(FORECAST_PARSERS)}"
            )
        return topic
    supported = {
        name: message_type
        for name, message_type in topics.items()
        if message_type in FORECAST_PARSERS
    }
    if len(supported) > 1 and not resolve_topic(tracks_topic, PREDICTIONS_TOPIC, supported):
        raise InputError(
            f"several topics contain predictions: {_format_topics(supported)}; "
            "choose one with --published-topic, or pass --no-published"
        )
    return resolve_topic(tracks_topic, PREDICTIONS_TOPIC, supported) or next(iter(supported), "")


def resolve_topic(tracks_topic: str, name: str, topics: Mapping[str, str]) -> str:
    """Find `name` in the tracker topic's namespace or its nearest ancestor, or return ""."""
    namespaces = tracks_topic.strip("/").split("/")[:-1] if not name.startswith("/") else []
    absolute = {topic.lstrip("/"): topic for topic in topics}
    for depth in range(len(namespaces), -1, -1):
        if resolved := absolute.get("/".join([*namespaces[:depth], name.lstrip("/")])):
            return resolved
    return ""


def _require_topic(name: str, topics: Mapping[str, str]) -> str:
    suffix_matches = [topic for topic in topics if topic.endswith(f"/{name}")]
    if resolved := resolve_topic("", name, topics) or (
        suffix_matches[0] if len(suffix_matches) == 1 else ""
    ):
        return resolved
    raise InputError(f"there is no topic {name}; available topics: {_format_topics(topics)}")


def _format_topics(topics: Mapping[str, str]) -> str:
    names = sorted(topics, key=lambda name: (topics[name] not in ADAPTERS, name))
    listing = ", ".join(f"{name} ({topics[name]})" for name in names[:_MAX_LISTED])
    omitted_count = len(names) - _MAX_LISTED
    return f"{listing} and {omitted_count} more" if omitted_count > 0 else listing or "none"
