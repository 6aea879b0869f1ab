"""The training loop, with a step or time budget, validation and resumable checkpoints."""

import copy
import io
import logging
import math
import pickle
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from traj_predictor.core.errors import InputError
from traj_predictor.core.files import atomic_write
from traj_predictor.core.progress import show_progress_bar
from traj_predictor.training.job import TrainingJob, TrainingSettings

_VALIDATION_COUNT = 10
_CHECKPOINT_SECONDS = 20
_WARM_UP_FRACTION = 0.05


@dataclass(frozen=True)
class OptimizerSpec:
    """One AdamW optimizer and its loss. Adversarial training uses several per step."""

    parameters: Iterable[nn.Parameter]
    loss: Callable[[float], Tensor]
    """Maps the completed fraction of training to a batch loss. Must sample with torch's RNG."""
    learning_rate: float = 1e-3
    weight_decay: float = 1e-4
    betas: tuple[float, float] = (0.9, 0.999)
    max_gradient_norm: float = 5.0
    step_interval: int = 1


@dataclass(frozen=True)
class TrainingPlan:
    """The module to train, its optimizers and its validation function."""

    module: nn.Module
    """Must hold all state that changes in training, as parameters or buffers."""
    optimizer_specs: Sequence[OptimizerSpec]
    validate: Callable[[], float]
    """Returns a score to minimise. The best-scoring state is restored at the end."""
    steps: int
    name: str = "training"
    """Identifies a stage of a job in checkpoint names and the progress bar."""
    budget_fraction: float = 1.0
    """This stage's fraction of the requested steps or minutes."""
    before_step: Callable[[int], None] = field(default=lambda _: None)
    matmul_precision: str = "medium"
    """The torch setting. "medium" doubles the speed of wide layers but slows narrow ones."""


@dataclass
class _Progress:
    """The field names are checkpoint keys. `checks` counts the completed validations."""

    step: int = 0
    seconds: float = 0.0
    checks: int = 0
    best_score: float = math.inf
    best_state: dict[str, Tensor] = field(default_factory=dict)


def run_training(plan: TrainingPlan, job: TrainingJob) -> float:
    """Train `plan.module` and return its best validation score.

    Resumes from a matching checkpoint in `job.checkpoints`, if there is one.

    Raises:
        InputError: No validation score was finite.
    """
    optimizers = [
        torch.optim.AdamW(
            spec.parameters, betas=spec.betas, weight_decay=spec.weight_decay, fused=True
        )
        for spec in plan.optimizer_specs
    ]
    checkpoint = job.checkpoints and job.checkpoints / f"{job.compute_fingerprint()}-{plan.name}.pt"
    progress = _Progress()
    if checkpoint and checkpoint.exists():
        progress = _load_checkpoint(checkpoint, plan.module, optimizers)
    saved_at = time.monotonic()
    start_time = saved_at - progress.seconds

    plan.module.train()
    with (
        show_progress_bar(plan.name) as show_progress,
        _set_matmul_precision(plan.matmul_precision),
    ):
        while progress.checks < _VALIDATION_COUNT:
            completed_fraction = _compute_completed_fraction(plan, job.settings, progress)
            _run_step(plan, optimizers, progress.step, min(completed_fraction, 1.0))
            progress.step += 1
            progress.seconds = time.monotonic() - start_time
            validations_due = min(
                int(_compute_completed_fraction(plan, job.settings, progress) * _VALIDATION_COUNT),
                _VALIDATION_COUNT,
            )
            if validations_due > progress.checks:
                progress.checks = validations_due
                _run_validation(plan, progress)
            if checkpoint and (
                time.monotonic() > saved_at + _CHECKPOINT_SECONDS
                or validations_due == _VALIDATION_COUNT
            ):
                _save_checkpoint(checkpoint, plan.module, optimizers, progress)
                saved_at = time.monotonic()
            show_progress(
                completed_fraction,
                f"validation {progress.best_score:.3f}" if progress.best_state else "",
            )
    if not progress.best_state:
        raise InputError(
            "training diverged: no validation score was finite; "
            "check that positions are in metres and times in seconds"
        )
    plan.module.load_state_dict(progress.best_state)
    plan.module.eval()
    return progress.best_score


@contextmanager
def _set_matmul_precision(precision: str) -> Iterator[None]:
    previous = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision(precision)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(previous)


def _compute_completed_fraction(
    plan: TrainingPlan, settings: TrainingSettings, progress: _Progress
) -> float:
    if not (settings.steps or settings.minutes):
        return progress.step / plan.steps
    by_steps = progress.step / (settings.steps or math.inf)
    by_time = progress.seconds / (60 * settings.minutes or math.inf)
    return max(by_steps, by_time) / plan.budget_fraction


def _run_step(
    plan: TrainingPlan,
    optimizers: Sequence[torch.optim.Optimizer],
    step: int,
    completed_fraction: float,
) -> None:
    plan.before_step(step)
    lr_scale = min(
        0.05 + completed_fraction / _WARM_UP_FRACTION,
        0.505 + 0.495 * math.cos(math.pi * completed_fraction),
    )
    for spec, optimizer in zip(plan.optimizer_specs, optimizers, strict=True):
        if step % spec.step_interval:
            continue
        group = optimizer.param_groups[0]
        group["lr"] = lr_scale * spec.learning_rate
        optimizer.zero_grad()
        torch.autograd.backward(spec.loss(completed_fraction))
        nn.utils.clip_grad_norm_(group["params"], spec.max_gradient_norm, foreach=True)
        optimizer.step()


def _run_validation(plan: TrainingPlan, progress: _Progress) -> None:
    plan.module.eval()
    # Every validation uses the same noise, and leaves the training RNG state unchanged.
    with torch.no_grad(), torch.random.fork_rng():
        torch.manual_seed(0)
        score = plan.validate()
    plan.module.train()
    if score < progress.best_score:
        progress.best_score = float(score)
        progress.best_state = copy.deepcopy(plan.module.state_dict())


def _save_checkpoint(
    path: Path, module: nn.Module, optimizers: Sequence[torch.optim.Optimizer], progress: _Progress
) -> None:
    state = {
        "module": module.state_dict(),
        "optimisers": [optimizer.state_dict() for optimizer in optimizers],
        "progress": vars(progress),
        "random": torch.get_rng_state(),
    }
    path.parent.mkdir(exist_ok=True)
    buffer = io.BytesIO()  # torch.save reports a failed file write without its cause.
    torch.save(state, buffer)
    with atomic_write(path) as temporary:
        temporary.write_bytes(buffer.getvalue())


def _load_checkpoint(
    path: Path, module: nn.Module, optimizers: Sequence[torch.optim.Optimizer]
) -> _Progress:
    try:
        state: dict[str, Any] = torch.load(path, weights_only=True)
    except (RuntimeError, EOFError, OSError, LookupError, ValueError, pickle.UnpicklingError):
        logging.getLogger(__name__).warning("%s is corrupt; training restarts at step 0", path)
        return _Progress()
    module.load_state_dict(state["module"])
    for optimizer, saved in zip(optimizers, state["optimisers"], strict=True):
        optimizer.load_state_dict(saved)
    torch.set_rng_state(state["random"])
    return _Progress(**state["progress"])
