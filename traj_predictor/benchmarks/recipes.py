"""The training recipes of the shipped models and of the published benchmarks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from traj_predictor.benchmarks.cache import get_or_train_model
from traj_predictor.benchmarks.sources import (
    BUILDINGS,
    CROWDS,
    ETH_UCY,
    INDOOR_SITES,
    MAGNI,
    SIMULATION,
    TRACKED_BUILDINGS,
    TRACKED_ETH_UCY,
    TRACKED_MAGNI,
    load_source_windows,
)
from traj_predictor.benchmarks.study import (
    Study,
    StudySettings,
    TrainingStudySettings,
    validate_choices,
)
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.core.windows import Windows
from traj_predictor.runtime.model_file import Model
from traj_predictor.training.job import TrainingSettings
from traj_predictor.training.train import finalised, train_model

_UNLIMITED_RADIUS = 1000.0


@dataclass(frozen=True)
class Recipe:
    kind: str
    sources: Sequence[str]
    steps: int
    settings: Mapping[str, Any] = field(default_factory=dict)
    fractions: Sequence[float] = ()
    """Each source's fraction of the hybrid model's batches. By default the sources are pooled."""
    validation_sources: Sequence[str] = ()
    """By default, the validation parts of `sources`."""
    pretraining: "Recipe | None" = None
    """The recipe of a model to fine-tune."""


_GENERAL_FRACTIONS = {
    MAGNI: 0.19,
    TRACKED_MAGNI: 0.08,
    ETH_UCY: 0.19,
    TRACKED_ETH_UCY: 0.04,
    CROWDS: 0.04,
    SIMULATION: 0.03,
    BUILDINGS: 0.33,
    TRACKED_BUILDINGS: 0.1,
}
_PRETRAINING = Recipe(
    "hybrid",
    list(_GENERAL_FRACTIONS),
    50_000,
    {"noisy_share": 0.3, "neighbour_reach": 6.0, "dropout": 0.1, "lookahead_rays": False},
    list(_GENERAL_FRACTIONS.values()),
    [INDOOR_SITES],
)
HYBRID_RECIPES = {
    "general": replace(
        _PRETRAINING, steps=11_000, settings={"lookahead_rays": True}, pretraining=_PRETRAINING
    ),
    "magni-hybrid": Recipe(
        "hybrid",
        [MAGNI, TRACKED_MAGNI],
        3000,
        {"position": True, "lookahead_rays": True},
        [0.8, 0.2],
        [MAGNI],
        _PRETRAINING,
    ),
    "never-saw-magni": Recipe("hybrid", [ETH_UCY, SIMULATION], 8000),
}


@dataclass(frozen=True)
class RecipeSettings(TrainingStudySettings):
    models: tuple[str, ...] = setting((), "The models to train. Default: all.")
    steps: int = setting(0, "Training steps. 0 uses each recipe's value.", minimum=0)


@dataclass(frozen=True)
class ProtocolSettings(TrainingStudySettings):
    steps: int = setting(12_000, "Training steps for each model.", minimum=1)
    seed: int = setting(0, "The training seed.", minimum=0)


def get_recipe_model(
    settings: TrainingStudySettings, study: str, name: str, recipe: Recipe, steps: int = 0
) -> Model:
    """The cached model OUT/`study`/`name`.model. `steps`, if not 0, overrides the recipe's."""
    command = f"traj-predictor benchmark {study} --models {name}"
    start, sources = None, list(recipe.sources)
    if recipe.pretraining:
        start = get_recipe_model(settings, study, "pretrained", recipe.pretraining, steps)
        sources = list(dict.fromkeys([*recipe.pretraining.sources, *sources]))
    return _get_final_model(
        settings.prepare_output_path(f"{study}/{name}.model"),
        recipe.kind,
        (
            _load_windows(settings, recipe.sources, "train", recipe.fractions),
            _load_windows(settings, recipe.validation_sources or recipe.sources, "validation"),
        ),
        recipe.settings,
        TrainingSettings(settings.device, steps=steps or recipe.steps),
        {"data": sources, "command": command},
        start=start,
        site="thor-magni",
    )


def get_protocol_model(
    settings: ProtocolSettings, study: str, split: str, data: tuple[Windows, Windows]
) -> Model:
    """The cached hybrid model for a published benchmark, whose protocol allows no site memory."""
    return _get_final_model(
        settings.prepare_output_path(f"{study}/{split}.model"),
        "hybrid",
        data,
        {
            "site_memory": False,
            "site_examples": False,
            "floor_plan": False,
            "obstacle_features": False,
            "extra_steps": 0,
            "dropout": 0.1,
            "neighbour_reach": _UNLIMITED_RADIUS,
        },
        TrainingSettings(settings.device, steps=settings.steps, seed=settings.seed),
        {"data": [f"{study}, split {split}"], "command": f"traj-predictor benchmark {study}"},
    )


def make_recipe_study(study: str, recipes: Mapping[str, Recipe]) -> Study[RecipeSettings]:
    """A study that trains the models into OUT/`study` and prints their validation scores."""

    def run(settings: RecipeSettings) -> Iterator[Table]:
        metrics = ("ade_1", "fde_1", "ade_5", "fde_5", "nll")
        rows = []
        for name in validate_choices("models", settings.models, recipes):
            card = get_recipe_model(settings, study, name, recipes[name], settings.steps).card
            rows.append([name, *(f"{card.scores[key]:.3f}" for key in metrics)])
        yield Table("On each model's own validation data", ["Model", *metrics], rows)

    return Study(RecipeSettings, run)


def _load_windows(
    settings: StudySettings, sources: Sequence[str], part: str, fractions: Sequence[float] = ()
) -> Windows:
    parts = [load_source_windows(settings, name, part) for name in sources]
    windows = Windows.merge_recordings(parts)
    if fractions:
        windows.sources = np.repeat(np.arange(len(parts)), list(map(len, parts)))
        windows.source_fractions = fractions
    return windows


def _get_final_model(
    path: Path,
    kind: str,
    data: tuple[Windows, Windows],
    model_settings: Mapping[str, Any],
    training: TrainingSettings,
    provenance: Mapping[str, Any],
    **options: Any,
) -> Model:
    """Train and export on the training and validation windows in `data`, unless cached."""
    provenance = {**provenance, "steps": training.steps, "seed": training.seed}

    def train(checkpoints: Path) -> Model:
        model = train_model(
            kind, *data, model_settings, training, checkpoints=checkpoints, **options
        )
        return finalised(model, data[1], provenance)

    return get_or_train_model(path, [kind, data, model_settings, provenance, options], train)
