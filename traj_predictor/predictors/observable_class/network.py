"""The four label-conditioned architectures, and the auxiliary network of the GAN and VAE."""

from typing import Any

import torch
from torch import Tensor, nn

from traj_predictor.networks.layers.basic import ClassEmbedding, build_mlp
from traj_predictor.networks.layers.encoders import LstmEncoder, TransformerEncoder
from traj_predictor.networks.layers.motion import Inputs, Motion
from traj_predictor.networks.network import NetworkShape
from traj_predictor.predictors.common.motion_network import MotionNetwork

_WIDTH = 32
_TOKEN_SIZE = 24


class ObservableClassNetwork(MotionNetwork):
    def __init__(
        self,
        shape: NetworkShape,
        *,
        architecture: str,
        noise_size: int,
        dropout: float,
        **settings: Any,
    ) -> None:
        super().__init__(shape, **settings)
        features, history = self.codec.features, shape.window.history
        role, outputs = self.role.size, 2 * shape.window.horizon
        self.encoder: nn.Module
        if architecture == "lstm":
            self.encoder = LstmEncoder(features, 128)
            self.head = build_mlp([128 + role, 64, 32, outputs], nn.PReLU, dropout)
        elif architecture == "transformer":
            tokens = TransformerEncoder(
                features, history, _WIDTH, heads=8, blocks=6, dropout=dropout
            )
            self.encoder = nn.Sequential(tokens, nn.Flatten())
            width = history * _WIDTH + role
            self.head = build_mlp([width, width // 2, outputs], nn.ReLU, dropout)
        else:
            self.noise_size = history * noise_size
            tokens = TransformerEncoder(features, history, _WIDTH, dropout=dropout)
            self.encoder = nn.Sequential(
                tokens, nn.Linear(_WIDTH, _TOKEN_SIZE), nn.PReLU(), nn.Flatten()
            )
            width = history * _TOKEN_SIZE + self.noise_size + role
            self.head = build_mlp([width, 128, 64, 32, outputs], nn.PReLU, dropout)

    def forecast(self, inputs: Inputs) -> dict[str, Tensor]:
        motion = self.codec.encode(inputs)
        velocities = self.generate(motion, inputs, inputs.get("noise"))
        return {"offsets": self.codec.integrate_velocities(motion, velocities)}

    def generate(self, motion: Motion, inputs: Inputs, noise: Tensor | None) -> Tensor:
        features = self.role.append_to(self.encoder(motion.states), inputs["labels"])[:, None]
        if noise is not None:
            features = torch.cat([features.expand(-1, noise.shape[1], -1), noise], dim=2)
        return self.codec.decode_velocities(motion, self.head(features).unflatten(2, (-1, 2)))


class FutureEncoder(nn.Module):
    """Encodes future velocities, as the GAN's discriminator or the VAE's posterior."""

    def __init__(self, shape: NetworkShape, widths: list[int], role_size: int = 0) -> None:
        super().__init__()
        horizon = shape.window.horizon
        self.encoder = TransformerEncoder(2, horizon, _WIDTH)
        self.role = ClassEmbedding(shape.labels, role_size)
        self.head = build_mlp([horizon * _WIDTH + role_size, *widths], nn.PReLU)

    def forward(self, _: Motion, inputs: Inputs, future: Tensor) -> Tensor:
        features = self.role.append_to(self.encoder(future).flatten(1), inputs["labels"])
        result: Tensor = self.head(features)
        return result
