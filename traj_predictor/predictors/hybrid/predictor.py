"""Inference with the hybrid model, including site memory and online calibration."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from traj_predictor.core.arrays import Array, Mask
from traj_predictor.core.errors import InputError
from traj_predictor.core.grid import Grid
from traj_predictor.core.limits import MAX_MODES
from traj_predictor.core.planar import to_xy
from traj_predictor.core.settings import Settings, setting
from traj_predictor.core.windows import Windows
from traj_predictor.models.calibration import OnlineCalibrator
from traj_predictor.models.predictor import NeuralPredictor, Samples
from traj_predictor.predictors.hybrid.features import encode_features, get_feature_constants
from traj_predictor.predictors.hybrid.inputs import AgentInputs
from traj_predictor.runtime.backend import Backend, ComputeSettings
from traj_predictor.runtime.model_file import Model, ModelCard
from traj_predictor.site.memory_store import SiteMemoryStore
from traj_predictor.site.rays import RayCaster

# Lower bound on the position variance of any tracker, in square metres.
MIN_VARIANCE = 0.02**2

_MEMORY, _MAP = "site memory", "floor plan"


@dataclass(frozen=True)
class HybridSettings(Settings):
    width: int = setting(192, "Units per layer.", minimum=8, maximum=2048)
    blocks: int = setting(3, "Residual blocks.", minimum=1, maximum=16)
    dropout: float = setting(0.0, "Dropout probability in training.", minimum=0, maximum=0.9)
    noisy_share: float = setting(
        0.25, "Fraction of training windows with simulated tracker noise.", minimum=0, maximum=1
    )
    head_sets: tuple[str, ...] = setting(
        ("1", "3", "5", "20"),
        "Mode counts with their own output heads; other counts are merged from these.",
    )
    neighbour_reach: float = setting(
        4.0,
        "Neighbour radius in metres. More distant people reveal the site's layout, which does not "
        "transfer to other sites.",
        minimum=0,
    )
    site_memory: bool = setting(True, "Use site memory as an input.")
    site_examples: bool = setting(
        True, "With site_memory, also retrieve examples of where earlier people went."
    )
    floor_plan: bool = setting(True, "Use the distances to the map's walls as an input.")
    lookahead_rays: bool = setting(
        True, "With floor_plan, also use the distances from a point ahead, to see round corners."
    )
    obstacle_features: bool = setting(
        True, "Mark the neighbours that stand, are in the person's path, or are the robot."
    )
    extra_steps: int = setting(
        12, "Steps past the horizon that the model also learns to predict.", minimum=0, maximum=200
    )
    position: bool = setting(
        False, "Use the absolute position as an input, which ties the model to the site."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        sizes = [int(size) if size.isdecimal() else 0 for size in self.head_sets]
        if not sizes or sizes[0] < 1 or sizes != sorted(set(sizes)) or sizes[-1] > MAX_MODES:
            raise InputError(
                f"head_sets must be increasing integers from 1 to {MAX_MODES}, got {self.head_sets}"
            )


def get_head_slices(card: ModelCard) -> list[slice]:
    ends = list(itertools.accumulate(map(int, card.settings["head_sets"])))
    return list(map(slice, [0, *ends], ends))


class Hybrid(NeuralPredictor):
    settings_type = HybridSettings
    trainer = "traj_predictor.predictors.hybrid.training:train"
    network = "traj_predictor.predictors.hybrid.network:HybridNetwork"
    min_history = 1

    def __init__(self, model: Model, compute: ComputeSettings) -> None:
        super().__init__(model, compute)
        window, settings = self.card.window, self.card.settings
        self._head_slices = get_head_slices(self.card)
        self.in_site_frame = True
        self.max_horizon += settings.get("extra_steps", 0)
        self._has_examples = bool(settings["site_memory"] and settings.get("site_examples"))
        self._memory_store = SiteMemoryStore(window, with_examples=self._has_examples)
        self._ray_caster: RayCaster | None = None
        self._calibrator = OnlineCalibrator(window, self._predict_uncalibrated)
        self.learning_steps = max(self._memory_store.site_memory.history_steps, window.history)
        if settings["site_memory"]:
            self.memory, self.memory_owner = self._memory_store.site_memory, self._memory_store

    @classmethod
    def is_tied_to_site(cls, settings: Mapping[str, object]) -> bool:
        return bool(settings["position"])

    @classmethod
    def inputs(cls, card: ModelCard, windows: Windows, modes: int) -> dict[str, Array]:  # noqa: ARG003
        return AgentInputs.from_windows(card, windows).to_arrays(card)

    def predict(self, windows: Windows, modes: int) -> Samples:
        enabled = self._get_enabled_inputs(windows)
        masks = {name: np.full(len(windows), is_enabled) for name, is_enabled in enabled.items()}
        samples = self._predict_uncalibrated(windows, masks, modes)
        assert samples.covariances is not None
        scale = self._calibrator.covariance_scale
        samples.covariances *= scale.take(np.arange(self.horizon), axis=0, mode="clip")
        samples.weights = self._calibrator.apply_temperature(samples.weights)
        return samples

    def learn(self, windows: Windows) -> None:
        windows = windows.to_site_frame()
        if self.memory:
            self._memory_store.accumulate(windows)
        self._calibrator.update(windows, self._get_enabled_inputs(windows))
        self.trusts_map = self._calibrator.tests[_MAP].is_helpful is not False

    def forget(self) -> None:
        self._memory_store.restore_snapshot()
        self._calibrator = OnlineCalibrator(self.card.window, self._predict_uncalibrated)
        self.trusts_map = True

    def set_map(self, occupancy: Grid | None) -> None:
        reads_map = self.card.settings.get("floor_plan")
        self._ray_caster = RayCaster(occupancy) if occupancy and reads_map else None

    def report(self) -> dict[str, str]:
        report = super().report() | {
            "site memory cells": str(self._memory_store.cell_count),
            "site memory": "in use" if self._uses_memory else "set aside",
            "deviations scaled by": f"{np.sqrt(self._calibrator.covariance_scale[-1, 0, 0]):.2f}",
        }
        if self._ray_caster:
            report["floor plan"] = "in use" if self.trusts_map else "set aside"
        return report

    @property
    def _uses_memory(self) -> bool:
        """Until the test is conclusive, new counts with no examples beside them are not used."""
        if self.memory is None:
            return False
        is_helpful = self._calibrator.tests[_MEMORY].is_helpful
        return self._has_examples or self.memory.was_loaded if is_helpful is None else is_helpful

    def _get_enabled_inputs(self, windows: Windows) -> dict[str, bool]:
        """Return the optional inputs that are available for `windows`, and which are in use."""
        enabled = {_MEMORY: self._uses_memory} if self.memory else {}
        if self._ray_caster and windows.to_site:
            enabled[_MAP] = self.trusts_map
        return enabled

    def _open_cpu_backend(self, model: Model) -> Backend:
        run_graph = super()._open_cpu_backend(model)
        if "own" not in getattr(run_graph, "input_names", ()):
            return run_graph
        constants = get_feature_constants(model.card.window.history)

        def run_features_and_graph(inputs: Mapping[str, Array]) -> dict[str, Array]:
            """A graph of release 0.1.0 takes the encoded features."""
            features = encode_features(inputs, constants, model.card.window.step)
            outputs = run_graph({**inputs, **features})
            return outputs | {"frames": features["heading"] * features["scale"]}

        return run_features_and_graph

    def _gather_inputs(self, windows: Windows, masks: Mapping[str, Mask]) -> AgentInputs:
        inputs = AgentInputs.from_windows(self.card, windows)
        if _MEMORY in masks and masks[_MEMORY].any():
            inputs.counts = self._memory_store.query(windows)
            if self._has_examples:
                examples = self._memory_store.retrieve_examples(windows)
                inputs.example_vectors, inputs.example_flags = examples
            inputs.clear_memory(~masks[_MEMORY])
        if self._ray_caster and _MAP in masks:
            inputs.cast_rays(self._ray_caster, masks[_MAP], windows.step)
        return inputs

    def _predict_uncalibrated(
        self, windows: Windows, masks: Mapping[str, Mask], modes: int
    ) -> Samples:
        inputs = self._gather_inputs(windows, masks)
        outputs = self.run(inputs.to_arrays(self.card))
        large_enough = (heads for heads in self._head_slices if heads.stop - heads.start >= modes)
        heads = next(large_enough, self._head_slices[-1])

        # Sorting the raw outputs copies far less data than sorting the final covariances.
        order = (-outputs["scores"][:, heads]).argsort(axis=1) + heads.start
        flat_indices = order + np.arange(len(order))[:, None] * outputs["scores"].shape[1]
        scores = outputs["scores"].take(flat_indices).astype(float)
        weights = np.exp(scores - scores[:, :1])

        def take_heads(name: str) -> Array:
            values = outputs[name]
            taken: Array = values.reshape(-1, values.shape[2]).take(flat_indices, axis=0)
            return taken

        paths, variances = take_heads("paths"), take_heads("variances")
        if extra_columns := 2 * self.horizon - paths.shape[2]:
            paths, variances = (
                np.concatenate([values, take_heads(name)[..., :extra_columns]], axis=2)
                for values, name in ((paths, "extra_paths"), (variances, "extra_variances"))
            )
        frames = outputs["frames"].view(np.complex64)
        points = paths.view(np.complex64) * frames[..., None] + inputs.positions[:, None, None]

        x, y = outputs["frames"].T
        xx, xy, yy = x * x, x * y, y * y
        axes = np.array([xx, xy, xy, yy, yy, -xy, -xy, xx]).T.reshape(-1, 2, 4)
        variances += (MIN_VARIANCE / (xx + yy))[:, None, None]
        covariances = variances.reshape(len(frames), -1, 2) @ axes.copy()
        return Samples(
            to_xy(points),
            weights / weights.sum(axis=1, keepdims=True),
            covariances.reshape(*points.shape, 2, 2),
        )
