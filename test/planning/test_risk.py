import numpy as np
import pytest
from support.forecasts import make_straight_forecast

from traj_predictor.core.errors import InputError
from traj_predictor.core.planar import to_complex, to_xy
from traj_predictor.core.pose import Pose
from traj_predictor.planning.contact import Contact
from traj_predictor.planning.risk import collision_risk, cumulative_risk
from traj_predictor.planning.single_mode import compute_mean_velocities, merged_modes

CROSSING = make_straight_forecast([2, -2], [0, 1])


def make_robot_path(speed, step=0.1, seconds=4.0):
    times = np.arange(0, seconds + 1e-9, step)
    return np.outer(times, [speed, 0]), times


def sample_people(along, across):
    factor = Pose(yaw=0.6).rotation * [along, across]
    people = np.random.default_rng(0).normal(size=(5000, 2)) @ factor.T
    return make_straight_forecast([0, 0], [0, 0], deviation=factor), people


@pytest.mark.parametrize(
    ("along", "across", "tolerance"),
    [(0.01, 0.01, 0.03), (0.1, 0.1, 0.07), (0.4, 0.4, 0.1), (0.3, 0.1, 0.15), (1.5, 0.6, 0.02)],
)
def test_standing_contact_matches_monte_carlo(along, across, tolerance):
    forecast, people = sample_people(along, across)
    points = np.random.default_rng(1).uniform(-1.2, 1.2, (200, 2))
    sampled = (np.linalg.norm(points[:, None] - people, axis=2) < 0.6).mean(axis=1)
    probabilities = collision_risk(forecast, points[:, None], [1.0], 0.3, Contact.STANDING)
    assert probabilities == pytest.approx(sampled, abs=tolerance)
    assert probabilities.mean() == pytest.approx(sampled.mean(), rel=0.06)


@pytest.mark.parametrize(
    ("along", "across", "tolerance"),
    [(0.01, 0.01, 0.05), (0.1, 0.1, 0.1), (0.4, 0.4, 0.1), (0.3, 0.1, 0.25), (1.5, 1.0, 0.1)],
)
def test_passing_contact_matches_monte_carlo(along, across, tolerance):
    forecast, people = sample_people(along, across)
    rng = np.random.default_rng(1)
    headings, offsets = (
        np.exp(1j * rng.uniform(0, 7, (200, 1))),
        rng.uniform(0, 1.2, (200, 1)),
    )
    paths = to_xy(headings * (np.linspace(-4, 4, 81) + 1j * offsets))
    sampled = (np.abs((to_complex(people) / headings).imag - offsets) < 0.6).mean(axis=1)
    risks = collision_risk(forecast, paths, np.linspace(0, 4, 81), 0.3)
    assert risks == pytest.approx(sampled, abs=tolerance)
    assert risks.mean() == pytest.approx(sampled.mean(), rel=0.06)


def test_risk_depends_on_path_timing():
    times = make_robot_path(1)[1]
    paths = [make_robot_path(speed)[0] for speed in (0.3, 1, 3)]
    assert collision_risk(CROSSING, paths, times, 0.3) == pytest.approx([0, 1, 0], abs=0.01)


def test_cumulative_risk_increases_at_intersection():
    path, times = make_robot_path(1)
    risk = cumulative_risk(CROSSING, path, times, 0.3)
    assert risk[times < 1.4].max() < 0.01
    assert risk[times > 1.75].min() > 0.99


@pytest.mark.parametrize("step", [0.01, 0.13, 0.8, 4.0])
def test_risk_is_independent_of_time_step(step):
    uncertain = make_straight_forecast([2, -2], [0, 1], deviation=0.5)
    expected = collision_risk(uncertain, *make_robot_path(1), 0.3)
    assert 0.6 < expected < 0.85
    assert collision_risk(uncertain, *make_robot_path(1, step), 0.3) == pytest.approx(
        expected, abs=0.02
    )


def test_modes_are_exclusive_and_people_are_independent():
    fork = [[0, -1], [0, 1]]
    one = make_straight_forecast([2, -2], fork, probabilities=(0.7, 0.3))
    two = make_straight_forecast([[2, -2], [3, -3]], [fork, fork], probabilities=(0.7, 0.3))
    both_ways = make_straight_forecast([2, -2], [[0, 1], [1 / 3, 2 / 3]], probabilities=(0.7, 0.3))
    risks = [
        collision_risk(forecast, *make_robot_path(1), 0.3) for forecast in (one, two, both_ways)
    ]
    assert risks == pytest.approx([0.3, 1 - 0.7**2, 1], abs=0.01)


def test_risk_uses_both_radii():
    def compute_risk(person, robot):
        return collision_risk(
            make_straight_forecast([2, 1], [0, 0], radius=person), *make_robot_path(1), robot
        )

    assert [
        compute_risk(0.3, 0.3),
        compute_risk(0.9, 0.3),
        compute_risk(0.3, 0.9),
    ] == pytest.approx([0, 1, 1], abs=0.01)


def test_risk_is_independent_of_batching_and_origin():
    rng = np.random.default_rng(0)
    positions, velocities = rng.uniform(-9, 9, (60, 2)), rng.normal(size=(60, 2, 2))
    times, far = make_robot_path(1)[1], np.array([5e5, 6e6])
    paths = rng.normal(size=(3, 400, 1, 2)) * times[:, None]
    local, shifted = (
        make_straight_forecast(positions + shift, velocities, (0.6, 0.4), 0.4) for shift in (0, far)
    )
    risks = collision_risk(shifted, paths + far, times, 0.3)
    assert risks.shape == (3, 400)
    expected = [float(collision_risk(local, path, times, 0.3)) for path in paths[2, -20:]]
    assert risks[2, -20:] == pytest.approx(expected, abs=1e-3)


def test_empty_forecast_and_empty_paths():
    path, times = make_robot_path(1)
    assert collision_risk(make_straight_forecast([], []), [path], times, 0.3).tolist() == [0]
    assert collision_risk(CROSSING, np.empty((0, len(times), 2)), times, 0.3).shape == (0,)


@pytest.mark.parametrize(
    ("path", "times", "radius", "cause"),
    [
        ([[0, 0]], [0, 1], 0.3, "for S times"),
        ([[0, 0], [1, 0]], [1, 1], 0.3, "increasing"),
        ([[0, 0]], [1.7e9], 0.3, "after the forecast's stamp"),
        ([[np.nan, 0]], [1], 0.3, "finite"),
        ([[0, 0]], [1], -1, "robot_radius"),
    ],
)
def test_invalid_arguments_are_rejected(path, times, radius, cause):
    with pytest.raises(InputError, match=cause):
        collision_risk(CROSSING, path, times, radius)


def test_merged_modes_match_mixture_moments():
    fork = make_straight_forecast(
        [0, 0], [[1, 1], [1, -1]], probabilities=(0.5, 0.5), deviation=0.1
    )
    means, covariances = merged_modes(fork, np.array([2.0]))
    assert means[0, 0] == pytest.approx([2, 0])
    assert covariances[0, 0] == pytest.approx(np.diag([0.01, 4.01]))
    assert compute_mean_velocities(fork, 2.0)[0] == pytest.approx([1, 0])
