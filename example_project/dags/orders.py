"""The orders feed as Airflow DAGs: from local disk by the clock, and from S3 on SQS's events."""

import os
from pathlib import Path

from airflow.sdk import DAG, Asset, AssetWatcher, task

from airflow_cloudfiles import CloudFilesIngestOperator, QueueDepthTrigger, table_asset
from ingest_core import Stream

DATA = Path(os.environ.get("ORDERS_DATA", Path(__file__).parents[1] / "data"))
QUEUE = os.environ.get("ORDERS_QUEUE", "http://127.0.0.1:5000/123456789012/orders")
JSON = {"format": "json", "infer_column_types": True}

on_disk = Stream(DATA / "landing", DATA / "airflow/orders", **JSON)
on_s3 = Stream("s3://landing/orders", "s3://lake/orders", queue_url=QUEUE, **JSON)

orders = Asset("orders")  # the table under a name of our own

# Each run waits in the triggerer for three files, or loads what there is after a minute.
with DAG("load_orders", schedule="*/2 * * * *", max_active_runs=1):
    CloudFilesIngestOperator(
        task_id="load",
        stream=on_disk,
        outlets=[orders],
        deferrable=True,
        min_files=3,
        wait_timeout=60,
        poke_interval=5,
        retries=2,
    )

depth = QueueDepthTrigger(
    on_s3,
    storage_conn_id="lake",
    min_files=3,
    max_wait="20 seconds",
    cool_down="30 seconds",
    poke_interval=2,
)
landing = Asset("web_orders_landing", watchers=[AssetWatcher(name="depth", trigger=depth)])

with DAG("load_web_orders", schedule=landing, max_active_runs=1):
    CloudFilesIngestOperator(task_id="load", stream=on_s3, storage_conn_id="lake", retries=2)

with DAG("review_orders", schedule=orders | table_asset(on_s3)):

    @task
    def count_rescued_rows(triggering_asset_events=None) -> int:
        """Runs when a table has new rows, and only then."""
        events = (event for some in triggering_asset_events.values() for event in some)
        return sum(event.extra["rescued_rows"] for event in events)

    count_rescued_rows()
