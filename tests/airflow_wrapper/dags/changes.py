"""DAGs for the tests of announcements. Each run names its feeds' directories in `params`."""

from airflow.sdk import DAG, task, task_group

from airflow_cloudfiles import CloudFilesIngestOperator, CloudFilesSensor
from ingest_core import Stream

STREAM = Stream("{{ params.roots[0] }}/in", "{{ params.roots[0] }}/table")
PARAMS = {"roots": []}


@task
def after():
    pass


@task
def list_streams(params):
    keys = {"access_key_id": "id", "secret_access_key": "-".join(["xcom", "secret"])}
    return [Stream(f"{r}/in", f"{r}/table", storage_options=keys) for r in params["roots"]]


with DAG("mapped_feeds", params=PARAMS):
    CloudFilesIngestOperator.partial(task_id="load").expand(stream=list_streams()) >> after()

with DAG("mapped_group", params=PARAMS):

    @task_group
    def feed(stream):
        CloudFilesIngestOperator(task_id="load", stream=stream) >> after()

    feed.expand(stream=list_streams()) >> after()

with DAG("load_only", params=PARAMS):
    CloudFilesIngestOperator(task_id="load", stream=STREAM)

for name, deferrable in {"poke_then_load": False, "defer_then_load": True}.items():
    with DAG(name, params=PARAMS):
        wait = CloudFilesSensor(
            task_id="wait",
            stream=STREAM,
            deferrable=deferrable,
            timeout=0.1,
            poke_interval=0.1,
            soft_fail=True,
        )
        wait >> CloudFilesIngestOperator(task_id="load", stream=STREAM)
