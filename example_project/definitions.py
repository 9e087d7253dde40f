"""The orders feed as a Dagster project: from local disk, and from S3 through SQS."""

import os
from pathlib import Path

import dagster as dg

from dagster_cloudfiles import (
    CloudFilesResource,
    build_cloudfiles_asset,
    build_cloudfiles_schedule,
    build_landing_zone_spec,
    build_queue_depth_sensor,
)
from ingest_core import Stream

DATA = Path(os.environ.get("ORDERS_DATA", Path(__file__).parent / "data"))
QUEUE = os.environ.get("ORDERS_QUEUE", "http://127.0.0.1:5000/123456789012/orders")
JSON = {"format": "json", "infer_column_types": True}
ACCESS = {
    "endpoint": dg.EnvVar("LAKE_ENDPOINT"),
    "access_key_id": dg.EnvVar("LAKE_KEY"),
    "secret_access_key": dg.EnvVar("LAKE_SECRET"),
}


def pipeline(name: str, stream: Stream, resource_key: str) -> dg.Definitions:
    landing = build_landing_zone_spec(stream, key=f"landing/{name}")
    bronze = build_cloudfiles_asset(
        stream, key=f"bronze/{name}", landing_zone=landing, resource_key=resource_key
    )

    @dg.asset(
        key=["silver", name],
        deps=[bronze],
        required_resource_keys={resource_key},
        automation_condition=dg.AutomationCondition.eager(),
    )
    def review(context: dg.AssetExecutionContext) -> dg.MaterializeResult:
        """Runs when the table has new rows, and only then."""
        status = getattr(context.resources, resource_key).with_access(stream).status()
        return dg.MaterializeResult(metadata={"orders": status.rows})

    sensor = build_queue_depth_sensor(
        bronze,
        min_files=3,
        max_wait="20 seconds",
        cool_down="15 seconds",
        minimum_interval_seconds=5,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    schedule = build_cloudfiles_schedule(
        bronze, "*/15 * * * *", default_status=dg.DefaultScheduleStatus.RUNNING
    )
    return dg.Definitions(assets=[landing, bronze, review], sensors=[sensor], schedules=[schedule])


downstream = dg.AutomationConditionSensorDefinition(
    "downstream",
    target=dg.AssetSelection.key_prefixes("silver"),
    minimum_interval_seconds=5,
    default_status=dg.DefaultSensorStatus.RUNNING,
)
on_disk = Stream(DATA / "landing", DATA / "dagster/orders", **JSON)
on_s3 = Stream("s3://landing/orders", "s3://lake/orders", queue_url=QUEUE, **JSON)

defs = dg.Definitions.merge(
    pipeline("orders", on_disk, "disk"),
    pipeline("web_orders", on_s3, "s3"),
    dg.Definitions(
        sensors=[downstream],
        resources={"disk": CloudFilesResource(), "s3": CloudFilesResource(storage_options=ACCESS)},
    ),
)
