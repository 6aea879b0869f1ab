import numpy as np
import pytest

from traj_predictor.core.planar import to_complex
from traj_predictor.simulation.walkers import generate_walker_windows


@pytest.mark.parametrize(
    ("kind", "speed", "turning"),
    [("slow", 0.5, 0), ("fast", 2, 0), ("zigzag", 1.2, np.pi / 6), ("random", 1.2, 0.48)],
)
def test_class_has_expected_count_speed_and_turn_rate(kind, speed, turning):
    windows = generate_walker_windows(400)
    steps = np.diff(to_complex(windows.future[windows.labels == f"{kind}-walker"]))
    assert len(steps) == 100
    assert np.abs(steps).mean() / 0.4 == pytest.approx(speed, rel=0.02)
    turns = np.abs(np.angle(steps[:, 1:] / steps[:, :-1]))
    assert turns.mean() == pytest.approx(turning, abs=0.11)
