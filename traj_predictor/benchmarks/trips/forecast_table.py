"""Evaluates navigation maps as a robot uses them: a short horizon and no destination."""

import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from traj_predictor.benchmarks.trips.methods import (
    MOTION_SETTINGS,
    OWN,
    TEST,
    TRANSFERRED,
    VALIDATION,
    Errors,
    MapProvider,
    iter_fold_trips,
)
from traj_predictor.benchmarks.trips.scenes import LABELS, WINDOW, Trip, Video
from traj_predictor.core.arrays import Floats
from traj_predictor.core.settings import Settings
from traj_predictor.core.table import Table
from traj_predictor.core.windows import Windows
from traj_predictor.evaluation.batch_inference import predict_ranked_samples
from traj_predictor.evaluation.metrics import compute_min_ade_fde
from traj_predictor.models.kinematic import KalmanSettings
from traj_predictor.models.registry import load_predictor
from traj_predictor.predictors.navmap.predictor import NavMapSettings, build_navmap_model
from traj_predictor.runtime.model_file import Model, ModelCard
from traj_predictor.training.search import search_settings

_WINDOW_STRIDE = 5
_TUNED_SETTINGS = (*MOTION_SETTINGS, "speed_gain", "stop_gain", "popularity")

_ModelFactory = Callable[[Settings, Video, int], Model]
"""Builds the model that predicts one fold of a video, from its settings."""


def build_forecast_table(
    videos: Sequence[Video], maps: Mapping[str, MapProvider], start: NavMapSettings, rounds: int
) -> Table:
    methods: dict[str, tuple[_ModelFactory, Settings, Sequence[str]]] = {
        "constant velocity": (_build_kalman, KalmanSettings(position_noise=0), ()),
        "Kalman filter": (_build_kalman, KalmanSettings(), ["position_noise"]),
        TRANSFERRED: (functools.partial(_build_navmap, maps[TRANSFERRED]), start, _TUNED_SETTINGS),
        OWN: (functools.partial(_build_navmap, maps[OWN]), start, _TUNED_SETTINGS),
    }
    rows = []
    for name, (build, initial, tuned) in methods.items():
        settings = search_settings(
            initial, tuned, functools.partial(_compute_validation_ade, videos, build), rounds
        )
        ade, fde = _compute_errors(videos, build, settings, TEST)
        rows.append([name, *map(" / ".join, zip(ade.cells, fde.cells, strict=True))])
    return Table(
        "No destination: ADE / FDE of one path over 4.8 s, in metres",
        ["method", "pedestrians", "cyclists", "overall"],
        rows,
        f"{len(ade.values):,} windows. Tracks outside the map use the Kalman filter.",
    )


def _build_kalman(settings: Settings, _video: Video, _fold: int) -> Model:
    return Model(ModelCard("kalman", window=WINDOW, settings=settings.as_dict()))


def _build_navmap(maps: MapProvider, settings: Settings, video: Video, fold: int) -> Model:
    card = ModelCard("navmap", window=WINDOW, settings=settings.as_dict(), labels=LABELS)
    return build_navmap_model(card, maps(video, fold))


def _compute_validation_ade(
    videos: Sequence[Video], build: _ModelFactory, settings: Settings
) -> float:
    return _compute_errors(videos, build, settings, VALIDATION)[0].overall


def _compute_errors(
    videos: Sequence[Video], build: _ModelFactory, settings: Settings, folds: Sequence[int]
) -> tuple[Errors, Errors]:
    """ADE and FDE of the single path that the pipeline would publish."""
    parts = []
    for video, trips in iter_fold_trips(videos, folds):
        if segments := _slice_tracks(trips):
            paths, layers = zip(*segments, strict=True)
            labels = [LABELS[layer - 1] for layer in layers]
            windows = Windows.from_paths(
                np.array(paths), WINDOW.history, WINDOW.step, labels=labels
            )
            predictor = load_predictor(build(settings, video, trips[0].fold))
            ranked = predict_ranked_samples(predictor, windows, 1)
            parts.append(np.array([*compute_min_ade_fde(ranked.paths, windows.truth), layers]))
    ade, fde, classes = np.concatenate(parts, axis=1)
    return Errors(ade, classes), Errors(fde, classes)


def _slice_tracks(trips: Sequence[Trip]) -> list[tuple[Floats, int]]:
    """Windows of the trips' tracks, each with its layer."""
    length = WINDOW.history + WINDOW.horizon
    return [
        (trip.track[start : start + length], trip.layer)
        for trip in trips
        for start in range(0, len(trip.track) - length + 1, _WINDOW_STRIDE)
    ]
