import numpy as np
import pytest
from PIL import Image
from support.junction import make_route

from traj_predictor.benchmarks.studies import navmap, navmap_sites
from traj_predictor.benchmarks.trips import baselines
from traj_predictor.benchmarks.trips.methods import fit_scene_maps, transfer_maps
from traj_predictor.benchmarks.trips.scenes import Trip, read_videos
from traj_predictor.core.grid import Grid
from traj_predictor.site.maps.navigation import MOVES, PatchSettings
from traj_predictor.site.transfer.patches import TransferSettings


@pytest.fixture(scope="module")
def sdd_directory(tmp_path_factory):
    """Two areas in the Stanford Drone Dataset's format, each with an L-shaped path."""
    directory = tmp_path_factory.mktemp("data") / "sdd"
    (directory / "semantic_masks").mkdir(parents=True)
    random, scales = np.random.default_rng(0), ""
    for area in ("north", "south"):
        mask = np.full((300, 300), 4, np.uint8)
        mask[135:165, :165] = mask[135:, 135:165] = 1
        Image.fromarray(mask).save(directory / "semantic_masks" / f"{area}_0_mask.png")
        rows = [
            f'{n} {x - 2} {y - 2} {x + 2} {y + 2} {120 * n + 12 * step} 0 0 0 "{label}"\n'
            for n, label in enumerate(["Pedestrian", "Biker"] * 12)
            for step, (x, y) in enumerate(10 * make_route("porter", random.normal(15, 0.4, 2)))
        ]
        (directory / "annotations" / area / "video0").mkdir(parents=True)
        (directory / "annotations" / area / "video0/annotations.txt").write_text("".join(rows))
        scales += f"{area}: {{video0: {{scale: 0.1}}}}\n"
    (directory / "estimated_scales.yaml").write_text(scales)
    return directory


def test_maps_beat_linear_baseline_at_a_corner(sdd_directory):
    settings = navmap.NavmapStudySettings(data=sdd_directory.parent, samples=10, rounds=0)
    steered, *others = navmap.run(settings)
    overall = {row[0]: float(row[3]) for row in steered.rows}
    assert max(overall["own-scene map"], overall["transferred map"]) < overall["empty map"]
    assert overall["own-scene map"] < 0.6 * overall["linear"]
    assert [len(table.rows) for table in others] == [4, 6, 2, 4]


def test_maps_exclude_the_scored_trips(sdd_directory):
    north, south = read_videos(sdd_directory)
    patches = PatchSettings(cell=1.5)
    scene_counts = fit_scene_maps(patches)(north, 1).counts.sums
    transferred = transfer_maps([north, south], patches, TransferSettings())(north, 1).counts.sums
    north.trips[:] = [trip for trip in north.trips if trip.fold != 1]
    assert (fit_scene_maps(patches)(north, 1).counts.sums == scene_counts).all()
    transferred_again = transfer_maps([north, south], patches, TransferSettings())(
        north, 1
    ).counts.sums
    assert (transferred_again == transferred).all()
    assert transferred[:, MOVES].sum() > 0


def test_baselines_reach_goal_and_avoid_neighbour():
    track = np.stack([np.arange(0, 20, 0.5), np.full(40, 5.0)], axis=1)
    trips = [Trip(track, 1, 0, 0, np.array([[[10, 5.1], [0, 0]]]))]
    no_obstacles = baselines.compute_obstacle_field(Grid(np.ones((80, 200)), 0.1))
    avoiding = baselines.predict_collision_avoidance(trips, baselines.AvoidanceSettings())[0]
    social_force = baselines.predict_social_force(
        trips, no_obstacles, baselines.SocialForceSettings(repulsion=2)
    )
    for path in (avoiding, social_force[0]):
        assert path[-1] == pytest.approx(track[-1])
        assert np.linalg.norm(path - (10, 5.1), axis=1).min() > 0.2
    assert baselines.predict_constant_velocity(trips)[0] == pytest.approx(
        baselines.predict_linear(trips)[0]
    )


def test_fitted_map_beats_constant_velocity_in_unseen_layout():
    table = next(navmap_sites.run(navmap_sites.NavmapSitesSettings(minutes=0.5)))
    errors = {row[0]: float(row[1].split(" / ")[0]) for row in table.rows}
    assert errors["fitted"] < errors["constant velocity"]
