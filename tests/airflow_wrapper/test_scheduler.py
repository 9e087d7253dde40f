"""Under a real scheduler, triggerer and API server, which all these tests share."""

import json
import os
import shutil
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.support.cluster import dask_cluster, tasks_run
from tests.support.deployments import EXAMPLE, deployed, eventually
from tests.support.zones import LocalZone, ids

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("airflow")]
MODES = ("poke", "reschedule", "deferred")


class Run:
    def __init__(self, airflow, dag, id):
        self.call, self.dag, self.id = airflow.call, dag, id
        self.path = f"/api/v2/dags/{dag}/dagRuns/{quote(id)}"

    def tasks(self):
        found = self.call(f"{self.path}/taskInstances")["task_instances"]
        return {task["task_id"]: (task["state"], task["try_number"]) for task in found}

    def states(self):
        return {task: state for task, (state, _) in self.tasks().items()}

    def finished(self):
        eventually(lambda: self.call(self.path)["state"] in ("success", "failed"))
        return self

    def xcom(self, task):
        entry = self.call(
            f"{self.path}/taskInstances/{task}/xcomEntries/return_value?stringify=false"
        )
        return entry["value"]

    def log(self, task):
        return json.dumps(self.call(f"{self.path}/taskInstances/{task}/logs/1"))

    def events(self):
        query = f"source_dag_id={self.dag}&source_run_id={quote(self.id)}"
        return self.call(f"/api/v2/assets/events?{query}")["asset_events"]


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    folder = tmp_path_factory.mktemp("airflow")
    shutil.copytree(Path(__file__).with_name("dags"), folder / "dags")
    shutil.copy(EXAMPLE / "dags/orders.py", folder / "dags")
    (folder / "data/watched/in").mkdir(parents=True)
    transport = {"type": "file", "log_file_path": str(folder / "lineage.json"), "append": True}
    with deployed(
        "airflow",
        folder / "data",
        AIRFLOW__CORE__DAGS_FOLDER=str(folder / "dags"),
        AIRFLOW__OPENLINEAGE__TRANSPORT=json.dumps(transport),
        AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL="1",
    ) as airflow:
        dags = "/api/v2/dags"
        eventually(
            lambda: (
                {"watched", "review_orders"} <= {d["dag_id"] for d in airflow.call(dags)["dags"]}
            )
        )
        yield airflow


@pytest.fixture
def start(airflow):
    def start(dag, zone=None, **options):
        body = {"logical_date": None, "conf": {"root": zone and zone.root, "options": options}}
        return Run(airflow, dag, airflow.call(f"/api/v2/dags/{dag}/dagRuns", body)["dag_run_id"])

    return start


def runs(airflow, dag, state):
    found = airflow.call(f"/api/v2/dags/{dag}/dagRuns?order_by=id&state={state}")["dag_runs"]
    return [Run(airflow, dag, run["dag_run_id"]) for run in found]


def test_uploads_reach_delta_through_sqs_and_a_new_column_and_run_what_is_downstream(airflow):
    def told(figure):
        events = (e for run in runs(airflow, "load_web_orders", "success") for e in run.events())
        return sum(event["extra"][figure] for event in events)

    for number in range(3):
        airflow.upload(f"{number}.json", ids(number))
    eventually(lambda: told("rows") == 3)
    reviews = eventually(lambda: runs(airflow, "review_orders", "success"))

    for number in range(3, 6):
        airflow.upload(f"{number}.json", [{"id": number, "coupon": "X"}])
    eventually(lambda: told("rows") == 6)
    eventually(lambda: len(runs(airflow, "review_orders", "success")) > len(reviews))

    assert airflow.rows("id", "coupon") == [(n, "X" if n > 2 else None) for n in range(6)]
    assert told("restarts") == 1


def test_task_reports_its_figures_and_its_lineage(airflow, start, local):
    local.land("a.json", ids(1))
    local.run()
    local.land("b.json", [{"id": 2, "coupon": "X"}])

    run = start("load", local).finished()

    assert local.column("coupon") == [None, "X"]
    figures = {"files": 1, "rows": 1, "restarts": 1, "table_version": local.delta().version()}
    assert run.xcom("load").items() >= figures.items()
    [event] = run.events()
    assert event["uri"] == f"file://{local.table}"
    assert event["extra"].items() >= (figures | {"files": 2, "rows": 2, "table_rows": 2}).items()

    lines = (airflow.data.parent / "lineage.json").read_text().splitlines()
    [done] = [
        event
        for event in map(json.loads, lines)
        if event["eventType"] == "COMPLETE" and local.table in [o["name"] for o in event["outputs"]]
    ]
    assert [(source["namespace"], source["name"]) for source in done["inputs"]] == [
        ("file", local.source)
    ]
    fields = done["outputs"][0]["facets"]["schema"]["fields"]
    assert [field["name"] for field in fields] == local.read().column_names


