"""Weighted sampling and augmentation of the hybrid model's training batches."""

import dataclasses

import numpy as np
import torch

from traj_predictor.core.arrays import Array, Floats, Ints, Mask
from traj_predictor.core.planar import Points, to_complex
from traj_predictor.core.windows import Windows
from traj_predictor.predictors.hybrid.augmentation import Augmenter
from traj_predictor.predictors.hybrid.inputs import AgentInputs
from traj_predictor.predictors.hybrid.wall_loss import MapAtlas
from traj_predictor.runtime.model_file import ModelCard
from traj_predictor.runtime.torch_backend import resolve_device
from traj_predictor.site.rays import RAY_COUNT, RayCaster
from traj_predictor.tracks.tracks import ROBOT_ID
from traj_predictor.training.dataset import Batch
from traj_predictor.training.resampling import (
    MemoryFeatures,
    compute_memory_features,
    extend_futures,
    is_continuous,
    rescale_time,
    split_by_recording,
)

_WEIGHTS_BY_SPEED_FACTOR = {-1.0: 0.4, 2.0: 0.1}
_SCALE_DEVIATION = 0.2
_RAY_CHUNK_ROWS = 200
# Distances between centres, in metres, that a forecast should keep from a standing neighbour.
_PERSON_RADIUS, _ROBOT_RADIUS = 0.55, 0.85
_ROBOT_EMPHASIS = 5
_STANDING_STEP_METRES = 0.08
_PATH_HALF_WIDTH = 1.0
# More recordings have enough variety without rescaled copies.
_MAX_RESCALED_RECORDINGS = 50

# Per-row probabilities.
_CORRELATED_NOISE_RATE = 0.25
_TRACKER_LAG_RATE = 0.05
_SKIPPED_SAMPLES_RATE = 0.08
_TRUNCATION_RATE = 0.08
_STATIONARY_RATE = 0.02
_OTHER_RECORDINGS_RATE = 0.5
_MEMORY_DROPOUT = 0.25
_EXAMPLE_DROPOUT = 0.06
_MAP_DROPOUT = 0.15
_LABEL_DROPOUT = 0.3
_ACTION_DROPOUT = 0.4
_NEIGHBOUR_DROPOUT = 0.1
_POSITION_DROPOUT = 0.15

_Columns = dict[str, Array]


