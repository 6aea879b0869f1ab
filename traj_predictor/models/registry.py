"""Lookup of predictor kinds and models by name."""

import contextlib
import pkgutil
from importlib.metadata import entry_points
from pathlib import Path

from traj_predictor.core.errors import InputError, ModelError
from traj_predictor.models.predictor import Predictor
from traj_predictor.runtime.backend import ComputeSettings
from traj_predictor.runtime.model_file import Model, ModelCard, read_model

ENTRY_POINT_GROUP = "traj_predictor.predictors"
SHIPPED_DIRECTORY = Path(__file__).with_name("shipped")

_BUILT_IN_KINDS = {
    "constant-velocity": "traj_predictor.models.kinematic:ConstantVelocity",
    "kalman": "traj_predictor.models.kinematic:Kalman",
    "hybrid": "traj_predictor.predictors.hybrid.predictor:Hybrid",
    "observable-class": "traj_predictor.predictors.observable_class.predictor:ObservableClass",
    "action-conditioned": (
        "traj_predictor.predictors.action_conditioned.predictor:ActionConditioned"
    ),
    "cluster-conditioned": (
        "traj_predictor.predictors.cluster_conditioned.predictor:ClusterConditioned"
    ),
    "navmap": "traj_predictor.predictors.navmap.predictor:NavMap",
    "mod": "traj_predictor.predictors.mod.predictor:MapOfDynamics",
    "smemo": "traj_predictor.predictors.smemo.predictor:Smemo",
    "dagnet": "traj_predictor.predictors.dagnet.predictor:DagNet",
    "mggan": "traj_predictor.predictors.mggan.predictor:MgGan",
}


def list_kinds() -> dict[str, str]:
    """Map each kind, including plugins, to its "module:class"."""
    return {
        entry_point.name: entry_point.value for entry_point in entry_points(group=ENTRY_POINT_GROUP)
    } | _BUILT_IN_KINDS


def resolve_predictor_class(kind: str) -> type[Predictor]:
    reference = _BUILT_IN_KINDS.get(kind) or list_kinds().get(kind)
    if reference is None:
        raise ModelError(
            f"there is no kind of model {kind!r}; expected one of: {', '.join(list_kinds())}"
        )
    try:
        predictor_class = pkgutil.resolve_name(reference)
    except (ImportError, AttributeError) as error:
        raise ModelError(
            f"the kind {kind} cannot be loaded from {reference}: {error}; "
            "repair or uninstall the package that adds it"
        ) from error
    if not (isinstance(predictor_class, type) and issubclass(predictor_class, Predictor)):
        raise ModelError(f"the kind {kind} names {reference}, which is not a Predictor class")
    return predictor_class


def list_shipped_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED_DIRECTORY.glob("*.model"))}


def list_model_names() -> list[str]:
    """Return the names of the shipped models and of the kinds that need no training."""
    names = list(list_shipped_models())
    for kind in list_kinds():
        # A broken plugin must not hide other models. Loading it by name reports the error.
        with contextlib.suppress(ModelError):
            if not resolve_predictor_class(kind).needs_training:
                names.append(kind)
    return names


def find_model(name: str | Path) -> Model:
    """Load a shipped model, a kind that needs no training, or a model file, in that order.

    Raises:
        ModelError: `name` is none of these, or the file is corrupt.
    """
    shipped = list_shipped_models()
    if isinstance(name, str) and name in shipped:
        return read_model(shipped[name])
    if isinstance(name, str) and name in list_kinds():
        predictor_class = resolve_predictor_class(name)
        if predictor_class.needs_training:
            raise ModelError(
                f"{name} is a kind of model and must be trained first (traj-predictor train "
                f"{name}); available models: {', '.join(list_model_names())}"
            )
        return Model(
            ModelCard(
                name, predictor_class.features, settings=predictor_class.settings_type().as_dict()
            )
        )
    path = Path(name).expanduser()
    if not path.exists():
        raise ModelError(
            f"there is no model file {name}, and it is none of: {', '.join(list_model_names())}"
        )
    return read_model(path)


def load_predictor(model: Model, compute: ComputeSettings | None = None) -> Predictor:
    card = model.card
    predictor_class = resolve_predictor_class(card.kind)
    if card.features != predictor_class.features:
        raise ModelError(
            f"this {card.kind} model reads version {card.features} of its inputs, and this "
            f"release computes version {predictor_class.features}; use the release that trained it"
        )
    try:
        predictor_class.settings_type.from_mapping(card.settings)
        return predictor_class(model, compute or ComputeSettings())
    except InputError as error:
        raise ModelError(f"this {card.kind} model's card is invalid: {error}") from error
    except KeyError as error:
        raise ModelError(f"this {card.kind} model lacks the entry {error}") from error
