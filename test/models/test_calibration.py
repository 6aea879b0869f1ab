import numpy as np
import pytest

from traj_predictor.core.windows import Windows, WindowSettings
from traj_predictor.models.calibration import OnlineCalibrator
from traj_predictor.models.predictor import Samples

PERSON_COUNT = 12
LEAD_TIMES = WindowSettings().times[:, None]


def predict_overconfident(windows, *_):
    """Predict left with probability 0.9 and right with 0.1, with a deviation of 5 cm."""
    sides = np.array([[0, 1], [0, -1]])[:, None] * LEAD_TIMES
    covariances = np.tile(0.05**2 * np.eye(2), (len(windows), 2, 12, 1, 1))
    weights = np.tile([0.9, 0.1], (len(windows), 1))
    return Samples(windows.positions[:, None, None] + sides, weights, covariances)


def test_probabilities_and_deviations_converge_to_the_observed_values():
    rng, calibrator = (
        np.random.default_rng(0),
        OnlineCalibrator(WindowSettings(), predict_overconfident),
    )
    sides = np.array([1] * 8 + [-1] * 4)
    for stamp in np.arange(150) * 1.6:
        paths = np.zeros((PERSON_COUNT, 8, 2))
        paths[:, -1, 1] = sides * stamp
        paths[:, -1] += rng.normal(0, 0.1 / np.sqrt(2), (PERSON_COUNT, 2))
        windows = Windows.from_paths(paths, 8, 0.4).drop_future()
        windows.stamps[:] = stamp
        calibrator.update(windows, {})
    assert calibrator.apply_temperature(np.array([[0.9, 0.1]]))[0, 0] == pytest.approx(
        2 / 3, abs=0.05
    )
    assert 0.05 * np.sqrt(calibrator.covariance_scale[-1, 0, 0]) == pytest.approx(0.1, rel=0.2)


def test_each_optional_input_is_judged_by_its_own_effect():
    def predict(windows, masks, _):
        """People stand. The forecast drifts away with "map", and without "memory"."""
        samples = predict_overconfident(windows)
        drift = 1.0 * masks["map"] + 1.0 * ~masks["memory"]
        samples.paths[:] = windows.positions[:, None, None] + drift[:, None, None, None]
        return samples

    calibrator = OnlineCalibrator(WindowSettings(), predict)
    windows = Windows.from_paths(np.zeros((PERSON_COUNT, 8, 2)), 8, 0.4).drop_future()
    for stamp in np.arange(5) * 1.6:
        windows.stamps[:] = stamp
        calibrator.update(windows, {"memory": False, "map": True})
    assert calibrator.tests["memory"].is_helpful is True
    assert calibrator.tests["map"].is_helpful is False
