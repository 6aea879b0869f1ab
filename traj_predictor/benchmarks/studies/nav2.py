"""Contacts and time to goal in the installed Nav2, with and without the velocity filter.

Every setup drives the same episodes, in simulated time, on localhost. It needs Nav2 from Jazzy or
later and this package's ROS build. Finished episodes are kept under --out, so a run resumes.
"""

import contextlib
import functools
import pkgutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from traj_predictor.benchmarks.cache import get_or_compute
from traj_predictor.benchmarks.navigation.curves import compute_bootstrap_weights, compute_interval
from traj_predictor.benchmarks.navigation.driving.scenes import (
    CROSSING,
    REACTIVE,
    REPLAYED,
    Scene,
    build_scenes,
)
from traj_predictor.benchmarks.navigation.driving.setups import (
    CONTROLLER_PLUGINS,
    FILTER,
    KALMAN_FILTER,
    NAV2_PACKAGES,
    SETUP_NAMES,
    STOCK,
    Setup,
    build_setup,
)
from traj_predictor.benchmarks.navigation.driving.world import Outcome
from traj_predictor.benchmarks.study import Study, StudySettings, validate_choices
from traj_predictor.core.arrays import Floats
from traj_predictor.core.errors import SetupError
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.models.registry import find_model
from traj_predictor.planning.velocity_filter.settings import VelocityFilterSettings
from traj_predictor.ros.nav2_parameters import read_parameters

_HARNESS_PACKAGE = "traj_predictor.benchmarks.ros_harness"
_INSTALL_HINT = "install ros-$ROS_DISTRO-navigation2 and ros-$ROS_DISTRO-nav2-bringup"
_COLUMNS = ("Contacts while moving, per 100", "Episodes with a contact", "Time to goal")


@dataclass(frozen=True)
class Nav2Settings(VelocityFilterSettings, StudySettings):
    robot_radius: float = setting(0.22, "As in the Nav2 parameters.", minimum=0, maximum=0.5)
    robot_speed: float = setting(CROSSING.speed, "Nav2's top speed.", minimum=0.25, maximum=10)
    nav2_params: str = setting("", "A Nav2 parameter file. Default: that of nav2_bringup.")
    controller: str = setting(
        "file",
        "The file's controller, or Regulated Pure Pursuit with its defaults.",
        choices=("file", *CONTROLLER_PLUGINS),
    )
    setups: tuple[str, ...] = setting(
        (STOCK, FILTER, KALMAN_FILTER), f"The setups to compare: {', '.join(SETUP_NAMES)}."
    )
    model: str = setting("general", "The model of all setups but kalman-filter.")
    episodes: int = setting(150, "Episodes in replayed crowds.", minimum=0, maximum=10_000)
    reactive_episodes: int = setting(
        30, "Episodes with simulated people who avoid the robot.", minimum=0, maximum=10_000
    )
    part: str = setting("test", "The episodes to report on.", choices=("test", "validation"))


def run(settings: Nav2Settings) -> Iterator[Table]:
    names = validate_choices("setups", settings.setups, SETUP_NAMES)
    parameters = read_parameters(_find_nav2_parameters(settings))
    controller = "" if settings.controller == "file" else settings.controller
    model = find_model(settings.model)
    setups = {name: build_setup(name, parameters, controller, model, settings) for name in names}
    for kind, count in ((REPLAYED, settings.episodes), (REACTIVE, settings.reactive_episodes)):
        if scenes := build_scenes(settings, kind, settings.part, count):
            outcomes = {name: run_setup(settings, setup, scenes) for name, setup in setups.items()}
            yield build_table(f"{count} episodes with {kind} people", scenes, outcomes)


