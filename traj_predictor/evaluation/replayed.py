"""Evaluation by replaying recordings through the pipeline that the node runs."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from traj_predictor.core.arrays import Ints, Mask
from traj_predictor.core.forecast import Forecast
from traj_predictor.core.grid import Grid
from traj_predictor.core.observation import Observation
from traj_predictor.core.windows import Windows, WindowSettings
from traj_predictor.evaluation.baselines import TUNED_BASELINES, TunedBaselines
from traj_predictor.evaluation.frames import Frames
from traj_predictor.evaluation.ground_truth import GroundTruth
from traj_predictor.evaluation.matching import (
    StackedForecasts,
    assign_track_ids,
    mask_invalid_covariances,
    match_by_id,
    match_by_position,
    stack_forecasts,
)
from traj_predictor.evaluation.scoring import ScoredBatch, Scores, score_detection, score_forecasts
from traj_predictor.io.messages.published import PredictionQuery, PublishedForecasts
from traj_predictor.models.registry import find_model, load_predictor
from traj_predictor.pipeline import Pipeline, PipelineSettings
from traj_predictor.runtime.model_file import Model
from traj_predictor.tracks.replay import replay
from traj_predictor.tracks.tracks import ROBOT_ID

BASELINES = ("constant-velocity", "kalman")
"""The untuned baselines of `add_baselines`."""
PUBLISHED = "published"
"""The model name of the predictions that are recorded in a bag."""

_BATCH_WINDOW_COUNT = 1000
_BATCH_FRAME_COUNT = 250

# Each model's one-mode forecast and K-mode forecast.
_ModelForecasts = dict[str, tuple[Forecast, Forecast]]


class _Frame(NamedTuple):
    windows: Windows
    forecasts: _ModelForecasts
    input_step_counts: Ints
    """The history lengths that the model saw. Those of `windows` exclude steps before a link."""


def evaluate(
    model: Model,
    recordings: Iterable[Iterable[Observation]],
    settings: PipelineSettings | None = None,
    occupancy: Grid | None = None,
    *,
    truths: Iterable[Iterable[Observation]] | None = None,
) -> Scores:
    """Return one model's scores on all `recordings`. The arguments are those of `compare`."""
    return compare({"": model}, recordings, settings, occupancy, truths=truths)[""]


def compare(
    models: Mapping[str, Model],
    recordings: Iterable[Iterable[Observation]],
    settings: PipelineSettings | None = None,
    occupancy: Grid | None = None,
    *,
    truths: Iterable[Iterable[Observation]] | None = None,
    tuned_baselines: bool = False,
) -> dict[str, Scores]:
    """Score all models at the frames and steps of the first, reading each recording once.

    Args:
        models: The models, by name.
        recordings: The pipelines' input. Each recording gets new pipelines.
        settings: The settings of all pipelines.
        occupancy: The map, for all models and baselines.
        truths: For each recording, the true tracks, on the same clock and in the same site frame
            (or fixed frame, without `to_site`). Every true person in every frame is then one
            window, and is matched by position to at most one forecast within 1.5 m, including
            forecasts of hidden people. By default, the input's own later positions are the truth.
        tuned_baselines: Also score `constant-velocity`, `kalman` and `decaying-line`, unless
            `models` has that name. The last two are tuned on each recording's moving people. They
            forecast the same people as the first model, from the same histories.

    Returns:
        The scores by name. `summary(moving=True)` excludes standing people, and with `truths`,
        `summarize_detection()` reports the nearby people with no forecast and the ghosts. For
        per-window results, use `EvaluationRun.iter_batches`.

    Raises:
        InputError: With `truths`, the stamps of a recording decrease.
        ValueError: `truths` and `recordings` have different lengths.
    """
    totals: dict[str, Scores] = {}
    pairs = zip(
        recordings, itertools.repeat(None) if truths is None else truths, strict=truths is not None
    )
    for recording, truth in pairs:
        run = EvaluationRun(
            models, settings, occupancy, truth=truth, tuned_baselines=tuned_baselines
        )
        for _ in run.iter_batches(recording):
            pass
        totals = {
            name: totals.get(name, Scores(scores.times)) + scores
            for name, scores in run.scores.items()
        }
    return totals or EvaluationRun(models, settings, tuned_baselines=tuned_baselines).scores


def add_baselines(models: Mapping[str, Model]) -> dict[str, Model]:
    """Return `models` and the untuned `BASELINES`, with the first model's window settings."""
    window = next(iter(models.values())).card.window
    return dict(models) | {
        name: _make_baseline(name, window) for name in BASELINES if name not in models
    }


class FrameBatch(NamedTuple):
    """Consecutive frames and each model's results. A window's scene is its frame index."""

    frames: Frames
    windows: Windows
    """The people who are scored: those of the truth if there is one, else the visible tracks."""
    tracks: Windows
    """The first model's tracks, including hidden ones."""
    results: Mapping[str, ScoredBatch]
    has_truth: Mask | None
    """For each frame, whether it is in the truth's time range. None without a separate truth."""


