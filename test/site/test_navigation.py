import dataclasses

import numpy as np
import pytest
from support.junction import make_junction_recording

from traj_predictor.core.errors import InputError
from traj_predictor.core.observation import Observation
from traj_predictor.core.pose import Pose
from traj_predictor.core.windows import WindowSettings
from traj_predictor.site.maps import trajectories as walks_module
from traj_predictor.site.maps.dbn import NOISE_SIZE, Dbn, DbnSettings
from traj_predictor.site.maps.dynamics import (
    HEADING,
    PARAMETER_COUNT,
    SPEED,
    WEIGHT,
    VelocityCounts,
)
from traj_predictor.site.maps.navigation import (
    MOVES,
    VISITS,
    NavigationMap,
    PatchSettings,
    compute_routing_scores,
)
from traj_predictor.site.maps.particles import Particles
from traj_predictor.site.maps.trajectories import extract_trajectories


def build_map(triplets, layer=0, **settings):
    navigation = NavigationMap(PatchSettings(**settings), 0.4)
    navigation.add(triplets, np.full(len(triplets), layer))
    return navigation


def make_straight_triplets(velocities, centre=(0.25, 0.25)):
    return centre + 0.4 * np.array(velocities, float)[:, None] * np.array([[-1], [0], [1]])


def make_junction_triplets():
    (trajectories,) = extract_trajectories(make_junction_recording(10), WindowSettings())
    return trajectories.extract_triplets()[0]


def test_a_patch_holds_visits_and_each_directions_speeds():
    navigation = build_map(make_straight_triplets([(1, 0), (2, 0), (0, -1.5)]), directions=8)
    (centre,), (sums,) = navigation.get_patches(0)
    assert centre.tolist() == [0.25, 0.25]
    assert sums[VISITS] == sums[MOVES] == 3
    assert sums[navigation.directions] == pytest.approx([2, 0, 0, 0, 0, 0, 1, 0])
    assert sums[navigation.speeds] == pytest.approx([3, 0, 0, 0, 0, 0, 1.5, 0])
    assert sums[navigation.squared_speeds] == pytest.approx([5, 0, 0, 0, 0, 0, 2.25, 0])


def test_routing_is_high_only_where_people_turn():
    centres, sums = build_map(make_junction_triplets(), cell=1).get_patches(0)
    at_corner = np.abs(centres).max(axis=1) < 3.5
    assert compute_routing_scores(sums[at_corner]).max() > 0.2
    assert compute_routing_scores(sums[~at_corner]).max() < 0.01


def test_incremental_and_merged_maps_equal_a_batch_fit():
    triplets = make_junction_triplets()
    reference, incremental, merged = (
        build_map(triplets, 2),
        build_map(triplets[:0]),
        build_map(triplets[:100], 2),
    )
    for track in np.split(triplets, 10):
        incremental.add(track, np.full(len(track), 2))
    merged.merge(build_map(triplets[100:], 1), np.array([0, 2]))
    for other in (incremental, merged):
        assert (other.counts.keys == reference.counts.keys).all()
        assert other.counts.sums == pytest.approx(reference.counts.sums, abs=1e-4)
    with pytest.raises(InputError, match="different patches"):
        reference.merge(build_map(triplets, stop_speed=1))


def advance_particles(navigation, velocity, **settings):
    particles = Particles.from_tracks(
        np.full((1, 2), 0.25), np.array([velocity]), np.zeros(1, int), 20_000
    )
    noise = np.random.default_rng(0).standard_normal((NOISE_SIZE, 20_000), np.float32)
    Dbn(navigation, DbnSettings(**settings)).advance(particles, noise)
    return particles


def test_directions_are_drawn_by_count_and_closeness_to_the_heading():
    navigation = build_map(make_straight_triplets([(1, 0)] * 300 + [(0, 1)] * 600))
    particles = advance_particles(navigation, (1.0, 0.0), persistence=0.5, turn_gain=1)
    odds = (2 * np.exp(-0.5 * np.pi / 2)) ** 2
    assert (particles.headings > 1).mean() == pytest.approx(odds / (1 + odds), abs=0.015)


