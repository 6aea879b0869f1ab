"""`traj-predictor inspect`."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from traj_predictor.cli.options import (
    add_settings_options,
    find_single_recording,
    get_explicit_options,
    list_settings_except,
)
from traj_predictor.cli.output import print_table
from traj_predictor.core.errors import InputError
from traj_predictor.core.settings import Settings, setting
from traj_predictor.core.table import Table
from traj_predictor.io.inspection.messages import MessageInspector, format_launch_command
from traj_predictor.io.inspection.tracks import Finding, TrackInspector
from traj_predictor.io.messages.adapter import ReceivedMessage
from traj_predictor.io.recordings import open_bag, open_recording
from traj_predictor.io.settings import InputSettings, MessageSettings
from traj_predictor.models.registry import find_model, list_model_names
from traj_predictor.pipeline import PipelineSettings
from traj_predictor.runtime.model_file import Model
from traj_predictor.site.memory_file import is_site_file, read_site_file
from traj_predictor.tracks.profiles import Profiles

_TOPIC_PATTERN = re.compile(r"(/[A-Za-z_]\w*)+")
_EXCLUDED_SETTINGS = list_settings_except(PipelineSettings, "model", "label_profiles")


@dataclass(frozen=True)
class ListenSettings(Settings):
    seconds: float = setting(10.0, "Seconds to record a live topic.", minimum=0.1, maximum=600)


@click.command()
@click.argument("target")
@add_settings_options(InputSettings, ListenSettings, PipelineSettings, exclude=_EXCLUDED_SETTINGS)
def command(target: str, **values: Any) -> None:
    """Describe TARGET, report problems in it, and print the matching launch command.

    TARGET is a recording, a live topic such as /tracked_people, a model name or file, or a
    site file.
    """
    path = Path(target).expanduser()
    if path.suffix == ".model" or (not path.exists() and target in list_model_names()):
        print_table(_make_card_table(target, find_model(target)))
        return
    if is_site_file(path):
        rows = read_site_file(path).summarize()
        print_table(Table(target, ("", "value"), list(rows.items())))
        return
    is_live = not path.exists() and bool(_TOPIC_PATTERN.fullmatch(target))
    settings = InputSettings.from_known_keys(values | ({"topic": target} if is_live else {}))
    path = path if is_live else find_single_recording(path, settings)
    bag = None if is_live else open_bag(path, settings)
    card = find_model(values["model"]).card
    track_inspector = TrackInspector(card.window, Profiles(values["label_profiles"]))
    overrides = {
        name: value for name, value in get_explicit_options(values).items() if name != "seconds"
    }

    message_inspector = None
    if is_live or bag:
        read_messages = bag.iter_messages if bag else _record_topic(settings, values["seconds"])
        message_inspector = MessageInspector(read_messages, settings)
        message_inspector.measure(track_inspector)
    else:
        track_inspector.measure(open_recording(path, settings))
    _print_findings(
        target,
        [
            *(message_inspector.iter_findings() if message_inspector else ()),
            *track_inspector.iter_findings(card.labels),
        ],
    )

    if message_inspector and message_inspector.settings.fixed_frame != settings.fixed_frame:
        overrides["fixed_frame"] = message_inspector.settings.fixed_frame
    if not is_live:
        click.echo(
            f"To play it:\n{format_launch_command({'recording': path.resolve(), **overrides})}"
        )
    if message_inspector:
        arguments = _build_live_arguments(message_inspector, overrides)
        click.echo(f"To run on this tracker:\n{format_launch_command(arguments)}")


def _make_card_table(name: str, model: Model) -> Table:
    card, window = model.card, model.card.window
    rows = {
        "kind": card.kind,
        "window": f"{window.history} observed, {window.horizon} predicted, step {window.step} s",
        "site": card.site or "any",
        "labels": ", ".join(card.labels) or "none",
        "actions": ", ".join(card.actions) or "none",
        "parameters": f"{sum(weights.size for weights in model.weights.values()):,}",
    }
    training = {key: value for key, value in card.training.items() if key != "fingerprints"}
    groups = {"setting": card.settings, "training": training, "validation": card.scores}
    for group, entries in groups.items():
        for key, value in dict(entries).items():
            formatted = f"{value:.4g}" if isinstance(value, float) else value
            rows[f"{group}: {key}"] = (
                formatted
                if isinstance(formatted, str)
                else json.dumps(formatted, ensure_ascii=False)
            )
    return Table(name, ("", "value"), list(rows.items()))


def _record_topic(
    settings: MessageSettings, seconds: float
) -> Callable[[], Iterable[ReceivedMessage]]:
    missing_file = f"{settings.topic} is not a file"
    try:
        from traj_predictor.ros.listen import record_messages
    except ImportError:
        raise InputError(f"{missing_file}; to subscribe to a topic, source ROS 2 first") from None
    try:
        received = record_messages(settings, seconds)
    except InputError as error:
        raise InputError(f"{missing_file}, and subscribing to it failed: {error}") from None
    return lambda: received


def _build_live_arguments(
    message_inspector: MessageInspector, overrides: dict[str, Any]
) -> dict[str, Any]:
    file_only_names = set(InputSettings.get_names()) - set(MessageSettings.get_names())
    arguments = {name: value for name, value in overrides.items() if name not in file_only_names}
    topics = message_inspector.topics
    arguments["topic"] = topics["tracks"]
    if "classes" in topics:
        arguments["class_topic"] = topics["classes"]
    if (tf := topics.get("tf") or topics.get("tf_static", "/tf").removesuffix("_static")) != "/tf":
        arguments["tf_topic"] = tf
    return arguments | ({"use_sim_time": True} if message_inspector.uses_sim_time else {})


def _print_findings(target: str, findings: list[Finding]) -> None:
    rows = [(subject, verdict, description) for subject, description, verdict in findings]
    print_table(Table(target, ("", "verdict", "found"), rows))
