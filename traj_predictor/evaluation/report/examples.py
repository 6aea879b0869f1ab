"""Selection of the report's worst cases and clips. Their number is bounded."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from traj_predictor.core.grid import Grid
from traj_predictor.evaluation.breakdown import BatchSource, Location
from traj_predictor.evaluation.replayed import FrameBatch
from traj_predictor.evaluation.report.scenes import encode_map_image, encode_scene

WORST_CASE_COUNT = 8

_MAX_NEIGHBOURS = 12


class ReportExample(NamedTuple):
    score: float
    """The candidate with the highest score is shown; ties go to the earliest."""
    content: Any


@dataclass
class ReportExamples:
    cases: dict[str, list[ReportExample]] = field(default_factory=dict)
    """For each model, worst first, each from another track."""
    clips: dict[str, ReportExample] = field(default_factory=dict)
    map_images: dict[Location, Any] = field(default_factory=dict)

    def merge(self, other: "ReportExamples") -> None:
        for model, cases in other.cases.items():
            self.cases[model] = _select_worst([*self.cases.get(model, []), *cases])
        for title, clip in other.clips.items():
            _update_best(self.clips, title, clip)
        self.map_images = other.map_images | self.map_images


class ExampleCollector:
    """Selects the examples of one recording. A clip is one `FrameBatch`."""

    def __init__(self, source: BatchSource, occupancy: Grid | None) -> None:
        self._source, self._occupancy = source, occupancy
        self._cases: dict[str, dict[int, ReportExample]] = {}
        self._clips: dict[str, ReportExample] = {}
        self._locations: set[Location] = set()
        self._start: float | None = None

    def add(self, batch: FrameBatch) -> None:
        self._start = float(batch.frames.stamps[0]) if self._start is None else self._start
        if not len(batch.windows):
            return
        self._locations.add(self._source.get_location(batch))
        first = next(iter(batch.results.values()))
        scores = {
            "Opening": 0.0,
            "Most error": float(first.compute_window_ades().sum()),
            "Most people": float(np.bincount(batch.windows.scenes).max()),
        }
        for title, score in scores.items():
            _update_best(self._clips, title, ReportExample(score, batch))
        for model, result in batch.results.items():
            if result.scored.any():
                self._add_cases(batch, model)

    def get_examples(self) -> ReportExamples:
        batches = {id(clip.content): clip.content for clip in self._clips.values()}
        clips = {key: self._build_clip(batch) for key, batch in batches.items()}
        mapped = [location for location in self._locations if location.in_site]
        return ReportExamples(
            {model: list(cases.values()) for model, cases in self._cases.items()},
            {
                title: ReportExample(score, clips[id(source_batch)])
                for title, (score, source_batch) in self._clips.items()
            },
            {location: encode_map_image(self._occupancy) for location in mapped if self._occupancy},
        )

    def _add_cases(self, batch: FrameBatch, model: str) -> None:
        result, cases = batch.results[model], self._cases.setdefault(model, {})
        errors, rows = result.compute_window_ades(), np.flatnonzero(result.scored)
        order = np.argsort(-errors, kind="stable")
        # Exclude single-observation windows: they have no velocity and would fill the list.
        order = order[batch.windows.observed_step_count[rows[order]] > 1]
        _, first_indices = np.unique(batch.windows.tracks[rows[order]], return_index=True)
        min_score = (
            min(case.score for case in cases.values()) if len(cases) == WORST_CASE_COUNT else -1
        )
        for index in order[np.sort(first_indices)[:WORST_CASE_COUNT]]:
            error, track = float(errors[index]), int(batch.windows.tracks[rows[index]])
            if error > (cases[track].score if track in cases else min_score):
                cases[track] = ReportExample(error, self._build_case(batch, rows[index]))
        worst_tracks = sorted(cases, key=lambda track: -cases[track].score)[:WORST_CASE_COUNT]
        self._cases[model] = {track: cases[track] for track in worst_tracks}

    def _build_case(self, batch: FrameBatch, row: int) -> Any:
        windows = batch.windows
        frame = int(windows.scenes[row])
        others = np.setdiff1d(np.flatnonzero(windows.scenes == frame), row)
        distances = np.linalg.norm(windows.positions[others] - windows.positions[row], axis=1)
        nearest = others[np.argsort(distances, kind="stable")[:_MAX_NEIGHBOURS]]
        return self._add_metadata(batch, [encode_scene(batch, frame, np.array([row]), nearest)])

    def _build_clip(self, batch: FrameBatch) -> Any:
        scenes = batch.windows.scenes
        frames = range(scenes[0], scenes[-1] + 1)
        return self._add_metadata(
            batch,
            [encode_scene(batch, frame, np.flatnonzero(scenes == frame)) for frame in frames],
        )

    def _add_metadata(self, batch: FrameBatch, scenes: list[Any]) -> dict[str, Any]:
        location, recording = self._source.get_location(batch), self._source.recording
        return {"recording": recording, "place": location, "start": self._start, "scenes": scenes}


def _update_best(best: dict[str, ReportExample], title: str, candidate: ReportExample) -> None:
    if title not in best or candidate.score > best[title].score:
        best[title] = candidate


def _select_worst(cases: list[ReportExample]) -> list[ReportExample]:
    return sorted(cases, key=lambda case: -case.score)[:WORST_CASE_COUNT]