class HybridSampler:
    """Samples the windows that have a future and, if `add_rescaled`, time-rescaled copies."""

    def __init__(
        self, card: ModelCard, windows: Windows, device: str, *, add_rescaled: bool
    ) -> None:
        self._card, self._device = card, resolve_device(device)
        self._atlas = MapAtlas(windows.maps if card.settings["floor_plan"] else {})
        self._walls = torch.from_numpy(self._atlas.walls).to(self._device)
        parts = []
        for source, fraction in enumerate(windows.source_fractions):
            rows = slice(None) if windows.sources is None else windows.sources == source
            source_parts = self._build_source_columns(windows.take(rows), add_rescaled)
            for part in source_parts:
                part["weights"] = part["weights"] * self._compute_emphasis(part)
            total = sum(part["weights"].sum() for part in source_parts)
            parts += [
                part | {"weights": part["weights"] * fraction / total} for part in source_parts
            ]
        self._rows = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        self._cumulative_weights = np.cumsum(self._rows["weights"] / self._rows["weights"].sum())

    def sample_rows(self, size: int, rng: np.random.Generator) -> Ints:
        return self._cumulative_weights[:-1].searchsorted(rng.random(size))

    def build_batch(self, rows: Ints) -> Batch:
        """Return `rows` without augmentation, with the site memory of their own recording."""
        return self._to_tensors(*self._gather_rows(rows))

    def sample_augmented_batch(self, size: int) -> Batch:
        # Seeded from torch, so that a checkpoint captures the random state.
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        rows = self.sample_rows(size, rng)
        inputs, future, future_mask = self._gather_rows(rows)

        def sample_mask(probability: float | Floats) -> Mask:
            return rng.random(size) < probability

        uses_other_recordings = sample_mask(_OTHER_RECORDINGS_RATE)
        other_memory = self._rows["other_recordings"][rows[uses_other_recordings]]
        inputs.counts[uses_other_recordings] += other_memory
        # A row with no label, memory or map should imply open ground. Labelled rows therefore keep
        # at least one of the three, and sites with many recordings rarely drop their memory.
        labelled = inputs.labels > 0
        drop_label = sample_mask(_LABEL_DROPOUT)
        stationary = sample_mask(_STATIONARY_RATE)
        drop_map = sample_mask(_MAP_DROPOUT + 0.4 * stationary) | ~self._rows["has_map"][rows]
        memory_dropout = np.where(labelled, ~drop_label, 1 / self._rows["recording_counts"][rows])
        memory_dropout = _MEMORY_DROPOUT * np.where(drop_map, memory_dropout, 1.5)
        inputs.clear_memory(sample_mask(memory_dropout) | stationary)
        inputs.example_flags[sample_mask(_EXAMPLE_DROPOUT)] = 0
        inputs.clear_map(drop_map)
        map_positions = np.where(drop_map, np.nan, inputs.positions)
        inputs.labels[drop_label | stationary] = 0
        inputs.actions[sample_mask(_ACTION_DROPOUT) | stationary] = 0
        inputs.neighbour_mask[sample_mask(_NEIGHBOUR_DROPOUT + 0.4 * stationary)] = False
        position_dropout = _POSITION_DROPOUT if self._card.settings["position"] else 1
        inputs.positions[sample_mask(position_dropout) | stationary] = np.nan

        first_detections = (inputs.observed_step_count == 1) & (inputs.history[:, 0] == 0)
        # A mirrored or scaled trajectory no longer matches its site position.
        transformable = np.isnan(inputs.positions)
        augmenter = Augmenter(inputs, future, rng)
        augmenter.make_stationary(stationary)
        augmenter.perturb_site_positions()
        augmenter.mirror(transformable & sample_mask(0.5))
        augmenter.scale(np.exp(rng.normal(0, _SCALE_DEVIATION, size) * transformable))
        augmenter.add_tracker_lag(sample_mask(_TRACKER_LAG_RATE))
        augmenter.add_correlated_noise(sample_mask(_CORRELATED_NOISE_RATE))
        augmenter.add_white_noise(sample_mask(self._card.settings["noisy_share"]) | stationary)
        augmenter.skip_samples(sample_mask(_SKIPPED_SAMPLES_RATE))
        augmenter.truncate_history(sample_mask(_TRUNCATION_RATE))
        augmenter.rotate(transformable & (inputs.observed_step_count == 1))
        augmenter.finalize(first_detections)
        batch = self._to_tensors(inputs, future, future_mask)
        if not drop_map.all():
            locations = self._atlas.locate_rows(
                self._rows["recordings"][rows], map_positions, augmenter.axes, augmenter.is_mirrored
            )
            batch |= {
                name: torch.from_numpy(array).to(self._device) for name, array in locations.items()
            }
            batch["map_walls"] = self._walls
        return batch

    def _compute_emphasis(self, columns: _Columns) -> Floats:
        """Sample a wall or an obstacle ahead more often. Only inputs decide, to avoid bias."""
        history, rays = columns["history"], columns["rays"]
        emphasis = np.ones(len(history))
        if self._card.settings["obstacle_features"]:
            names = ("history", "neighbours", "neighbour_mask", "robot_mask")
            radii = _find_obstacles(*(columns[name] for name in names))[1]
            emphasis += (radii > 0) + _ROBOT_EMPHASIS * (radii == _ROBOT_RADIUS)
        if rays.shape[1]:
            step = history[:, -1] - history[:, -2]
            indices = np.rint(np.angle(step) * RAY_COUNT / (2 * np.pi)).astype(int)
            emphasis += (
                rays[np.arange(len(rays)), indices] < np.abs(step) * self._card.window.horizon
            )
        return emphasis

    def _build_source_columns(self, windows: Windows, add_rescaled: bool) -> list[_Columns]:
        """Site memory is shared only within a source, since two may hold the same walks."""
        continuous = is_continuous(windows)
        use_memory = continuous and self._card.settings["site_memory"]
        parts = [self._build_columns(windows, use_memory=use_memory)]
        recording_count = len(np.unique(windows.recordings))
        if add_rescaled and continuous and recording_count <= _MAX_RESCALED_RECORDINGS:
            for recording in split_by_recording(windows):
                parts += self._build_rescaled_columns(recording, parts[0])
        return parts

    def _build_columns(self, windows: Windows, *, use_memory: bool) -> _Columns:
        card = self._card
        inputs = AgentInputs.from_windows(card, windows)
        memory = MemoryFeatures(inputs.counts, inputs.counts, np.ones(len(windows)))
        if use_memory:
            with_examples = card.settings["site_examples"]
            memory = compute_memory_features(windows, card.window, with_examples=with_examples)
        inputs.counts, other_recordings, recording_counts, examples = memory
        if examples:
            inputs.example_vectors, inputs.example_flags = examples
        numbers = np.unique(windows.recordings).tolist() if card.settings["floor_plan"] else []
        maps = {number: windows.maps[number] for number in numbers if number in windows.maps}
        for recording, occupancy in maps.items():
            caster, rows = RayCaster(occupancy), np.flatnonzero(windows.recordings == recording)
            for chunk in np.array_split(rows, len(rows) // _RAY_CHUNK_ROWS + 1):
                inputs.cast_rays(caster, chunk, windows.step)

        has_full_history = windows.observed_step_count == card.window.history
        # Keeps crowded recordings, and sites with many recordings, from dominating.
        weights = windows.future_mask.mean(axis=1) * np.where(has_full_history, 1, 0.3)
        weights *= windows.ids != ROBOT_ID
        sizes = np.bincount(windows.recordings, weights)[windows.recordings]
        weights /= sizes.clip(1) ** 0.5 * recording_counts**0.4
        columns = {field.name: getattr(inputs, field.name) for field in dataclasses.fields(inputs)}
        extension = extend_futures(windows, card.settings["extra_steps"])
        future = np.concatenate([to_complex(windows.truth), extension], axis=1)
        columns["future"] = np.nan_to_num(future - inputs.positions[:, None]).astype(np.complex64)
        columns["future_mask"] = np.logical_and.accumulate(~np.isnan(future), axis=1)
        columns["has_map"] = np.isin(windows.recordings, list(maps))
        columns |= {
            "other_recordings": other_recordings,
            "recording_counts": recording_counts,
            "weights": weights,
        }
        columns["recordings"] = windows.recordings
        return {name: column[weights > 0] for name, column in columns.items()}

    def _build_rescaled_columns(
        self, recording: Windows, original_columns: _Columns
    ) -> list[_Columns]:
        """Return no copies for labelled recordings, whose routines are not time-reversible."""
        if (recording.labels != "").any():
            return []
        recording_rows = original_columns["recordings"] == recording.recordings[0]
        weight = np.sum(
            original_columns["weights"][recording_rows]
            / np.sqrt(original_columns["recording_counts"][recording_rows])
        )
        parts = []
        for speed_factor, relative_weight in _WEIGHTS_BY_SPEED_FACTOR.items():
            part = self._build_columns(
                rescale_time(recording, self._card.window, speed_factor), use_memory=False
            )
            part["weights"] *= relative_weight * weight / max(part["weights"].sum(), 1e-9)
            part["positions"][:] = np.nan
            parts.append(part)
        return parts

    def _gather_rows(self, rows: Ints) -> tuple[AgentInputs, Points, Mask]:
        columns = (self._rows[field.name][rows] for field in dataclasses.fields(AgentInputs))
        return AgentInputs(*columns), self._rows["future"][rows], self._rows["future_mask"][rows]

    def _to_tensors(self, inputs: AgentInputs, future: Points, future_mask: Mask) -> Batch:
        targets = {"future": future.view(np.float32), "future_mask": future_mask}
        if self._card.settings["obstacle_features"]:
            obstacles, radii = _find_obstacles(
                inputs.history, inputs.neighbours, inputs.neighbour_mask, inputs.robot_mask
            )
            # Where the person really came closer, so may the forecast.
            clearance = np.where(future_mask, np.abs(future - obstacles[:, None]), np.inf).min(
                axis=1
            )
            targets["obstacle"] = obstacles[:, None].view(np.float32)
            targets["obstacle_radius"] = np.minimum(radii, clearance).astype(np.float32)
        arrays = inputs.to_arrays(self._card) | targets
        return {name: torch.from_numpy(array).to(self._device) for name, array in arrays.items()}


def _find_obstacles(
    history: Points, neighbours: Points, neighbour_mask: Mask, robot_mask: Mask
) -> tuple[Points, Floats]:
    """The offset and radius of the robot, or else the nearest person, standing in a walker's path.

    The radius is 0 where there is none.
    """
    step = history[:, -1:] - history[:, -2:-1]
    offsets = neighbours[..., 0] * np.exp(-1j * np.angle(step))
    is_in_path = neighbour_mask & (offsets.real > 0) & (np.abs(offsets.imag) < _PATH_HALF_WIDTH)
    is_in_path &= np.abs(neighbours[..., 2]) < _STANDING_STEP_METRES
    is_in_path &= np.abs(step) > 2 * _STANDING_STEP_METRES
    radii = np.where(robot_mask, _ROBOT_RADIUS, _PERSON_RADIUS) * is_in_path
    selected = np.arange(len(radii)), radii.argmax(axis=1)
    return neighbours[..., 0][selected], radii[selected]
