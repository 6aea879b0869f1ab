import numpy as np
import pytest

from traj_predictor.core.errors import InputError
from traj_predictor.pipeline import Pipeline
from traj_predictor.predictors.smemo.predictor import SmemoSettings

torch = pytest.importorskip("torch")


def test_influencers_are_the_neighbours_in_descending_order():
    pipeline = Pipeline.load("magni-smemo")
    for step in range(4):
        forecast = pipeline.update(0.4 * step, ["a"], [[0.4 * step, 0]])
    assert set(forecast.extras["influencers"][0]) == {""}
    assert not forecast.extras["influence"].any()
    for step in range(4, 8):
        positions = [[0.4 * step, 0], [6 - 0.4 * step, 0.3], [0, 0.3 * step]]
        forecast = pipeline.update(0.4 * step, ["a", "b", "c"], positions)
    names, fractions = forecast.extras["influencers"], forecast.extras["influence"]
    assert [set(row[:2]) for row in names] == [{"b", "c"}, {"a", "c"}, {"a", "b"}]
    np.testing.assert_allclose(fractions[:, :2].sum(axis=1), 1, atol=1e-5)
    assert (np.diff(fractions) <= 0).all()


@pytest.mark.parametrize("fixed_keys", [False, True])
def test_only_fixed_keys_distinguish_slots_with_equal_contents(fixed_keys):
    from traj_predictor.predictors.smemo.memory import SharedMemory

    torch.manual_seed(0)
    memory, inputs = SharedMemory(8, 1, 4, 6, fixed_keys=fixed_keys), {"scenes": torch.tensor([0])}
    access = memory(torch.ones(1, 4, 6), torch.randn(1, 8), torch.ones(1, 1), inputs)
    assert torch.allclose(access.weights, torch.tensor(0.25)) != fixed_keys


def test_explainable_requires_a_memory_variant():
    with pytest.raises(InputError, match="cannot be explainable"):
        SmemoSettings(variant="gru", explainable=True)
