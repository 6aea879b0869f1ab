import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

from traj_predictor.core.errors import InputError
from traj_predictor.simulation.roles import ROLES, assign_roles
from traj_predictor.simulation.workshop import WorkshopSettings, layout_of, simulate


def simulate_columns(**settings):
    frames = list(simulate(WorkshopSettings(**settings)))
    names = ("stamp", "positions", "labels", "actions", "headings")
    return {name: np.array([getattr(frame, name) for frame in frames]) for name in names}


@pytest.fixture(scope="module")
def scene():
    scene = simulate_columns(duration=900, noise=0, people=12)
    scene["velocities"] = np.gradient(scene["positions"], 0.1, axis=0)
    scene["speeds"] = np.linalg.norm(scene["velocities"], axis=2)
    return scene


def test_seed_determines_simulation():
    first, again, other = (
        simulate_columns(duration=5, seed=seed)["positions"] for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert np.abs(first - other).mean() > 1


def test_rate_and_noise_do_not_affect_motion():
    slow = simulate_columns(duration=20, rate=2.5, noise=0)
    fast = simulate_columns(duration=20, rate=30, noise=0.05)
    assert fast["stamp"][::12] == pytest.approx(slow["stamp"])
    assert (fast["positions"][::12] - slow["positions"]).std() == pytest.approx(0.05, rel=0.1)
    assert np.array_equal(fast["actions"][::12], slow["actions"])


def test_each_role_has_its_own_actions(scene):
    actions_by_role = {
        role: set(scene["actions"][scene["labels"] == role]) - {"Walk"} for role in ROLES
    }
    bin_actions = {"PickStorageBin", "WalkStorageBin", "DeliverStorageBin"}
    assert actions_by_role == {
        "Visitors-Alone": {"DrawCard"},
        "Visitors-Group": {"DrawCard", "ObserveCardDraw"},
        "Carrier-Box": {"PickBox", "WalkBox", "DeliverBox"},
        "Carrier-Bucket": {"PickBucket", "WalkBucket", "DeliverBucket"},
        "Carrier-Large Object": {"DrawCard", "ObserveCardDraw", "WalkLO"},
        "Visitors-Alone HRI": {"DrawCard", "HRI"},
        "Carrier-Storage Bin HRI": {"DrawCard", "HRI", *bin_actions},
    }
    assert len(set(scene["actions"].ravel())) == 14


def test_carrier_actions_follow_cycle(scene):
    actions = scene["actions"][scene["labels"] == "Carrier-Box"]
    changes = {(a, b) for a, b in itertools.pairwise(actions) if a != b}
    cycle = ["Walk", "PickBox", "WalkBox", "DeliverBox"]
    assert changes == set(zip(cycle, np.roll(cycle, -1), strict=True))


def test_speeds_match_published_statistics(scene, data):
    published = pd.read_csv(data / "thor_magni/action_statistics.csv", index_col="action")
    for action, speed in published["speed_mean"].items():
        assert scene["speeds"][scene["actions"] == action].mean() == pytest.approx(speed, abs=0.2)


def test_motion_is_smooth_and_collision_free(scene):
    accelerations = np.linalg.norm(np.gradient(scene["velocities"], 0.1, axis=0), axis=2)
    assert scene["speeds"].max() < 2.2
    assert np.percentile(accelerations, 99) < 2
    assert np.mean([pdist(frame).min() < 0.4 for frame in scene["positions"]]) < 0.01


def test_group_members_stay_close(scene):
    pair = scene["positions"][:, scene["labels"][0] == "Visitors-Group"][:, :2]
    assert np.percentile(np.linalg.norm(pair[:, 0] - pair[:, 1], axis=1), 95) < 1.5


@pytest.mark.parametrize("layout", range(6))
def test_people_stay_in_free_space_and_face_their_heading(layout):
    scene = simulate_columns(duration=90, layout=layout, noise=0)
    hall = layout_of(WorkshopSettings(layout=layout))
    assert (hall.occupancy.values[3:-3, 3:-3] == 100).any()
    assert not hall.occupancy.get_values(scene["positions"], fill_value=100).any()

    to_goals = np.linalg.norm(scene["positions"][:, :, None] - hall.goals, axis=3)
    assert ((to_goals.min(axis=0) < 1.5).sum(axis=1) >= 2).all()

    steps = np.diff(scene["positions"], axis=0) @ [1, 1j]
    heading_errors = np.angle(steps * np.exp(-1j * scene["headings"][1:]))[np.abs(steps) > 0.08]
    assert np.median(np.abs(heading_errors)) < 0.4


@pytest.mark.parametrize("people", [1, 2, 5, 10, 37])
@pytest.mark.parametrize(
    "roles", [(), ("Carrier-Large Object",), ("Visitors-Group", "Carrier-Box")]
)
def test_assign_roles_covers_all_people(people, roles):
    groups = assign_roles(people, roles)
    assert sum(size for _, size in groups) == people
    assert all(size in ROLES[name].sizes for name, size in groups)
    assert all(name in (roles or ROLES) for name, _ in groups[:-1])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"roles": ["Juggler"]}, "unknown role 'Juggler'"),
        ({"duration": 7200, "rate": 200}, "limit"),
    ],
)
def test_invalid_settings_are_rejected(settings, cause):
    with pytest.raises(InputError, match=cause):
        simulate(WorkshopSettings(**settings))
