"""The contact probability between a circular robot and a person with a Gaussian position.

For a stationary robot this is a disc convolved with the Gaussian; for a passing robot, the
cross-section of the swept strip convolved with it. Both are approximated by the sigmoid of a
quadratic with the same mass and second moments. That is exact for a wide isotropic Gaussian, keeps
the edge of a narrow one, and evaluates every point against every mode in one matrix product.
"""

import functools
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from traj_predictor.core.arrays import Floats
from traj_predictor.core.forecast import Forecast
from traj_predictor.core.planar import Points, to_complex
from traj_predictor.planning.occlusion import compute_ray_origins
from traj_predictor.site.walls import Walls

_PEAK_LOGITS = np.linspace(-30, 60, 451)
_MIN_CONTACT_RADIUS = 0.01
_CUTOFF_SIGMAS = 5


class Contact(IntEnum):
    """The contact model. The value is the number of dimensions of the miss distance.

    `PASSING` suits a path and overestimates where the robot and the person do not pass each other.
    `STANDING` suits a single pose and underestimates along a path.
    """

    PASSING = 1
    STANDING = 2


class ContactModes(NamedTuple):
    """The contact model of N people with K modes at S times."""

    quadratics: Floats
    """(S, N, K, 6) coefficients for `compute_monomials`."""
    weights: Floats
    """(N, K) mode probabilities times the person's existence probability."""
    origins: Points
    """(S, N, K) positions for `remove_separated_contacts`, in the forecast's frame."""


def compute_contact_modes(
    contact: Contact,
    forecast: Forecast,
    times: Floats,
    robot_radius: float,
    centre: Floats,
    extent: Floats,
    walls: Walls | None,
) -> ContactModes:
    """Build the contact model of `forecast` at `times`.

    The quadratics are relative to `centre`. People who stay more than 5 sigma outside the box
    `centre` +- `extent` at all `times` are omitted.
    """
    paths, covariances = forecast.at(times)
    x, y = (paths - centre).transpose(3, 2, 0, 1)
    (xx, xy), (_, yy) = covariances.transpose(3, 4, 2, 0, 1)
    squared_radius = np.maximum(forecast.radii + robot_radius, _MIN_CONTACT_RADIUS)[:, None] ** 2
    body_variance = squared_radius / (contact + 2)
    xx, yy = np.abs(xx) + body_variance, np.abs(yy) + body_variance
    near = np.abs(x) < extent[0] + _CUTOFF_SIGMAS * np.sqrt(xx)
    near &= np.abs(y) < extent[1] + _CUTOFF_SIGMAS * np.sqrt(yy)
    people = np.flatnonzero(near.any(axis=(0, 2)))
    x, y, xx, xy, yy = (values[:, people] for values in (x, y, xx, xy, yy))
    determinants = np.maximum(xx * yy - xy * xy, body_variance[people] ** 2)

    sharpnesses, variances = _compute_sigmoid_tables(contact)
    peaks = np.interp(
        np.log(squared_radius[people] / np.sqrt(determinants)), sharpnesses, _PEAK_LOGITS
    )
    scale = -np.interp(peaks, _PEAK_LOGITS, variances) / (2 * determinants)
    a, b, c = scale * yy, -scale * xy, scale * xx
    linear_x, linear_y = a * x + b * y, b * x + c * y
    logits = [a, 2 * b, c, -2 * linear_x, -2 * linear_y, peaks + linear_x * x + linear_y * y]
    # Halved, because tanh gives a sigmoid in one pass over the array.
    half_logits: Floats = (np.stack(logits, axis=-1) / 2).astype(np.float32)
    weights = forecast.probabilities[people] * forecast.existence_probabilities[people, None]
    origins = x + 1j * y + complex(*centre)
    if walls:
        origins = compute_ray_origins(walls, to_complex(forecast.positions[people]), origins)
    return ContactModes(half_logits, weights.astype(np.float32), origins)


def compute_monomials(x: Floats, y: Floats) -> Floats:
    """Return the (..., 6, P) quadratic monomials of (..., P) point coordinates."""
    x, y = x.astype(np.float32, order="C"), y.astype(np.float32, order="C")
    return np.stack([x * x, x * y, y * y, x, y, np.ones_like(x)], axis=-2)


def compute_contact_probability(weights: Floats, half_logits: Floats) -> Floats:
    """Return (..., P) from (..., K) mode weights and (..., K, P) quadratics @ monomials."""
    half_weights = weights[..., None, :] / 2
    summed: Floats = (half_weights @ np.tanh(half_logits))[..., 0, :] + half_weights.sum(axis=-1)
    return summed


@functools.cache
def _compute_sigmoid_tables(dimensions: int) -> tuple[Floats, Floats]:
    """Return the sharpness and variance of sigmoid(peak - radius^2 / 2) at `_PEAK_LOGITS`.

    Sharpness is log(r^2 / variance), where r is the radius of a ball with the same mass.
    """
    spacing = 0.05
    radii = np.arange(spacing / 2, 14, spacing)
    shells = (
        radii ** (dimensions - 1) * spacing / (1 + np.exp(radii**2 / 2 - _PEAK_LOGITS[:, None]))
    )
    masses = shells.sum(axis=1)
    variances = shells @ radii**2 / (dimensions * masses)
    return np.log((dimensions * masses) ** (2 / dimensions) / variances), variances
