"""Collisions against time to goal, as one planner crosses replayed crowds with each predictor.

Replayed people do not react to the robot. The baselines are tuned on validation recordings, and
ours runs as shipped. Fold models that are not under --out are trained first.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from traj_predictor.benchmarks.navigation.calibration import RISK_BIN_EDGES, format_calibration_bins
from traj_predictor.benchmarks.navigation.crowds import (
    FRAME_SECONDS,
    MIN_TRACK_AGE_FRAMES,
    build_crowd,
)
from traj_predictor.benchmarks.navigation.curves import (
    BLOCK_FRAMES,
    DELAYS,
    compute_bootstrap_weights,
    compute_interval,
    concatenate_outcomes,
    interpolate_rates,
)
from traj_predictor.benchmarks.navigation.episodes import Outcomes
from traj_predictor.benchmarks.navigation.methods import (
    BASELINES,
    COSTMAP,
    KALMAN,
    METHODS,
    ORACLE,
    RISK,
    TEST_TUNED,
    BaselineParameters,
    Scenario,
    tune_baseline,
)
from traj_predictor.benchmarks.navigation.plots import plot_curves
from traj_predictor.benchmarks.splits import open_fold_recordings, open_magni_runs
from traj_predictor.benchmarks.studies.eth_ucy import EthUcySettings, get_fold_model
from traj_predictor.benchmarks.study import Study
from traj_predictor.core.arrays import Floats
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.models.registry import find_model

MAGNI, ETH_UCY = "THÖR-MAGNI", "ETH/UCY"

# The fraction of `episodes` that each validation recording gets.
_MAGNI_TUNING_FRACTION, _FOLD_TUNING_FRACTION = 0.16, 0.06
_SUMMARY_DELAY_INDEX = DELAYS.index(0.2)


@dataclass(frozen=True)
class NavigationSettings(EthUcySettings):
    model: str = setting("general", "The model for THÖR-MAGNI.")
    episodes: int = setting(1000, "Crossings in each data set.", minimum=1, maximum=100_000)
    noise: float = setting(
        0.05, "The standard deviation of tracker noise, in metres.", minimum=0, maximum=1
    )
    part: str = setting("test", "The recordings to report on.", choices=("test", "validation"))


class SceneResult(NamedTuple):
    name: str
    scenarios: list[Scenario]
    parameters: dict[str, BaselineParameters]
    outcomes: dict[str, Outcomes]
    risks: Floats


def run(settings: NavigationSettings) -> Iterator[Table]:
    scenes = [_evaluate_scene(settings, name) for name in (MAGNI, *settings.folds)]
    data_sets = {MAGNI: scenes[:1]} | ({ETH_UCY: scenes[1:]} if settings.folds else {})
    for members in data_sets.values():
        _add_test_tuned_baseline(members)
    panels = {name: _pool_outcomes(members) for name, members in data_sets.items()}
    image_path = settings.prepare_output_path("navigation.png")
    plot_curves(panels, image_path)
    for title, pooled in (
        {**panels, "Both": _pool_outcomes(scenes)} if settings.folds else panels
    ).items():
        yield _build_comparison_table(title, *pooled)
    yield _build_scene_table(scenes, f"The plot is {image_path}.")
    yield _build_calibration_table(data_sets)


def build_scenarios(settings: NavigationSettings, scene: str, part: str) -> list[Scenario]:
    if scene == MAGNI:
        recordings = open_magni_runs(settings, part)
    else:
        directory = settings.get_dataset_directory("eth_ucy")
        recordings = open_fold_recordings(directory, scene, "val" if part == "validation" else part)
    if part == "validation":
        # Equal in every fold, so that folds share cached results for their common files.
        fraction = _MAGNI_TUNING_FRACTION if scene == MAGNI else _FOLD_TUNING_FRACTION
    else:
        fraction = 1 / len(recordings) / (1 if scene == MAGNI else len(settings.folds))
    count = math.ceil(settings.episodes * fraction)
    return [
        Scenario(settings, build_crowd(recording), count, settings.noise)
        for recording in recordings
    ]


def _evaluate_scene(settings: NavigationSettings, name: str) -> SceneResult:
    validation = build_scenarios(settings, name, "validation")
    scenarios = build_scenarios(settings, name, "test") if settings.part == "test" else validation
    model = find_model(settings.model) if name == MAGNI else get_fold_model(settings, name)
    parameters = {baseline: tune_baseline(baseline, validation) for baseline in BASELINES}

    def run_method(method: str, scenario: Scenario) -> Outcomes:
        if method in BASELINES:
            return scenario.run_baseline(method, parameters[method])
        return scenario.run_oracle() if method == ORACLE else scenario.run_model(method, model)

    outcomes = {
        method: concatenate_outcomes([run_method(method, scenario) for scenario in scenarios])
        for method in METHODS
    }
    risks = np.hstack([scenario.compute_risks(model) for scenario in scenarios])
    return SceneResult(name, scenarios, parameters, outcomes, risks)


def _add_test_tuned_baseline(scenes: Sequence[SceneResult]) -> None:
    tuning = tune_baseline(KALMAN, [scenario for scene in scenes for scenario in scene.scenarios])
    for scene in scenes:
        scene.outcomes[TEST_TUNED] = concatenate_outcomes(
            [scenario.run_baseline(KALMAN, tuning) for scenario in scene.scenarios]
        )


def _pool_outcomes(scenes: Sequence[SceneResult]) -> tuple[dict[str, Outcomes], Floats]:
    scenarios = [scenario for scene in scenes for scenario in scene.scenarios]
    blocks = [
        scenario.episodes.frames // BLOCK_FRAMES * len(scenarios) + number
        for number, scenario in enumerate(scenarios)
    ]
    outcomes = {
        method: concatenate_outcomes([scene.outcomes[method] for scene in scenes])
        for method in scenes[0].outcomes
    }
    return outcomes, compute_bootstrap_weights(np.concatenate(blocks))


def _compute_rates(
    outcomes: Mapping[str, Outcomes], weights: Floats, metric: str
) -> dict[str, Floats]:
    return {
        method: interpolate_rates(getattr(result, metric), result.seconds, weights)
        for method, result in outcomes.items()
    }


def _format_changes(
    rates: Mapping[str, Floats], method: str, baselines: Sequence[str] = BASELINES
) -> list[str]:
    """The relative change from the best baseline, which is selected per delay and resample."""
    best = np.min([rates[baseline] for baseline in baselines], axis=0)
    changes = compute_interval((rates[method] - best) / np.maximum(best, 1e-9))
    return ["{:+.0%} ({:+.0%} to {:+.0%})".format(*values) for values in changes.T]


def _build_comparison_table(title: str, outcomes: Mapping[str, Outcomes], weights: Floats) -> Table:
    rates, contacts = (
        _compute_rates(outcomes, weights, metric) for metric in ("collisions", "contacts")
    )
    rows = [
        [
            method,
            *("{:.1f} ({:.1f} to {:.1f})".format(*bounds) for bounds in compute_interval(values).T),
        ]
        for method, values in rates.items()
    ]
    rows += [
        [f"{method}, against the best baseline", *_format_changes(rates, method)]
        for method in (RISK, COSTMAP)
    ]
    rows.append(
        [f"{RISK}, against hindsight too", *_format_changes(rates, RISK, (*BASELINES, TEST_TUNED))]
    )
    rows.append([f"{RISK}, counting every contact", *_format_changes(contacts, RISK)])
    oracle = outcomes[ORACLE]
    return Table(
        f"{title}: collisions in 100 crossings, at equal time to goal",
        ["", *(f"{delay:.0%} slower" for delay in DELAYS)],
        rows,
        f"{weights.shape[1]:,} crossings, with 95% intervals. Ignoring people takes "
        f"{oracle.seconds[0].mean():.1f} s and gives {100 * oracle.collisions[0].mean():.0f} "
        f"collisions. A contact is a collision once its person has been recorded for "
        f"{MIN_TRACK_AGE_FRAMES * FRAME_SECONDS:g} s.",
    )


def _build_scene_table(scenes: Sequence[SceneResult], note: str) -> Table:
    rows = []
    for scene in scenes:
        rates, kalman = (
            _compute_rates(*_pool_outcomes([scene]), "collisions"),
            scene.parameters[KALMAN],
        )
        noises = kalman.acceleration_noise, kalman.acceleration_noise * kalman.noise_ratio
        cells = (f"{rates[method][0, _SUMMARY_DELAY_INDEX]:.1f}" for method in METHODS)
        tuning = "{:.2f}, {:.3f}, {:.1f}, {:.1f}".format(
            *noises, kalman.margin, kalman.discount_time
        )
        rows.append([scene.name, *cells, f"{tuning}, {kalman.contact.name.lower()}"])
    return Table(
        f"By scene, {DELAYS[_SUMMARY_DELAY_INDEX]:.0%} slower",
        ["scene", *METHODS, "Kalman's tuning"],
        rows,
        f"Tuning: acceleration_noise, position_noise, margin, discount_time and contact. {note}",
    )


def _build_calibration_table(data_sets: Mapping[str, Sequence[SceneResult]]) -> Table:
    return Table(
        "Predicted risk of a straight path / observed contact frequency",
        ["risk", *(f"{low:.0%} to {high:.0%}" for low, high in itertools.pairwise(RISK_BIN_EDGES))],
        [
            [name, *format_calibration_bins(*np.hstack([scene.risks for scene in scenes]))]
            for name, scenes in data_sets.items()
        ],
    )


STUDY = Study(NavigationSettings, run)
