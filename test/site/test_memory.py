"""Site memory, tested through the pipeline."""

import dataclasses
import itertools
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support.commands import run_command, run_expecting_error
from support.site_memory import make_building_map
from support.walks import feed_observations, forecast_junction_approach, generate_junction_tracks

from traj_predictor.core.errors import InputError
from traj_predictor.core.observation import Observation, Recording
from traj_predictor.core.pose import IDENTITY, Pose
from traj_predictor.io.recordings import write_recording
from traj_predictor.pipeline import Pipeline
from traj_predictor.site.counts import CellCounts

LEFT, RIGHT = [1] * 10, [-1] * 10


def forecast_lateral_offset(pipeline, **options):
    """Return the final y coordinate of the most probable path."""
    return forecast_junction_approach(pipeline, **options).paths[0, 0, -1, 1]


def make_trained_pipeline(turns, to_site=IDENTITY, **settings):
    return feed_observations(
        Pipeline.load(modes=1, **settings), generate_junction_tracks(turns, to_site=to_site)
    )


def test_memory_learns_the_turn_direction():
    assert forecast_lateral_offset(make_trained_pipeline(LEFT)) > 1.5
    assert forecast_lateral_offset(make_trained_pipeline(RIGHT)) < -1.5
    assert abs(forecast_lateral_offset(make_trained_pipeline(LEFT, learn_site=False))) < 0.5


def test_mode_probabilities_match_turn_frequencies():
    forecast = forecast_junction_approach(
        feed_observations(
            Pipeline.load(), generate_junction_tracks([1, 1, -1, 1, 1, -1, 1, 1, -1, 1] * 2)
        )
    )
    left = forecast.probabilities[0] @ (forecast.paths[0, :, -1, 1] > 1)
    assert left == pytest.approx(0.7, abs=0.15)


def test_memory_adapts_when_the_layout_changes():
    assert forecast_lateral_offset(make_trained_pipeline(LEFT * 15 + RIGHT * 8)) < -1


def test_reset_keeps_memory_and_a_rewind_hides_it():
    pipeline = make_trained_pipeline(LEFT)
    pipeline.reset()
    assert forecast_lateral_offset(pipeline) > 1.5
    assert abs(forecast_lateral_offset(pipeline, start=0)) < 0.5


def test_memory_is_independent_of_the_odometry_origin():
    odometry = Pose(30, -4, 1.0)
    observations = (
        dataclasses.replace(observation, positions=odometry.invert().apply(observation.positions))
        for observation in generate_junction_tracks(LEFT, to_site=odometry)
    )
    pipeline = feed_observations(Pipeline.load(modes=1), observations)
    assert forecast_lateral_offset(pipeline) == pytest.approx(
        forecast_lateral_offset(make_trained_pipeline(LEFT)), abs=0.05
    )


def make_stationary_track():
    noise = np.random.default_rng(0).normal(0, 0.02, (1500, 1, 2))
    return [Observation(step * 0.4, ["a"], noise[step]) for step in range(1500)]


def make_spurious_tracks():
    return [
        Observation(step * 0.4, [f"spurious {step // 4}"], np.array([[0.5 * (step % 4), 0]]))
        for step in range(200)
    ]


