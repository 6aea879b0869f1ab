"""Gradient-free coordinate search over numeric settings."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

from traj_predictor.core.settings import SettingsType


def search_settings(
    initial_settings: SettingsType,
    names: Sequence[str],
    compute_error: Callable[[SettingsType], float],
    rounds: int,
    min_improvement: float = 0.001,
) -> SettingsType:
    """Scale each setting in `names` up or down while the error falls, by less in each round.

    A relative improvement below `min_improvement` is treated as noise and rejected.
    """
    compute_error = functools.cache(compute_error)
    specs = {spec.name: spec for spec in initial_settings.get_specs()}
    best = initial_settings
    for round_index in range(rounds):
        factor = 2 ** (1 / (1 + round_index))
        for name in names:
            for scale in (factor, 1 / factor):
                while True:
                    value = float(f"{getattr(best, name) * scale:.2g}")
                    value = min(max(value, specs[name].minimum), specs[name].maximum)
                    candidate = dataclasses.replace(
                        best, **{name: type(getattr(best, name))(value)}
                    )
                    if compute_error(candidate) >= (1 - min_improvement) * compute_error(best):
                        break
                    best = candidate
    return best
