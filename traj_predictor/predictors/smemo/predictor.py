"""Inference with SMEMO: people share a working memory, and each read head yields one future."""

from dataclasses import dataclass

import numpy as np

from traj_predictor.core.arrays import Array, Floats
from traj_predictor.core.errors import InputError
from traj_predictor.core.limits import MAX_MODES
from traj_predictor.core.settings import setting
from traj_predictor.core.windows import Windows
from traj_predictor.models.encoding import sample_seeded_noise
from traj_predictor.models.predictor import Samples
from traj_predictor.predictors.common.scenes import ScenePredictor, SceneSettings, compute_softmax
from traj_predictor.runtime.model_file import ModelCard

ABLATIONS = ("memory-reset", "state-pooling", "zero-reading", "random-reading")
BASELINES = ("linear", "mlp", "gru")


@dataclass(frozen=True)
class SmemoSettings(SceneSettings):
    variant: str = setting(
        "smemo",
        "The full method, one of its ablations, or a baseline that ignores neighbours.",
        choices=("smemo", *ABLATIONS, *BASELINES),
    )
    explainable: bool = setting(
        False, "Give each person private memory slots, and report each neighbour's influence."
    )
    heads: int = setting(20, "Read heads, each with one future.", minimum=1, maximum=MAX_MODES)
    width: int = setting(48, "Units per GRU.", minimum=4, maximum=1024)
    slots: int = setting(16, "Slots of the shared memory.", minimum=1, maximum=1024)
    slot_width: int = setting(16, "Values per slot.", minimum=2, maximum=256)
    fixed_keys: bool = setting(
        False,
        "Address shared slots by their initial contents, since slots converge over many steps.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.explainable and self.variant not in ("smemo", "memory-reset"):
            raise InputError(
                f"variant={self.variant} reads no memory, so it cannot be explainable; "
                "use smemo or memory-reset"
            )


class Smemo(ScenePredictor):
    settings_type = SmemoSettings
    trainer = "traj_predictor.predictors.smemo.training:train"
    network = "traj_predictor.predictors.smemo.network:SmemoNetwork"

    @classmethod
    def build_neighbour_inputs(cls, card: ModelCard, windows: Windows) -> dict[str, Array]:
        """Return zero-based `scenes`, and `places`: positions relative to the visible centroid."""
        scenes = np.cumsum(np.diff(windows.scenes, prepend=windows.scenes[0]) > 0, dtype=np.int64)
        weights = windows.visible + 1e-9
        weights /= np.bincount(scenes, weights)[scenes]
        centroids = np.stack(
            [np.bincount(scenes, weights * axis) for axis in windows.positions.T], 1
        )
        centred_positions = (windows.positions - centroids[scenes]).astype(np.float32)
        inputs: dict[str, Array] = {"scenes": scenes, "places": centred_positions}
        if card.settings["explainable"]:
            neighbour_inputs = super().build_neighbour_inputs(card, windows)
            inputs |= {name: neighbour_inputs[name] for name in ("neighbours", "real")}
        return inputs

    @classmethod
    def inputs(cls, card: ModelCard, windows: Windows, modes: int) -> dict[str, Array]:  # noqa: ARG003
        inputs = cls.build_observed_inputs(card, windows)
        if card.settings["variant"] == "random-reading":
            shape = (card.window.horizon, card.settings["heads"], card.settings["slot_width"])
            inputs["noise"] = sample_seeded_noise(windows, shape)
        return inputs

    def predict(self, windows: Windows, modes: int) -> Samples:
        inputs = self.inputs(self.card, windows, modes)
        outputs = self.run(inputs)
        paths = windows.history[:, None, -1:] + outputs["offsets"]
        samples = Samples(paths, compute_softmax(outputs["scores"]))
        if "attention" in outputs:
            influence = np.einsum("nk,nkm->nm", samples.weights, outputs["attention"])
            samples.extras = _rank_influencers(windows, inputs, influence)
        return samples


def _rank_influencers(
    windows: Windows, inputs: dict[str, Array], influence: Floats
) -> dict[str, Array]:
    names = np.where(inputs["real"] > 0, windows.ids[inputs["neighbours"]], "")
    order = np.arange(len(names))[:, None], np.argsort(-influence, axis=1, kind="stable")
    return {"influencers": names[order], "influence": influence[order]}
