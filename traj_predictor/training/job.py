"""The argument of a trainer."""

import dataclasses
import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from traj_predictor.core.settings import setting
from traj_predictor.core.windows import Windows
from traj_predictor.runtime.backend import ComputeSettings
from traj_predictor.runtime.model_file import Model, ModelCard


@dataclass(frozen=True)
class TrainingSettings(ComputeSettings):
    minutes: float = setting(0.0, "Training time limit in minutes. 0 sets no limit.", minimum=0)
    steps: int = setting(
        0,
        "Training steps; reproducible, unlike a time limit. 0 uses the kind's default.",
        minimum=0,
    )
    seed: int = setting(0, "Random seed.", minimum=0, maximum=2**32 - 1)


@dataclass(frozen=True)
class TrainingJob:
    """The card of the model to train, its data and the training settings.

    `train` and `validation` include rows whose future is missing or incomplete, so a trainer must
    apply the windows' future mask.
    """

    card: ModelCard
    train: Windows
    validation: Windows
    settings: TrainingSettings
    start: Model | None = None
    """A model of the same kind to fine-tune."""
    checkpoints: Path | None = None
    """The directory for the checkpoints from which an interrupted run resumes."""

    def compute_fingerprint(self) -> str:
        """Return a hash that differs between jobs that must not share checkpoints."""
        card = dataclasses.replace(self.card, training={})
        digest = hashlib.sha256(repr((card, self.settings)).encode())
        initial_weights = self.start.weights.values() if self.start else ()
        for values in (self.train.history, self.validation.history, *initial_weights):
            digest.update(np.ascontiguousarray(values).data)
        return digest.hexdigest()[:16]
