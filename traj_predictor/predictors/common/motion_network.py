"""Base of the networks that forecast each person independently, from motion and class."""

from typing import Any

from torch import Tensor

from traj_predictor.networks.layers.basic import ClassEmbedding
from traj_predictor.networks.layers.motion import Inputs, Motion, MotionCodec
from traj_predictor.networks.network import Network, NetworkShape

ROLE_EMBEDDING_SIZE = 16


class MotionNetwork(Network):
    noise_size = 0
    """Length of one noise vector; 0 for a deterministic network."""

    def __init__(self, shape: NetworkShape, *, use_class: bool, **settings: Any) -> None:
        super().__init__()
        self.shape = shape
        self.codec = MotionCodec(shape.window, **settings)
        self.role = ClassEmbedding(shape.labels, ROLE_EMBEDDING_SIZE * use_class)

    def forward(
        self,
        history: Tensor,
        labels: Tensor,
        position: Tensor | None = None,
        gaze: Tensor | None = None,
        actions: Tensor | None = None,
        noise: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """The exporter requires named inputs; the settings determine which are passed."""
        optional = {"position": position, "gaze": gaze, "actions": actions, "noise": noise}
        provided = {name: values for name, values in optional.items() if values is not None}
        return self.forecast({"history": history, "labels": labels, **provided})

    def forecast(self, inputs: Inputs) -> dict[str, Tensor]:
        raise NotImplementedError

    def generate(self, motion: Motion, inputs: Inputs, noise: Tensor) -> Tensor:
        """Return (N, S, T, 2) velocities for (N, S, noise_size) noise. GANs and VAEs only."""
        raise NotImplementedError
