"""A T-junction where porters turn left and guests turn right."""

import numpy as np

from traj_predictor.core.observation import Observation, Recording
from traj_predictor.core.pose import IDENTITY

STEP = 0.4


def make_route(label, offset=0.0):
    """Return a route along the x axis at 1.25 m/s that turns north or south onto the y axis."""
    headings = np.clip(np.arange(48) - 20, 0, 7) / 7 * np.pi / 2 * (1 if label == "porter" else -1)
    steps = 0.5 * np.stack([np.cos(headings), np.sin(headings)], axis=1)
    points = np.vstack([(0, 0), steps.cumsum(axis=0)])
    return points - (points[-1, 0], 0) + offset


def make_junction_recording(people=40, seed=0, labels=("porter", "guest")):
    rng = np.random.default_rng(seed)
    observations = []
    for number in range(people):
        label = labels[number % len(labels)]
        for point in make_route(label, rng.normal(0, 0.25, 2)):
            stamp = len(observations) * STEP
            observations.append(
                Observation(stamp, [str(number)], point[None], [label], to_site=IDENTITY)
            )
    return Recording.from_observations("junction", observations)


def forecast_bend_approach(pipeline, label="", start=1e4, offset=0.0, to_site=IDENTITY):
    """Return the forecast for a track that is about to enter the bend."""
    for step, point in enumerate(make_route(label, offset)[13:21]):
        forecast = pipeline.update(start + step * STEP, ["a"], [point], [label], to_site=to_site)
    return forecast
