"""The eager torch back end, and conversion between networks and stored weights."""

import pkgutil
from collections.abc import Callable, Mapping

import torch

from traj_predictor.core.arrays import Array
from traj_predictor.core.errors import ModelError, SetupError
from traj_predictor.networks.network import Network, NetworkShape
from traj_predictor.runtime.model_file import Model, ModelCard

TensorFunction = Callable[..., dict[str, torch.Tensor]]
"""Maps keyword tensors to named tensors, each with one row per person."""

_WEIGHT_PREFIX = "network."


def resolve_device(name: str) -> torch.device:
    """Return the device `name`. "auto" selects the GPU if one is available."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda" and not torch.cuda.is_available():
        raise SetupError(f"torch {torch.__version__} finds no CUDA GPU here; use device cpu")
    return torch.device(name)


def build_network(card: ModelCard, reference: str) -> Network:
    """Build an untrained network of the class "module:name", sized by `card`."""
    shape = NetworkShape(card.window, len(card.labels), len(card.actions))
    network: Network = pkgutil.resolve_name(reference)(shape, **card.settings)
    return network


def load_network(model: Model, reference: str) -> Network:
    network = build_network(model.card, reference)
    state = {
        name.removeprefix(_WEIGHT_PREFIX): torch.tensor(values)
        for name, values in model.weights.items()
        if name.startswith(_WEIGHT_PREFIX)
    }
    try:
        network.load_state_dict(state)
    except RuntimeError as error:
        raise ModelError(f"the weights do not fit a {model.card.kind} network") from error
    return network.eval()


def export_weights(network: Network) -> dict[str, Array]:
    """Return the state to store. Matrices are converted to float16 to halve their size."""
    matrices = {name for name, values in network.named_parameters() if values.dim() > 1}
    return {
        _WEIGHT_PREFIX + name: (values.half() if name in matrices else values).cpu().numpy()
        for name, values in network.state_dict().items()
    }


@torch.no_grad()
def run_eagerly(
    step: TensorFunction, inputs: Mapping[str, Array], device: torch.device
) -> dict[str, Array]:
    tensors = {name: torch.tensor(array, device=device) for name, array in inputs.items()}
    return {name: result.cpu().numpy() for name, result in step(**tensors).items()}


class TorchBackend:
    def __init__(self, model: Model, network: str, device: str) -> None:
        self._device = resolve_device(device)
        self._network = load_network(model, network).to(self._device)

    @torch.inference_mode()
    def __call__(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        return run_eagerly(self._network, inputs, self._device)
