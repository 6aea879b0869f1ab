"""All results of `evaluate`, in a form that merges across recordings."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

from traj_predictor.core.observation import Observation
from traj_predictor.evaluation.baselines import TUNED_BASELINES
from traj_predictor.evaluation.breakdown import BatchSource, Breakdown
from traj_predictor.evaluation.fingerprints import Fingerprint, has_overlap
from traj_predictor.evaluation.replayed import EvaluationRun
from traj_predictor.evaluation.report.examples import ExampleCollector, ReportExamples
from traj_predictor.evaluation.scoring import Scores
from traj_predictor.evaluation.statistics import Calibration
from traj_predictor.runtime.model_file import ModelCard


class DetailLevel(IntEnum):
    """What is collected. Each level includes the previous one."""

    VERDICT = 0
    METRICS = 1
    EXAMPLES = 2


@dataclass
class Assessment:
    """The dictionaries are keyed by model name."""

    recordings: list[str] = field(default_factory=list)
    scores: dict[str, Scores] = field(default_factory=dict)
    breakdowns: dict[str, Breakdown] = field(default_factory=dict)
    calibrations: dict[str, Calibration] = field(default_factory=lambda: defaultdict(Calibration))
    examples: ReportExamples = field(default_factory=ReportExamples)
    trained_on: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The scored recordings that overlap the model's training data."""

    def merge(self, other: "Assessment") -> None:
        self.recordings += other.recordings
        for name, scores in other.scores.items():
            breakdown = other.breakdowns[name]
            self.scores[name] = self.scores.get(name, Scores(scores.times)) + scores
            self.breakdowns.setdefault(name, Breakdown(scores.times, breakdown.references))
            self.breakdowns[name].merge(breakdown)
            self.calibrations[name].merge(other.calibrations[name])
            self.trained_on[name] += other.trained_on[name]
        self.examples.merge(other.examples)

    def select_best_baseline(self) -> str:
        """Return the baseline with the lowest ADE on moving people. Ties go to the simplest."""
        breakdown = self.breakdowns[TUNED_BASELINES[0]]
        return min(
            TUNED_BASELINES,
            key=lambda name: round(breakdown.compute_verdict(name)["reference_ade"] or 0, 9),
        )


def evaluate_recording(
    run: EvaluationRun,
    name: str,
    observations: Iterable[Observation],
    detail: DetailLevel = DetailLevel.METRICS,
    extra_references: Sequence[str] = (),
) -> Assessment:
    """Replay one recording through `run`, which must have the tuned baselines.

    Verdicts are available against those baselines, and against the models in `extra_references`.
    """
    source, references = BatchSource(name, run.settings.site), (*TUNED_BASELINES, *extra_references)
    breakdowns = {
        model: Breakdown(scores.times, references) for model, scores in run.scores.items()
    }
    assessment = Assessment([name], run.scores, breakdowns)
    collector, fingerprint = ExampleCollector(source, run.occupancy), Fingerprint()
    if any("fingerprints" in model.card.training for model in run.models.values()):
        observations = fingerprint.track_observations(observations)
    for batch in run.iter_batches(observations):
        keys = source.compute_keys(batch, sliced=detail >= DetailLevel.METRICS)
        for model_name, result in batch.results.items():
            breakdowns[model_name].accumulate(batch, model_name, source, keys)
            if detail >= DetailLevel.METRICS:
                assessment.calibrations[model_name].accumulate(result, batch.has_truth)
        if detail >= DetailLevel.EXAMPLES:
            collector.add(batch)
    assessment.examples = collector.get_examples()
    for model_name, model in run.models.items():
        if _is_training_data(model.card, name, fingerprint.encode()):
            assessment.trained_on[model_name].append(name)
    return assessment


def _is_training_data(card: ModelCard, name: str, fingerprint: str) -> bool:
    """Compare by content, or by file name if the card has no fingerprints."""
    if "fingerprints" in card.training:
        return any(has_overlap(fingerprint, stored) for stored in card.training["fingerprints"])
    return Path(name).name in card.training.get("data", ())
