"""One recording through the tracker model and a pipeline, scored against the recording."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from traj_predictor.core.arrays import Floats
from traj_predictor.core.observation import Observation, Recording
from traj_predictor.core.planar import to_complex
from traj_predictor.evaluation.replayed import EvaluationRun, FrameBatch
from traj_predictor.evaluation.scoring import Scores, score_forecasts
from traj_predictor.evaluation.statistics import Calibration
from traj_predictor.pipeline import Pipeline, PipelineSettings
from traj_predictor.runtime.model_file import Model
from traj_predictor.simulation.tracker import TrackerOutput
from traj_predictor.tracks.tracks import Tracks

MODEL = "model"
TOP_RANK = "top rank"
"""The scores of the most probable of the K paths, in place of the one-path forecast."""

_HIDDEN_DISTANCE = 6.0
_MIN_HIDDEN_SECONDS, _MAX_HIDDEN_SECONDS = 1.5, 4.0
# An unfiltered forecast does not depend on the previous one, so a sample of frame pairs suffices.
_PAIR_INTERVAL = 7


class Variant(NamedTuple):
    track_layer: bool
    """If false, ids are not linked, tracks end at `gap_limit` and velocities are not read."""
    filter_modes: bool


@dataclass
class Measurements:
    scores: dict[str, Scores] = field(default_factory=dict)
    calibration: Calibration = field(default_factory=Calibration)
    hidden_matches: list[bool] = field(default_factory=list)
    """For each nearby hidden person in each scored frame, whether a forecast matches them."""
    jumps: list[float] = field(default_factory=list)
    """How far the end of a detected person's top path moved between two frames, in metres."""

    def add_scores(self, name: str, scores: Scores) -> None:
        self.scores[name] = self.scores.get(name, Scores(scores.times)) + scores

    def merge(self, other: "Measurements") -> None:
        for name, scores in other.scores.items():
            self.add_scores(name, scores)
        self.calibration.merge(other.calibration)
        self.hidden_matches += other.hidden_matches
        self.jumps += other.jumps


def measure_clean(model: Model, recording: Recording, variant: Variant) -> Measurements:
    """Score `variant` on the recording itself, with no tracker model."""
    run = _make_run(model, recording, variant, is_tracked=False)
    for _ in run.iter_batches(recording):
        pass
    return Measurements(run.scores)


def measure_tracked(
    model: Model, truth: Recording, tracked: TrackerOutput, variant: Variant
) -> Measurements:
    """Score `variant` on the tracker's output. With the filter on, it forecasts every frame."""
    run, measurements = _make_run(model, truth, variant, is_tracked=True), Measurements()
    detection_stamps = defaultdict(list)
    for observation, true_ids in zip(tracked.recording, tracked.true_ids, strict=True):
        for true_id in filter(None, true_ids):
            detection_stamps[true_id].append(observation.stamp)
    stamps_by_id = {name: np.array(stamps) for name, stamps in detection_stamps.items()}

    observations = _record_jumps(run.pipelines[MODEL], tracked, variant, measurements.jumps)
    for batch in run.iter_batches(observations):
        result = batch.results[MODEL]
        measurements.calibration.accumulate(result, batch.has_truth)
        measurements.hidden_matches += _match_hidden_people(batch, stamps_by_id)
        top_paths = result.forecasts._replace(single_paths=result.forecasts.modes.paths[:, 0])
        top = score_forecasts(batch.windows, result.scores.times, top_paths, result.forecast_rows)
        measurements.add_scores(TOP_RANK, top.scores)
    measurements.scores |= run.scores
    return measurements


def _make_run(
    model: Model, recording: Recording, variant: Variant, *, is_tracked: bool
) -> EvaluationRun:
    run = EvaluationRun(
        {MODEL: model},
        PipelineSettings(filter_modes=variant.filter_modes),
        recording.occupancy,
        truth=recording if is_tracked else None,
        tuned_baselines=is_tracked,
    )
    if not variant.track_layer:
        pipeline = run.pipelines[MODEL]
        pipeline.tracks = Tracks(model.card.window, steps=pipeline.predictor.learning_steps)
    return run


def _record_jumps(
    pipeline: Pipeline, tracked: TrackerOutput, variant: Variant, jumps: list[float]
) -> Iterator[Observation]:
    """Yield each observation. Once the consumer has passed it to `pipeline`, forecast it."""
    previous_ends: dict[tuple[str, str | None], complex] = {}
    frames = zip(tracked.recording, tracked.true_ids, strict=True)
    for index, (observation, true_ids) in enumerate(frames):
        yield (
            observation
            if variant.track_layer
            else dataclasses.replace(observation, velocities=None)
        )
        ends = {}
        if variant.filter_modes:
            pipeline.forecast(modes=1)  # The one-path forecast has its own filter state.
        if variant.filter_modes or index % _PAIR_INTERVAL < 2:
            ends = _forecast_ends(pipeline, observation.ids, true_ids)
        jumps += [
            abs(end - previous_ends[key]) for key, end in ends.items() if key in previous_ends
        ]
        previous_ends = ends


def _forecast_ends(
    pipeline: Pipeline, ids: Sequence[str], true_ids: Sequence[str | None]
) -> dict[tuple[str, str | None], complex]:
    """Return the end of each detected real person's top path, by tracker id and true id."""
    forecast = pipeline.forecast()
    ends = dict(zip(forecast.ids, to_complex(forecast.paths[:, 0, -1]).tolist(), strict=True))
    return {
        (name, true_id): ends[name]
        for name, true_id in zip(ids, true_ids, strict=True)
        if true_id and name in ends
    }


def _match_hidden_people(batch: FrameBatch, stamps_by_id: Mapping[str, Floats]) -> list[bool]:
    windows, matches = batch.windows, []
    distances = batch.frames.compute_robot_distances(windows.positions, windows.scenes)
    for row in np.flatnonzero(distances <= _HIDDEN_DISTANCE):
        stamps = stamps_by_id.get(windows.ids[row], np.empty(0))
        last_detection = stamps[stamps <= windows.stamps[row]].max(initial=-np.inf)
        if _MIN_HIDDEN_SECONDS <= windows.stamps[row] - last_detection <= _MAX_HIDDEN_SECONDS:
            matches.append(bool(batch.results[MODEL].forecast_rows[row] >= 0))
    return matches
