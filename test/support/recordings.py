"""Small synthetic recordings and helpers to compare them."""

import numpy as np

from traj_predictor.core.observation import Observation, Recording
from traj_predictor.core.pose import IDENTITY
from traj_predictor.io.recordings import open_recording
from traj_predictor.io.settings import InputSettings


def make_two_person_recording(frame_count=30, start=100.0, rate=10):
    def make_observation(step):
        time = step / rate
        positions = np.array([[time, 0.5], [3 - 0.5 * time, 2 + time]])
        return Observation(start + time, ["a", "b"], positions, ["person", ""], to_site=IDENTITY)

    return Recording.from_observations("walkers", map(make_observation, range(frame_count)))


def list_detections(recording):
    """List sorted (time, id, x, y, label) rows, rounded to the precision of every format."""
    return sorted(
        (round(observation.stamp, 5), track_id, round(x, 6), round(y, 6), label)
        for observation in recording
        for track_id, (x, y), label in zip(
            observation.ids,
            observation.positions.tolist(),
            observation.labels or [""] * len(observation.ids),
            strict=True,
        )
    )


def open_table(directory, content, name="tracks.csv", **options):
    path = directory / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return open_recording(path, InputSettings(**options))
