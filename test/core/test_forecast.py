import numpy as np
import pytest
from support.walks import run_straight_track

from traj_predictor.pipeline import Pipeline


def test_at_interpolates_paths_and_grows_covariances():
    forecast = run_straight_track(Pipeline.load("constant-velocity"), 4, velocity=(1, 0.5))
    lead_times = np.array([0, 0.1, 1.0, 4.8, 6.0])
    paths, covariances = forecast.at(lead_times)
    np.testing.assert_allclose(paths[0, 0], (4 + lead_times[:, None]) * (1, 0.5), atol=1e-6)
    np.testing.assert_allclose(covariances[0, 0, 3], forecast.covariances[0, 0, -1], rtol=1e-5)
    assert (np.diff(covariances[0, 0, 1:, 0, 0]) > 0).all()


def test_at_accepts_a_number_or_a_list():
    forecast = Pipeline.load("kalman").update(0.0, ["a"], [[1.0, 2.0]], velocities=[[0.0, 0.0]])
    assert forecast.at(2.0)[0].tolist() == [[[[1.0, 2.0]]]]
    assert forecast.at([1, 2.0])[1] == pytest.approx(forecast.at(np.array([1.0, 2.0]))[1])
    assert forecast.mode_ids.tolist() == [[0]]
