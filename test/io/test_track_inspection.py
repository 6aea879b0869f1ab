import numpy as np
import pytest

from traj_predictor.core.observation import Observation
from traj_predictor.core.windows import WindowSettings
from traj_predictor.io.inspection.tracks import TrackInspector
from traj_predictor.tracks.profiles import Profiles


def inspect_id_churn(id_count, id_seconds, *, continues_path):
    """One person at a time walks along x. Each id is followed by a gap of 1 s."""
    observations = []
    for index in range(id_count):
        start = index * (id_seconds + 1)
        for elapsed in np.arange(0, id_seconds, 0.4):
            position = np.array([[elapsed + start * continues_path, 0]])
            observations.append(Observation(start + elapsed, [str(index)], position))
    inspector = TrackInspector(WindowSettings(), Profiles())
    inspector.measure(observations)
    return next(finding for finding in inspector.iter_findings(()) if finding.subject == "id churn")


@pytest.mark.parametrize(
    ("id_count", "id_seconds", "continues_path", "verdict", "message"),
    [
        (10, 10, True, "doubtful", "90% of the ids are replaced"),
        (10, 10, False, "ok", " 0% of the ids are replaced"),
        (28, 4, False, "doubtful", "28 short ids for at most 1 people"),
        (28, 10, False, "ok", " 0% of the ids are replaced"),
    ],
)
def test_id_churn(id_count, id_seconds, continues_path, verdict, message):
    finding = inspect_id_churn(id_count, id_seconds, continues_path=continues_path)
    assert finding.verdict == verdict
    assert message in finding.message
