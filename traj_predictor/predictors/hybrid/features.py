"""Input features of the hybrid network, normalised by each person's heading and speed.

The code runs on torch tensors inside the network, and so inside its exported graph. It runs on
NumPy arrays for the graphs of release 0.1.0, which start after this step.
"""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from traj_predictor.core.arrays import Floats
from traj_predictor.site.maps.numpy_or_torch import get_array_module
from traj_predictor.site.memory import FEATURE_SHAPE, MAP_COUNT, MAX_VISITS, SUM_COUNT

# In metres. Keeps round-off from determining the heading of a stationary person.
_HEADING_BIAS = 1.2345e-5
# In m/s. Keeps the normalisation scale positive for a stationary person.
_SPEED_OFFSET = 0.375
_VELOCITY_SPANS = (1, 3, 7)
_SECOND_DIFFERENCE_SCALE_METRES = 0.01
_PRIOR_VISITS = 0.3


def encode_features(
    inputs: Mapping[str, Any], constants: Mapping[str, Any], step: float
) -> dict[str, Any]:
    """Encode the arrays of `AgentInputs`.

    Returns:
        `own`, `others`, `present` and, with a position, `pose`: the inputs of a 0.1.0 graph.
        `heading` (N, 2) and `scale` (N, 1): the unit vector and length of the local frame's x axis.
        `rotation` (N, 2, 2): multiplying row vectors by it gives them along the local axes.
    """
    history = inputs["history"]
    xp, length = get_array_module(history), history.shape[1]
    motion = constants["motion_weights"] @ history
    heading = motion[:, 0] + constants["heading_bias"]
    heading = heading / (compute_norms(heading) + 1e-20)
    scale = compute_norms(motion[:, 1]) + _SPEED_OFFSET * step
    rotation = (heading @ constants["rotation_basis"]).reshape(-1, 2, 2)

    motion = motion @ rotation
    second_differences = motion[:, length + 1 :] * (1 / _SECOND_DIFFERENCE_SCALE_METRES)
    own = [
        _flatten_rows(motion[:, 2 : length + 1]) / scale,
        _flatten_rows(xp.arcsinh(second_differences)) * 0.4,
        xp.log(scale / step),
        constants["missing_step_masks"][inputs["observed_step_count"]],
        _encode_counts(inputs["counts"], rotation, step / scale[..., None], constants),
    ]
    features = {
        "own": xp.concatenate(own, axis=1),
        "others": _encode_neighbours(inputs, rotation, scale, constants),
        "present": inputs["neighbour_mask"],
        "heading": heading,
        "scale": scale,
        "rotation": rotation,
    }
    if "position" in inputs:
        pose = [inputs["position"], heading * inputs["has_position"], inputs["has_position"]]
        features["pose"] = xp.concatenate(pose, axis=1)
    return features


@functools.cache
def get_feature_constants(history_length: int) -> dict[str, Floats]:
    """Return the `constants` of `encode_features`."""
    identity = np.eye(history_length)

    def compute_mean_step(span: int) -> Floats:
        span = min(span, history_length - 1)
        weights: Floats = (identity[-1] - identity[-1 - span]) / span
        return weights

    # The full-history term keeps the heading stable when a person stops.
    heading = compute_mean_step(2) + 0.25 * compute_mean_step(history_length)
    steps, second_differences = np.diff(identity, axis=0)[::-1], np.diff(identity, 2, axis=0)
    step_counts = np.arange(history_length + 1)
    constants: dict[str, Any] = {
        "motion_weights": [heading, compute_mean_step(2), *steps, *second_differences],
        "step_weights": [0 * heading, *map(compute_mean_step, _VELOCITY_SPANS)],
        "missing_step_masks": step_counts[:, None] < step_counts[2:],
        "heading_bias": [_HEADING_BIAS, 0],
        "rotation_basis": [[1, 0, 0, 1], [0, -1, 1, 0]],
        "identity": np.eye(2),
        "visit_column": np.arange(2 * SUM_COUNT) == 0,
    }
    return {name: np.array(values, np.float32) for name, values in constants.items()}


def compute_norms(vectors: Any) -> Any:
    """Return the (..., 1) lengths of (..., 2) `vectors`."""
    return (vectors * vectors).sum(axis=-1, keepdims=True) ** 0.5


def rotate_vectors(vectors: Any, rotation: Any) -> Any:
    """Multiply (N, ..., 2) `vectors` by each row's (2, 2) `rotation`."""
    shape = vectors.shape[1:]
    return (vectors.reshape(-1, math.prod(shape[:-1]), 2) @ rotation).reshape(-1, *shape)


def _encode_neighbours(
    inputs: Mapping[str, Any], rotation: Any, scale: Any, constants: Mapping[str, Any]
) -> Any:
    xp = get_array_module(rotation)
    own_steps = constants["step_weights"] @ inputs["history"]
    relative = rotate_vectors(inputs["neighbours"] - own_steps[:, None], rotation)
    offsets, steps = relative[:, :, 0], relative[:, :, 1:] / scale[..., None, None]
    distances = compute_norms(offsets)
    vectors = [offsets / (1 + distances), _flatten_rows(steps, 2)]
    magnitudes = [distances * 0.25, compute_norms(steps)[..., 0]]
    return xp.concatenate(
        [xp.tanh(xp.concatenate(vectors, axis=2)), xp.exp(-3 * xp.concatenate(magnitudes, axis=2))],
        axis=2,
    )


def _encode_counts(
    sums: Any, rotation: Any, inverse_speed: Any, constants: Mapping[str, Any]
) -> Any:
    """Return the log visit counts, and means that shrink towards zero for low counts."""
    xp = get_array_module(sums)
    sums = sums.reshape(-1, math.prod(FEATURE_SHAPE[:2]), SUM_COUNT, 2)
    visits = sums[:, :, :1, :1]
    means = sums / (visits + _PRIOR_VISITS)
    to_local, twice = rotation * inverse_speed, rotation @ rotation
    # One matrix for each sum, as `HARMONICS` rotates them. The site-wide rows need none.
    matrices = [constants["identity"] * inverse_speed, to_local, to_local, twice, twice @ rotation]
    local_count = MAP_COUNT * FEATURE_SHAPE[1]
    local = (means[:, :local_count].swapaxes(1, 2) @ xp.stack(matrices, axis=1)).swapaxes(1, 2)
    means = _flatten_rows(xp.concatenate([local, means[:, local_count:]], axis=1), 2)
    log_visits = 0.5 * xp.log1p(visits[..., 0].clip(0.0, MAX_VISITS))
    return _flatten_rows(means + (log_visits - means) * constants["visit_column"])


def _flatten_rows(values: Any, start_axis: int = 1) -> Any:
    shape = values.shape
    return values.reshape(shape[0], *shape[1:start_axis], math.prod(shape[start_axis:]))
