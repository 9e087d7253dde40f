"""Runs on an executor of the caller's: a real Dask cluster, threads and processes."""

import json
import multiprocessing
import os
import subprocess
import sys
import tarfile
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor

import pytest

from dagster_cloudfiles import CloudFilesResource
from ingest_core import ConfigError, FilesSetAsideError, IngestError
from ingest_core.storage.objects import ObjectStore
from tests.support import cluster
from tests.support.dagster_runs import materialize, orders
from tests.support.servers import free_ports
from tests.support.zones import ids

pytestmark = pytest.mark.xdist_group("dask")


@pytest.fixture(scope="module")
def dask_client():
    with cluster.dask_cluster() as client:
        yield client


@pytest.fixture
def client(dask_client):
    dask_client.wait_for_workers(2, timeout=60)
    yield dask_client
    dask_client.run(cluster.remove_faults)


def land(zone, count):
    for number in range(count):
        zone.land(f"{number:03}.json", ids(number))
    return list(range(count))


def data_files(zone):
    return zone.keys("table/part-")


def test_workers_list_read_and_write_and_the_driver_commits(client, s3, monkeypatch):
    expected = land(s3, 9)
    s3.land("new.json", [{"id": 9, "coupon": "X"}])
    s3.land("not.json", "words")
    pages, put = ObjectStore.pages, ObjectStore.put

    def only_state(action):
        def guarded(store, key, *more, **named):
            assert "_checkpoints" in store.root
            return action(store, key, *more, **named)

        return guarded

    monkeypatch.setattr(ObjectStore, "pages", only_state(pages))
    monkeypatch.setattr(ObjectStore, "put", only_state(put))
    monkeypatch.delattr(ObjectStore, "_fast_get")
    monkeypatch.setattr("ingest_core.engine.loader.SAMPLE_FILES", 2)

    with pytest.raises(FilesSetAsideError) as caught:
        s3.stream(max_files_per_trigger=3).run(executor=client)

    result = caught.value.result
    assert (result.files, result.batches, result.restarts, result.set_aside) == (10, 4, 1, 1)
    assert s3.ids() == [*expected, 9]
    assert len(data_files(s3)) == len(s3.delta().file_uris())
    assert s3.stream().run(executor=client).files == 0
    assert client.status == "running"


@pytest.mark.slow
def test_worker_killed_after_writing_doubles_nothing(client, s3, tmp_path):
    expected = land(s3, 12)
    before = set(client.run(os.getpid).values())
    client.run(cluster.die_after_writing, tmp_path / "killed")

    result = s3.stream(max_files_per_trigger=4).run(executor=client)

    assert (result.files, s3.ids()) == (12, expected)
    assert len(data_files(s3)) == len(s3.delta().file_uris()) + 1
    client.wait_for_workers(2, timeout=60)
    assert len(before - set(client.run(os.getpid).values())) == 1


class Twice(Executor):
    def __init__(self, client):
        self._executor = client.get_executor(pure=False)

    def submit(self, task):
        self._executor.submit(task).result()
        return self._executor.submit(task)


@pytest.mark.slow
def test_tasks_run_twice_double_nothing(client, s3):
    expected = land(s3, 6)

    s3.stream(max_files_per_trigger=2).run(executor=Twice(client))

    assert s3.ids() == expected
    assert (len(data_files(s3)), len(s3.delta().file_uris())) == (6, 3)


@pytest.mark.slow
def test_address_works_from_the_shell_and_from_dagster(client, s3):
    def tasks():
        return sum(client.run(cluster.tasks_run).values())

    address, access = client.scheduler.address, f"storage_options={json.dumps(s3.storage_options)}"
    s3.land("a.json", ids(1))
    counts = [tasks()]
    for command in (["run", s3.source, s3.table], ["replay", s3.table, "--glob", "a.json"]):
        line = [sys.executable, "-m", "ingest_core", *command, "--scheduler", address, "-o", access]
        done = subprocess.run([*line, "--json"], capture_output=True, check=True)
        assert (json.loads(done.stdout)["files"], done.stderr) == (1, b"")
        counts.append(tasks())
    s3.land("b.json", ids(2))
    assert materialize(orders(s3.stream()), resource=CloudFilesResource(scheduler=address)).success

    assert s3.ids() == [1, 2]
    assert counts[0] < counts[1] < counts[2] < tasks()


