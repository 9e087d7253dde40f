import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.leaks.search import KEYS
from tests.support.zones import ids

DAG = """
import json, os
from airflow.sdk import DAG, Asset, AssetWatcher
from airflow_cloudfiles import CloudFilesIngestOperator as Load, CloudFilesSensor, QueueDepthTrigger
from ingest_core import ConfigError, Stream

given = json.loads(os.environ["GIVEN"])
stream = Stream(**given["stream"])
watcher = AssetWatcher("depth", QueueDepthTrigger(stream, storage_conn_id="lake"))
ALL = {"storage_conn_id": "lake", "source_conn_id": "lake", "queue_conn_id": "lake"}

with DAG("secrets", schedule=Asset("landing", watchers=[watcher])) as dag:
    waits = {"deferrable": True, "min_files": 9, "wait_timeout": 0.1, "poke_interval": 0.1}
    wait = CloudFilesSensor(task_id="wait", stream=stream, deferrable=True, timeout=5)
    wait >> Load(task_id="load", stream=stream, **waits, **ALL)
    wait >> Load(task_id="refused", stream=stream, storage_conn_id="refuser")
    later = {"storage_options": "{{ var.value.lake }}"}
    wait >> Load(task_id="rendered", stream=stream, options=later)
    for number, typed in enumerate(given["typed"]):
        try:
            Load(task_id=f"typed{number}", stream=stream, **typed)
        except ConfigError as error:
            print("Refused:", error)
    try:
        Load.partial(task_id="mapped", stream=stream, **given["typed"][0]).expand(workers=[1])
    except ConfigError as error:
        print("Refused:", error)
"""
AIRFLOW = """
import runpy, sys
from airflow.utils.db import upgradedb
from airflow_cloudfiles.trigger import DeferredWait

def serialize(self, own=DeferredWait.serialize):  # the database holds it encrypted
    print("Deferred with", own(self))
    return own(self)

if __name__ == "__main__":
    DeferredWait.serialize = serialize
    upgradedb()
    run = runpy.run_path(sys.argv[1])["dag"].test()
    print("States:", {task.task_id: str(task.state) for task in run.get_task_instances()})
"""


@pytest.mark.slow
def test_airflow(s3, search, refuser, given, tmp_path):
    def connection(endpoint):
        extra = {"endpoint_url": endpoint, "aws_session_token": "hush-token"}
        return {"conn_type": "aws", "login": "hush-id", "password": "hush-key", "extra": extra}

    s3.land("a.json", ids(1))
    stream = {"source": s3.source, "table": s3.table, "storage_options": s3.storage_options | KEYS}
    typed = [
        {"options": {"storage_options": KEYS}},
        {"options": {"cloudFiles.awsSecretKey": "hush"}},
        {"options": {"queue_url": "https://me:hush@127.0.0.1/1/queue"}},
        {"options": {"secret_access_key": "hush"}},
        {"source": "s3://id:hush@bucket/{{ ds }}"},
        {"table": "az://c/t?sig=hush"},
    ]
    dag = given("dags/secrets_dag.py", DAG)
    variables = {
        "AIRFLOW_HOME": str(tmp_path / "airflow"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(Path(dag).parent),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__HIDE_SENSITIVE_VAR_CONN_FIELDS": "false",  # lest Airflow cover for us
        "AIRFLOW_CONN_LAKE": json.dumps(connection(s3.endpoint)),
        "AIRFLOW_CONN_REFUSER": json.dumps(connection(refuser)),
        "AIRFLOW_VAR_LAKE": json.dumps(s3.storage_options | KEYS),
        "GIVEN": json.dumps({"stream": stream, "typed": typed}),
    }

    command = [sys.executable, given("run.py", AIRFLOW), dag]
    output = subprocess.check_output(command, env=os.environ | variables, text=True, timeout=180)
    search.show(output)

    assert "Deferred with" in output
    with closing(sqlite3.connect(tmp_path / "airflow/airflow.db")) as database:
        stored = "\n".join(database.iterdump())
    for table in ("xcom", "rtif", "serialized_dag"):  # the second has the rendered fields
        assert re.search(f'INSERT INTO "{table}.*{s3.bucket}', stored), table
    assert len(re.findall(r"(?m)^Refused: CF_", output)) >= len(typed) + 1
    assert sorted(re.findall(r"'(\w+)': '(\w+)'", output.partition("States:")[2])) == [
        ("load", "success"),
        ("refused", "failed"),
        ("rendered", "failed"),
        ("wait", "success"),
    ]
    assert (s3.ids(), search.leaks(s3)) == ([1], [])