def test_nothing_new_runs_nothing_downstream_unless_the_run_is_cleared(airflow, start, local):
    local.land("a.json", ids(1))
    first = start("load", local).finished()

    second = start("load", local).finished()
    assert (second.states(), second.events()) == ({"load": "skipped", "after": "skipped"}, [])

    airflow.call(f"{first.path}/clear", {"dry_run": False})
    assert first.finished().tasks() == {"load": ("success", 2), "after": ("success", 2)}


@pytest.mark.parametrize("dag", ["dies", "dies_deferred"])
def test_retry_after_a_death_past_the_commit_loads_nothing_and_tells_downstream(
    airflow, start, dag
):
    zone = LocalZone(airflow.data / dag)
    zone.land("a.json", ids(1))

    run = start(dag).finished()

    assert run.tasks() == {"load": ("success", 2), "after": ("success", 1)}
    assert (run.xcom("load")["rows"], len(run.events()), zone.ids()) == (0, 1, [1])


def test_only_a_failure_that_a_retry_could_mend_is_retried(start, local):
    bad_file, new_column, no_source = local.fresh(), local.fresh(), local.fresh()
    bad_file.land("a.json", ids(1))
    bad_file.land("b.json", "[{")
    new_column.land("a.json", ids(1))
    new_column.run()
    new_column.land("b.json", [{"coupon": "X"}])
    no_source.remove("in")

    started = {
        "CF_FILES_SET_ASIDE": start("load", bad_file),
        "coupon": start("load", new_column, schemaEvolutionMode="failOnNewColumns"),
        "Did you mean": start("load", local, formt="json"),
        no_source.source: start("load", no_source),
    }

    assert [run.finished().tasks()["load"] for run in started.values()] == [
        *[("failed", 1)] * 3,
        ("failed", 2),
    ]
    assert all(cause in run.log("load") for cause, run in started.items())
    assert start("load", bad_file).finished().states()["after"] == "success"


def test_task_marked_failed_stops_and_loses_nothing(airflow, start, local):
    for number in range(200):
        local.land(f"{number:03}.json", ids(number))
    run = start("slow", local)
    eventually(lambda: local.stream().status().batches)

    airflow.call(f"{run.path}/taskInstances/load", {"new_state": "failed"}, "PATCH")

    eventually(lambda: "The task was stopped" in run.log("load"))
    assert local.run().files > 100
    assert local.ids() == list(range(200))


def test_deferrable_task_waits_in_the_triggerer_for_enough_files(start, local):
    local.land("a.json", ids(1))
    run = start("deferred", local)
    eventually(lambda: run.states()["load"] == "deferred")

    local.land("b.json", ids(2))

    assert run.finished().xcom("load")["files"] == 2


def test_deferrable_task_loads_what_there_is_when_its_time_is_up(start, local):
    local.land("a.json", ids(1))

    assert start("impatient", local).finished().xcom("load")["files"] == 1


def test_mapped_task_loads_each_stream(airflow, start):
    zones = [LocalZone(airflow.data / f"mapped/{number}") for number in range(2)]
    for number, zone in enumerate(zones):
        zone.land("a.json", ids(number))

    run = start("mapped").finished()

    assert ([zone.ids() for zone in zones], run.states()) == ([[0], [1]], {"load": "success"})


def test_sensor_waits_for_enough_files_in_each_mode(start, local):
    local.land("a.json", ids(1))
    run = start("wait", local)
    waiting = {"poke": "running", "reschedule": "up_for_reschedule", "deferred": "deferred"}
    eventually(lambda: run.states() == waiting)

    local.land("b.json", ids(2))

    assert [run.finished().xcom(mode)["files"] for mode in MODES] == [2, 2, 2]


def test_sensor_remembers_how_long_few_files_have_waited_in_each_mode(start, local):
    os.utime(local.land("a.json", ids(1)), (0, time.time() + 10**6))

    run = start("wait_long", local).finished()

    assert all("max_wait has passed" in run.xcom(mode)["reason"] for mode in MODES)


@pytest.mark.parametrize(
    ("dag", "state"),
    [("time_out", "failed"), ("soft_time_out", "skipped"), ("no_connection", "failed")],
)
def test_sensor_gives_up_without_retries_in_each_mode(start, local, dag, state):
    assert start(dag, local).finished().tasks() == dict.fromkeys(MODES, (state, 1))


