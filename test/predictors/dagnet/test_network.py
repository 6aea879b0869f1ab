import pytest
from support.scene_training import get_scene, train_briefly

from traj_predictor.models.registry import resolve_predictor_class

torch = pytest.importorskip("torch")


def test_observed_goals_are_independent_of_the_future():
    from traj_predictor.runtime.torch_backend import load_network

    model, kind = train_briefly("dagnet"), resolve_predictor_class("dagnet")
    network = load_network(model, kind.network)
    inputs = {
        name: torch.tensor(array)
        for name, array in kind.build_observed_inputs(model.card, get_scene()).items()
    }
    scene = network._build_scene_graph(inputs)

    def compute_goal_cells(future):
        path = torch.cat([inputs["history"], future], dim=1)
        return network._run_posterior(inputs, scene, path, torch.ones(path.shape[:2])).cells

    baseline, left, right = (
        compute_goal_cells(torch.full((4, n, 2), x)) for n, x in ((0, 0), (12, 3), (12, -3))
    )
    assert torch.equal(left[:, :7], baseline)
    assert torch.equal(right[:, :7], baseline)
    assert not torch.equal(left[:, 7:], right[:, 7:])


def test_goal_sampling_matches_the_probabilities():
    from traj_predictor.predictors.dagnet.layers import GoalGrid

    goals, probabilities = GoalGrid(4, 4, side=2, cell=1.0), torch.tensor([0.7, 0.0, 0.1, 0.2])
    noise = torch.special.ndtri((torch.arange(1000) + 0.5) / 1000)[None, :, None]
    codes = goals.sample_goal(probabilities.log().expand(1, 1000, -1), noise)[0]
    cells = torch.cdist(codes, goals.codes).argmin(dim=1)
    assert (cells.bincount() / 1000).tolist() == pytest.approx(probabilities.tolist(), abs=0.03)
    assert goals.locate_cells(torch.tensor([[-0.5, 0.5], [9.0, -9.0]])).tolist() == [1, 2]
