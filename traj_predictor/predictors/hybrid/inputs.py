"""The raw inputs of the hybrid network: what the host gathers before the tensor program runs."""

from dataclasses import dataclass

import numpy as np

from traj_predictor.core.arrays import Array, Floats, Ints, Mask
from traj_predictor.core.planar import Points, to_complex
from traj_predictor.core.windows import Windows
from traj_predictor.models.encoding import encode_labels
from traj_predictor.predictors.hybrid.features import get_feature_constants
from traj_predictor.runtime.model_file import ModelCard
from traj_predictor.site.examples import EXAMPLE_COUNT, Examples
from traj_predictor.site.memory import FEATURE_SHAPE
from traj_predictor.site.rays import RAY_COUNT, RAY_RANGE, RayCaster
from traj_predictor.tracks.neighbours import find_nearest_neighbours
from traj_predictor.tracks.tracks import ROBOT_ID

NEIGHBOURS = 8


@dataclass(slots=True)
class AgentInputs:
    """One row per person, in metres in the input frame. Augmentation modifies these in place.

    An input that the model does not read has no columns.
    """

    history: Points
    """(N, H) offsets from the current position."""
    observed_step_count: Ints
    neighbours: Points
    """(N, NEIGHBOURS, 4): each neighbour's offset, and mean step over three time spans."""
    neighbour_mask: Mask
    """(N, NEIGHBOURS), true where the neighbour exists."""
    robot_mask: Mask
    """(N, NEIGHBOURS), true where the neighbour is the robot."""
    labels: Ints
    actions: Ints
    positions: Points
    """(N,) positions in the site frame; NaN masks the position input."""
    counts: Points
    """(N, *FEATURE_SHAPE) sums from site memory."""
    example_vectors: Points
    example_flags: Floats
    """The fields of `Examples`."""
    rays: Floats
    """(N, RAY_COUNT) distances to walls. Having no map is the same as open ground."""
    lookahead_rays: Floats
    """The same from a point ahead."""

    @classmethod
    def from_windows(cls, card: ModelCard, windows: Windows) -> "AgentInputs":
        """Gather motion, neighbours and labels. Site memory is empty, and there are no walls."""
        count, history = len(windows), to_complex(windows.history)
        positions = history[:, -1]
        offsets = (history - positions[:, None]).astype(np.complex64)
        nearest = find_nearest_neighbours(windows, NEIGHBOURS)
        step_weights = get_feature_constants(offsets.shape[1])["step_weights"]
        neighbours = (offsets @ step_weights.T).take(nearest, axis=0)
        neighbours[..., 0] = positions.take(nearest) - positions[:, None]
        in_range = np.abs(neighbours[..., 0]) < card.settings["neighbour_reach"]
        if windows.actions is None:
            actions: Ints = np.zeros(count, np.int64)
        else:
            actions = encode_labels(windows.actions[:, -1], card.actions)
        example_count = EXAMPLE_COUNT if card.settings.get("site_examples") else 0
        ray_count = RAY_COUNT if card.settings.get("floor_plan") else 0
        lookahead_count = ray_count if card.settings.get("lookahead_rays") else 0
        return cls(
            offsets,
            windows.observed_step_count,
            neighbours,
            (nearest >= 0) & in_range,
            (windows.ids == ROBOT_ID).take(nearest),
            encode_labels(windows.labels, card.labels),
            actions,
            positions,
            np.zeros((count, *FEATURE_SHAPE), np.complex64),
            *Examples.create_empty(count, example_count),
            np.full((count, ray_count), RAY_RANGE, np.float32),
            np.full((count, lookahead_count), RAY_RANGE, np.float32),
        )

    def clear_memory(self, rows: Mask) -> None:
        self.counts[rows] = self.example_vectors[rows] = self.example_flags[rows] = 0

    def clear_map(self, rows: Mask) -> None:
        self.rays[rows] = self.lookahead_rays[rows] = RAY_RANGE

    def cast_rays(self, caster: RayCaster, rows: Mask | Ints, step: float) -> None:
        """Measure the walls around `rows`, whose histories have steps of `step` seconds."""
        positions = self.positions[rows]
        self.rays[rows] = rays = caster.cast_rays(positions)
        if self.lookahead_rays.shape[1]:
            span = min(2, self.history.shape[1] - 1)
            velocities = self.history[rows, -1 - span] * (-1 / (span * step))
            self.lookahead_rays[rows] = caster.cast_lookahead_rays(positions, velocities, rays)

    def to_arrays(self, card: ModelCard) -> dict[str, Array]:
        """Return the named float32 and int64 inputs of the network."""
        arrays = {
            "history": _to_real_pairs(self.history),
            "observed_step_count": self.observed_step_count,
            "neighbours": _to_real_pairs(self.neighbours),
            "neighbour_mask": self.neighbour_mask.astype(np.float32),
            "labels": self.labels,
            "actions": self.actions,
            "counts": _to_real_pairs(self.counts),
        }
        if card.settings["position"]:
            has_position = ~np.isnan(self.positions)
            arrays["position"] = _to_real_pairs(np.where(has_position, self.positions, 0))
            arrays["has_position"] = has_position[:, None].astype(np.float32)
        if card.settings.get("obstacle_features"):
            arrays["robot_mask"] = self.robot_mask.astype(np.float32)
        if self.example_flags.shape[1]:
            arrays["example_vectors"] = _to_real_pairs(self.example_vectors)
            arrays["example_flags"] = self.example_flags
        if self.rays.shape[1]:
            arrays["rays"] = self.rays
        if self.lookahead_rays.shape[1]:
            arrays["lookahead_rays"] = self.lookahead_rays
        return arrays


def _to_real_pairs(points: Points) -> Floats:
    return np.ascontiguousarray(points, np.complex64)[..., None].view(np.float32)
