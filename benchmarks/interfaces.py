"""Time the example's load through the shell, Dagster and Airflow, as whole processes."""

import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import inputs
import measure
from deltalake import DeltaTable

DEFINITIONS = Path(__file__).parents[1] / "example_project/definitions.py"
COMMANDS = {
    "shell": ["ingest_core", "run", "landing", "shell/orders", "--infer-types"],
    "dagster": ["dagster", "asset", "materialize", "--select", "bronze/orders", "-f", DEFINITIONS],
    "airflow": ["airflow", "dags", "test", "load_orders"],
}
# The example's own DAG would wait for more files.
DAG = """
import os
from airflow.sdk import DAG
from airflow_cloudfiles import CloudFilesIngestOperator
from ingest_core import Stream
data = os.environ["ORDERS_DATA"]
stream = Stream(f"{data}/landing", f"{data}/airflow/orders", format="json", infer_column_types=True)
with DAG("load_orders"):
    CloudFilesIngestOperator(task_id="load", stream=stream)
"""


def call(arguments, data):
    settings = {
        "AIRFLOW_HOME": f"{data}/airflow-home",
        "AIRFLOW__CORE__DAGS_FOLDER": f"{data}/dags",
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "INGEST_CACHE_DIR": f"{data}/cache",
        "ORDERS_DATA": data,
    }
    return measure.python("-m", *arguments, cwd=data, **settings).seconds


def first_and_idle(interface, data, source):
    inputs.warm(source)
    seconds = call(COMMANDS[interface], data), call(COMMANDS[interface], data)
    if DeltaTable(f"{data}/{interface}/orders").count() != source.rows:
        sys.exit(f"{interface} did not load {source.rows} rows")
    shutil.rmtree(f"{data}/{interface}")
    return seconds


measure.heading("Interface", "Load", "Nothing new", "The difference, against the shell's load")
with tempfile.TemporaryDirectory() as data:
    source = inputs.link_copies(inputs.named("orders-large-files"), f"{data}/landing", 2)
    Path(data, "dags").mkdir()
    Path(data, "dags/orders.py").write_text(DAG)
    call(["airflow", "db", "migrate"], data)
    rounds = [{name: first_and_idle(name, data, source) for name in COMMANDS} for _ in range(5)]
    plain = statistics.median(times["shell"][0] for times in rounds)
    for name in COMMANDS:
        first, idle = map(statistics.median, zip(*(times[name] for times in rounds), strict=True))
        measure.row(name, f"{first:.2f} s", f"{idle:.2f} s", f"{(first - idle) / plain:.2f}")
