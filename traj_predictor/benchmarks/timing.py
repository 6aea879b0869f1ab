"""Settings, clocks and the machine-independent time unit of the speed studies."""

import platform
import re
import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from traj_predictor.benchmarks.study import StudySettings
from traj_predictor.core.imports import import_optional
from traj_predictor.core.limits import MAX_PEOPLE
from traj_predictor.core.settings import SettingSpec, setting
from traj_predictor.models.registry import list_shipped_models

_CROWD_SIZE_SPEC = SettingSpec("people", 1, "", 1, MAX_PEOPLE)

_UNIT_REPEATS = 15


@dataclass(frozen=True)
class SpeedSettings(StudySettings):
    model: tuple[str, ...] = setting(
        ("general",), "A model to time, or all for the shipped ones; may be given many times."
    )
    people: tuple[str, ...] = setting(
        ("1", "10", "50", "200", "1000"), "A crowd size; may be given many times."
    )

    def list_models(self) -> list[str]:
        expanded = (
            sorted(list_shipped_models()) if name == "all" else [name] for name in self.model
        )
        return list(dict.fromkeys(name for names in expanded for name in names))

    def parse_crowd_sizes(self) -> list[int]:
        return [_CROWD_SIZE_SPEC.validate_value(size) for size in self.people]


def format_crowd_size(people: int) -> str:
    return f"{people:,} {'people' if people > 1 else 'person'}"


def select_clock(device: str, threads: int) -> Callable[[], float]:
    """CPU time excludes other processes, but ignores GPU time and sums over threads."""
    return time.process_time if device == "cpu" and threads == 1 else time.perf_counter


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    start_time = time.process_time()
    function()
    return time.process_time() - start_time


def measure_median_seconds(calls: Iterable[Callable[[], object]]) -> float:
    return statistics.median(map(measure_cpu_seconds, calls))


def measure_unit_seconds() -> float:
    """The unit: 100 passes of a 3 x 256 MLP over 64 rows, in eager torch on one thread."""
    torch = import_optional("timing the unit", "torch", extra="gpu")
    torch.set_num_threads(1)
    linear, relu = torch.nn.Linear, torch.nn.ReLU
    layers = torch.nn.Sequential(
        linear(256, 256), relu(), linear(256, 256), relu(), linear(256, 256)
    )
    rows = torch.randn(64, 256)

    def run_passes() -> None:
        with torch.inference_mode():
            for _ in range(100):
                layers(rows)

    return measure_median_seconds([run_passes] * _UNIT_REPEATS)


def describe_hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.+)", cpuinfo.read_text() if cpuinfo.exists() else "")
    processor = match[1] if match else platform.processor() or "unnamed processor"
    return (
        f"{processor} ({platform.machine()}), "
        f"Python {platform.python_version()}, NumPy {np.__version__}"
    )
