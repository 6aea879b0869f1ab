"""Inference with a navigation map. Without fitted counts it starts empty and learns online."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from traj_predictor.core.arrays import Array, Floats, Mask
from traj_predictor.core.errors import InputError
from traj_predictor.core.planar import to_complex
from traj_predictor.core.settings import setting
from traj_predictor.core.windows import Windows
from traj_predictor.models.encoding import encode_labels, make_noise_sequence, normalize_label
from traj_predictor.models.predictor import PROBE_PERSON_COUNT, Samples, make_synthetic_crowd
from traj_predictor.predictors.common.rollouts import RolloutPredictor, RolloutSettings
from traj_predictor.runtime.backend import Backend, ComputeSettings
from traj_predictor.runtime.device_selection import DeviceSelector, create_gpu_backend
from traj_predictor.runtime.model_file import Model, ModelCard
from traj_predictor.site.counts import MAX_LAYERS
from traj_predictor.site.maps.dbn import NOISE_SIZE, Dbn, DbnSettings
from traj_predictor.site.maps.navigation import NavigationMap, PatchSettings
from traj_predictor.site.maps.particles import Particles
from traj_predictor.site.memory_sections import (
    NAVIGATION,
    Increments,
    LabelledCountSection,
    SectionKey,
    SectionOpener,
    remap_layers,
)

if TYPE_CHECKING:
    from traj_predictor.predictors.navmap.cuda_rollout import CudaRollout

_CUDA_ROLLOUT = "traj_predictor.predictors.navmap.cuda_rollout:CudaRollout"
_PREFIX = "navigation."
_MAX_LABELS = 64
# A person crossing an unmapped area contributes up to three nearby visits themselves.
_MIN_MAPPED_VISITS = 4


@dataclass(frozen=True)
class NavMapSettings(RolloutSettings, DbnSettings):
    popularity: float = setting(
        2.0, "Exponent of a path's mean popularity in its weight.", minimum=0, maximum=20
    )


class NavMap(RolloutPredictor):
    settings_type = NavMapSettings
    trainer = "traj_predictor.predictors.navmap.training:train"
    needs_training = False
    learning_steps = 3
    noise_size = NOISE_SIZE

    def __init__(self, model: Model, compute: ComputeSettings) -> None:
        super().__init__(model, compute)
        self._model = model
        self._settings = NavMapSettings.from_mapping(model.card.settings)
        self._localised = False
        self._gpu: CudaRollout | None = None
        self.memory_owner = self
        step, patches = self.card.window.step, PatchSettings.from_known_keys(model.card.settings)
        key = SectionKey.create(NAVIGATION, step=step, **patches.as_dict())
        self._sections = {
            is_localised: LabelledCountSection(key, NavigationMap(patches, step).counts, None)
            for is_localised in (True, False)
        }
        """What was learned in the site frame and in the input frame, without the model's map."""
        self._rebuild_map()
        if compute.device != "cpu":
            example_inputs = self._build_initial_states(
                make_synthetic_crowd(self.card.window, PROBE_PERSON_COUNT)
            )
            self.placement = DeviceSelector(
                compute.device,
                self._run_rollouts,
                lambda: self._open_gpu(example_inputs),
                example_inputs,
            )

    def attach_sections(self, open_section: SectionOpener) -> None:
        self._sections = {
            is_localised: open_section(section, in_site_frame=is_localised)
            for is_localised, section in self._sections.items()
        }
        self._rebuild_map()

    def predict(self, windows: Windows, modes: int) -> Samples:
        if self._sections[True].was_loaded:
            self._follow_localisation(windows)
        return super().predict(windows, modes)

    def learn(self, windows: Windows) -> None:
        self._follow_localisation(windows)
        if self._has_lost_localisation(windows):
            return
        if self._settings.use_class:
            self.labels = extend_labels(self.labels, windows.labels.tolist())
        complete = windows.observed_step_count >= self.learning_steps
        if not complete.any():
            return
        triples = windows.to_site_frame().history[complete, -self.learning_steps :]
        layers, navigation = self.get_layers(windows)[complete], self._dbn.navigation
        all_sums = navigation.compute_sums(triples, layers)
        navigation.counts.add(*all_sums)
        self._mark_map_changed()

        section = self._sections[self._localised]
        section_layers = section.map_layers([normalize_label(label) for label in self.labels])

        def compute_increments(rows: Mask | slice) -> Increments:
            if isinstance(rows, slice):
                return remap_layers(*all_sums, section_layers)
            new_sums = navigation.compute_sums(triples[rows], layers[rows])
            return remap_layers(*new_sums, section_layers)

        stamp = float(windows.stamps.max())
        section.add(compute_increments, section.find_new_rows(to_complex(triples), stamp))

    def forget(self) -> None:
        for section in self._sections.values():
            section.hide_learned()
        self._rebuild_map()

    def report(self) -> dict[str, str]:
        return super().report() | {"map patches": str(len(self._dbn.navigation.counts))}

    def _follow_localisation(self, windows: Windows) -> None:
        if windows.to_site is not None and not self._localised:
            self._localised = True
            self._rebuild_map()

    def _rebuild_map(self) -> None:
        """Add what was learned in the current frame to the model's map."""
        section, navigation = self._sections[self._localised], load_navigation_map(self._model)
        learned_labels = section.labels if self._settings.use_class and section.counts else ()
        self.labels = extend_labels(self.card.labels, learned_labels)
        learned = NavigationMap(navigation.settings, navigation.step)
        learned.counts = section.counts
        layers = encode_labels(np.array(section.labels, object), self.labels)
        navigation.merge(learned, np.append(0, layers))
        self._dbn = Dbn(navigation, self._settings)
        self._mark_map_changed()

    def _open_gpu(self, example_inputs: dict[str, Array]) -> Backend:
        shape, batch_size = self._noise_shape, self._get_batch_size(on_gpu=True)
        noise = make_noise_sequence(math.prod(shape))
        rollout: CudaRollout = create_gpu_backend(
            _CUDA_ROLLOUT, self._dbn, noise, shape, example_inputs, batch_size
        )
        self._gpu = rollout
        return rollout

    def _mark_map_changed(self) -> None:
        if self._gpu:
            self._gpu.pending_map = self._dbn.navigation

    def _advance(self, particles: Particles, noise: Floats) -> Floats:
        return self._dbn.advance(particles, noise)

    def _compute_weights(self, scores: Floats) -> Floats:
        weights: Floats = (scores + 1) ** self._settings.popularity
        return weights

    def _is_off_map(self, windows: Windows) -> Mask:
        unknown = self._dbn.navigation.count_nearby_visits(windows.positions) < _MIN_MAPPED_VISITS
        return np.logical_or(unknown, self._has_lost_localisation(windows))

    def _has_lost_localisation(self, windows: Windows) -> bool:
        return self._localised and windows.to_site is None


def load_navigation_map(model: Model) -> NavigationMap:
    """Return the map stored in a `navmap` model. The card's labels name layers 1 and above."""
    navigation = NavigationMap(
        PatchSettings.from_known_keys(model.card.settings), model.card.window.step
    )
    if model.weights:
        navigation.counts.add_arrays(model.weights, _PREFIX)
        layers = navigation.counts.keys % MAX_LAYERS
        if (navigation.counts.sums < 0).any() or (layers > len(model.card.labels)).any():
            raise InputError(
                f"{_PREFIX}sums must be non-negative, with layer indices of at most "
                f"{len(model.card.labels)}"
            )
    return navigation


def build_navmap_model(card: ModelCard, navigation: NavigationMap) -> Model:
    return Model(card, navigation.counts.as_arrays(_PREFIX))


def extend_labels(known: tuple[str, ...], observed: Iterable[str]) -> tuple[str, ...]:
    """Return the `known` labels in order, followed by new ones, up to `_MAX_LABELS`."""
    new = sorted(set(observed).difference(known, [""])) if len(known) < _MAX_LABELS else []
    for label in new:
        if normalize_label(label) not in map(normalize_label, known):
            known = (*known, label)
    return known[:_MAX_LABELS]
