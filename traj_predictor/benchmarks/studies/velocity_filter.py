"""Tunes the velocity filter for a model and for a Kalman baseline. It needs no ROS.

A robot follows straight plans through THÖR-MAGNI's validation runs, with the tracker model. The
results are the filter's defaults and the baseline of the `nav2` study.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from traj_predictor.benchmarks.navigation.driving.forecasting import KalmanTuning
from traj_predictor.benchmarks.navigation.driving.scenes import CROSSING, REPLAYED, build_scenes
from traj_predictor.benchmarks.navigation.driving.tuning import FilterEvaluator, SearchSpace
from traj_predictor.benchmarks.navigation.driving.world import Outcome
from traj_predictor.benchmarks.study import Study, StudySettings
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.models.registry import find_model
from traj_predictor.planning.velocity_filter.settings import VelocityFilterSettings

_START = VelocityFilterSettings(
    robot_radius=0.22,
    robot_speed=CROSSING.speed,
    risk_weight=10,
    risk_discount_time=2,
    standing_risk_weight=0.5,
    contact_margin=0.1,
    contact_model="standing",
)
_FILTER_SPACE: SearchSpace = (
    ("contact_model", ("passing",)),
    ("risk_weight", (5, 20)),
    ("standing_risk_weight", (0.2, 0.8)),
    ("risk_discount_time", (1.2, 4)),
    ("contact_margin", (0, 0.2)),
    ("risk_weight", (7, 14)),
)
_KALMAN_SPACE: SearchSpace = (("std_scale", (0.5, 1.5)), ("position_noise", (0.1,)))


@dataclass(frozen=True)
class FilterTuningSettings(StudySettings):
    model: str = setting("general", "The model to tune the filter for.")
    episodes: int = setting(50, "Validation episodes.", minimum=1, maximum=10_000)


def run(settings: FilterTuningSettings) -> Iterator[Table]:
    model = find_model(settings.model)
    scenes = build_scenes(settings, REPLAYED, "validation", settings.episodes)
    evaluator = FilterEvaluator(settings, scenes)

    def evaluate_kalman(tuning: KalmanTuning) -> Outcome:
        return evaluator.evaluate(tuning, tuning.make_model(), tuning.std_scale)

    tuned = evaluator.tune(_START, _FILTER_SPACE, lambda tuning: evaluator.evaluate(tuning, model))
    kalman = evaluator.tune(
        KalmanTuning.from_mapping(_START.as_dict()),
        [*_KALMAN_SPACE, *_FILTER_SPACE],
        evaluate_kalman,
    )
    names = dict(_FILTER_SPACE) | dict(_KALMAN_SPACE)
    results = [
        ("no filter", evaluator.evaluate(_START), {}),
        (settings.model, evaluator.evaluate(tuned, model), tuned.as_dict()),
        ("Kalman", evaluate_kalman(kalman), kalman.as_dict()),
    ]
    rows = [
        [
            name,
            f"{100 * outcome.moving_contacts:.0f}",
            f"{outcome.has_contact:.0%}",
            f"{outcome.seconds:.1f} s",
            ", ".join(f"{key} {values[key]}" for key in names if key in values),
        ]
        for name, outcome, values in results
    ]
    columns = ["Forecasts", "Contacts while moving, per 100", "Any contact", "Time", "Settings"]
    yield Table(f"Tuned on {len(scenes)} validation episodes", columns, rows)


STUDY = Study(FilterTuningSettings, run)
