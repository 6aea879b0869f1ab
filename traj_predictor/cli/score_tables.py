"""Formats scores as the tables that `evaluate`, `train` and `demo` print."""

import math
from collections.abc import Iterator, Mapping

from traj_predictor.core.table import Table
from traj_predictor.evaluation.assessment import Assessment
from traj_predictor.evaluation.baselines import TUNED_BASELINES
from traj_predictor.evaluation.metrics import COLLISION_DISTANCE
from traj_predictor.evaluation.replayed import PUBLISHED
from traj_predictor.evaluation.scoring import ERROR_CUTOFF, NEARBY_DISTANCE, Scores
from traj_predictor.evaluation.statistics import CONFIDENCE, MIN_TRACK_COUNT

_MAX_HORIZON_ROWS = 4


def iter_score_tables(assessment: Assessment) -> Iterator[Table]:
    scores, reference = assessment.scores, assessment.select_best_baseline()
    first = next(iter(scores.values()))
    yield _make_verdict_table(assessment, reference)
    yield make_overall_table(scores)
    if first.detection:
        yield make_detection_table(scores)
    yield _make_complete_table(scores)
    # The other baselines would only widen these two tables.
    selected = {
        name: model_scores
        for name, model_scores in scores.items()
        if name in (next(iter(scores)), reference) or name not in TUNED_BASELINES
    }
    if any(first.labels):
        yield make_label_table(selected)
    yield _make_horizon_table(selected)
    yield _make_quality_table(scores)


def make_overall_table(scores: Mapping[str, Scores]) -> Table:
    first, rows = next(iter(scores.values())), []
    for name, model_scores in scores.items():
        summary, moving = model_scores.summary(), model_scores.summary(moving=True)
        rows.append(
            [
                name,
                _format_ade_fde(moving),
                str(model_scores.modes),
                _format_ade_fde(moving, "min_"),
                _format_ade_fde(model_scores.summary(moving=False)),
                f"{summary['windows']:,}",
                f"{summary['no_forecast']:,}",
            ]
        )
    note = (
        f"{first.summary(moving=True)['windows']:,} windows are of moving people. Each step is "
        "averaged over the windows that reach it. Best of K takes the lowest ADE and the lowest "
        "FDE separately; the other columns are the forecast with modes=1. In all tables, * marks "
        "errors that end early because no track lasts the horizon."
    )
    if drops := _format_drops(first):
        note += f" Dropped or restarted: {drops}."
    return Table(
        f"ADE/FDE in metres, up to {first.times[-1]:g} s ahead",
        ["model", "moving", "K", "best of K", "standing", "scored", "no forecast"],
        rows,
        note,
    )


def make_label_table(scores: Mapping[str, Scores]) -> Table:
    first = next(iter(scores.values()))
    rows = [
        [
            label or "(none)",
            f"{first.summary(label)['windows']:,}",
            *(
                _format_ade_fde(scores[name].summary(label), prefix)
                for _, name, prefix in _iter_columns(scores)
            ),
        ]
        for label in first.labels
    ]
    return Table(
        "By label", ["label", "scored", *(title for title, *_ in _iter_columns(scores))], rows
    )


def _make_verdict_table(assessment: Assessment, reference: str) -> Table:
    scores = assessment.scores
    verdicts = {name: assessment.breakdowns[name].compute_verdict(reference) for name in scores}
    rows = [
        [
            name,
            verdict["outcome"],
            *(format_change(verdict[f"{metric}_change"]) for metric in ("ade", "fde")),
            f"{verdict['tracks']:,}",
        ]
        for name, verdict in verdicts.items()
        if name != reference
    ]
    note = (
        f"One path up to {verdicts[reference]['horizon']:g} s ahead, on the windows that both "
        f"models forecast. The {CONFIDENCE:.0%} confidence intervals are computed over tracks, and "
        f"need at least {MIN_TRACK_COUNT}."
    )
    if not scores[reference].detection:
        note += " Without --truth, the tracker's missed people and ghosts are not counted."
    if PUBLISHED in scores:
        drops = _format_drops(scores[PUBLISHED])
        note += f" {PUBLISHED} is the recorded output; its one path is the most probable mode."
        note += f" Dropped from it: {drops}." if drops else ""
    title = f"Moving people, against the best baseline: {reference}"
    return Table(title, ["model", "verdict", "ADE", "FDE", "tracks"], rows, note)