@pytest.mark.parametrize("folder", ["in", "table", "bad"])
def test_disk_that_workers_do_not_share_is_refused_before_the_commit(client, local, folder):
    local.land("a.json", '{"id": 1}\n{"id": \n')
    stream = local.stream(bad_records_path=f"{local.root}/bad")
    client.run(cluster.have_own_disk_for, f"{local.root}/{folder}")

    with pytest.raises(ConfigError, match="CF_WORKERS_APART"):
        stream.run(executor=client)

    assert (stream.run().files, local.ids(), len(local.keys("bad"))) == (1, [1], 1)


def test_worker_of_another_version_is_refused_and_dask_logs_no_secret(client, s3):
    s3.land("a.json", ids(1))
    keys = {"access_key_id": "id", "secret_access_key": "hunter2hunter2"}
    client.run(cluster.have_version, "0.1.0")

    with pytest.raises(ConfigError, match=r"CF_EXECUTOR_FAILED.*0\.1\.0"):
        s3.stream().with_storage_options(keys).run(executor=client)

    logs = str(client.get_worker_logs())
    assert "Compute Failed" in logs
    assert "hunter2" not in logs


@pytest.mark.slow
@pytest.mark.parametrize("size", [2, 3, 7, 50])
def test_listing_on_workers_takes_up_each_page_where_the_last_ended(s3, monkeypatch, size):
    monkeypatch.setattr(ObjectStore, "page_size", size)
    names = ["a.json", "a/b.json", "a//c.json", "a0.json", "b/a.json", "é.json", "z/z/z.json"]
    for number, name in enumerate(names):
        s3.land(name, ids(number))
    for name in ("a/", "a/0", "a/1", "a/2", "z/"):
        s3.land(name, b"")

    with ThreadPoolExecutor(3) as threads:
        s3.stream().run(executor=threads)
        assert threads.submit(int).result() == 0

    assert s3.ids() == list(range(len(names)))


@pytest.mark.slow
def test_pool_of_processes_loads_and_once_broken_gives_a_clear_error(local):
    expected = land(local, 4)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as processes:
        assert local.stream().dry_run(executor=processes).files == 4
        assert local.stream(max_files_per_trigger=1).run(executor=processes).batches == 4
        local.land("late.json", ids(4))
        assert processes.submit(os._exit, 1).exception()
        with pytest.raises(IngestError, match="CF_WORKER_DIED"):
            local.stream().run(executor=processes)

    assert (local.run().files, local.ids()) == (1, [*expected, 4])


def test_executors_that_cannot_be_used(local):
    import dask

    local.land("a.json", ids(1))
    for wrong in (4, "", "http://127.0.0.1:8787/status", "tcp://me:hunter2@127.0.0.1:1"):
        with pytest.raises(ConfigError, match="CF_INVALID_OPTION") as caught:
            local.stream().run(executor=wrong)
        assert "hunter2" not in str(caught.value)
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}),
        pytest.raises(IngestError, match=r"CF_EXECUTOR_FAILED: Could not reach .*127\.0\.0\.1"),
    ):
        local.stream().run(executor=f"tcp://127.0.0.1:{free_ports(1)[0]}")
    (threads := ThreadPoolExecutor(1)).shutdown()
    with pytest.raises(IngestError, match=r"CF_EXECUTOR_FAILED.*shutdown"):
        local.stream().run(executor=threads)
    assert local.run().files == 1


def test_threads_do_not_share_an_archive(local):
    path = f"{local.root}/in.tar"
    with tarfile.open(path, "w") as archive:
        for number in range(100, 700):
            local.land(f"{number}.json", ids(number))
            archive.add(f"{local.source}/{number}.json", f"d/{number}.json")

    with ThreadPoolExecutor(4) as threads:
        stream = local.stream(source=f"tar://d::file://{path}", max_files_per_trigger=50)
        stream.run(executor=threads)

    assert local.column() == [str(number) for number in range(100, 700)]


@pytest.mark.parametrize("fault", ["closed", "cut"])
def test_connection_lost_while_a_result_is_fetched_ends_the_run(client, local, monkeypatch, fault):
    from distributed import Client

    local.land("a.json", ids(1))
    with Client(client.scheduler.address, set_as_default=False) as own:

        async def gather(*_):
            if fault == "closed":
                await own._close()
            raise ConnectionResetError

        monkeypatch.setattr(own, "_gather_remote", gather)
        with pytest.raises(IngestError, match="CF_EXECUTOR_FAILED"):
            local.stream().run(executor=own)

    assert local.stream().run(executor=client).files == 1
