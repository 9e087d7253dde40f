"""What downstream tasks and asset events show, in real DAG runs without a scheduler."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.airflow_runs import start_dag_runner
from tests.support.zones import LocalZone, ids

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("airflow_dag_test")]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("airflow")


@pytest.fixture(scope="module")
def run_dag(home):
    (home / "dags").mkdir()
    dag_file = Path(shutil.copy(Path(__file__).parent / "dags/changes.py", home / "dags"))
    with start_dag_runner(dag_file, home) as run:
        yield lambda dag_id, *zones: run(dag_id, roots=[zone.root for zone in zones])


def test_task_after_mapped_streams_runs_if_only_one_has_new_files(run_dag, home, tmp_path):
    zones = LocalZone(tmp_path / "{{ a }}"), LocalZone(tmp_path / "b")
    zones[0].land("1.json", ids(1))

    run = run_dag("mapped_feeds", *zones)

    assert (run.states["load"], run.states["after"]) == (["success"] * 2, ["success"])
    assert [(event["table"], event["rows"]) for event in run.events] == [(zones[0].table, 1)]
    with closing(sqlite3.connect(home / "airflow.db")) as database:
        assert "xcom-secret" not in "".join(database.iterdump()) + run.log


def test_task_after_a_mapped_group_runs_if_only_one_stream_has_new_files(run_dag, local):
    zones = local.fresh(), local.fresh()
    zones[0].land("1.json", ids(1))

    assert run_dag("mapped_group", *zones).states["after"] == ["success"]


def test_event_counts_the_rows_of_a_failed_run_once(run_dag, local):
    def get_counts(run):
        [event] = run.events
        return [event[name] for name in ("files", "rows", "rescued_rows", "set_aside")]

    local.land("a.json", ids(1))
    local.run(infer_column_types=True)
    assert get_counts(run_dag("load_only", local)) == [1, 1, 0, 0]
    local.land("b.json", ids(2, "x"))
    local.land("c.json", "[{")
    assert run_dag("load_only", local).states == {"load": ["failed"]}

    assert get_counts(run_dag("load_only", local)) == [1, 2, 1, 1]


def test_event_after_one_without_totals_counts_rows_from_its_revision(run_dag, home, local):
    local.land("a.json", ids(1))
    run_dag("load_only", local)
    with closing(sqlite3.connect(home / "airflow.db")) as database, database:
        database.execute("UPDATE asset_event SET extra = json_remove(extra, '$.totals')")
    assert run_dag("load_only", local).states == {"load": ["skipped"]}
    local.land("b.json", ids(2, 3))
    local.run()

    assert [event["rows"] for event in run_dag("load_only", local).events] == [2]


@pytest.mark.parametrize("dag_id", ["poke_then_load", "defer_then_load"])
def test_sensor_succeeds_once_after_a_run_from_the_shell(run_dag, local, dag_id):
    local.land("a.json", ids(1))
    local.run()

    first, second = run_dag(dag_id, local), run_dag(dag_id, local)

    assert [event["revision"] for event in first.events] == [local.stream().status().revision]
    assert (second.states["wait"], second.events) == (["skipped"], [])


def test_glob_without_matches_is_in_the_task_log(run_dag, local):
    local.root += "/ordrs*"
    assert "matched no files" in run_dag("load_only", local).log
