"""Training of the action-conditioned predictor."""

import dataclasses

import torch
from torch import Tensor, nn
from torch.nn import functional

from traj_predictor.core.errors import InputError
from traj_predictor.predictors.action_conditioned.derived_actions import (
    add_derived_actions,
    assign_action_codes,
)
from traj_predictor.predictors.action_conditioned.layers import (
    SegmentClasses,
    extract_trailing_segments,
)
from traj_predictor.predictors.action_conditioned.network import ActionConditionedNetwork
from traj_predictor.predictors.action_conditioned.predictor import ActionConditioned
from traj_predictor.predictors.common.clustering import (
    Tracklets,
    fit_k_means,
    sample_row_indices,
    select_cluster_count,
)
from traj_predictor.predictors.common.motion_dataset import (
    DatasetSplits,
    build_dataset_splits,
    prepare_motion_network,
    replace_settings,
)
from traj_predictor.predictors.common.motion_training import train_supervised
from traj_predictor.runtime.model_file import Model
from traj_predictor.training.dataset import Batch
from traj_predictor.training.job import TrainingJob
from traj_predictor.training.losses import compute_path_errors
from traj_predictor.training.neural import build_trained_model

_STEPS = 5000
_MIN_SEGMENT_CLASSES = 4


def train(job: TrainingJob) -> Model:
    splits = build_dataset_splits(ActionConditioned, job)
    network, job = _prepare_network(splits, job)
    settings = job.card.settings
    for dataset in splits:
        dataset.tensors["future_actions"] = _build_target_actions(network, dataset.tensors)

    def compute_loss(batch: Batch) -> Tensor:
        outputs = network.forecast(batch)
        total = torch.zeros(())
        if network.path_head is not None:
            total = compute_path_errors(outputs["offsets"], batch["future"], settings["loss"])[:, 0]
        if network.action_head is not None:
            logits, actions = outputs["action_logits"].transpose(1, 2), batch["future_actions"] - 1
            action_loss = functional.cross_entropy(
                logits, actions, ignore_index=-1, reduction="none"
            )
            total = total + settings["action_weight"] * action_loss.mean(dim=1)
        return total

    train_supervised(network, compute_loss, splits, job, steps=_STEPS)
    return build_trained_model(network, job)


def _prepare_network(
    splits: DatasetSplits, job: TrainingJob
) -> tuple[ActionConditionedNetwork, TrainingJob]:
    """Return the initialised network, and `job` with the derived actions added to its card."""
    centroids = None
    if job.card.settings["derive"] == "segments":
        if job.start is None:
            centroids = _fit_segment_centroids(splits, job)
            job = replace_settings(job, segment_classes=len(centroids))
        elif job.start.card.settings["derive"] != "segments":
            raise InputError(
                "cannot fine-tune with derive=segments: the source model has no segment classes "
                f"(derive={job.start.card.settings['derive']})"
            )
    job = dataclasses.replace(job, card=add_derived_actions(job.card))
    if job.card.settings["outputs"] != "path" and not job.card.actions:
        raise InputError("these recordings contain no actions to predict; set derive=motion")
    network: ActionConditionedNetwork = prepare_motion_network(ActionConditioned, job, splits)
    if job.start is not None and network.action_head is not None:
        _expand_action_head(
            network.action_head[-1], len(job.start.card.actions), job.card.window.horizon
        )
    if network.deriver is not None:
        assign_action_codes(network.deriver, job.card)
    if isinstance(network.deriver, SegmentClasses) and centroids is not None:
        network.deriver.centroids.copy_(centroids)
    return network, job


@torch.no_grad()
def _expand_action_head(layer: nn.Module, source_action_count: int, horizon: int) -> None:
    """Move the source model's rows into the larger step-major layout, and zero the new actions."""
    for values in layer.parameters():
        by_step = values.view(horizon, -1, *values.shape[1:])
        learned = (
            values[: horizon * source_action_count]
            .clone()
            .view_as(by_step[:, :source_action_count])
        )
        by_step[:, :source_action_count], by_step[:, source_action_count:] = learned, 0


def _build_target_actions(network: ActionConditionedNetwork, examples: Batch) -> Tensor:
    """Return annotated targets for rows with annotated inputs, and derived targets otherwise."""
    annotated = examples["future_actions"]
    if network.deriver is None:
        return annotated
    motion = network.codec.encode(examples)
    future = network.codec.differentiate_offsets(motion, examples["future"])
    derived = network.derive_actions(torch.cat([motion.velocities, future], dim=1), examples)
    known = (
        examples["actions"][:, -1:] if network.action.size else annotated.amax(dim=1, keepdim=True)
    )
    return torch.where(known > 0, annotated, derived[:, -annotated.shape[1] :])


def _fit_segment_centroids(splits: DatasetSplits, job: TrainingJob) -> Tensor:
    settings, seed = job.card.settings, job.settings.seed
    tracklets = Tracklets.from_tensors(splits.train.tensors, job.card.window, "heading").subsample(
        seed
    )
    segments = extract_trailing_segments(torch.cat(tracklets, dim=1), settings["segment_steps"])
    points = segments.flatten(0, 1)
    points = points[sample_row_indices(len(points), seed)]
    count = settings["segment_classes"] or select_cluster_count(points, _MIN_SEGMENT_CLASSES, seed)
    return fit_k_means(points, count, seed)
