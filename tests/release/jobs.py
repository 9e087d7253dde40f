"""The job of each extra. `installs.py` runs this file in an environment that has nothing else.

It is called with the extra's name and the stream's options as JSON. Each job loads the stream.
"""

import json
import subprocess
import sys
from pathlib import Path

from ingest_core import Stream


def load(stream):
    stream.run(workers=2)


def materialize(stream):
    from dagster_cloudfiles import CloudFilesResource, build_cloudfiles_asset  # noqa: I001

    import dagster as dg

    resources = {"cloudfiles": CloudFilesResource()}
    done = dg.materialize([build_cloudfiles_asset(stream)], resources=resources)
    assert len(done.get_asset_materialization_events()) == 1


def run_task(stream):
    import airflow_cloudfiles  # noqa: F401

    Path("airflow/dags").mkdir(parents=True)
    Path("airflow/dags/load.py").write_text(
        "from airflow.sdk import DAG\n"
        "from airflow_cloudfiles import CloudFilesIngestOperator as Load\n"
        f"with DAG('load'): Load(task_id='load', source={stream.source!r}, table={stream.table!r})"
    )
    for command in ("db migrate", "dags test load"):
        subprocess.run([sys.executable, "-m", "airflow", *command.split()], check=True)


def load_on_dask(stream):
    try:
        from distributed import LocalCluster
    except ImportError:  # the product is to say what is missing
        stream.run(executor="tcp://127.0.0.1:9")
    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        stream.run(executor=cluster.scheduler_address)


def report(stream):
    stream.run()
    assert "data:image/svg+xml" in stream.report()


def run_sql(stream):
    from ingest_core.databricks import sql

    files = f"STREAM read_files('{stream.source}')"
    sql(f"CREATE STREAMING TABLE delta.`{stream.table}` AS SELECT id FROM {files} WHERE id > 0")


def load_and_read_the_queue(stream):
    assert [stream.run().discovery for _ in "12"] == ["listing", "notifications"]


# The feed is "local", "azure" or "gcs". The last two have a queue.
JOBS = {
    "base": ("local", load),
    "dagster": ("local", materialize),
    "airflow": ("local", run_task),
    "dask": ("local", load_on_dask),
    "report": ("local", report),
    "sql": ("local", run_sql),
    "azure": ("azure", load_and_read_the_queue),
    "gcs": ("gcs", load_and_read_the_queue),
    "all": ("local", materialize),
}

if __name__ == "__main__":
    JOBS[sys.argv[1]][1](Stream(**json.loads(sys.argv[2])))
