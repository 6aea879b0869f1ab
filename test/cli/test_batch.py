import itertools
import json
import os
import signal
import socket
import threading
import time
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from click.testing import CliRunner
from support.cluster import start_local_cluster
from support.commands import run_command, run_expecting_error

from traj_predictor.benchmarks.cache import get_or_compute, get_or_compute_all
from traj_predictor.benchmarks.study import ParallelStudySettings
from traj_predictor.cli.main import main
from traj_predictor.core.errors import InputError, SetupError
from traj_predictor.core.parallel import Failure, ParallelSettings, try_map_parallel
from traj_predictor.io.recordings import write_recording
from traj_predictor.pipeline import Pipeline
from traj_predictor.simulation.workshop import WorkshopSettings, simulate


@pytest.fixture(scope="module")
def bags(tmp_path_factory):
    directory = tmp_path_factory.mktemp("bags")
    (directory / "b").mkdir()
    for seed, name in enumerate(["a.mcap", "b/monday", "d.db3", "e.mcap"]):
        scene = WorkshopSettings(duration=12, rate=2.5, people=3, seed=seed)
        write_recording(simulate(scene), directory / name)
    (directory / "c.mcap").write_bytes(b"not a bag at all")
    return directory


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with start_local_cluster(tmp_path_factory.mktemp("dask")) as dask_cluster:
        yield dask_cluster


def run_with_partial_failure(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 3, result.output
    assert "c.mcap: it starts with b'not a " in result.stderr
    return result.stdout


def run_evaluate(bags, page, *options):
    return run_with_partial_failure(
        "evaluate", bags, "--json", "--report", page, *options
    ), page.read_bytes()


@pytest.fixture(scope="module")
def serial_result(bags, tmp_path_factory):
    return run_evaluate(bags, tmp_path_factory.mktemp("page") / "report.html")


def test_unreadable_bag_is_reported_and_others_are_scored(bags, serial_result):
    results = json.loads(serial_result[0])
    assert list(results["failed"]) == [str(bags / "c.mcap")]
    assert len(results["recordings"]) == 4
    explicit_results = json.loads(run_command("evaluate", *results["recordings"], "--json"))
    assert explicit_results["models"] == results["models"]


def test_local_processes_give_identical_metrics_and_report(bags, serial_result, tmp_path):
    assert run_evaluate(bags, tmp_path / "report.html", "--jobs", 2) == serial_result


def test_cluster_gives_identical_results_after_worker_crash(bags, serial_result, cluster, tmp_path):
    scheduler, killed_pids, stop_event = cluster.scheduler, [], threading.Event()

    def kill_busy_worker():
        while not killed_pids and not stop_event.wait(0.002):
            has_started = sum(task.state == "memory" for task in list(scheduler.tasks.values())) > 1
            for nanny in cluster.workers.values():
                worker = scheduler.workers.get(nanny.worker_address)
                if has_started and worker and worker.processing and not killed_pids:
                    killed_pids.append(nanny.pid)
                    os.kill(nanny.pid, signal.SIGKILL)

    kill_thread = threading.Thread(target=kill_busy_worker)
    kill_thread.start()
    try:
        actual = run_evaluate(
            bags, tmp_path / "report.html", "--scheduler", cluster.scheduler_address
        )
    finally:
        stop_event.set()
        kill_thread.join()
    assert killed_pids
    assert actual == serial_result


def test_cluster_builds_identical_site_memory(bags, cluster, tmp_path):
    counts = []
    for name, options in (("local", []), ("remote", ["--scheduler", cluster.scheduler_address])):
        run_with_partial_failure("site", "build", bags, "--out", tmp_path / name, *options)
        counts.append(Pipeline.load(site_file=tmp_path / name).predictor.memory.counts)
    assert len(counts[0]) > 100
    np.testing.assert_array_equal(counts[0].keys, counts[1].keys)
    np.testing.assert_array_equal(counts[0].sums, counts[1].sums)


def test_recording_without_site_counts_is_reported(tmp_path):
    (tmp_path / "single_row.csv").write_text("time,id,x,y\n0,a,1,1\n")
    line = run_expecting_error("site", "build", tmp_path, "--out", tmp_path / "hall.site")
    assert "single_row.csv: no track was counted" in line


def test_study_computes_only_uncached_results(cluster, tmp_path):
    settings = ParallelStudySettings(out=str(tmp_path), scheduler=cluster.scheduler_address)
    assert get_or_compute(settings, ["study", 1], lambda: "cached") == "cached"
    first, cached, last = get_or_compute_all(
        settings, [(["study", n], os.getpid) for n in range(3)]
    )
    assert cached == "cached"
    assert os.getpid() not in (first, last)


@pytest.mark.parametrize("backend", ["processes", "cluster"])
def test_worker_crash_fails_one_item_and_warnings_are_forwarded(backend, request, caplog):
    def process_item(number):
        import logging

        if number == 1:
            time.sleep(0.2)
            os._exit(1)
        if number == 2:
            raise InputError("unreadable")
        logging.getLogger("traj_predictor.io").warning("item %d was truncated", number)
        return number

    address = request.getfixturevalue("cluster").scheduler_address if backend == "cluster" else ""
    first, crashed, rejected = try_map_parallel(
        process_item, range(3), ParallelSettings(2, address)
    )
    assert (first, rejected) == (0, Failure("unreadable"))
    assert "died" in crashed.reason
    assert "item 0 was truncated" in caplog.text


def test_unreachable_scheduler_is_reported(bags, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("traj_predictor.core.parallel._CONNECT_TIMEOUT", 0.2)
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unlistening_socket.getsockname()[1]}"
        assert f"no Dask scheduler answers at {address}" in run_expecting_error(
            "evaluate", bags, "--scheduler", address
        )


def test_command_fails_if_all_recordings_are_unreadable(tmp_path):
    for name in ("a.mcap", "b.mcap"):
        (tmp_path / name).write_bytes(b"not a bag at all")
    assert "all 2 recordings failed" in run_expecting_error(
        "evaluate", tmp_path, "--model", "kalman"
    )


def test_cluster_that_loses_all_workers_times_out(monkeypatch, caplog):
    distributed = pytest.importorskip("distributed")
    client = Mock()
    client.nthreads.side_effect = itertools.chain([{"worker": 1}], itertools.repeat({}))
    client.submit.return_value.exception.side_effect = distributed.TimeoutError
    monkeypatch.setattr(distributed, "Client", lambda *_, **__: client)
    clock = SimpleNamespace(monotonic=itertools.count(0, 100).__next__)
    monkeypatch.setattr("traj_predictor.core.parallel.time", clock)
    with pytest.raises(SetupError, match="no workers for 600 s"):
        list(try_map_parallel(str, [1], ParallelSettings(scheduler="tcp://127.0.0.1:0")))
    assert caplog.text.count("has lost all its workers") == 1