class EvaluationRun:
    """New pipelines for one recording. `scores` is complete once `iter_batches` is exhausted.

    `published` adds a bag's recorded predictions as the model `PUBLISHED`. Frames before
    `first_frame` update the tracks and site memory, but are not scored. See `compare` for the rest.
    """

    def __init__(
        self,
        models: Mapping[str, Model],
        settings: PipelineSettings | None = None,
        occupancy: Grid | None = None,
        published: PublishedForecasts | None = None,
        *,
        truth: Iterable[Observation] | None = None,
        tuned_baselines: bool = False,
        first_frame: int = 0,
    ) -> None:
        settings = settings or PipelineSettings()
        self.pipelines = {
            name: Pipeline(load_predictor(model, settings), settings)
            for name, model in models.items()
        }
        for pipeline in self.pipelines.values():
            pipeline.set_map(occupancy)
        self.models, self.occupancy, self.settings = models, occupancy, settings
        self._published, self._first_frame = published, first_frame
        first = next(iter(self.pipelines.values()))
        window = dataclasses.replace(first.tracks.settings, horizon=len(first.times))
        self._times = window.times
        self._truth = None if truth is None else GroundTruth(truth, window)
        self._baselines = TunedBaselines(window, occupancy) if tuned_baselines else None
        names = [*models, *TUNED_BASELINES * tuned_baselines, *[PUBLISHED] * bool(published)]
        self.scores = {name: Scores(self._times) for name in names}

    def iter_batches(self, observations: Iterable[Observation]) -> Iterator[FrameBatch]:
        yield from map(self._score_frames, _batch_frames(self._iter_frames(observations)))
        drops = {name: pipeline.tracks.drops for name, pipeline in self.pipelines.items()}
        if self._published:
            drops[PUBLISHED] = self._published.drops
        first_drops = next(iter(drops.values()))
        for name in self.scores:
            self.scores[name] += Scores(self._times, drops=drops.get(name, first_drops))

    def _score_frames(self, batch: list[_Frame]) -> FrameBatch:
        scenes, forecasts, input_step_counts = zip(*batch, strict=True)
        for index, scene in enumerate(scenes):
            scene.scenes[:] = index
        tracks, first_name = Windows.concatenate(scenes), next(iter(self.pipelines))
        frames = Frames(
            np.array([by_model[first_name][0].stamp for by_model in forecasts]),
            [scene.robot for scene in scenes],
            [scene.to_site for scene in scenes],
        )
        if self._truth:
            windows = self._truth.sample_windows(frames)
            has_truth = self._truth.contains_stamps(frames.stamps)
        else:
            windows, has_truth = tracks.take(tracks.visible & (tracks.ids != ROBOT_ID)), None
        tracks.observed_step_count = np.concatenate(input_step_counts)

        def score(stacked: StackedForecasts) -> ScoredBatch:
            rows: Ints = (match_by_position if self._truth else match_by_id)(stacked, windows)
            return score_forecasts(windows, self._times, stacked, rows)

        results = {}
        for name in forecasts[0]:
            singles, ranked = zip(*(by_model[name] for by_model in forecasts), strict=True)
            results[name] = score(stack_forecasts(singles, ranked, self._times))
        if self._baselines:
            first = results[first_name]
            baselines = self._baselines.forecast_batch(
                frames, tracks, first.forecasts, windows, first.forecast_rows
            )
            results |= {name: score(baselines[name]) for name in baselines if name not in results}
        for name, result in results.items():
            self.scores[name] += result.scores
            if has_truth is not None:
                self.scores[name] += score_detection(result, windows, frames, has_truth)
        return FrameBatch(frames, windows, tracks, results, has_truth)

    def _iter_frames(self, observations: Iterable[Observation]) -> Iterator[_Frame]:
        published, (first, *others) = self._published, self.pipelines.values()
        frame_indices = itertools.count()

        def observe(observation: Observation) -> Observation | None:
            for pipeline in others:
                pipeline.take_in(observation)
            return first.take_in(observation)

        def forecast() -> tuple[_ModelForecasts, Ints, PredictionQuery | None]:
            if next(frame_indices) < self._first_frame:
                return {}, np.empty(0, int), None
            forecasts = {
                name: _forecast_single_and_ranked(pipeline)
                for name, pipeline in self.pipelines.items()
            }
            query = published.open_query(first.tracks.stamp) if published else None
            return forecasts, first.tracks.windows().observed_step_count, query

        step = first.tracks.settings.step
        for windows, (forecasts, step_counts, query) in replay(
            observations, first.tracks, observe, forecast, step, horizon=len(self._times)
        ):
            if published and query:
                if recorded := published.resolve_query(query):
                    recorded = mask_invalid_covariances(recorded)
                    if not self._truth:
                        recorded = assign_track_ids(recorded, windows, published.drops)
                else:
                    recorded = next(iter(forecasts.values()))[1].take(np.empty(0, int))
                forecasts[PUBLISHED] = recorded, recorded
            if forecasts:
                yield _Frame(windows, forecasts, step_counts)


def _make_baseline(name: str, window: WindowSettings) -> Model:
    return Model(dataclasses.replace(find_model(name).card, window=window))


def _forecast_single_and_ranked(pipeline: Pipeline) -> tuple[Forecast, Forecast]:
    """Return the point estimate, which differs from the most probable mode, and the K modes."""
    ranked = pipeline.forecast()
    return ranked if ranked.paths.shape[1] == 1 else pipeline.forecast(modes=1), ranked


def _batch_frames(frames: Iterable[_Frame]) -> Iterator[list[_Frame]]:
    batch, row_count = [], 0
    for frame in frames:
        batch.append(frame)
        row_count += len(frame.windows)
        if row_count >= _BATCH_WINDOW_COUNT or len(batch) >= _BATCH_FRAME_COUNT:
            yield batch
            batch, row_count = [], 0
    if batch:
        yield batch
