"""Property: after any sequence of events, the site file holds each saved walk exactly once."""

import contextlib
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from support.site_memory import (
    LANE_COUNT,
    count_saved_walks,
    count_visible_walks,
    edit_map,
    feed_walk,
    make_building_map,
    make_counting_pipeline,
    read_section,
)

from traj_predictor.core.errors import InputError
from traj_predictor.core.pose import IDENTITY
from traj_predictor.pipeline import Pipeline
from traj_predictor.site.memory_file import read_site_file, update_site_file


class Writer:
    """One process that writes `site.path`, and a model of what it must keep."""

    def __init__(self, site):
        self.site, self.rng = site, site.rng
        self.crash()

    def crash(self):
        """Start a new process. Only the walks since the last save are lost."""
        self.pipeline = make_counting_pipeline(self.site.path)
        self.pipeline.set_map(self.site.occupancy)
        self.loaded = self.site.saved.copy()
        self.visible = self.loaded.copy()
        self.unsaved, self.unsaved_example_lanes = np.zeros(LANE_COUNT), set()
        self.walks, self.latest_start, self.has_examples = [], -np.inf, True

    def walk(self):
        """Stamps are random, so the clock steps both ways, also to stamps that were used."""
        walk = (int(self.rng.integers(LANE_COUNT)), 100.0 * self.rng.integers(1, 6))
        if walk not in self.walks:
            self.walks.append(walk)
            self.unsaved[walk[0]] += 1
            if self.has_examples:
                self.unsaved_example_lanes.add(walk[0])
        self._feed_walk(*walk)

    def replay_walk(self):
        if self.walks:
            self._feed_walk(*self.walks[self.rng.integers(len(self.walks))])

    def send_stray_stamp(self):
        """One message far in the past. Whether it hides anything is the track layer's decision."""
        self.pipeline.observe(self.rng.uniform(0, 50), ["stray"], [(0, 0)], to_site=IDENTITY)
        visible = count_visible_walks(self.pipeline)
        assert visible in (self.visible.tolist(), self.loaded.tolist())
        if visible != self.visible.tolist():
            self.visible, self.latest_start = self.loaded.copy(), -np.inf

    def change_parameters(self):
        """Switch to a model without site memory, then to one with or without examples."""
        previous, self.has_examples = self.pipeline, self.rng.random() < 0.5
        self.pipeline = make_counting_pipeline(with_examples=self.has_examples)
        for pipeline in (Pipeline.load("kalman"), self.pipeline):
            pipeline.attach_memory(previous.memory_session, previous.settings)
        self.latest_start = -np.inf

    def edit_map(self):
        self.site.occupancy = edit_map(self.site.occupancy, self.rng)
        self.pipeline.set_map(self.site.occupancy)

    def visit_other_location(self):
        if self.walks or self.loaded.any():
            with pytest.raises(InputError, match="another map"):
                self.pipeline.set_map(make_building_map(seed=1))
            assert not any(count_visible_walks(self.pipeline))
            assert not self.pipeline.save_site()
            self._record_save()
            self.pipeline.set_map(self.site.occupancy)

    def save(self):
        self.pipeline.save_site()
        self._record_save()

    def fail_during_save(self):
        with (
            mock.patch.object(Path, "replace", side_effect=OSError("no space left")),
            contextlib.suppress(OSError),
        ):
            self.pipeline.save_site()

    def merge_backup(self):
        """Merge an earlier copy of the file into it, then make the next copy."""
        path, backup_path = self.site.path, self.site.path.with_suffix(".backup")
        if backup_path.exists():
            update_site_file(path, "", read_site_file(backup_path).merge)
        if path.exists():
            shutil.copy(path, backup_path)

    def _feed_walk(self, lane, start):
        feed_walk(self.pipeline, lane, start)
        if start <= self.latest_start:
            self.visible = self.loaded.copy()
        self.visible[lane] += 1
        self.latest_start = start

    def _record_save(self):
        self.site.saved += self.unsaved
        self.site.example_lanes |= self.unsaved_example_lanes
        self.unsaved[:] = 0


class Site:
    def __init__(self, path, seed):
        self.path, self.rng = path, np.random.default_rng(seed)
        self.occupancy = make_building_map(seed=0)
        self.saved, self.example_lanes = np.zeros(LANE_COUNT), set()

    def check_file(self, events):
        assert count_saved_walks(self.path) == self.saved.tolist(), events
        examples = read_section(self.path, "examples")
        lanes = set((examples["position"].imag // 5).tolist()) if examples else set()
        assert lanes >= self.example_lanes, events


EVENTS = [
    *[Writer.walk] * 4,
    *[Writer.save] * 2,
    Writer.replay_walk,
    Writer.send_stray_stamp,
    Writer.change_parameters,
    Writer.edit_map,
    Writer.visit_other_location,
    Writer.fail_during_save,
    Writer.merge_backup,
    Writer.crash,
]


@pytest.mark.parametrize("seed", range(6))
def test_no_sequence_of_events_loses_or_repeats_a_walk(tmp_path, seed):
    site = Site(tmp_path / "hall.site", seed)
    writers, events = [Writer(site), Writer(site)], []
    for _ in range(40):
        index, event = site.rng.integers(2), EVENTS[site.rng.integers(len(EVENTS))]
        events.append(f"{event.__name__} {index}")
        event(writers[index])
        assert count_visible_walks(writers[index].pipeline) == list(writers[index].visible), events
        site.check_file(events)
    for writer in writers:
        writer.save()
    site.check_file(events)
    assert site.saved.any()