def test_speeds_follow_the_counted_gamma():
    speeds = np.random.default_rng(0).gamma(16, 0.1, 5000)
    sampled = advance_particles(
        build_map(make_straight_triplets(speeds[:, None] * (1, 0))), (1.0, 0.0), speed_gain=1
    ).speeds
    percentiles = [5, 50, 95]
    assert np.percentile(sampled, percentiles) == pytest.approx(
        np.percentile(speeds, percentiles), abs=0.04
    )


def test_long_wait_affects_only_stationary_particles():
    navigation = build_map(make_straight_triplets([(0, 0)] * 5000 + [(1, 0)] * 20))
    assert (advance_particles(navigation, (1.0, 0.0)).speeds > 0).mean() > 0.99
    assert (advance_particles(navigation, (0.0, 0.0)).speeds > 0).mean() < 0.01


def test_a_mixture_finds_both_flows_although_one_wraps_around():
    rng = np.random.default_rng(0)
    headings = np.append(rng.normal(0, 0.2, 3000), rng.normal(2, 0.2, 1000))
    speeds = np.append(rng.normal(1.4, 0.15, 3000), rng.normal(0.7, 0.1, 1000))
    counts = VelocityCounts(1.0, 5.0)
    velocities = speeds[:, None] * np.stack([np.cos(headings), np.sin(headings)], axis=1)
    counts.add(np.full((4000, 2), 0.5), velocities, np.zeros(4000, int))
    fitted = counts.fit_mixtures(2)
    mixture = fitted.get_sums(fitted.compute_keys(np.array([0.5, 0.5]))).reshape(PARAMETER_COUNT, 2)
    assert mixture[WEIGHT] / mixture[WEIGHT].sum() == pytest.approx([0.75, 0.25], abs=0.01)
    assert np.exp(1j * mixture[HEADING]) == pytest.approx(np.exp([0, 2j]), abs=0.03)
    assert mixture[SPEED] == pytest.approx([1.4, 0.7], abs=0.03)


def make_observations(stamps, shift=0.0):
    return [Observation(t, ["a"], np.array([[t + shift, 0.0]])) for t in stamps]


def test_trajectories_are_resampled_and_split_at_gaps_jumps_and_rewinds():
    stamps = np.arange(0, 2.01, 0.25)
    observations = (
        make_observations(stamps)
        + make_observations(stamps + 10)
        + make_observations(stamps + 12.25, 50)
        + make_observations(stamps)
    )
    (trajectories,) = extract_trajectories(observations, WindowSettings())
    tracks = [trajectories.points[rows, 0] for rows in trajectories.get_track_slices()]
    assert tracks == [pytest.approx(x + 0.4 * np.arange(6)) for x in (0, 10, 62.25, 0)]


def test_trajectories_exclude_unobserved_and_unlocalized_detections():
    observations = [
        dataclasses.replace(o, to_site=Pose(5, 0)) for o in make_observations(np.arange(9) / 2)
    ]
    observations[2] = dataclasses.replace(observations[2], positions=np.array([[np.nan, 0]]))
    observations[4] = dataclasses.replace(
        observations[4], positions=np.ones((1, 2)), observed=np.array([False])
    )
    observations[6] = dataclasses.replace(observations[6], to_site=None)
    (trajectories,) = extract_trajectories(observations, WindowSettings())
    assert trajectories.points == pytest.approx(np.outer(0.4 * np.arange(11) + 5, (1, 0)))


def test_long_recording_is_split_into_chunks(monkeypatch):
    monkeypatch.setattr(walks_module, "_DETECTIONS_PER_CHUNK", 100)
    parts = extract_trajectories(make_observations(np.arange(250) * 0.4), WindowSettings())
    assert [len(part.points) for part in parts] == [100, 100, 50]
