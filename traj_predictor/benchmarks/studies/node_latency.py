"""The installed predictor node over real DDS: latency, footprint, start-up and overload.

It needs ROS (source tools/ros_env.sh), and uses only localhost and a private namespace.
"""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from traj_predictor.benchmarks.study import Study
from traj_predictor.benchmarks.timing import SpeedSettings, describe_hardware
from traj_predictor.core.arrays import Floats
from traj_predictor.core.errors import SetupError
from traj_predictor.core.forecast import Source
from traj_predictor.core.limits import MAX_MODES
from traj_predictor.core.observation import Observation
from traj_predictor.core.planar import to_xy
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.models.registry import find_model

if TYPE_CHECKING:
    from traj_predictor.benchmarks.ros_harness.latency import CyclicTracks, LatencyMeter
    from traj_predictor.benchmarks.ros_harness.nodes import NodeHarness, NodeProcess

_Actions = Sequence[Callable[[], object]]

_ECHO = [sys.executable, "-m", "traj_predictor.benchmarks.ros_harness.echo"]
_RATE = 30
_LAP_SECONDS = 10
_MIN_ROUNDS = 3
_FOOTPRINT_PEOPLE = 20
_TRANSFORMS_PER_MESSAGE = 4
_OVERLOAD_PEOPLE = 50
_OVERLOAD_FACTOR = 10


@dataclass(frozen=True)
class NodeSettings(SpeedSettings):
    modes: int = setting(5, "Ranked paths for each person.", minimum=1, maximum=MAX_MODES)
    seconds: float = setting(10.0, "The length of each measurement.", minimum=0.2, maximum=600)


def run(settings: NodeSettings) -> Iterator[Table]:
    try:
        from traj_predictor.benchmarks.ros_harness.latency import CyclicTracks, LatencyMeter
        from traj_predictor.benchmarks.ros_harness.nodes import NodeHarness
    except ModuleNotFoundError as error:
        raise SetupError("this study needs ROS; run: source tools/ros_env.sh") from error

    crowd_sizes, seconds = settings.parse_crowd_sizes(), settings.seconds
    parameters = {model: _make_node_parameters(model, settings) for model in settings.list_models()}
    loops = {
        n: CyclicTracks(_make_circular_tracks(n))
        for n in {0, _FOOTPRINT_PEOPLE, _OVERLOAD_PEOPLE, *crowd_sizes}
    }
    latencies, footprints, overload = [], [], None
    for model, node_parameters in parameters.items():
        with closing(NodeHarness()) as harness:
            node = LatencyMeter(harness, "node", loops[_FOOTPRINT_PEOPLE])
            process, start_up = _start_node(harness, node, node_parameters)
            cpu_usage = _measure_cpu_usage(process, [node.measure_round_trip], seconds)
            megabytes = process.get_resident_bytes() / 1e6
            echo = LatencyMeter(harness, "bare", loops[0])
            harness.start_node(_ECHO, namespace="bare")
            echo.connect()
            for people in crowd_sizes:
                node.set_tracks(loops[people])
                latencies.append([model, f"{people:,}", *_measure_latency(echo, node, seconds)])
            overload = overload or _measure_overload(model, node, loops[_OVERLOAD_PEOPLE], seconds)
            # Measured last, because the node then looks up a robot pose for every message.
            node.set_tracks(loops[_FOOTPRINT_PEOPLE])
            actions = [
                *[node.publish_robot_pose] * _TRANSFORMS_PER_MESSAGE,
                node.measure_round_trip,
            ]
            with_tf = _measure_cpu_usage(process, actions, seconds)
            footprints.append([model, cpu_usage, with_tf, f"{megabytes:.0f}", *start_up])

    yield Table(
        f"Tracks published to predictions received, {settings.modes} modes",
        [
            *("model", "people", "messages", "median ms", "p99 ms"),
            *("bare: median ms", "bare: p99 ms", "times bare", "fallback"),
        ],
        latencies,
        "Bare is a Python node that echoes the header of an empty message. The two are "
        f"timed in turns, each at {_RATE} Hz or as fast as the node answers, on people who walk in "
        "circles. Fallback is the final fraction on the Kalman filter: people outside a model's "
        f"map, or all if an answer takes longer than the gap limit. {describe_hardware()}.",
    )
    yield Table(
        f"Footprint with {_FOOTPRINT_PEOPLE} people at {_RATE} Hz",
        [
            *("model", "CPU usage", f"with TF at {_TRANSFORMS_PER_MESSAGE * _RATE} Hz"),
            *("resident MB", "seconds to load", "to first forecast"),
        ],
        footprints,
        "Both times run from the start of the process. Seconds between them are Fast DDS's: it can "
        "miss a new node until its next announcement, 3 s later.",
    )
    if overload:
        yield overload


