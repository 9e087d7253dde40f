"""Run DAGs with `dag.test()`, in one child process that has its own Airflow database."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace


@contextmanager
def start_dag_runner(dag_file, home):
    """Yield a function that runs a DAG of `dag_file` and returns its `states` and `events`."""
    environment = os.environ | {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__DAGS_FOLDER": str(dag_file.parent),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "INGEST_CACHE_DIR": str(home / "cache"),
        "ORDERS_DATA": str(home),
    }
    log_path = home / "output.log"
    with (
        log_path.open("w") as log,
        subprocess.Popen(
            [sys.executable, "-P", __file__, dag_file],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as process,
    ):

        def run_dag(dag_id, **params):
            offset = log_path.stat().st_size
            print(json.dumps([dag_id, params]), file=process.stdin, flush=True)
            reply = process.stdout.readline()
            output = log_path.read_bytes()[offset:].decode()
            assert reply, output
            return SimpleNamespace(**json.loads(reply), log=output)

        try:
            yield run_dag
        finally:
            process.kill()


def serve_requests(dag_file):
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Airflow logs to standard output
    from airflow.dag_processing.dagbag import DagBag
    from airflow.models.asset import AssetEvent
    from airflow.utils.db import upgradedb
    from airflow.utils.session import create_session
    from sqlalchemy import select

    upgradedb()
    dags = DagBag(dag_file).dags
    for dag_id, params in map(json.loads, sys.stdin):
        run = dags[dag_id].test(run_conf=params)
        states = {}
        for instance in sorted(run.get_task_instances(), key=lambda ti: ti.map_index):
            states.setdefault(instance.task_id, []).append(instance.state)
        with create_session() as session:
            query = select(AssetEvent.extra).where(AssetEvent.source_run_id == run.run_id)
            events = list(session.scalars(query))
        sys.stdout.flush()
        print(json.dumps({"states": states, "events": events}), file=replies, flush=True)


if __name__ == "__main__":
    serve_requests(sys.argv[1])