def run_setup(settings: StudySettings, setup: Setup, scenes: Sequence[Scene]) -> Floats:
    """Return the (episodes, fields of `Outcome`) results. Nav2 starts only if one is not cached."""
    with contextlib.ExitStack() as stack:

        @functools.cache
        def start_driver() -> Any:
            harness = pkgutil.resolve_name(f"{_HARNESS_PACKAGE}.nodes:NodeHarness")()
            stack.callback(harness.close)
            return pkgutil.resolve_name(f"{_HARNESS_PACKAGE}.nav2:Nav2Driver")(harness, setup)

        def get_outcome(scene: Scene) -> Sequence[float]:
            key = ("nav2", setup, scene.name, scene.plan)
            outcome: Sequence[float] = get_or_compute(
                settings, key, lambda: start_driver().run_episode(scene)
            )
            return outcome

        return np.array(list(map(get_outcome, scenes)), float)


def build_table(title: str, scenes: Sequence[Scene], outcomes: Mapping[str, Floats]) -> Table:
    """One row per setup, then the paired relative changes from the baselines."""
    weights = compute_bootstrap_weights(
        np.unique([s.block for s in scenes], return_inverse=True)[1]
    )
    means = {name: weights @ values[:, : len(_COLUMNS)] for name, values in outcomes.items()}
    fields = {name: Outcome(*values.T) for name, values in outcomes.items()}
    formats: list[Callable[[float], str]] = [
        lambda value: f"{100 * value:.0f}",
        "{:.0%}".format,
        "{:.1f} s".format,
    ]
    rows = [
        [
            name,
            *map(_format_interval, means[name].T, formats),
            f"{np.sum(outcome.has_arrived):.0f}",
            f"{np.sum(outcome.abort_count):.0f}",
        ]
        for name, outcome in fields.items()
    ]
    pairs = [(name, STOCK) for name in outcomes if name != STOCK] + [(FILTER, KALMAN_FILTER)]
    for name, baseline in pairs:
        if name in outcomes and baseline in outcomes:
            changes = map(_format_change, means[name].T, means[baseline].T)
            lost_count = np.sum(fields[baseline].has_arrived > fields[name].has_arrived)
            rows.append([f"{name} against {baseline}", *changes, f"{lost_count} lost", ""])
    note = (
        "With 95% intervals from a block bootstrap. An episode that does not reach its goal counts "
        f"as {CROSSING.time_limit:g} s. A lost goal is one that only the baseline reached."
    )
    return Table(title, ["Setup", *_COLUMNS, "Goals reached", "Aborts"], rows, note)


def _format_interval(values: Floats, format_value: Callable[[float], str]) -> str:
    return "{} ({} to {})".format(*map(format_value, compute_interval(values)))


def _format_change(values: Floats, baseline: Floats) -> str:
    """A ratio has no interval if the baseline is 0 in more than 2.5% of the resamples."""
    if np.mean(baseline == 0) > 0.025:
        return "-"
    changes = (values - baseline) / np.maximum(baseline, 1e-9)
    return _format_interval(changes, "{:+.0%}".format)


def _find_nav2_parameters(settings: Nav2Settings) -> Path:
    """Return the parameter file, or raise `SetupError` with the missing ROS packages."""
    try:
        index = pkgutil.resolve_name("ament_index_python")
        installed = index.get_packages_with_prefixes()
    except (ImportError, OSError) as error:
        raise SetupError(f"this study needs ROS 2 and Nav2; {_INSTALL_HINT}") from error
    required = [*NAV2_PACKAGES.values(), *([] if settings.nav2_params else ["nav2_bringup"])]
    if missing := [name for name in required if name not in installed]:
        raise SetupError(f"this study needs Nav2's {', '.join(missing)}; {_INSTALL_HINT}")
    if "traj_predictor" not in installed:
        raise SetupError("this study needs this package's nodes; build and source its workspace")
    if settings.nav2_params:
        return Path(settings.nav2_params).expanduser()
    return Path(index.get_package_share_directory("nav2_bringup"), "params", "nav2_params.yaml")


STUDY = Study(Nav2Settings, run)
