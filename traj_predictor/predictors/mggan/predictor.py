"""Inference with MG-GAN: several generators, weighted by a Path Mode Network."""

from dataclasses import dataclass, replace

import numpy as np

from traj_predictor.core.arrays import Array, Floats, Ints
from traj_predictor.core.grid import Grid
from traj_predictor.core.limits import MAX_MODES
from traj_predictor.core.settings import setting
from traj_predictor.core.windows import Windows
from traj_predictor.models.encoding import sample_seeded_noise
from traj_predictor.models.predictor import Samples
from traj_predictor.predictors.common.scenes import ScenePredictor, SceneSettings, compute_softmax
from traj_predictor.predictors.mggan.map_patches import PATCH_SHAPE, MapPatches
from traj_predictor.runtime.backend import ComputeSettings
from traj_predictor.runtime.model_file import Model, ModelCard

STRATEGIES = ("expectation", "random", "thresholded", "thresholded-random", "uniform")


@dataclass(frozen=True)
class MgGanSettings(SceneSettings):
    generators: int = setting(
        4, "Number of generators. 1 gives a plain GAN.", minimum=1, maximum=16
    )
    samples: int = setting(20, "Futures to sample.", minimum=1, maximum=MAX_MODES)
    strategy: str = setting(
        "weighted",
        "How samples are allocated to generators. weighted takes `samples` from each.",
        choices=("weighted", *STRATEGIES),
    )
    width: int = setting(32, "Units in the encoders.", minimum=4, maximum=1024)
    generator_width: int = setting(32, "Units per generator.", minimum=4, maximum=1024)
    latent: int = setting(8, "Noise dimensions.", minimum=1, maximum=256)
    variety: int = setting(
        20, "Samples in the best-of-N (variety) loss.", minimum=1, maximum=MAX_MODES
    )
    joint: bool = setting(
        False,
        "Share the noise and the best sample across a scene, so that each sample is a joint "
        "future.",
    )
    adversarial_weight: float = setting(
        1.0,
        "Weight of the adversarial and classifier losses relative to the summed position error.",
        minimum=0,
    )
    map: str = setting(
        "", "A ROS map's YAML file. A model trained with one uses the occupancy map at inference."
    )
    patch_cell: float = setting(
        0.75, "Cell size of the 16 by 16 map patch, in metres.", minimum=0.05, maximum=100
    )


class MgGan(ScenePredictor):
    settings_type = MgGanSettings
    trainer = "traj_predictor.predictors.mggan.training:train"
    network = "traj_predictor.predictors.mggan.network:MgGanNetwork"

    def __init__(self, model: Model, compute: ComputeSettings) -> None:
        super().__init__(model, compute)
        self.in_site_frame |= bool(self.card.settings["map"])
        self._patches: MapPatches | None = None

    @classmethod
    def inputs(cls, card: ModelCard, windows: Windows, modes: int) -> dict[str, Array]:  # noqa: ARG003
        settings = card.settings
        shape = (settings["generators"], settings["samples"], settings["latent"])
        # Blank IDs give the same noise to all people with the same stamp.
        seeds = replace(windows, ids=np.full(len(windows), "")) if settings["joint"] else windows
        inputs = cls.build_observed_inputs(card, windows) | {
            "noise": sample_seeded_noise(seeds, shape)
        }
        if settings["map"]:
            inputs["patch"] = np.zeros((len(windows), *PATCH_SHAPE), np.float32)
        return inputs

    def set_map(self, occupancy: Grid | None) -> None:
        self._patches = None
        if occupancy and self.card.settings["map"]:
            self._patches = MapPatches(occupancy, self.card.settings["patch_cell"])

    def predict(self, windows: Windows, modes: int) -> Samples:
        """The `clusters` extra holds the generator index of each sample."""
        inputs = self.inputs(self.card, windows, modes)
        if self._patches and windows.to_site:
            inputs["patch"] = self._patches(windows)
        outputs = self.run(inputs)
        offsets, probabilities = outputs["offsets"], compute_softmax(outputs["scores"])
        person_count, generators, count = offsets.shape[:3]
        rows, strategy = np.arange(person_count)[:, None], self.card.settings["strategy"]
        generator_indices: Ints
        if strategy == "weighted":
            generator_indices = np.tile(np.arange(generators).repeat(count), (person_count, 1))
            offsets = offsets.reshape(person_count, -1, *offsets.shape[3:])
        else:
            generator_indices = sample_generators(
                strategy, probabilities, sample_seeded_noise(windows, (2, count))
            )
            offsets = offsets[rows, generator_indices, np.arange(count)]
        # A generator's probability is divided equally among its samples, under any strategy.
        sample_counts = (generator_indices[..., None] == np.arange(generators)).sum(axis=1)
        weights = probabilities[rows, generator_indices] / sample_counts[rows, generator_indices]
        weights /= weights.sum(axis=1, keepdims=True)
        return Samples(
            windows.history[:, None, -1:] + offsets, weights, None, {"clusters": generator_indices}
        )


def sample_generators(strategy: str, probabilities: Floats, noise: Floats) -> Ints:
    """Return (N, K) generator indices for (N, G) `probabilities` and (N, 2, K) normal `noise`."""
    generators, count = probabilities.shape[1], noise.shape[2]
    slots = np.arange(count)
    if strategy in ("expectation", "thresholded"):
        order = np.argsort(-probabilities, axis=1, kind="stable")
        ranked = np.take_along_axis(probabilities, order, axis=1)
        if strategy == "expectation":
            ranks = _search_sorted_rows(
                _allocate_samples(ranked, count).cumsum(axis=1), slots[None]
            )
        else:
            above = np.count_nonzero(ranked > 1 / generators, axis=1)
            ranks = slots % np.where(above, above, generators)[:, None]
        selected: Ints = np.take_along_axis(order, ranks, axis=1)
        return selected
    if strategy == "uniform":
        cyclic: Ints = np.tile(slots % generators, (len(probabilities), 1))
        return cyclic
    if strategy == "thresholded-random":
        probabilities = (probabilities >= 1 / generators**2).astype(float)
    # The angle of a 2D standard normal vector is uniform.
    uniform = np.arctan2(noise[:, 0], noise[:, 1]) / (2 * np.pi) + 0.5
    bin_edges = probabilities.cumsum(axis=1)
    return _search_sorted_rows(bin_edges[:, :-1], uniform * bin_edges[:, -1:])


def _allocate_samples(ranked: Floats, count: int) -> Ints:
    """Round `ranked * count`, correcting the total by one per generator, most probable first."""
    allocation: Ints = np.rint(ranked * count).astype(int)
    missing = count - allocation.sum(axis=1, keepdims=True)
    allocation += np.sign(missing) * (np.arange(ranked.shape[1]) < np.abs(missing))
    return allocation


def _search_sorted_rows(bin_edges: Array, values: Array) -> Ints:
    indices: Ints = np.count_nonzero(bin_edges[:, None] <= values[..., None], axis=2)
    return indices
