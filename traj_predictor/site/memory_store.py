"""Site memory for a mobile robot, with or without localization."""

import math

from traj_predictor.core.planar import Points, to_complex
from traj_predictor.core.pose import Pose
from traj_predictor.core.windows import Windows, WindowSettings
from traj_predictor.site.examples import Examples
from traj_predictor.site.memory import SiteMemory
from traj_predictor.site.memory_sections import (
    EXAMPLES,
    ExampleSection,
    SectionKey,
    SectionOpener,
)

# Over this distance, 1% odometry drift equals the width of a fine cell.
_DRIFT_METRES = 50.0
_DECAY_INTERVAL_METRES = 2.0
# Examples have no weight that could decay, so they are cleared after this distance.
_EXAMPLE_DRIFT_METRES = 30.0


class SiteMemoryStore:
    """One memory in the map frame, and a decaying one for use while `to_site` is unavailable."""

    def __init__(self, window: WindowSettings, *, with_examples: bool = False) -> None:
        key = SectionKey.create(EXAMPLES, step=window.step, horizon=window.horizon)
        self._examples = {
            is_localized: ExampleSection(key) for is_localized in (True, False) if with_examples
        }
        self.site_memory = SiteMemory(window)
        self._odometry_memory = SiteMemory(window)
        self._last_decay_pose: Pose | None = None
        self._example_distance = 0.0

    @property
    def cell_count(self) -> int:
        return len(self.site_memory.counts) + len(self._odometry_memory.counts)

    def attach_sections(self, open_section: SectionOpener) -> None:
        self.site_memory.attach_sections(open_section)
        odometry = self._odometry_memory
        odometry.section = open_section(odometry.section, in_site_frame=False)
        self._examples = {
            is_localized: open_section(section, in_site_frame=is_localized)
            for is_localized, section in self._examples.items()
        }

    def accumulate(self, windows: Windows) -> None:
        """Add `windows`, which must already be in the map frame if they have a `to_site`."""
        if len(windows):
            memory, history = self._select_memory(windows), to_complex(windows.history)
            step_counts, stamp = windows.observed_step_count, float(windows.stamps.max())
            is_new = memory.section.find_new_rows(history, stamp)
            memory.accumulate(history, step_counts, is_new)
            if self._examples:
                examples = self._examples[windows.to_site is not None]
                examples.add(history, step_counts, windows.tracks, stamp, is_new)
        if windows.robot:
            self._decay_odometry_memory(windows.robot)

    def query(self, windows: Windows) -> Points:
        return self._select_memory(windows).query(to_complex(windows.history))

    def retrieve_examples(self, windows: Windows) -> Examples:
        memory = self._examples[windows.to_site is not None].examples
        return memory.retrieve(to_complex(windows.history), windows.tracks)

    def restore_snapshot(self) -> None:
        """Hide what was learned since loading from queries. It is still saved."""
        memories = (self.site_memory, self._odometry_memory)
        for section in (*(memory.section for memory in memories), *self._examples.values()):
            section.hide_learned()
        self._last_decay_pose, self._example_distance = None, 0.0

    def _decay_odometry_memory(self, robot: Pose) -> None:
        self._last_decay_pose = self._last_decay_pose or robot
        distance = math.dist(robot[:2], self._last_decay_pose[:2])
        if distance <= _DECAY_INTERVAL_METRES:
            return
        self._odometry_memory.decay(math.exp(-distance / _DRIFT_METRES))
        self._last_decay_pose = robot
        self._example_distance += distance
        if self._examples and self._example_distance > _EXAMPLE_DRIFT_METRES:
            self._examples[False].hide_learned()
            self._example_distance = 0.0

    def _select_memory(self, windows: Windows) -> SiteMemory:
        return self._odometry_memory if windows.to_site is None else self.site_memory
