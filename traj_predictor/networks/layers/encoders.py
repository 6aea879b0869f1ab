"""Sequence encoders."""

import math

import torch
from torch import Tensor, nn


class LstmEncoder(nn.Module):
    """Encodes (N, L, features) states as the final hidden state, (N, width)."""

    def __init__(self, features: int, width: int, embedding: int = 16) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(features, embedding), nn.PReLU())
        self.lstm = nn.LSTM(embedding, width, batch_first=True)

    def forward(self, states: Tensor) -> Tensor:
        hidden: Tensor = self.lstm(self.embed(states))[0][:, -1]
        return hidden


class TransformerEncoder(nn.Module):
    """Encodes (N, length, features) states as (N, length, width) tokens with pre-norm blocks."""

    positional_encoding: Tensor

    def __init__(
        self,
        features: int,
        length: int,
        width: int,
        *,
        heads: int = 1,
        blocks: int = 1,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.embed = nn.Linear(features, width)
        self.register_buffer(
            "positional_encoding", _build_positional_encoding(length, width), persistent=False
        )
        self.blocks = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(
                    width, heads, 2 * width, dropout, batch_first=True, norm_first=True
                )
                for _ in range(blocks)
            )
        )

    def forward(self, states: Tensor) -> Tensor:
        tokens: Tensor = self.blocks(self.embed(states) + self.positional_encoding)
        return tokens


def _build_positional_encoding(length: int, width: int) -> Tensor:
    frequencies = torch.exp(torch.arange(0, width, 2) * (-math.log(10_000) / width))
    angles = torch.arange(length)[:, None] * frequencies
    return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)
