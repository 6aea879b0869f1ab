import numpy as np
import pytest
from support.junction import make_junction_recording, make_route

from traj_predictor.core.errors import InputError
from traj_predictor.core.planar import compute_arc_lengths
from traj_predictor.evaluation.metrics import compute_modified_hausdorff
from traj_predictor.models.registry import find_model
from traj_predictor.predictors.navmap.predictor import load_navigation_map
from traj_predictor.predictors.navmap.training import count_recordings
from traj_predictor.site.maps.routes import (
    SELECTIONS,
    Routes,
    RouteSettings,
    simulate_routes,
)


@pytest.fixture(scope="module")
def navigation():
    """A junction map on which 75% of the tracks turn north."""
    recording = make_junction_recording(80, labels=("porter", "porter", "porter", "guest"))
    return load_navigation_map(count_recordings(find_model("navmap").card, [recording]))


def simulate_from_west(navigation, goal_pull, **options):
    start = np.array([[-10.0, 0]]), np.array([[1.25, 0]]), np.zeros(1, int)
    settings = RouteSettings(goal_pull=goal_pull, persistence=1, turn_gain=1)
    bounds = np.array([[-12, -12], [12, 12]])
    return simulate_routes(navigation, settings, *start, bounds=bounds, **options)[0]


@pytest.mark.parametrize("selection", SELECTIONS)
@pytest.mark.parametrize("label", ["porter", "guest"])
def test_routes_to_a_goal_follow_the_corner(navigation, selection, label):
    truth = make_route(label)[4:]
    path = simulate_from_west(navigation, 1, goals=truth[-1:]).select(selection)
    assert np.linalg.norm(path[-1] - truth[-1]) <= 1
    assert compute_modified_hausdorff(path, truth) < 0.3 * compute_modified_hausdorff(
        truth[[0, -1]], truth
    )


@pytest.mark.parametrize("selection", ["popular", "mean"])
def test_routes_without_a_goal_follow_the_more_frequent_branch(navigation, selection):
    assert simulate_from_west(navigation, 0).select(selection)[-1] == pytest.approx(
        (0, 12), abs=1.5
    )


def test_popularity_does_not_cause_a_detour(navigation):
    path = simulate_from_west(navigation, 1, goals=np.array([[-5.0, 3]])).select("popular")
    assert compute_arc_lengths(path)[-1] < 7


def test_popularity_decides_only_among_routes_that_arrive():
    paths = [np.array([[0.0, 0], [10, end]]) for end in (0, 1, 8)]
    candidates = Routes(paths, np.array([1, 2, 9]), np.array([-1.0, 0, 7]))
    assert [candidates.select(s, 2)[-1, 1] for s in SELECTIONS] == [0, 1, 0.5]
    with pytest.raises(InputError, match="closest, popular, mean"):
        candidates.select("best")