def make_swapped_tracks():
    positions = np.array([[0, 0], [1.5, 0]])
    return [
        Observation(step * 0.4, ["a", "b"], np.roll(positions, step // 9, 0)) for step in range(90)
    ]


@pytest.mark.parametrize(
    "make_observations", [make_stationary_track, make_spurious_tracks, make_swapped_tracks]
)
@pytest.mark.parametrize("jumping", [False, True])
def test_tracker_artifacts_and_localization_jumps_are_not_counted(make_observations, jumping):
    observations = (
        dataclasses.replace(observation, to_site=Pose(jumping * (observation.stamp // 5 % 2)))
        for observation in make_observations()
    )
    assert len(feed_observations(Pipeline.load(), observations).predictor.memory.counts) == 0


def test_memory_without_a_site_frame_decays_and_is_not_saved(tmp_path):
    pipeline = make_trained_pipeline(LEFT, to_site=None, site_file=tmp_path / "hall.site")
    assert forecast_lateral_offset(pipeline, to_site=None) > 1.5
    assert not pipeline.save_site()
    for step in range(400):
        pipeline.observe(2e4 + step, [], [], robot=Pose(step % 20, 50))
    assert abs(forecast_lateral_offset(pipeline, start=3e4, to_site=None)) < 0.5
    assert not list(tmp_path.iterdir())


def test_memory_is_disabled_while_it_increases_the_error(tmp_path):
    make_trained_pipeline(LEFT * 4, site_file=tmp_path / "old.site").save_site()
    pipeline = Pipeline.load(site_file=tmp_path / "old.site")
    states = [pipeline.predictor.report()["site memory"]]
    for observation in generate_junction_tracks(RIGHT * 8, start=2000):
        pipeline.take_in(observation)
        states.append(pipeline.predictor.report()["site memory"])
    assert [state for state, _ in itertools.groupby(states)] == ["in use", "set aside", "in use"]


def test_covariances_grow_when_errors_exceed_them():
    rng = np.random.default_rng(0)
    pipeline, ids = Pipeline.load(), list("abcdefgh")
    velocities, positions = np.zeros((8, 2)), rng.uniform(0, 1000, (8, 2))
    for step in range(400):
        if step % 6 == 0:
            velocities = rng.normal(0, 1, (8, 2))
        positions = positions + 0.4 * velocities
        pipeline.observe(0.4 * step, ids, positions)
    assert float(pipeline.predictor.report()["deviations scaled by"]) > 1.1


def test_counts_are_bounded_and_evict_the_lowest_weights():
    counts = CellCounts(1.0, 4, max_bytes=3200)
    busy = counts.compute_keys(np.array([[-5.5, 2.5]]))
    counts.add(busy, np.full((1, 4), 9.0))
    for x in range(1000):
        counts.add(counts.compute_keys(np.array([[x, 0.0]])), np.ones((1, 4)))
    assert len(counts) <= 100
    assert counts.get_sums(busy).tolist() == [[9.0] * 4]


@pytest.fixture
def site_path(tmp_path):
    path = tmp_path / "hall.site"
    pipeline = make_trained_pipeline(LEFT, site="hall", site_file=path)
    pipeline.set_map(make_building_map(seed=0))
    assert pipeline.save_site()
    return path


def test_site_file_round_trips_and_contains_only_documented_arrays(site_path):
    pipeline = Pipeline.load(modes=1, site="hall", site_file=site_path)
    assert forecast_lateral_offset(pipeline) > 1.5
    assert forecast_lateral_offset(pipeline, start=0) > 1.5
    assert pipeline.predictor.site_visits().get_values(np.array([[-3.0, 0], [3, 0]]), -1).clip(
        -1, 1
    ).tolist() == [1, -1]
    with zipfile.ZipFile(site_path) as zip_file:
        names = {Path(name).stem.rpartition(".")[2] for name in zip_file.namelist()}
    documented = (Path(__file__).parents[2] / "docs/site-memory.md").read_text()
    assert not [name for name in names - {"card"} if f"`{name}`" not in documented]


def test_file_of_another_site_or_map_is_rejected_and_unchanged(site_path):
    content = site_path.read_bytes()
    with pytest.raises(InputError, match="site 'hall'"):
        Pipeline.load(site="yard", site_file=site_path)
    pipeline = Pipeline.load(modes=1, site="hall", site_file=site_path)
    with pytest.raises(InputError, match="another map"):
        pipeline.set_map(make_building_map(seed=1))
    assert abs(forecast_lateral_offset(pipeline)) < 0.5
    assert not feed_observations(pipeline, generate_junction_tracks(RIGHT, start=2e4)).save_site()
    assert site_path.read_bytes() == content


def test_corrupt_site_file_is_reported(site_path):
    site_path.write_bytes(site_path.read_bytes()[:-50])
    with pytest.raises(InputError, match="damaged"):
        Pipeline.load(site="hall", site_file=site_path)


def test_site_build_and_merge_commands(tmp_path):
    bag, first, second, merged_path = (
        tmp_path / name for name in ("a.mcap", "1.site", "2.site", "3.site")
    )
    write_recording(Recording.from_observations("junction", generate_junction_tracks([1] * 3)), bag)
    for path in (first, second):
        run_command("site", "build", bag, "--site", "hall", "--out", path)
    run_command("site", "merge", first, second, "--site", "hall", "--out", merged_path)
    single, merged = (
        Pipeline.load(site="hall", site_file=path).predictor.memory for path in (first, merged_path)
    )
    assert len(single.counts) > 0
    np.testing.assert_allclose(merged.counts.sums, single.counts.sums)
    assert "site 'hall'" in run_expecting_error(
        "site", "merge", first, "--out", tmp_path / "4.site"
    )
