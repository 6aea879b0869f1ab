"""The training loss of the hybrid network."""

import torch
from torch import Tensor

from traj_predictor.networks.network import Network
from traj_predictor.predictors.hybrid.predictor import MIN_VARIANCE
from traj_predictor.predictors.hybrid.wall_loss import find_crossings
from traj_predictor.training.dataset import Batch

_FDE_WEIGHT, _SCORE_WEIGHT, _SPREAD_WEIGHT = 0.6, 0.03, 0.01
_EXTENSION_WEIGHT, _COLLISION_WEIGHT = 0.1, 0.7
# What `is_constrained` adds.
_EXTRA_SCORE_WEIGHT, _EXTRA_COLLISION_WEIGHT = 0.05, 2.0
_BLOCKED_PATH_WEIGHT, _BLOCKED_SCORE_WEIGHT = 0.35, 0.15
_MAX_INTRUSION_METRES = 0.25
_MIN_TEMPERATURE_METRES = 1e-5
_TARGET_PREFIXES = ("future", "obstacle", "map_")


def compute_batch_loss(
    network: Network,
    batch: Batch,
    head_sets: list[slice],
    temperature: float | Tensor,
    *,
    is_constrained: bool = False,
) -> Tensor:
    """Average over head sets of minADE, minFDE, best-head cross-entropy and mixture NLL.

    `temperature`, in metres, softens the minimum over heads. With `is_constrained`, paths that
    cross a wall or an obstacle that the true path avoids lose probability and are drawn towards it.
    """
    outputs = network(
        **{name: batch[name] for name in batch if not name.startswith(_TARGET_PREFIXES)}
    )
    x, y = outputs["frames"].unbind(1)
    scale = outputs["frames"].norm(dim=1)[:, None, None]
    rotation = torch.stack([x, -y, y, x], dim=1).view(-1, 2, 2) / scale
    horizon = outputs["paths"].shape[2] // 2
    truth = (torch.unflatten(batch["future"], 1, (-1, 2)) @ rotation).flatten(1)[:, None]
    truth, extra_truth = truth[..., : 2 * horizon], truth[..., 2 * horizon :]
    masks = batch["future_mask"].float()
    future_mask, extra_mask = masks[:, :horizon], masks[:, horizon:]

    paths = outputs["paths"] * scale
    squares = (paths - truth).square()
    step_counts = future_mask.sum(1, keepdim=True)
    last = torch.arange(horizon, device=masks.device) == step_counts - 1
    averaging = torch.stack([future_mask / step_counts, last.float()], dim=2)
    ade, fde = (_to_distances(squares) @ averaging).unbind(2)

    # The variance has only a few knots, so three steps constrain it.
    steps = torch.linspace(0, horizon - 1, 3, device=masks.device).square()
    steps = (steps / steps[-1].clamp(min=1).sqrt()).long()
    columns = torch.cat([2 * steps, 2 * steps + 1])
    variances = outputs["variances"].index_select(2, columns) * scale.square() + MIN_VARIANCE
    log_densities = _compute_log_densities(squares.index_select(2, columns), variances)
    log_densities = torch.unflatten(log_densities, 2, (2, -1)).sum(2)

    # A detour changes the ADE too little to be learned from it, so intrusions cost extra.
    intrusions = torch.zeros_like(ade)
    if "obstacle" in batch:
        obstacle = (batch["obstacle"][:, None] @ rotation).repeat(1, 1, horizon)
        distances = _to_distances((paths - obstacle).square())
        intrusions = (batch["obstacle_radius"][:, None, None] - distances).relu().amax(2)

    is_blocked = intrusions > _MAX_INTRUSION_METRES
    if is_constrained and "map_walls" in batch:
        crossings = find_crossings(torch.cat([paths.detach(), truth], dim=1), rotation, batch)
        is_blocked |= crossings[:, :-1] & ~crossings[:, -1:] & (step_counts == horizon)
    score_weight = _SCORE_WEIGHT + is_constrained * _EXTRA_SCORE_WEIGHT
    collision_weight = _COLLISION_WEIGHT + is_constrained * _EXTRA_COLLISION_WEIGHT

    softness = torch.as_tensor(temperature).clamp(min=_MIN_TEMPERATURE_METRES)
    total, best_heads = torch.zeros((), device=masks.device), []
    for heads in head_sets:
        best_head = (ade[:, heads] + _FDE_WEIGHT * fde[:, heads]).argmin(1, keepdim=True)
        best_heads.append(best_head + heads.start)
        log_probabilities = outputs["scores"][:, heads].log_softmax(1)
        fixed_log_probabilities = log_probabilities.detach()
        mixture = (fixed_log_probabilities[..., None] + log_densities[:, heads]).logsumexp(1)
        min_ade, min_fde = (_compute_softmin(errors[:, heads], softness) for errors in (ade, fde))
        losses = (
            (heads.stop - heads.start) ** 0.3 * (min_ade + _FDE_WEIGHT * min_fde)
            - score_weight * log_probabilities.gather(1, best_head)[:, 0]
            - _SPREAD_WEIGHT * (mixture * future_mask[:, steps]).sum(1)
            + collision_weight * (fixed_log_probabilities.exp() * intrusions[:, heads]).sum(1)
        )
        # The single head stays the best point estimate, even where that lies between two routes.
        if is_constrained and heads.stop - heads.start > 1:
            blocked = log_probabilities.exp() * is_blocked[:, heads]
            losses = losses + _BLOCKED_SCORE_WEIGHT * blocked.sum(1)
            losses = losses + _BLOCKED_PATH_WEIGHT * (blocked.detach() * ade[:, heads]).sum(1)
        total = total + losses.mean()
    if extra_mask.shape[1]:
        # Each set's best head within the horizon is the one that learns to continue the walk.
        indices = torch.cat(best_heads, dim=1)[..., None].expand(-1, -1, extra_truth.shape[2])
        squares = (outputs["extra_paths"].gather(1, indices) * scale - extra_truth).square()
        variances = outputs["extra_variances"].gather(1, indices) * scale.square() + MIN_VARIANCE
        by_axis = _compute_log_densities(squares, variances)
        log_densities = torch.unflatten(by_axis, 2, (-1, 2)).sum(3)
        losses = _EXTENSION_WEIGHT * _to_distances(squares) - _SPREAD_WEIGHT * log_densities
        total = total + (losses.sum(1) * extra_mask).mean()
    return total / len(head_sets)


def _to_distances(squares: Tensor) -> Tensor:
    """From (..., T * 2) squared differences in x and y to (..., T) distances."""
    return (squares[..., 0::2] + squares[..., 1::2] + 1e-6).sqrt()


def _compute_log_densities(squares: Tensor, variances: Tensor) -> Tensor:
    """Per-axis log densities, with gradients for `variances` only."""
    # The loss grows logarithmically beyond four deviations, so that outliers cannot dominate.
    return -0.5 * (32 * (squares.detach() / variances / 32).log1p() + variances.log())


def _compute_softmin(errors: Tensor, temperature: Tensor) -> Tensor:
    return ((-errors.detach() / temperature).softmax(1) * errors).sum(1)
