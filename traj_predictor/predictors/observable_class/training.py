"""Training of the observable-class predictor."""

from torch import Tensor

from traj_predictor.predictors.common.motion_dataset import (
    build_dataset_splits,
    prepare_motion_network,
)
from traj_predictor.predictors.common.motion_training import train_generative, train_supervised
from traj_predictor.predictors.observable_class.network import FutureEncoder, ObservableClassNetwork
from traj_predictor.predictors.observable_class.predictor import ObservableClass
from traj_predictor.runtime.model_file import Model
from traj_predictor.training.dataset import Batch
from traj_predictor.training.job import TrainingJob
from traj_predictor.training.losses import compute_path_errors
from traj_predictor.training.neural import build_trained_model

_STEPS = 5000


def train(job: TrainingJob) -> Model:
    settings = job.card.settings
    splits = build_dataset_splits(ObservableClass, job)
    network: ObservableClassNetwork = prepare_motion_network(ObservableClass, job, splits)

    def compute_error(batch: Batch) -> Tensor:
        offsets = network.forecast(batch)["offsets"]
        return compute_path_errors(offsets, batch["future"], settings["loss"])[:, 0]

    if network.noise_size:
        if settings["architecture"] == "gan":
            auxiliary_network = FutureEncoder(network.shape, [128, 64, 32, 1], network.role.size)
        else:
            auxiliary_network = FutureEncoder(network.shape, [128, 2 * network.noise_size])
        variety = settings["variety"]
        train_generative(
            network,
            auxiliary_network,
            splits,
            job,
            variety=variety,
            discriminator_interval=2,
            steps=_STEPS,
        )
    else:
        train_supervised(network, compute_error, splits, job, steps=_STEPS)
    return build_trained_model(network, job)
