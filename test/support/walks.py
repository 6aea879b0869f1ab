"""Small synthetic scenes with a known correct forecast."""

import numpy as np

from traj_predictor.core.observation import Observation
from traj_predictor.core.pose import IDENTITY


def run_straight_track(pipeline, seconds, rate=10, velocity=(1.2, 0), start=0.0, **optional):
    """Feed a straight track that is at the origin at time 0, and return the last forecast."""
    for stamp in start + np.arange(round(seconds * rate) + 1) / rate:
        forecast = pipeline.update(stamp, ["a"], [np.multiply(velocity, stamp)], **optional)
    return forecast


def generate_junction_tracks(turns, start=0.0, seed=0, to_site=IDENTITY):
    """Yield consecutive eastbound tracks that turn left (+1) or right (-1) at the origin."""
    rng = np.random.default_rng(seed)
    stamp = start
    for number, turn in enumerate(turns):
        speed, offset = rng.uniform(1.1, 1.3), rng.normal(0, 0.1, 2)
        for travelled in np.arange(-7, 7, 0.4 * speed):
            position = offset + np.array([min(travelled, 0), turn * max(travelled, 0)])
            yield Observation(stamp, [f"{start}-{number}"], position[None], to_site=to_site)
            stamp += 0.4
        stamp += 2


def forecast_junction_approach(pipeline, start=1e4, to_site=IDENTITY):
    """Return the forecast for a track 1 m before the junction."""
    for step in range(8):
        position = [-1 - 0.48 * (7 - step), 0]
        forecast = pipeline.update(start + 0.4 * step, ["new"], [position], to_site=to_site)
    return forecast


def feed_observations(pipeline, observations):
    for observation in observations:
        pipeline.take_in(observation)
    return pipeline
