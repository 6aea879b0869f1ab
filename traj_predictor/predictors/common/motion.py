"""Base of the predictors that forecast each person independently, from motion and class."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from traj_predictor.core.arrays import Array
from traj_predictor.core.limits import MAX_MODES
from traj_predictor.core.settings import Settings, setting
from traj_predictor.core.windows import Windows
from traj_predictor.models.encoding import encode_labels
from traj_predictor.models.predictor import NeuralPredictor, Samples
from traj_predictor.runtime.model_file import ModelCard


@dataclass(frozen=True)
class FrameSettings(Settings):
    frame: str = setting(
        "heading",
        "Express motion relative to the person's heading, or in the site's axes, which ties the "
        "model to the site.",
        choices=("heading", "world"),
    )


@dataclass(frozen=True)
class MotionSettings(FrameSettings):
    position: bool = setting(
        False, "Use the absolute position as an input, which ties the model to the site."
    )
    head_orientation: bool = setting(
        False, "Use the head orientation as an input, where available."
    )
    use_class: bool = setting(True, "Use the label as an input.")
    withheld: float = setting(
        0.15,
        "Fraction of training windows whose label, actions, head orientation or cluster is "
        "masked, so that the model works without them.",
        minimum=0,
        maximum=1,
    )
    augment: bool = setting(
        True, "Add position noise in training, and mirror and scale paths unless tied to a site."
    )
    loss: str = setting("distance", "Position error to minimise.", choices=("distance", "squared"))
    dropout: float = setting(0.0, "Dropout probability in training.", minimum=0, maximum=0.9)
    batch_size: int = setting(128, "Windows per training step.", minimum=2, maximum=65536)
    learning_rate: float = setting(6e-3, "Peak learning rate.", minimum=1e-6, maximum=1)


@dataclass(frozen=True)
class GenerativeSettings(MotionSettings):
    samples: int = setting(20, "Paths sampled by a GAN or VAE.", minimum=1, maximum=MAX_MODES)
    variety: int = setting(
        3, "Samples in the best-of-N (variety) loss of a GAN or VAE.", minimum=1, maximum=MAX_MODES
    )
    adversarial_weight: float = setting(
        0.05, "Weight of a GAN's adversarial loss relative to the position error.", minimum=0
    )
    kl_weight: float = setting(
        0.25, "Weight of a VAE's KL divergence relative to the position error.", minimum=0
    )


class MotionPredictor(NeuralPredictor):
    """A predictor whose network returns (N, S, T, 2) `offsets` from the current position."""

    @classmethod
    def is_tied_to_site(cls, settings: Mapping[str, object]) -> bool:
        return bool(settings["position"]) or settings["frame"] == "world"

    @classmethod
    def build_observed_inputs(cls, card: ModelCard, windows: Windows) -> dict[str, Array]:
        """Return all network inputs except the noise."""
        inputs: dict[str, Array] = {
            "history": (windows.history - windows.history[:, -1:]).astype(np.float32),
            "labels": encode_labels(windows.labels, card.labels),
        }
        if card.settings["position"]:
            inputs["position"] = windows.positions.astype(np.float64)
        if card.settings["head_orientation"]:
            gaze = np.zeros(windows.history.shape, np.float32)
            if windows.headings is not None:
                gaze[..., 0], gaze[..., 1] = np.cos(windows.headings), np.sin(windows.headings)
            inputs["gaze"] = np.asarray(np.nan_to_num(gaze))
        return inputs

    @classmethod
    def inputs(cls, card: ModelCard, windows: Windows, modes: int) -> dict[str, Array]:  # noqa: ARG003
        return cls.build_observed_inputs(card, windows)

    def predict(self, windows: Windows, modes: int) -> Samples:
        outputs = self.run(self.inputs(self.card, windows, modes))
        paths = windows.history[:, None, -1:] + outputs["offsets"]
        return self.build_samples(paths, outputs)

    def build_samples(self, paths: Array, outputs: Mapping[str, Array]) -> Samples:  # noqa: ARG002
        """Weight `paths` uniformly. Subclasses add extras from the other network `outputs`."""
        return Samples(paths, np.full(paths.shape[:2], 1 / paths.shape[1]))