def test_watcher_fires_again_after_failed_runs_until_their_rows_are_announced(airflow):
    zone = LocalZone(airflow.data / "watched")
    zone.land("b.json", "[{")
    zone.land("a.json", ids(1))
    eventually(lambda: runs(airflow, "watched", "failed"))

    zone.write("open", b"")  # the next run loads one file, and fails for the other

    [event] = eventually(
        lambda: [e for r in runs(airflow, "watched", "success") for e in r.events()]
    )
    assert (event["extra"]["rows"], event["extra"]["table_rows"], zone.ids()) == (1, 1, [1])
    [asset] = [a for a in airflow.call("/api/v2/assets")["assets"] if a["name"] == "watched"]
    store = f"/api/v2/assets/{asset['id']}/state-store"
    eventually(lambda: "unfinished" not in str(airflow.call(store)))


def test_join_runs_though_one_of_its_loads_has_nothing_to_announce(airflow, start):
    zones = [LocalZone(airflow.data / f"join/{name}") for name in ("a", "é")]
    zones[1].land("a.json", ids(1))

    run = start("join").finished()

    assert set(run.states().values()) == {"success"}
    assert [event["extra"]["table"] for event in run.events()] == [zones[1].table]


def test_tasks_after_a_load_run_for_rows_that_another_dag_announced(start, local):
    local.land("a.json", ids(1))
    start("impatient", local).finished()

    assert start("load", local).finished().states()["after"] == "success"


def test_outlet_by_reference_and_source_by_storage_path(start, local):
    local.land("a.json", ids(1))

    [event] = start("by_reference", local).finished().events()

    assert (event["name"], event["extra"]["rows"]) == ("named", 1)
    assert start("by_reference", local).finished().states()["load"] == "skipped"


def test_execution_timeout_holds_while_deferred(start, local):
    assert start("overdue", local).finished().states() == {"load": "failed"}


def test_no_secret_is_stored_or_logged(airflow, start, local):
    start("load", local).finished()

    for path in airflow.data.parent.rglob("*"):
        with suppress(FileNotFoundError):  # a watcher's index replaces its files as it probes
            if path.is_file() and "dags" not in path.parts:
                assert b"example-secret" not in path.read_bytes(), path
    with closing(sqlite3.connect(airflow.data / "home/airflow.db")) as database:
        holders = {line.split('"')[1] for line in database.iterdump() if "hunter2" in line}
    assert holders == {"dag_code"}  # the DAG's own source, where this one is typed


def test_replay_operator_replaces_rows_and_announces_the_table(start, local):
    local.land("a.json", ids(1))
    local.land("b.json", ids(2))
    local.run()
    local.land("a.json", ids(3))

    run = start("replay", local, glob="a*").finished()

    assert (local.ids(), run.states()) == ([2, 3], {"replay": "success", "after": "success"})
    assert run.xcom("replay")["rows_removed"] == 1
    assert run.events()[0]["extra"]["revision"] == local.stream().status().revision


def test_operator_loads_on_the_dask_cluster_that_a_template_names(start, local):
    local.land("a.json", ids(1))
    with dask_cluster() as client:
        run = start("on_dask", local, address=client.scheduler.address).finished()
        assert (run.states(), local.ids()) == ({"load": "success"}, [1])
        assert sum(client.run(tasks_run).values())


def test_watcher_starts_a_run_that_announces_a_replay_from_the_shell(airflow):
    def is_announced():
        events = (e for run in runs(airflow, "watched", "success") for e in run.events())
        return zone.stream().status().revision in [e["extra"]["revision"] for e in events]

    zone = LocalZone(airflow.data / "watched")
    zone.write("open", b"")
    zone.land("c.json", ids(3))
    eventually(lambda: zone.stream().backlog().files == 0 and is_announced())

    zone.stream().replay(files=["c.json"])

    assert eventually(is_announced)


def test_mapped_task_with_one_idle_stream_runs_the_next_task(airflow, local):
    zones = local.fresh(), local.fresh()
    zones[0].land("a.json", ids(1))
    body = {"logical_date": None, "conf": {"roots": [zone.root for zone in zones]}}
    run_id = airflow.call("/api/v2/dags/mapped_feeds/dagRuns", body)["dag_run_id"]

    run = Run(airflow, "mapped_feeds", run_id).finished()

    assert run.states()["after"] == "success"
    assert [event["extra"]["table"] for event in run.events()] == [zones[0].table]
