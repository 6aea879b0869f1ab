"""Network initialisation before training, and conversion to a `Model` afterwards."""

import torch

from traj_predictor.core.errors import InputError
from traj_predictor.models.predictor import NeuralPredictor
from traj_predictor.networks.network import Network
from traj_predictor.runtime.model_file import Model
from traj_predictor.runtime.torch_backend import build_network, export_weights, resolve_device
from traj_predictor.training.job import TrainingJob


def initialize_network(predictor_class: type[NeuralPredictor], job: TrainingJob) -> Network:
    """Seed torch and build the network, loading the weights of `job.start` if it is set.

    Raises:
        InputError: A weight of `job.start` does not fit the network.
    """
    torch.set_num_threads(job.settings.threads)
    torch.manual_seed(job.settings.seed)
    network = build_network(job.card, predictor_class.network)
    if job.start is not None:
        stored = {name.partition(".")[2]: values for name, values in job.start.weights.items()}
        for name, values in network.state_dict().items():
            # Weights of new labels, actions and inputs keep their initial values.
            source = torch.tensor(stored[name]) if name in stored else values
            if source.shape[1:] != values.shape[1:] or source.shape[:1] > values.shape[:1]:
                raise InputError(
                    f"cannot fine-tune: {name} has shape {tuple(source.shape)} in the source "
                    f"model, but these settings need shape {tuple(values.shape)}"
                )
            values[tuple(map(slice, source.shape))] = source
    return network.to(resolve_device(job.settings.device))


def build_trained_model(network: Network, job: TrainingJob) -> Model:
    return Model(job.card, export_weights(network))
