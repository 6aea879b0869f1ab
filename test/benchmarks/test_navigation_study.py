import numpy as np
import pytest
from support.commands import run_command

from traj_predictor.benchmarks.navigation import cost_providers
from traj_predictor.benchmarks.navigation.calibration import compute_risks_and_contacts
from traj_predictor.benchmarks.navigation.crowds import build_crowd
from traj_predictor.benchmarks.navigation.curves import compute_bootstrap_weights, interpolate_rates
from traj_predictor.benchmarks.navigation.episodes import Episodes, run_episodes, sample_episodes
from traj_predictor.core.errors import InputError
from traj_predictor.core.observation import Observation, Recording
from traj_predictor.io.recordings import write_recording
from traj_predictor.models.registry import find_model
from traj_predictor.simulation.workshop import WorkshopSettings, simulate

EAST = Episodes(np.array([10]), np.array([0j]), np.array([8 + 0j]))


def make_crossing(first_stamp=0.0, turn_stamp=np.inf):
    """A person who reaches (4, 0) at the same time as a robot that drives EAST at risk weight 0."""

    def make_observation(stamp):
        positions = [[4 + max(stamp - turn_stamp, 0), 1.2 * (stamp - 8.3)]] * int(
            stamp >= first_stamp
        )
        return Observation(
            stamp, ["far", *["a"] * len(positions)], np.array([[50, 50], *positions])
        )

    return build_crowd(
        Recording.from_observations("crossing", map(make_observation, np.arange(0, 30, 0.25)))
    )


def compute_forecasts(crowd, model="kalman"):
    return cost_providers.compute_forecasts(find_model(model), crowd.iter_observations(0.02))


@pytest.mark.parametrize(
    "make_provider",
    [cost_providers.make_risk_cost_provider, cost_providers.make_costmap_cost_provider],
)
def test_risk_weight_avoids_collision(make_provider):
    crowd = make_crossing()
    outcomes = run_episodes(
        crowd, EAST, make_provider(compute_forecasts(crowd, "general")), [0, 50]
    )
    assert outcomes.collisions[:, 0].tolist() == [1, 0]
    assert outcomes.seconds[0, 0] == pytest.approx(7.7 + 1 / 3, abs=0.02)
    assert outcomes.seconds[0, 0] < outcomes.seconds[1, 0] < 12


def test_contact_with_new_track_is_not_a_collision():
    crowd = make_crossing(first_stamp=7)
    outcomes = run_episodes(
        crowd, EAST, cost_providers.make_risk_cost_provider(compute_forecasts(crowd)), [0]
    )
    assert (outcomes.contacts.item(), outcomes.collisions.item()) == (1, 0)


def test_calibration_counts_only_contacts_with_tracked_people():
    early, late = make_crossing(), make_crossing(first_stamp=7)
    risks, contacts = compute_risks_and_contacts(early, EAST, compute_forecasts(early))
    assert contacts.tolist() == [0, 1, 1, 0]
    assert min(risks[1:3]) > max(risks[0], risks[3])
    assert compute_risks_and_contacts(late, EAST, compute_forecasts(late))[1].tolist() == [
        0,
        0,
        1,
        0,
    ]


def test_only_oracle_forecast_depends_on_the_future():
    crowds = make_crossing(), make_crossing(turn_stamp=6)
    before, turning = (compute_forecasts(crowd, "general")[14] for crowd in crowds)
    np.testing.assert_array_equal(before.paths, turning.paths)
    oracle = cost_providers.make_oracle_forecast(crowds[1], 14, compute_forecasts(crowds[1])[14])
    assert oracle.paths[oracle.ids.index("1"), 0, -1] == pytest.approx([8.4, 2.52])


def test_batched_episodes_are_independent():
    crowd = build_crowd(simulate(WorkshopSettings(duration=32, rate=2.5)))
    episodes, provider = (
        sample_episodes(crowd, 6),
        cost_providers.make_risk_cost_provider(compute_forecasts(crowd)),
    )
    batched = run_episodes(crowd, episodes, provider, [5, 20])
    single = run_episodes(crowd, Episodes(*(values[4:5] for values in episodes)), provider, [20])
    assert np.array(batched)[:, 1, 4] == pytest.approx(np.ravel(single), abs=0.01)


def test_sample_episodes_rejects_stationary_crowd():
    stationary = (Observation(stamp, ["a"], np.zeros((1, 2))) for stamp in np.arange(0, 30, 0.4))
    with pytest.raises(InputError, match="too short or too sparse"):
        sample_episodes(build_crowd(Recording.from_observations("still", stationary)), 1)


def test_rate_interpolation_and_block_bootstrap():
    counts, seconds = np.array([[1, 1], [0, 1], [0, 0]]), np.array([[10, 10], [11, 13], [14, 14]])
    assert interpolate_rates(counts, seconds, np.full((1, 2), 0.5))[0] == pytest.approx(
        [75, 50, 25]
    )
    weights = compute_bootstrap_weights(np.array([7, 7, 3, 9]))
    assert weights[0].tolist() == [0.25] * 4
    assert (weights[:, 0] == weights[:, 1]).all()
    assert (weights[:, 2] != weights[:, 3]).any()


def test_study_reports_every_method_and_writes_plot(tmp_path):
    (tmp_path / "thor_magni").mkdir()
    for seed, name in enumerate(["130522_SC2_R2.csv", "170522_SC2_R1.csv"]):
        workshop = WorkshopSettings(duration=28, rate=2.5, people=6, seed=seed)
        write_recording(simulate(workshop), tmp_path / "thor_magni" / name)
    options = ["--data", tmp_path, "--out", tmp_path, "--folds", "", "--episodes", 3]
    output = run_command("benchmark", "navigation", *options, "--markdown")
    assert all(name in output for name in ("static", "Kalman", "ours, costmap", "true future"))
    assert "3 crossings" in output
    assert (tmp_path / "navigation.png").stat().st_size


def test_planning_latency_times_grids_and_risks():
    pytest.importorskip("torch")
    output = run_command(
        "benchmark", "planning-latency", "--model", "kalman", "--calls", 1, "--markdown"
    )
    assert "grid of 200 x 200, 50 people" in output
    assert "risk of 1,000 paths x 30 steps, 20 people" in output