def make_detection_table(scores: Mapping[str, Scores]) -> Table:
    summaries = {name: model_scores.summarize_detection() for name, model_scores in scores.items()}
    return Table(
        "Missed people and ghosts",
        ["model", "nearby, no forecast", "ghosts", "penalized ADE"],
        [
            [
                name,
                _format_number(summary["nearby_no_forecast"], ".1%"),
                _format_number(summary["ghost_fraction"], ".1%"),
                _format_number(summary["penalized_ade"], ".3f"),
            ]
            for name, summary in summaries.items()
        ],
        f"Nearby is within {NEARBY_DISTANCE:g} m of the robot, or everyone without a robot pose. "
        f"The penalized ADE charges {ERROR_CUTOFF:g} m for each missed person and each ghost "
        "nearby, so use it to compare trackers.",
    )


def format_change(metrics: Mapping[str, float | None]) -> str:
    value, low, high = (_format_number(metrics[name], "+.1%") for name in ("value", "low", "high"))
    return value if metrics["low"] is None else f"{value} ({low} to {high})"


def _format_drops(scores: Scores) -> str:
    return ", ".join(f"{reason} ({count:,})" for reason, count in scores.drops.items())


def _make_complete_table(scores: Mapping[str, Scores]) -> Table:
    summaries = {name: model_scores.summary(complete=True) for name, model_scores in scores.items()}
    return Table(
        "Moving and standing people together",
        ["model", "all windows", "complete", "complete, best of K", "complete windows"],
        [
            [
                name,
                _format_ade_fde(scores[name].summary()),
                _format_ade_fde(summary),
                _format_ade_fde(summary, "min_"),
                f"{summary['windows']:,}",
            ]
            for name, summary in summaries.items()
        ],
        "A complete window has a full history and a full future, as published protocols require.",
    )


def _make_horizon_table(scores: Mapping[str, Scores]) -> Table:
    steps = {name: model_scores.by_horizon() for name, model_scores in scores.items()}
    first = next(iter(steps.values()))
    step_indices = range(len(first))[:: -math.ceil(len(first) / _MAX_HORIZON_ROWS)][::-1]
    rows = [
        [
            f"{first[step]['ahead']:g} s",
            _format_number(first[step]["share_scored"], ".0%"),
            *(
                _format_ade_fde(steps[name][step], prefix)
                for _, name, prefix in _iter_columns(scores)
            ),
        ]
        for step in step_indices
    ]
    titles = [title for title, *_ in _iter_columns(scores)]
    return Table("By horizon", ["ahead", "fraction scored", *titles], rows)


def _make_quality_table(scores: Mapping[str, Scores]) -> Table:
    summaries = {name: model_scores.summary() for name, model_scores in scores.items()}
    true_rate = _format_number(next(iter(summaries.values()))["true_collision_rate"], ".1%")
    return Table(
        "Uncertainty and scenes",
        ["model", "NLL", "in 90% region", "top rank", "joint best of K", "collisions", "fallback"],
        [
            [
                name,
                _format_number(summary["nll"], ".2f"),
                _format_number(summary["coverage"], ".1%"),
                "/".join(
                    _format_number(summary[f"top_rank_{key}"], ".0%")
                    for key in ("probability", "closest")
                ),
                _format_ade_fde(summary, "joint_"),
                _format_number(summary["collision_rate"], ".1%"),
                _format_number(summary["fallback_share"], ".1%"),
            ]
            for name, summary in summaries.items()
        ],
        "Top rank is the first path's mean probability / how often it is the closest. "
        f"Collisions are single paths that pass within {COLLISION_DISTANCE} m of another. "
        f"The ground-truth collision rate is {true_rate}.",
    )


def _iter_columns(scores: Mapping[str, Scores]) -> Iterator[tuple[str, str, str]]:
    """Yield (title, model name, metric prefix) for each single-path and best-of-K column."""
    for name, model_scores in scores.items():
        yield name, name, ""
        if model_scores.modes > 1:
            yield f"{name}, best of {model_scores.modes}", name, "min_"


def _format_ade_fde(metrics: Mapping[str, float], prefix: str = "") -> str:
    text = "/".join(_format_number(metrics[prefix + name], ".3f") for name in ("ade", "fde"))
    return f"{text}*" if metrics.get("unreached_steps") and metrics["windows"] else text


def _format_number(value: float | None, format_spec: str) -> str:
    return format(value, format_spec) if value is not None and math.isfinite(value) else "-"
