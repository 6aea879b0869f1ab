"""Time and memory to read a recording of each format, and one ten times as long."""

import math
import multiprocessing
import re
import tempfile
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from traj_predictor.benchmarks.study import Study, StudySettings
from traj_predictor.benchmarks.timing import describe_hardware, measure_cpu_seconds
from traj_predictor.core.observation import Observation, Recording
from traj_predictor.core.pose import Pose
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.io.bags.writing import open_bag_writer
from traj_predictor.io.recordings import open_recording, write_recording
from traj_predictor.io.tf_buffer import Transform

_RATE, _PEOPLE = 30, 10
_OTHER_TOPIC_BYTES = 2_000


@dataclass(frozen=True)
class ReadingSettings(StudySettings):
    duration: float = setting(
        3000.0, "Duration of the long recording, in seconds.", minimum=10, maximum=100_000
    )


def run(settings: ReadingSettings) -> Iterator[Table]:
    rows = []
    for suffix in (".mcap", ".db3", ".bag", ".csv"):
        for duration in (settings.duration / 10, settings.duration):
            with tempfile.TemporaryDirectory() as directory:
                path = Path(directory, f"run{suffix}")
                _write_recording(path, duration)
                # Use a new process, because peak memory never decreases.
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    seconds, peak = pool.apply(_measure_reading, [path])
                metrics = (path.stat().st_size / 1e6, duration / seconds, peak / 1e6)
            rows.append([suffix, f"{duration:g}", f"{seconds:.2f}", *(f"{x:.0f}" for x in metrics)])
    yield Table(
        f"Reading {_PEOPLE} people at {_RATE} Hz",
        ["format", "seconds recorded", "CPU seconds", "file MB", "times real time", "peak MB"],
        rows,
        "In the bags the people are in the frame of a moving robot, and another topic is larger "
        f"than theirs. Memory is that of the whole process. {describe_hardware()}.",
    )


def _iter_observations(duration: float) -> Iterator[Observation]:
    ids = [str(person) for person in range(_PEOPLE)]
    for step in range(round(duration * _RATE)):
        angles = step / _RATE / 5 + np.arange(_PEOPLE)
        positions = 5 * np.column_stack([np.cos(angles), np.sin(angles)])
        yield Observation(1 + step / _RATE, ids, positions.round(3))


def _write_recording(path: Path, duration: float) -> None:
    if path.suffix == ".csv":
        write_recording(Recording("circle", lambda: _iter_observations(duration)), path)
        return
    with open_bag_writer(path) as bag:
        other = bag.store.types["std_msgs/msg/String"]("x" * _OTHER_TOPIC_BYTES)
        for observation in _iter_observations(duration):
            robot = Pose(math.sin(observation.stamp), 0, observation.stamp)
            local = replace(observation, positions=robot.invert().apply(observation.positions))
            links = [
                ("map", "odom", Transform()),
                ("odom", "base_link", Transform.from_pose(robot)),
            ]
            bag.write("/tf", observation.stamp, bag.make_tf_message(observation.stamp, links))
            bag.write(
                "/tracked_people", observation.stamp, bag.make_tracks_message(local, "base_link")
            )
            bag.write("/other", observation.stamp, other)


def _measure_reading(path: Path) -> tuple[float, int]:
    open_recording(path)  # Excludes imports from the timing.
    seconds = measure_cpu_seconds(lambda: deque(open_recording(path), maxlen=0))
    kilobytes = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return seconds, 1024 * int(kilobytes)


STUDY = Study(ReadingSettings, run)
