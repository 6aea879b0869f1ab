"""Inference conditioned on an observable class, such as a role."""

from dataclasses import dataclass

from traj_predictor.core.arrays import Array
from traj_predictor.core.settings import setting
from traj_predictor.core.windows import Windows
from traj_predictor.models.encoding import sample_seeded_noise
from traj_predictor.predictors.common.motion import GenerativeSettings, MotionPredictor
from traj_predictor.runtime.model_file import ModelCard


@dataclass(frozen=True)
class ObservableClassSettings(GenerativeSettings):
    architecture: str = setting(
        "lstm",
        "lstm and transformer predict one path; gan and vae sample many.",
        choices=("lstm", "transformer", "gan", "vae"),
    )
    noise_size: int = setting(8, "Noise dimensions per observed step.", minimum=1, maximum=64)


class ObservableClass(MotionPredictor):
    settings_type = ObservableClassSettings
    trainer = "traj_predictor.predictors.observable_class.training:train"
    network = "traj_predictor.predictors.observable_class.network:ObservableClassNetwork"

    @classmethod
    def inputs(cls, card: ModelCard, windows: Windows, modes: int) -> dict[str, Array]:
        inputs, settings = super().inputs(card, windows, modes), card.settings
        if settings["architecture"] in ("gan", "vae"):
            size = card.window.history * settings["noise_size"]
            inputs["noise"] = sample_seeded_noise(windows, (settings["samples"], size))
        return inputs
