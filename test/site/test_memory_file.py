"""Saving, merging and validating site files."""

import dataclasses
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.commands import run_command, run_expecting_error
from support.site_memory import (
    count_saved_walks,
    count_visible_walks,
    edit_map,
    feed_walk,
    generate_walk,
    make_building_map,
    make_counting_pipeline,
    read_section,
)
from support.walks import feed_observations

from traj_predictor.core.archive import Archive, ArchiveFormat
from traj_predictor.core.errors import InputError
from traj_predictor.core.grid import Grid
from traj_predictor.core.observation import Observation, Recording
from traj_predictor.core.pose import IDENTITY, Pose
from traj_predictor.io.recordings import write_recording
from traj_predictor.pipeline import Pipeline, PipelineSettings
from traj_predictor.site.examples import ExampleMemory, merge_examples
from traj_predictor.site.map_signature import MapSignature, hash_map
from traj_predictor.site.memory_file import read_site_file
from traj_predictor.site.memory_merge import StoredSection
from traj_predictor.site.memory_sections import SectionKey


@pytest.fixture
def path(tmp_path):
    return tmp_path / "hall.site"


def save_walk(path, lane, start, occupancy=None):
    pipeline = make_counting_pipeline(path)
    pipeline.set_map(occupancy)
    assert feed_walk(pipeline, lane, start).save_site()
    return pipeline


def write_format_1_file(path, lane, occupancy):
    arrays = feed_walk(make_counting_pipeline(), lane, 0).predictor.memory.counts.as_arrays()
    card = {"site": "", "map": hash_map(occupancy), "step": 0.4, "horizon": 12}
    ArchiveFormat("site", 1, 2**30, InputError).write(path, Archive(card, arrays))


def count_retrieved_examples(pipeline, lane, to_site=IDENTITY):
    windows = feed_walk(make_counting_pipeline(), lane, 0, to_site=to_site).tracks.windows()
    windows.history, windows.tracks = windows.history - [5, 0], windows.tracks + 1000
    flags = pipeline.predictor.memory_owner.retrieve_examples(windows).flags
    return np.count_nonzero(flags[..., 0])


def test_writers_that_save_simultaneously_lose_nothing(path):
    pipelines = [feed_walk(make_counting_pipeline(path), lane % 2, 0) for lane in range(4)]
    with ThreadPoolExecutor(4) as executor:
        assert all(executor.map(Pipeline.save_site, pipelines))
    assert count_saved_walks(path) == [2, 2, 0, 0]


