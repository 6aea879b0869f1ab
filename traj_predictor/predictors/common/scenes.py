"""Base of the predictors that forecast all people in a scene jointly."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from traj_predictor.core.arrays import Array, Floats
from traj_predictor.core.settings import Settings, setting
from traj_predictor.core.windows import Windows
from traj_predictor.models.predictor import NeuralPredictor
from traj_predictor.runtime.model_file import ModelCard
from traj_predictor.tracks.neighbours import find_nearest_neighbours

MAX_NEIGHBOURS = 32


@dataclass(frozen=True)
class SceneSettings(Settings):
    position: bool = setting(
        False, "Use the absolute position as an input, which ties the model to the site."
    )
    neighbours: int = setting(
        6, "Nearest neighbours that each person attends to.", minimum=1, maximum=MAX_NEIGHBOURS
    )
    noise: float = setting(
        0.04,
        "Maximum standard deviation of the position noise added in training, in metres.",
        minimum=0,
        maximum=1,
    )
    batch_size: int = setting(
        128, "People per training step, rounded up to whole scenes.", minimum=1, maximum=65536
    )
    learning_rate: float = setting(6e-3, "Peak learning rate.", minimum=1e-6, maximum=1)


class ScenePredictor(NeuralPredictor):
    """A predictor whose network returns `offsets` from each person's current position."""

    @classmethod
    def is_tied_to_site(cls, settings: Mapping[str, object]) -> bool:
        return bool(settings["position"])

    @classmethod
    def build_observed_inputs(cls, card: ModelCard, windows: Windows) -> dict[str, Array]:
        """Return all network inputs except the noise."""
        steps = windows.history.shape[1]
        tracked = (
            np.arange(steps, 0, -1) <= (windows.observed_step_count * windows.visible)[:, None]
        )
        inputs: dict[str, Array] = {
            "history": (windows.history - windows.history[:, -1:]).astype(np.float32),
            "tracked": tracked.astype(np.float32),
        }
        if card.settings["position"]:
            inputs["position"] = windows.positions.astype(np.float64)
        return inputs | cls.build_neighbour_inputs(card, windows)

    @classmethod
    def build_neighbour_inputs(cls, card: ModelCard, windows: Windows) -> dict[str, Array]:
        """Return the neighbour inputs, under the names that exported graphs use.

        `neighbours` holds (N, M) row indices, `real` is their validity mask, and `gaps` holds (N,
        M, 2) relative positions in metres.
        """
        nearest = find_nearest_neighbours(windows, card.settings["neighbours"])
        rows = np.where(nearest < 0, np.arange(len(windows))[:, None], nearest)
        return {
            "neighbours": rows.astype(np.int64),
            "real": (nearest >= 0).astype(np.float32),
            "gaps": (windows.positions[rows] - windows.positions[:, None]).astype(np.float32),
        }


def compute_softmax(scores: Floats) -> Floats:
    """Return the row-wise softmax of `scores` in float64."""
    weights = np.exp(scores - scores.max(axis=1, keepdims=True), dtype=float)
    probabilities: Floats = weights / weights.sum(axis=1, keepdims=True)
    return probabilities
