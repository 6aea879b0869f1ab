"""The base class of all torch networks."""

from dataclasses import dataclass

from torch import nn

from traj_predictor.core.windows import WindowSettings


@dataclass(frozen=True)
class NetworkShape:
    """The network dimensions that depend on the training data.

    `labels` and `actions` are vocabulary sizes. Code 0 means unknown, so an embedding table needs
    one extra row.
    """

    window: WindowSettings
    labels: int
    actions: int


class Network(nn.Module):
    """The torch module of a `NeuralPredictor`.

    It is constructed as `Network(shape, **settings)` and must ignore settings that it does not use.
    Attribute names are the weight names in model files, so renaming a parameter, buffer or
    submodule invalidates stored models.

    `forward` takes the predictor's inputs as keyword arguments and returns a dict of tensors. Every
    input and output has one row per person, and the exported graph must accept any row count of at
    least 1. On a GPU, batches are padded with all-zero rows. Padding must not affect other rows,
    and `forward` must not synchronize with the host.
    """
