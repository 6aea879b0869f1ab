"""A simulated workshop in the manner of THÖR-MAGNI, with true roles and actions."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from traj_predictor.core.errors import InputError
from traj_predictor.core.observation import Observation, Recording
from traj_predictor.core.planar import to_xy
from traj_predictor.core.pose import IDENTITY
from traj_predictor.core.settings import Settings, setting
from traj_predictor.simulation.crowd import TIME_STEP, Crowd
from traj_predictor.simulation.layout import STANDARD_HALL, Layout, generate_layout
from traj_predictor.simulation.roles import assign_roles

_WARM_UP_STEPS = 40
_AREA_PER_PERSON = 10
_MAX_POSITIONS = 10_000_000


@dataclass(frozen=True)
class WorkshopSettings(Settings):
    duration: float = setting(120.0, "Seconds to simulate.", minimum=1, maximum=7200)
    rate: float = setting(10.0, "Observation rate, in Hz.", minimum=0.5, maximum=200)
    people: int = setting(
        10, "People in the hall, which grows to give each 10 m².", minimum=1, maximum=300
    )
    roles: tuple[str, ...] = setting((), "Roles, assigned round-robin. Empty means all seven.")
    noise: float = setting(
        0.01, "Standard deviation of each coordinate, in metres.", minimum=0, maximum=1
    )
    seed: int = setting(0, "Seed of the people's behaviour.", minimum=0, maximum=2**32 - 1)
    layout: int = setting(
        0,
        "0 is the standard hall. Any other number seeds a size, goals, obstacles and a rotation.",
        minimum=0,
        maximum=2**32 - 1,
    )


def layout_of(settings: WorkshopSettings) -> Layout:
    """Return the hall that `simulate` uses for `settings`."""
    rng = np.random.default_rng(settings.layout)
    layout = generate_layout(rng) if settings.layout else STANDARD_HALL
    area_ratio = settings.people * _AREA_PER_PERSON / (layout.size.real * layout.size.imag)
    return layout.scale(math.sqrt(max(area_ratio, 1)))


def simulate(settings: WorkshopSettings) -> Recording:
    """Simulate a recording, deterministically. `rate` and `noise` do not affect the motion."""
    if settings.duration * max(settings.rate, 1 / TIME_STEP) * settings.people > _MAX_POSITIONS:
        raise InputError(
            f"the simulation exceeds the limit of {_MAX_POSITIONS:,} positions; "
            "reduce duration, rate or people"
        )
    layout, groups = layout_of(settings), assign_roles(settings.people, settings.roles)
    rng = np.random.default_rng([settings.seed, settings.layout])
    (noise_seed,) = rng.integers(2**32, size=1)
    crowd = Crowd(layout, groups, rng)
    states = []
    for _ in range(_WARM_UP_STEPS + math.ceil(settings.duration / TIME_STEP) + 1):
        crowd.step()
        states.append((crowd.positions, crowd.gazes, crowd.actions.tolist()))
    step_positions, gazes, actions = zip(*states[_WARM_UP_STEPS:], strict=True)

    stamps = np.arange(math.ceil(settings.duration * settings.rate)) / settings.rate
    step_times = np.arange(len(step_positions)) * TIME_STEP
    positions = layout.pose.apply(to_xy(CubicSpline(step_times, np.array(step_positions))(stamps)))
    positions += np.random.default_rng(noise_seed).normal(0, settings.noise, positions.shape)
    headings = np.angle(
        CubicSpline(step_times, np.array(gazes))(stamps) * np.exp(1j * layout.pose.yaw)
    )
    ids = [str(index + 1) for index in range(settings.people)]
    labels = [name for name, size in groups for _ in range(size)]
    return Recording.from_observations(
        f"simulated workshop {settings.layout}-{settings.seed}",
        (
            Observation(
                stamp,
                ids,
                positions[frame],
                labels,
                actions[int(stamp / TIME_STEP + 1e-6)],
                headings=headings[frame],
                to_site=IDENTITY,
            )
            for frame, stamp in enumerate(stamps.tolist())
        ),
    )
