"""The DAGs that the tests run. Each run names its zone's folder as `root`."""

import os
import signal
import time
from datetime import timedelta
from pathlib import Path

from airflow.sdk import DAG, Asset, AssetWatcher, ObjectStoragePath, task

from airflow_cloudfiles import (
    CloudFilesIngestOperator,
    CloudFilesReplayOperator,
    CloudFilesSensor,
    QueueDepthTrigger,
)
from ingest_core import Stream

DATA = Path(os.environ["ORDERS_DATA"])
STREAM = Stream("{{ params.root }}/in", "{{ params.root }}/table")
PARAMS = {"root": "", "options": {}}
RETRY = {"retries": 1, "retry_delay": 0}


def fixed(name):
    return Stream(DATA / name / "in", DATA / name / "table")


@task
def after():
    pass


def die_on_the_first_try(context, result):
    if context["ti"].try_number == 1:
        os.kill(os.getpid(), signal.SIGKILL)


class Slow(CloudFilesIngestOperator):
    def _log(self, event):
        time.sleep(0.5)


with DAG("load", params=PARAMS, render_template_as_native_obj=True):
    keys = {"access_key_id": "id", "secret_access_key": "hunter2hunter2"}
    stream = STREAM.with_storage_options(keys)
    load = CloudFilesIngestOperator(
        task_id="load", stream=stream, options="{{ params.options }}", workers=2, **RETRY
    )
    load >> after()

for name, deferrable in {"dies": False, "dies_deferred": True}.items():
    with DAG(name):
        load = CloudFilesIngestOperator(
            task_id="load",
            stream=fixed(name),
            deferrable=deferrable,
            post_execute=die_on_the_first_try,
            **RETRY,
        )
        load >> after()

with DAG("on_dask", params=PARAMS):
    CloudFilesIngestOperator(
        task_id="load", stream=STREAM, scheduler="{{ params.options.address }}"
    )

with DAG("slow", params=PARAMS):
    Slow(task_id="load", stream=STREAM, options={"cloudFiles.maxFilesPerTrigger": 1})

with DAG("deferred", params=PARAMS):
    CloudFilesIngestOperator(
        task_id="load",
        source="{{ params.root }}/in",
        table="{{ params.root }}/table",
        deferrable=True,
        min_files=2,
        poke_interval=0.5,
    )

with DAG("impatient", params=PARAMS):
    CloudFilesIngestOperator(
        task_id="load", stream=STREAM, deferrable=True, min_files=9, wait_timeout=1
    )

with DAG("mapped"):
    streams = [fixed("mapped/0"), fixed("mapped/1")]
    CloudFilesIngestOperator.partial(task_id="load").expand(stream=streams)

with DAG("join"):
    loads = [CloudFilesIngestOperator(task_id=n, stream=fixed(f"join/{n}")) for n in ("a", "é")]
    loads >> after()

with DAG("by_reference", params=PARAMS):
    (
        CloudFilesIngestOperator(
            task_id="load",
            source=ObjectStoragePath("file:///{{ params.root[1:] }}/in"),
            table="{{ params.root }}/table",
            outlets=[Asset.ref(name="named")],
        )
        >> after()
    )

with DAG("on_named", schedule=Asset("named")):
    after()

with DAG("overdue", params=PARAMS):
    CloudFilesIngestOperator(
        task_id="load", stream=STREAM, deferrable=True, execution_timeout=timedelta(seconds=8)
    )

MODES = {"poke": {}, "reschedule": {"mode": "reschedule"}, "deferred": {"deferrable": True}}
for name, rule in {
    "wait": {"min_files": 2},
    "wait_long": {"min_files": 100, "max_wait": 5},
    "time_out": {"timeout": 2},
    "soft_time_out": {"timeout": 2, "soft_fail": True},
    "no_connection": {"storage_conn_id": "missing"},
}.items():
    with DAG(name, params=PARAMS):
        for mode, how in MODES.items():
            CloudFilesSensor(task_id=mode, stream=STREAM, poke_interval=1, **rule, **how, **RETRY)

depth = QueueDepthTrigger(fixed("watched"), cool_down=5, poke_interval=0.5)
watched = Asset("watched", watchers=[AssetWatcher("depth", depth)])
with DAG("watched", schedule=watched, max_active_runs=1):

    @task
    def gate():
        assert (DATA / "watched/open").exists()

    gate() >> CloudFilesIngestOperator(task_id="load", stream=fixed("watched"))

with DAG("replay", params=PARAMS):
    replay = CloudFilesReplayOperator(
        task_id="replay",
        stream=STREAM.with_options({"transform": lambda rows: rows}),
        glob="{{ params.options.glob }}",
        since="{{ params.options.get('since', '') }}",
    )
    replay >> after()
