"""The `*.model` file: a zip of a JSON card, weights and the exported graph. No pickle."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from traj_predictor.core.archive import Archive, ArchiveFormat
from traj_predictor.core.arrays import Array
from traj_predictor.core.errors import ModelError
from traj_predictor.core.limits import MAX_MODEL_BYTES
from traj_predictor.core.windows import WindowSettings

FORMAT_VERSION = 1

_FORMAT = ArchiveFormat("model", FORMAT_VERSION, MAX_MODEL_BYTES, ModelError)
_GRAPH_FILENAME = "graph.onnx"


@dataclass(frozen=True)
class ModelCard:
    """Model metadata: everything except the weights and the graph."""

    kind: str
    features: int = 1
    """The version of the input features that the model was trained with."""
    window: WindowSettings = field(default_factory=WindowSettings)
    settings: Mapping[str, Any] = field(default_factory=dict)
    labels: tuple[str, ...] = ()
    actions: tuple[str, ...] = ()
    site: str = ""
    """The site that the model is tied to. Empty if it is valid at any site."""
    spread: float = 1.3
    """Standard deviation at the horizon, in metres, for paths without a covariance.

    Training fits it. The default suits pedestrians 4.8 s ahead, and is used by count-only maps.
    """
    spread_growth: float = 1.0
    """The exponent of time in the growth of that standard deviation."""
    training: Mapping[str, Any] = field(default_factory=dict)
    """The training data and command."""
    scores: Mapping[str, float] = field(default_factory=dict)
    """Metrics on the validation data."""


@dataclass(frozen=True)
class Model:
    card: ModelCard
    weights: Mapping[str, Array] = field(default_factory=dict)
    """The network's state, with the prefix "network.", and any other fitted arrays."""
    graph: bytes | None = None


def write_model(model: Model, path: Path) -> None:
    attachments = {} if model.graph is None else {_GRAPH_FILENAME: model.graph}
    _FORMAT.write(path, Archive(dataclasses.asdict(model.card), model.weights, attachments))


def read_model(path: Path) -> Model:
    with _FORMAT.open(path) as archive:
        stored = archive.card
        card = dataclasses.replace(
            ModelCard(**stored),
            kind=str(stored["kind"]),
            window=WindowSettings.from_mapping(stored["window"]),
            settings=dict(stored["settings"]),
            labels=tuple(map(str, stored["labels"])),
            actions=tuple(map(str, stored["actions"])),
            spread=float(stored["spread"]),
        )
        return Model(card, archive.arrays, archive.attachments.get(_GRAPH_FILENAME))
