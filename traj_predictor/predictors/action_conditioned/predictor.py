"""Inference conditioned on the action at each observed step, optionally predicting actions."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from traj_predictor.core.arrays import Array
from traj_predictor.core.settings import setting
from traj_predictor.core.windows import Windows
from traj_predictor.models.encoding import encode_labels
from traj_predictor.models.predictor import Samples
from traj_predictor.predictors.common.motion import MotionPredictor, MotionSettings
from traj_predictor.runtime.model_file import ModelCard


@dataclass(frozen=True)
class ActionConditionedSettings(MotionSettings):
    use_actions: bool = setting(True, "Use the action of each observed step as an input.")
    outputs: str = setting(
        "both",
        "What to predict. With actions alone, the path is extrapolated at constant velocity.",
        choices=("path", "both", "actions"),
    )
    derive: str = setting(
        "motion",
        "Substitute for missing actions: one derived from speed and label, the cluster of the "
        "last few steps, or none.",
        choices=("motion", "segments", "none"),
    )
    segment_steps: int = setting(4, "Steps per clustered segment.", minimum=1, maximum=200)
    segment_classes: int = setting(
        0,
        "Number of segment clusters. 0 selects it by the Davies-Bouldin index.",
        minimum=0,
        maximum=64,
    )
    action_weight: float = setting(
        1.0, "Weight of the action cross-entropy relative to the position error.", minimum=0
    )


class ActionConditioned(MotionPredictor):
    settings_type = ActionConditionedSettings
    trainer = "traj_predictor.predictors.action_conditioned.training:train"
    network = "traj_predictor.predictors.action_conditioned.network:ActionConditionedNetwork"

    @classmethod
    def build_observed_inputs(cls, card: ModelCard, windows: Windows) -> dict[str, Array]:
        actions: Array = np.zeros(windows.history.shape[:2], np.int64)
        if windows.actions is not None:
            actions = encode_labels(windows.actions, card.actions)
        return super().build_observed_inputs(card, windows) | {"actions": actions}

    def build_samples(self, paths: Array, outputs: Mapping[str, Array]) -> Samples:
        samples = super().build_samples(paths, outputs)
        if "action_logits" in outputs:
            names = np.array(self.card.actions, object)
            samples.extras = {"actions": names[outputs["action_logits"].argmax(axis=2)]}
        return samples