def _make_node_parameters(model: str, settings: NodeSettings) -> dict[str, object]:
    # With a short input_timeout, the node would publish an empty forecast over a slow response.
    parameters = {"model": model, "modes": settings.modes, "input_timeout": 60}
    site = find_model(model).card.site
    return parameters | ({"site": site, "site_frame": "odom"} if site else {})


def _start_node(
    harness: "NodeHarness", node: "LatencyMeter", parameters: dict[str, object]
) -> tuple["NodeProcess", list[str]]:
    launched = time.perf_counter()
    process = harness.start_node("predictor_node", parameters, namespace="node")
    harness.wait_until(lambda: "loaded the model" in process.output)
    loaded = time.perf_counter()
    node.connect()
    return process, [f"{timestamp - launched:.2f}" for timestamp in (loaded, time.perf_counter())]


def _measure_cpu_usage(process: "NodeProcess", actions: _Actions, seconds: float) -> str:
    start_time, start_cpu_seconds = time.perf_counter(), process.get_cpu_seconds()
    _run_at_rate(actions, seconds)
    cpu_seconds = process.get_cpu_seconds() - start_cpu_seconds
    return f"{cpu_seconds / (time.perf_counter() - start_time):.1%}"


def _measure_latency(echo: "LatencyMeter", node: "LatencyMeter", seconds: float) -> list[str]:
    lags = _run_at_rate([node.measure_round_trip, echo.measure_round_trip], seconds) * 1000
    node_times, echo_times = np.percentile(lags, [50, 99], axis=0).T
    return [
        str(len(lags)),
        *(f"{milliseconds:.2f}" for milliseconds in (*node_times, *echo_times)),
        f"{node_times[0] / echo_times[0]:.1f}",
        f"{np.mean(node.get_last_forecast().sources == Source.FALLBACK):.0%}",
    ]


def _measure_overload(
    model: str, node: "LatencyMeter", loop: "CyclicTracks", seconds: float
) -> Table:
    node.set_tracks(loop)
    before = _run_at_rate([node.measure_round_trip], seconds / 2)
    capacity = 1 / float(
        np.median(_run_at_rate([node.measure_round_trip], seconds / 10, rate=np.inf))
    )
    sent = node.send_at_rate(_OVERLOAD_FACTOR * capacity, seconds)
    during, first_after = np.array(node.latencies), node.measure_round_trip()
    after = _run_at_rate([node.measure_round_trip], seconds / 2)
    phases = {
        "before": (2 * len(before), 2 * len(before), before),
        "overloaded": (sent, len(during), during),
        "after": (2 * len(after), 2 * len(after), after),
    }
    return Table(
        f"Overload of {model} with {_OVERLOAD_PEOPLE} people",
        ["", "messages a second", "forecasts a second", "median lag ms", "worst lag ms"],
        [
            [
                name,
                *(f"{count / seconds:.0f}" for count in counts),
                *(f"{lag * 1000:.1f}" for lag in (np.median(lags), np.max(lags))),
            ]
            for name, (*counts, lags) in phases.items()
        ],
        f"The node can serve {capacity:.0f} messages a second. The first message after the "
        f"overload was answered in {first_after * 1000:.1f} ms.",
    )


def _make_circular_tracks(people: int) -> list[Observation]:
    rng = np.random.default_rng(0)
    centres = rng.uniform(0, 3 * np.sqrt(people), (people, 2)) @ (1, 1j)
    offsets = 1.8 * np.exp(2j * np.pi * rng.random(people))
    ids, labels = [str(number) for number in range(people)], ["person"] * people
    return [
        Observation(
            t, ids, to_xy(centres + offsets * np.exp(2j * np.pi * t / _LAP_SECONDS)), labels
        )
        for t in (np.arange(_LAP_SECONDS * _RATE) / _RATE).tolist()
    ]


def _run_at_rate(actions: _Actions, seconds: float, rate: float = _RATE) -> Floats:
    """(rounds, actions) results of evenly spaced calls. Late calls delay the schedule."""
    results: list[object] = []
    due = time.perf_counter()
    end = due + seconds
    while len(results) < _MIN_ROUNDS * len(actions) or due < end:
        for action in actions:
            time.sleep(max(due - time.perf_counter(), 0))
            results.append(action())
            due = max(due + 1 / rate / len(actions), time.perf_counter())
    return np.array(results, float).reshape(-1, len(actions))


STUDY = Study(NodeSettings, run)
