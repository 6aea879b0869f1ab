import dataclasses

import numpy as np
import pytest
from support.junction import forecast_bend_approach, make_junction_recording

from traj_predictor.core.forecast import Source
from traj_predictor.core.windows import WindowSettings
from traj_predictor.models.registry import find_model, load_predictor
from traj_predictor.pipeline import Pipeline, PipelineSettings
from traj_predictor.predictors.navmap.training import count_recordings


def test_counted_map_covariance_is_independent_of_the_horizon():
    def compute_deviation(horizon):
        card = dataclasses.replace(
            find_model("navmap").card, window=WindowSettings(horizon=horizon)
        )
        pipeline = Pipeline(
            load_predictor(count_recordings(card, [make_junction_recording()])),
            PipelineSettings(modes=1),
        )
        return np.trace(forecast_bend_approach(pipeline).covariances[0, 0, 2]) ** 0.5

    assert compute_deviation(3) == pytest.approx(compute_deviation(12), rel=0.2)


def build_learned_pipeline():
    pipeline = Pipeline.load("navmap", modes=1)
    for observation in make_junction_recording():
        pipeline.take_in(observation)
    return pipeline


def test_empty_map_uses_the_fallback_until_it_has_counts():
    assert forecast_bend_approach(Pipeline.load("navmap")).sources.tolist() == [Source.FALLBACK]
    forecast = forecast_bend_approach(build_learned_pipeline(), "guest")
    assert forecast.sources.tolist() == [Source.MODEL]
    assert forecast.paths[0, 0, -1, 1] < -1


def test_clock_rewind_clears_the_counts():
    assert forecast_bend_approach(build_learned_pipeline(), start=0).sources.tolist() == [
        Source.FALLBACK
    ]


def test_lost_localisation_disables_lookup_and_learning():
    pipeline = build_learned_pipeline()
    before = pipeline.predictor.report()
    assert forecast_bend_approach(pipeline, to_site=None).sources.tolist() == [Source.FALLBACK]
    forecast_bend_approach(pipeline, start=2e4, offset=50, to_site=None)
    assert pipeline.predictor.report() == before
