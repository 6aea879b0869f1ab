"""Inference with VRNN, A-VRNN (attention over hidden states) and DAG-Net (also over goals)."""

from dataclasses import dataclass

import numpy as np

from traj_predictor.core.arrays import Array
from traj_predictor.core.limits import MAX_MODES
from traj_predictor.core.settings import setting
from traj_predictor.core.windows import Windows
from traj_predictor.models.encoding import sample_seeded_noise
from traj_predictor.models.predictor import Samples
from traj_predictor.predictors.common.scenes import ScenePredictor, SceneSettings
from traj_predictor.runtime.model_file import ModelCard

VARIANTS = ("vrnn", "a-vrnn", "dagnet")


@dataclass(frozen=True)
class DagNetSettings(SceneSettings):
    variant: str = setting(
        "dagnet",
        "vrnn ignores neighbours, a-vrnn adds attention, and dagnet adds goals.",
        choices=VARIANTS,
    )
    samples: int = setting(20, "Joint futures to sample.", minimum=1, maximum=MAX_MODES)
    width: int = setting(48, "Units per layer.", minimum=4, maximum=1024)
    latent: int = setting(4, "Size of each step's latent variable.", minimum=1, maximum=256)
    kl_weight: float = setting(1.0, "Weight of the KL divergence.", minimum=0)
    temperature: float = setting(
        1.0, "Sampling temperature of the goals and latent variables.", minimum=0.01, maximum=3
    )
    reach: float = setting(
        2.0,
        "Distance in metres over which attention decays by a factor of e. 0 ignores distance.",
        minimum=0,
    )
    goal_steps: int = setting(3, "Steps between goals.", minimum=1, maximum=10)
    goal_cells: int = setting(9, "Cells per side of the goal grid.", minimum=2, maximum=64)
    goal_cell: float = setting(
        0.25, "Cell size of the goal grid, in metres.", minimum=0.01, maximum=100
    )


class DagNet(ScenePredictor):
    settings_type = DagNetSettings
    trainer = "traj_predictor.predictors.dagnet.training:train"
    network = "traj_predictor.predictors.dagnet.network:DagNetNetwork"

    @classmethod
    def inputs(cls, card: ModelCard, windows: Windows, modes: int) -> dict[str, Array]:  # noqa: ARG003
        # The extra noise value per step samples the goal.
        shape = (card.settings["samples"], card.window.horizon, card.settings["latent"] + 1)
        return cls.build_observed_inputs(card, windows) | {
            "noise": sample_seeded_noise(windows, shape)
        }

    def predict(self, windows: Windows, modes: int) -> Samples:
        """Samples with the same index form one joint future of the scene."""
        offsets = self.run(self.inputs(self.card, windows, modes))["offsets"]
        weights = np.full(offsets.shape[:2], 1 / offsets.shape[1])
        return Samples(windows.history[:, None, -1:] + offsets, weights)
