"""A Dask cluster bound to localhost."""

from contextlib import contextmanager

import pytest


@contextmanager
def start_local_cluster(directory):
    """Start two worker processes on the loopback interface. Workers restart if they crash."""
    distributed = pytest.importorskip("distributed")
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    # By default the cluster closes a worker that takes over 15 s to restart, as it may under load.
    config = {"distributed.deploy.lost-worker-timeout": "300s"}
    with (
        pytest.importorskip("dask").config.set(config),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            local_directory=directory,
            scheduler_kwargs={"allowed_failures": 1, "dashboard": False},
            **settings,
        ) as cluster,
    ):
        yield cluster
