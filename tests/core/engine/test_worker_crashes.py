"""A file that kills or exhausts the process that reads it is set aside, and the others load."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import dask
import pytest

from ingest_core import IngestError
from tests.support.cluster import dask_cluster
from tests.support.crashes import SITE_CUSTOMIZE, install_crashes
from tests.support.set_aside import run_and_get_set_aside
from tests.support.zones import ids

ROOT = Path(__file__).parents[3]


@pytest.fixture
def crashing_processes(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(SITE_CUSTOMIZE)
    paths = [str(tmp_path), *os.environ.get("PYTHONPATH", "").split(os.pathsep), str(ROOT)]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(filter(None, paths)))


def land_files(zone, *names):
    for number, name in enumerate(names, 1):
        zone.land(f"{name}.json", ids(number))


def run_command(zone, *arguments):
    """In a session of its own, so that a `container` file kills only this command's processes."""
    command = [sys.executable, "-m", "ingest_core", "run", zone.source, zone.table, "--json"]
    return subprocess.run(
        [*command, *arguments],
        capture_output=True,
        text=True,
        start_new_session=True,
        cwd=zone.root,
    )


def get_set_aside(process):
    problems = json.loads(process.stdout)["set_aside_files"]
    return [(Path(problem["path"]).name, problem["code"]) for problem in problems]


def test_file_that_raises_memory_error_is_set_aside(local, monkeypatch):
    install_crashes(monkeypatch.setattr)
    land_files(local, "a", "b-memory", "c", "d")

    problems = run_and_get_set_aside(local.stream())

    assert {name: p.code for name, p in problems.items()} == {"b-memory.json": "CF_WORKER_DIED"}
    assert local.ids() == [1, 3, 4]
    assert local.run().files == 0
    monkeypatch.undo()
    assert local.stream().retry().files == 1


def test_no_file_is_set_aside_when_every_file_exhausts_memory(local, monkeypatch):
    install_crashes(monkeypatch.setattr)
    land_files(local, *(f"{number}-memory" for number in range(8)))

    with pytest.raises(IngestError, match=r"CF_WORKER_DIED.*0-memory\.json.*None was set aside"):
        local.run()

    assert list(local.stream().file_states()) == []


@pytest.mark.slow
@pytest.mark.usefixtures("crashing_processes")
@pytest.mark.parametrize("batch_size", [1, 1000])
def test_file_that_kills_pool_workers_is_set_aside(local, batch_size):
    land_files(local, "a", "b-kill", "c")

    process = run_command(local, "--workers", "2", "-o", f"max_files_per_trigger={batch_size}")

    assert (process.returncode, get_set_aside(process)) == (3, [("b-kill.json", "CF_WORKER_DIED")])
    assert local.ids() == [1, 3]


@pytest.mark.slow
@pytest.mark.usefixtures("crashing_processes")
def test_worker_killed_once_blames_no_file(local):
    land_files(local, "a-once")

    process = run_command(local, "--workers", "2", "-o", "schema=id INT")

    assert (process.returncode, local.ids()) == (0, [1])
    assert "A worker process died" in process.stderr


@pytest.mark.slow
@pytest.mark.usefixtures("crashing_processes")
def test_file_that_kills_dask_workers_is_set_aside(local):
    land_files(local, "a", "b-kill")
    # On a busy machine, LocalCluster would give up on a worker that is still restarting.
    restart_timeout = {"distributed.deploy.lost-worker-timeout": "10m"}
    with dask.config.set(restart_timeout), dask_cluster() as client:
        problems = run_and_get_set_aside(local.stream(schema="id INT"), executor=client)

    assert (list(problems), local.ids()) == (["b-kill.json"], [1])


@pytest.mark.slow
@pytest.mark.usefixtures("crashing_processes")
@pytest.mark.parametrize(
    ("name", "options", "killed_run_count"),
    [
        ("b-kill", [], 2),
        ("b-container", [], 6),
        ("b", ["-o", "transform=tests.support.crashes:crash_on_id_two"], 6),
    ],
)
def test_file_that_kills_the_calling_process_is_set_aside(local, name, options, killed_run_count):
    land_files(local, "a", name, "c")

    *killed, last = (run_command(local, *options) for _ in range(killed_run_count + 1))

    assert {process.returncode for process in killed} == {-signal.SIGKILL}
    assert get_set_aside(last) == [(f"{name}.json", "CF_WORKER_DIED")]
    assert local.ids() == [1, 3]
