"""A Dask cluster of real processes on loopback, and faults to plant in its workers."""

import os
import signal
from contextlib import contextmanager

import pytest


@contextmanager
def dask_cluster():
    from distributed import Client, LocalCluster

    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0", "allowed_failures": 1}
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs=quiet,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


_planted = pytest.MonkeyPatch()


def remove_faults():
    _planted.undo()


def die_after_writing(mark):
    """Of all the workers that have this, the first to write a data file is killed."""
    from ingest_core.storage.s3 import S3Store

    put = S3Store.put

    def fatal(store, key, content):
        put(store, key, content)
        try:
            open(mark, "x").close()
        except FileExistsError:
            return
        os.kill(os.getpid(), signal.SIGKILL)

    _planted.setattr(S3Store, "put", fatal)


def have_own_disk_for(folder):
    """As on another machine, where the same path leads to other files."""
    from ingest_core.storage.local import LocalStore

    url = LocalStore.url
    _planted.setattr(
        LocalStore, "url", lambda store, key: url(store, key).replace(folder, f"{folder}-there")
    )


def have_version(version):
    from ingest_core.engine import cluster

    _planted.setattr(cluster, "_own_version", lambda: version)


def tasks_run(dask_worker):
    return dask_worker.state.executed_count
