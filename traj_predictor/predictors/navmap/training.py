"""Fitting, merging and transfer of `navmap` models."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence

import numpy as np

from traj_predictor.core.errors import InputError
from traj_predictor.core.grid import Grid
from traj_predictor.core.observation import Observation
from traj_predictor.core.windows import WindowSettings
from traj_predictor.models.encoding import encode_labels
from traj_predictor.models.registry import find_model
from traj_predictor.predictors.common.rollout_training import (
    extract_position_triples,
    tune_settings,
)
from traj_predictor.predictors.navmap.predictor import (
    build_navmap_model,
    extend_labels,
    load_navigation_map,
)
from traj_predictor.runtime.model_file import Model, ModelCard
from traj_predictor.simulation.workshop import WorkshopSettings, layout_of, simulate
from traj_predictor.site.maps.navigation import ALL_CLASSES_LAYER, NavigationMap
from traj_predictor.site.maps.trajectories import extract_trajectories
from traj_predictor.site.transfer.patches import PatchLibrary, TransferSettings, classify_occupancy
from traj_predictor.tracks.profiles import Profiles
from traj_predictor.training.job import TrainingJob

SIMULATED_HALL_COUNT = 8
"""Transfer uses layouts 1 to this number, so higher layouts are held out."""

_TUNED_SETTINGS = (
    "persistence",
    "turn_gain",
    "speed_gain",
    "stop_gain",
    "prior",
    "pooling",
    "routing",
    "popularity",
)


def train(job: TrainingJob) -> Model:
    navigation = load_navigation_map(Model(job.card))
    if job.start:
        navigation.merge(load_navigation_map(job.start))
    navigation.add(*extract_position_triples(job))
    return tune_settings(build_navmap_model(job.card, navigation), job, _TUNED_SETTINGS)


def count_recordings(
    card: ModelCard, recordings: Iterable[Iterable[Observation]], profiles: Profiles | None = None
) -> Model:
    """Accumulate complete tracks into a map in bounded memory, without windows or validation."""
    navigation, labels = load_navigation_map(Model(card)), card.labels
    label_profiles = profiles or Profiles()
    for recording in recordings:
        for trajectories in extract_trajectories(recording, card.window):
            triples, triple_labels = trajectories.extract_triplets()
            names = {
                label
                for label in set(triple_labels.tolist())
                if label_profiles[label].predictor != "ignore"
            }
            if card.settings["use_class"]:
                labels = extend_labels(labels, names)
            layers = np.full(len(triple_labels), -1)
            for name in names:
                layers[triple_labels == name] = encode_labels(np.array([name], object), labels)
            navigation.add(triples[layers >= 0], layers[layers >= 0])
    if not len(navigation.counts):
        raise InputError(f"no track lasts {2 * card.window.step:g} s: there is nothing to count")
    # No spread is fitted here, so scale the default spread to this horizon.
    spread = float(ModelCard.spread * card.window.times[-1] / WindowSettings().times[-1])
    return build_navmap_model(dataclasses.replace(card, labels=labels, spread=spread), navigation)


def merge_models(models: Sequence[Model]) -> Model:
    """Return a model with the summed counts of `models` and the settings of the first."""
    sites = sorted({model.card.site for model in models} - {""})
    if len(sites) > 1:
        raise InputError(f"maps of different sites cannot be merged: {', '.join(sites)}")
    card, (navigation, *others) = _align_layers(models)
    for other in others:
        navigation.merge(other)
    return build_navmap_model(dataclasses.replace(card, site="".join(sites)), navigation)


def transfer_models(
    sources: Sequence[tuple[Model, Grid]], scene: Grid, site: str, settings: TransferSettings
) -> Model:
    """Build a model for a `scene` without tracks, from `sources` with the same semantic classes."""
    models, scenes = zip(*sources, strict=True)
    card, maps = _align_layers(models)
    library = PatchLibrary(list(zip(maps, scenes, strict=True)), settings)
    return build_navmap_model(dataclasses.replace(card, site=site), library.transfer_map(scene))


@functools.cache
def build_simulated_halls() -> Sequence[tuple[Model, Grid]]:
    """Return simulated maps and their scenes: the transfer sources when no real site is given."""
    card = find_model("navmap").card
    # Simulated labels do not apply to the target site.
    card = dataclasses.replace(card, settings={**card.settings, "use_class": False})
    halls = [
        WorkshopSettings(duration=240, seed=n, layout=n) for n in range(1, SIMULATED_HALL_COUNT + 1)
    ]
    return [
        (count_recordings(card, [simulate(hall)]), classify_occupancy(layout_of(hall).occupancy))
        for hall in halls
    ]


def _align_layers(models: Sequence[Model]) -> tuple[ModelCard, list[NavigationMap]]:
    """Reindex the layers of all `models` to one label order."""
    first = models[0].card
    labels = extend_labels(first.labels, {name for model in models for name in model.card.labels})
    maps = []
    for model in models:
        navigation = load_navigation_map(model)
        maps.append(NavigationMap(navigation.settings, navigation.step))
        maps[-1].merge(
            navigation,
            np.append(
                ALL_CLASSES_LAYER, encode_labels(np.array(model.card.labels, object), labels)
            ),
        )
    return dataclasses.replace(first, labels=labels, training={}, scores={}), maps
