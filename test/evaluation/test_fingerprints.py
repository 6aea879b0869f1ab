import dataclasses

import numpy as np
import pytest

from traj_predictor.core.observation import Observation
from traj_predictor.core.pose import Pose
from traj_predictor.evaluation.fingerprints import Fingerprint, has_overlap


def make_recording(seed):
    paths = np.random.default_rng(seed).uniform(0, 10, (600, 3, 2))
    return [
        Observation(1.7e9 + index / 10, ["a", "b", "c"], positions)
        for index, positions in enumerate(paths)
    ]


def compute_fingerprint(observations):
    fingerprint = Fingerprint()
    assert len(list(fingerprint.track_observations(observations))) == len(observations)
    return fingerprint.encode()


def convert_observation(observation):
    to_site = Pose(3, 4, 1)
    positions = to_site.invert().apply(observation.positions).round(3)
    return dataclasses.replace(
        observation, ids=["1", "2", "3"], positions=positions, to_site=to_site
    )


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (list(map(convert_observation, make_recording(0))), True),
        (make_recording(0)[200:350], True),
        (make_recording(1) + make_recording(0), True),
        (make_recording(1), False),
        ([], False),
    ],
    ids=["converted", "excerpt", "merged", "same stamps and area", "empty"],
)
def test_overlap_is_detected_by_content(other, expected):
    assert (
        has_overlap(compute_fingerprint(make_recording(0)), compute_fingerprint(other)) == expected
    )
