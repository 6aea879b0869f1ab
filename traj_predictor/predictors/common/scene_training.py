"""Batching and training for `ScenePredictor`s, whose batches hold complete scenes."""

import dataclasses
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from traj_predictor.core.arrays import Array, Floats, Ints
from traj_predictor.core.planar import to_complex, to_xy
from traj_predictor.core.windows import Windows
from traj_predictor.networks.layers.motion import MotionCodec, compute_norms
from traj_predictor.predictors.common.scenes import ScenePredictor
from traj_predictor.runtime.torch_backend import resolve_device
from traj_predictor.training.dataset import Batch, build_targets
from traj_predictor.training.job import TrainingJob
from traj_predictor.training.loop import TrainingPlan, run_training

_VALIDATION_PEOPLE = 1000
_STATISTICS_PEOPLE = 8000
_LOG_SCALE_RANGE = (float(np.log(0.7)), float(np.log(1.6)))
_NOISY_FRACTION = 0.3
_FINE_TUNING_LR_SCALE = 0.2


class SceneSampler:
    """Batches the predictor inputs with `future`, `future_mask`, `scenes` and `complete`.

    `complete` marks the rows with a complete future. The other rows serve as neighbours.
    """

    def __init__(
        self,
        predictor_class: type[ScenePredictor],
        job: TrainingJob,
        patches: Callable[[Windows], Floats] | None = None,
    ) -> None:
        self._predictor_class, self._job, self._patches = predictor_class, job, patches
        self._scenes = _SceneIndex(job.train)
        self._can_transform = not (job.card.site or patches)

    def sample_batch(self) -> Batch:
        # Seeded from torch, so that a checkpoint captures the random state.
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        settings = self._job.card.settings
        windows = self._scenes.sample_windows(settings["batch_size"], rng)
        if self._can_transform:
            windows = _transform_scenes(windows, rng)
        windows = _add_position_noise(windows, settings["noise"], rng)
        return self._build_batch(
            windows, self._predictor_class.build_observed_inputs(self._job.card, windows)
        )

    def build_validation_batch(self) -> Batch:
        """Return a fixed, unaugmented set of scenes with the same noise as at inference."""
        windows = _SceneIndex(self._job.validation).get_fixed_subset(_VALIDATION_PEOPLE)
        return self._build_batch(windows, self._predictor_class.inputs(self._job.card, windows, 1))

    def fit_codec(self, codec: MotionCodec) -> None:
        """Fit the normalisation statistics of `codec`, unless fine-tuning."""
        if self._job.start is None:
            windows = self._scenes.get_fixed_subset(_STATISTICS_PEOPLE)
            batch = self._build_batch(
                windows, self._predictor_class.build_observed_inputs(self._job.card, windows)
            )
            codec.fit({name: values[batch["complete"]] for name, values in batch.items()})

    def _build_batch(self, windows: Windows, inputs: dict[str, Array]) -> Batch:
        arrays = inputs | build_targets(windows) | {"complete": windows.future_mask[:, -1]}
        arrays["scenes"] = windows.scenes
        if self._patches:
            arrays["patch"] = self._patches(windows)
        device = resolve_device(self._job.settings.device)
        return {name: torch.tensor(array, device=device) for name, array in arrays.items()}


def train_scene_network(plan: TrainingPlan, job: TrainingJob) -> None:
    lr_scale = _FINE_TUNING_LR_SCALE if job.start else 1
    optimizer_specs = [
        dataclasses.replace(spec, learning_rate=lr_scale * spec.learning_rate)
        for spec in plan.optimizer_specs
    ]
    # These networks' matrices are so small that bfloat16 would halve the speed.
    run_training(
        dataclasses.replace(plan, optimizer_specs=optimizer_specs, matmul_precision="highest"), job
    )


def average_by_scene(values: Tensor, scenes: Tensor) -> Tensor:
    """Replace each row of `values` with the mean over its scene."""
    means = values.new_zeros(int(scenes[-1]) + 1, *values.shape[1:])
    rows = scenes.reshape(-1, *[1] * (values.dim() - 1)).expand_as(values)
    return means.scatter_reduce(0, rows, values, "mean", include_self=False)[scenes]


def compute_validation_score(offsets: Tensor, batch: Batch, *, joint: bool = False) -> float:
    """Return minADE + minFDE / 2 of (N, S, T, 2) `offsets`, per scene if `joint`."""
    errors = compute_norms(offsets - batch["future"][:, None])[batch["complete"]]
    if joint:
        errors = average_by_scene(errors, batch["scenes"][batch["complete"]])
    return float((errors.mean(dim=2).amin(dim=1) + errors[..., -1].amin(dim=1) / 2).mean())


class _SceneIndex:
    """Indexes the scenes in which at least one person has a complete future."""

    def __init__(self, windows: Windows) -> None:
        self._windows = dataclasses.replace(windows, actions=None, future_actions=None)
        scenes = np.unique(windows.scenes[windows.future_mask[:, -1]])
        self._starts = np.searchsorted(windows.scenes, scenes)
        self._sizes = np.searchsorted(windows.scenes, scenes, side="right") - self._starts
        # Keeps a long or crowded recording from dominating the batches.
        sampling_weights = np.bincount(windows.recordings)[windows.recordings[self._starts]] ** -0.5
        self._cumulative_weights = np.cumsum(sampling_weights)

    def sample_windows(self, person_count: int, rng: np.random.Generator) -> Windows:
        sampled_scenes = np.searchsorted(
            self._cumulative_weights, rng.random(person_count) * self._cumulative_weights[-1]
        )
        return self._gather_scenes(sampled_scenes, person_count)

    def get_fixed_subset(self, person_count: int) -> Windows:
        return self._gather_scenes(
            np.random.default_rng(0).permutation(len(self._starts)), person_count
        )

    def _gather_scenes(self, scenes: Ints, person_count: int) -> Windows:
        """Return the shortest prefix of `scenes` with at least `person_count` people."""
        ends = np.cumsum(self._sizes[scenes])
        scenes = scenes[: np.searchsorted(ends, person_count) + 1]
        scene_indices = np.repeat(np.arange(len(scenes)), self._sizes[scenes])
        shifts = self._starts[scenes] + self._sizes[scenes] - ends[: len(scenes)]
        rows = np.arange(len(scene_indices)) + shifts[scene_indices]
        return dataclasses.replace(self._windows.take(rows), scenes=scene_indices)


def _transform_scenes(windows: Windows, rng: np.random.Generator) -> Windows:
    """Randomly rotate, scale and mirror each scene."""
    count = windows.scenes[-1] + 1
    log_factors = rng.uniform(*_LOG_SCALE_RANGE, count) + 2j * np.pi * rng.random(count)
    factors = np.exp(log_factors)[windows.scenes, None]
    mirrored = (rng.random(count) < 0.5)[windows.scenes, None]

    def transform_paths(paths: Floats) -> Floats:
        points = to_complex(paths) * factors
        return to_xy(np.where(mirrored, points.conj(), points))

    return dataclasses.replace(
        windows, history=transform_paths(windows.history), future=transform_paths(windows.truth)
    )


def _add_position_noise(
    windows: Windows, max_deviation: float, rng: np.random.Generator
) -> Windows:
    count = len(windows)
    deviations = rng.uniform(0, max_deviation, count) * (rng.random(count) < _NOISY_FRACTION)
    noise = rng.normal(size=windows.history.shape) * deviations[:, None, None]
    return dataclasses.replace(windows, history=windows.history + noise)