def test_learning_continues_during_a_save(path, monkeypatch):
    pipeline = feed_walk(make_counting_pipeline(path), 0, 0)
    is_copying, may_finish = threading.Event(), threading.Event()
    to_arrays = ExampleMemory.to_arrays

    def copy_after_event(table):
        is_copying.set()
        assert may_finish.wait(60)
        return to_arrays(table)

    monkeypatch.setattr(ExampleMemory, "to_arrays", copy_after_event)
    with ThreadPoolExecutor(1) as executor:
        saving = executor.submit(pipeline.save_site)
        assert is_copying.wait(60)
        feed_walk(pipeline, 1, 100)
        may_finish.set()
        assert saving.result()
    feed_walk(pipeline, 2, 200).save_site()
    assert count_saved_walks(path) == [1, 1, 1, 0]
    assert set(read_section(path, "examples")["position"].imag // 5) == {0, 1, 2}


def test_deleted_or_reverted_file_is_restored_by_the_next_save(path, tmp_path):
    pipeline = save_walk(path, 0, 0)
    backup_path = shutil.copy(path, tmp_path / "backup")
    path.unlink()
    feed_walk(pipeline, 1, 100).save_site()
    shutil.copy(backup_path, path)
    feed_walk(pipeline, 2, 200).save_site()
    assert count_saved_walks(path) == [1, 1, 1, 0]


def test_loops_sampled_at_other_phases_are_saved_once(path):
    observations = [
        Observation(tick / 10, ["a"], np.array([[0.12 * tick, 2.1]]), to_site=IDENTITY)
        for tick in range(200)
    ]
    pipeline = feed_observations(make_counting_pipeline(path), observations)
    pipeline.save_site()
    first_loop = count_saved_walks(path)[0]
    for phase in (1, 2, 3):
        feed_observations(pipeline, observations[phase:]).save_site()
    assert first_loop <= count_saved_walks(path)[0] <= first_loop + 0.1  # One visit more at most.


def test_examples_are_hidden_on_restart_and_kept_by_a_model_without_them(path):
    pipeline = feed_walk(make_counting_pipeline(path), 0, 100)
    expected = count_retrieved_examples(pipeline, 0)
    assert expected > 0
    pipeline.predictor.forget()
    assert count_retrieved_examples(pipeline, 0) == 0
    pipeline.save_site()
    feed_walk(make_counting_pipeline(path, with_examples=False), 3, 0).save_site()
    assert count_retrieved_examples(make_counting_pipeline(path), 0) == expected


def test_odometry_examples_are_not_saved_and_are_cleared_after_30_metres(path):
    pipeline = feed_walk(make_counting_pipeline(path), 0, 0, to_site=None)
    assert not pipeline.save_site()
    has_examples = []
    for step in range(12):
        pipeline.observe(12 + 0.4 * step, [], [], robot=Pose(3 * step, 50))
        has_examples.append(count_retrieved_examples(pipeline, 0, to_site=None) > 0)
    assert has_examples == [True] * 11 + [False]


def test_setting_a_site_file_at_run_time_saves_earlier_walks(path, tmp_path):
    save_walk(path, 0, 0)
    pipeline = feed_walk(make_counting_pipeline(), 1, 0)
    session = pipeline.memory_session
    with pytest.raises(InputError, match="site ''"):
        pipeline.attach_memory(session, PipelineSettings(site="yard", site_file=str(path)))
    for target in (path, tmp_path / "copy.site", path):
        pipeline.attach_memory(session, PipelineSettings(site_file=str(target)))
        pipeline.save_site()
        assert count_saved_walks(target) == count_visible_walks(pipeline) == [1, 1, 0, 0]


def test_each_site_name_keeps_its_own_memory():
    pipeline = feed_walk(make_counting_pipeline(site="hall"), 0, 0)
    for site, expected in (("yard", 0), ("hall", 1)):
        pipeline.attach_memory(pipeline.memory_session, PipelineSettings(site=site))
        assert count_visible_walks(pipeline)[0] == expected


def test_memory_follows_a_growing_map(path):
    save_walk(path, 0, 0, make_building_map(0, side=20))
    for side in (100, 300, 50):
        pipeline = save_walk(path, 0, side, make_building_map(0, side))
    assert count_saved_walks(path)[0] == 4
    with pytest.raises(InputError, match="another map"):
        pipeline.set_map(make_building_map(1, side=300))


@pytest.mark.parametrize("seed", range(5))
def test_map_signature_separates_edits_from_other_buildings(seed):
    occupancy, rng = make_building_map(seed, side=300), np.random.default_rng(seed)
    signature, edited = MapSignature.from_grid(occupancy), occupancy
    for _ in range(30):
        edited = edit_map(edited, rng)
    variants = [
        edited,
        dataclasses.replace(occupancy, origin=Pose(-0.8, -1.1, 0.005)),
        Grid(occupancy.values.repeat(2, 0).repeat(2, 1), 0.05, occupancy.origin),
        Grid(np.pad(occupancy.values, 50, constant_values=-1), 0.1, Pose(-6, -6)),
    ]
    assert all(signature.is_same_location(MapSignature.from_grid(grid)) for grid in variants)
    assert not signature.is_same_location(MapSignature.from_grid(make_building_map(seed + 1)))


def test_one_common_wall_does_not_make_the_same_location():
    first, second = np.zeros((40, 40), np.int8), np.zeros((40, 120), np.int8)
    first[0] = first[:30, 20] = second[0] = second[10:, 30] = 100
    signatures = [MapSignature.from_grid(Grid(values, 0.25)) for values in (first, second)]
    assert not signatures[0].is_same_location(signatures[1])


def test_large_example_sections_merge_like_merge_examples():
    parts, actual, expected = [], ExampleMemory(0.4, 12), ExampleMemory(0.4, 12)
    for seed in range(2):
        table, starts = ExampleMemory(0.4, 12), np.random.default_rng(seed).random((4000, 2))
        history = starts @ [[50], [50j]] + 0.5 * np.arange(15)
        table.add(history, np.full(4000, 15), np.arange(4000), 0.0)
        parts.append(StoredSection.from_source(SectionKey.create("examples"), table.to_arrays()))
    actual.load_arrays(parts[0].merge(parts[1]).arrays)
    expected.load_arrays(merge_examples(parts[1].arrays, parts[0].arrays))
    assert len(actual) == len(expected) > 4000
    assert set(actual.to_arrays()["position"]) == set(expected.to_arrays()["position"])


def test_save_over_the_size_limit_is_refused(path, monkeypatch):
    pipeline = feed_walk(save_walk(path, 0, 0), 1, 100)
    monkeypatch.setattr("traj_predictor.site.memory_file._MAX_BYTES", 2**20)
    with pytest.raises(InputError, match="limit of 1 MB"):
        pipeline.save_site()
    assert count_saved_walks(path) == [1, 0, 0, 0]


def test_writer_on_another_map_is_refused(path):
    pipeline = make_counting_pipeline(path)
    pipeline.set_map(make_building_map(1))
    save_walk(path, 0, 0, make_building_map(0))
    with pytest.raises(InputError, match="another map"):
        feed_walk(pipeline, 1, 0).save_site()
    assert count_saved_walks(path) == [1, 0, 0, 0]


def test_format_1_file_survives_a_map_edit_and_is_set_aside_elsewhere(path):
    occupancy = make_building_map(0)
    write_format_1_file(path, 0, occupancy)
    with pytest.raises(InputError, match="another map"):
        make_counting_pipeline(path).set_map(dataclasses.replace(occupancy, origin=Pose(50, 50)))
    save_walk(path, 1, 0, edit_map(occupancy, np.random.default_rng(0)))
    assert count_saved_walks(path) == [1, 1, 0, 0]


def test_merge_adds_only_what_is_new(path, tmp_path):
    first, second, old = (tmp_path / name for name in ("1.site", "2.site", "old.site"))
    pipeline = save_walk(first, 0, 0)
    save_walk(second, 0, 100)
    write_format_1_file(old, 2, make_building_map(0))
    for _ in range(2):
        run_command("site", "merge", first, second, old, old, "--out", path)
        assert count_saved_walks(path) == [2, 0, 1, 0]
    feed_walk(pipeline, 1, 100).save_site()
    run_command("site", "merge", first, second, "--out", path)
    assert count_saved_walks(path) == pytest.approx([2, 1, 1, 0], abs=0.02)
    run_command("site", "merge", path, "--out", first)
    assert count_saved_walks(first) == count_saved_walks(path)


def test_build_records_the_map_and_counts_a_recording_once(path, tmp_path):
    table = tmp_path / "walk.csv"
    write_recording(Recording.from_observations("walk", generate_walk(0, 0)), table)
    for seed in (0, 1):
        pixels = np.where(make_building_map(seed).values > 0, 0, 254).astype(np.uint8)
        (tmp_path / f"{seed}.pgm").write_bytes(b"P5 200 200 255\n" + pixels.tobytes())
        (tmp_path / f"{seed}.yaml").write_text(
            f"image: {seed}.pgm\nresolution: 0.1\norigin: [0, 0, 0]\n"
            "occupied_thresh: 0.65\nfree_thresh: 0.2\n"
        )
    arguments = ("site", "build", table, "--out", path, "--map")
    for _ in range(2):
        run_command(*arguments, tmp_path / "0.yaml")
    assert "another map" in run_expecting_error(*arguments, tmp_path / "1.yaml")
    assert count_saved_walks(path) == [1, 0, 0, 0]
    summary = run_command("inspect", shutil.copy(path, tmp_path / "no_suffix"))
    assert "400 m²" in summary
    assert "counts (horizon 12, step 0.4)" in summary


def test_navmap_keeps_each_label_across_writers_and_restarts(path):
    save_walk(path, 3, 0)
    for lane, label in enumerate(["Visitor", "nurse"]):
        writer = Pipeline.load("navmap", site_file=path)
        for start in range(0, 400, 100):
            feed_walk(writer, lane, start, label=label)
        expected = int(writer.predictor.report()["map patches"])
        writer.predictor.forget()
        assert int(writer.predictor.report()["map patches"]) == lane * expected // 2
        assert writer.save_site()
    reader = feed_walk(Pipeline.load("navmap", site_file=path, learn_site=False), 0, 0)
    assert reader.forecast().sources.tolist() == [0]
    assert int(reader.predictor.report()["map patches"]) == expected
    arrays = read_section(path, "navigation")
    assert arrays["labels"].tolist() == ["visitor", "nurse"]
    assert np.bincount(arrays["keys"] % 256).tolist() == [expected // 2, *[expected // 4] * 2]
    assert count_saved_walks(path) == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("name", "corrupt"),
    [
        ("0.sums", lambda values: values * np.nan),
        ("0.keys", lambda values: values[::-1]),
        ("0.source_weights", lambda values: -values),
        ("1.level", lambda values: values + 7),
        ("1.horizon_counts", lambda values: values + 7),
        ("1.displacements", lambda values: values[:, 0]),
        ("map.is_wall", lambda values: values[1:]),
    ],
)
def test_invalid_array_is_reported(path, name, corrupt):
    save_walk(path, 0, 0, make_building_map(0))
    archive_format = ArchiveFormat("site", 2, 2**30, InputError)
    with archive_format.open(path) as archive:
        arrays = {**archive.arrays, name: corrupt(archive.arrays[name])}
    archive_format.write(path, Archive(archive.card, arrays))
    with pytest.raises(InputError, match=r"hall\.site is damaged"):
        read_site_file(path)
