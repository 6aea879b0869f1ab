import numpy as np
import pytest

from traj_predictor.models.predictor import Samples
from traj_predictor.models.ranking import rank_modes
from traj_predictor.training.spread import fit_spread

HORIZON_FRACTIONS = np.arange(1, 13)[:, None] / 12


def fit_to_noise(deviations, recordings):
    """Fit a stationary forecast to truths with these standard deviations at the horizon."""
    count = len(deviations)
    truth = np.random.default_rng(0).normal(size=(count, 12, 2)) * HORIZON_FRACTIONS**1.3
    stationary = rank_modes(Samples(np.zeros((count, 1, 12, 2)), np.ones((count, 1))), 1, 0)
    return fit_spread(stationary, truth * deviations[:, None, None], recordings)


def test_the_spread_and_its_growth_are_recovered():
    assert fit_to_noise(np.full(2000, 1.4), np.zeros(2000, int)) == pytest.approx(
        (1.4, 1.3), rel=0.05
    )


@pytest.mark.parametrize(("hard_fraction", "widened"), [(0.4, True), (0.1, False)])
def test_a_harder_recording_sets_the_spread_unless_it_is_rare(hard_fraction, widened):
    hard = np.arange(2000) < hard_fraction * 2000
    spread, _ = fit_to_noise(1.0 + hard, hard.astype(int))
    assert spread == pytest.approx(2 if widened else np.sqrt(1 + 3 * hard_fraction), rel=0.05)
