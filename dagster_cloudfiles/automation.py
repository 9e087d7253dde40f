"""The sensor and the schedule that start an asset's runs."""

from typing import Any

import dagster as dg

from dagster_cloudfiles.declaration import declaration_of
from dagster_cloudfiles.history import last_run
from dagster_cloudfiles.news import get_announced_revision
from dagster_cloudfiles.resource import resource_of
from ingest_core import Duration, FiringRule


def build_queue_depth_sensor(
    asset: dg.AssetsDefinition,
    *,
    min_files: int | None = FiringRule.min_files,
    min_bytes: int | str | None = FiringRule.min_bytes,
    max_wait: Duration | None = FiringRule.max_wait,
    cool_down: Duration = FiringRule.cool_down,
    **options: Any,
) -> dg.SensorDefinition:
    """Start a run when `ingest_core.FiringRule` says so, but none while another is in flight.

    Args:
        asset: From `build_cloudfiles_asset` or `@cloudfiles_assets`.
        min_files: Fire at this many files. With neither this nor `min_bytes`, at one.
        min_bytes: Fire at this size, such as `500m`. A queue tells no size.
        max_wait: Fire when anything has waited this long.
        cool_down: The minimum delay after a run that failed or made no progress.
        options: Those of `dg.sensor`. A `job` or `target` must include the asset.
    """
    declared, key = declaration_of(asset), asset.key
    rule = FiringRule(
        min_files=min_files, min_bytes=min_bytes, max_wait=max_wait, cool_down=cool_down
    )

    def evaluate(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        stream = resource_of(context, declared.resource_key).with_access(declared.stream)
        decision = rule.check(
            stream,
            context.cursor,
            last_run(context.instance, key),
            announced_revision=get_announced_revision(context.instance, key),
        )
        if not decision.fire:
            return dg.SensorResult(skip_reason=decision.reason, cursor=decision.memory)
        context.log.info("%s", decision.reason)
        backlog = decision.backlog
        depth = {"files_waiting": backlog.files, "bytes_waiting": backlog.bytes}
        seen = {name: value for name, value in depth.items() if value is not None}
        landing = [declared.landing_zone] if declared.landing_zone else []
        # No run key: one is used up even by a run that fails.
        return dg.SensorResult(
            run_requests=[dg.RunRequest()],
            cursor=decision.memory,
            asset_events=[dg.AssetObservation(k, decision.reason, seen) for k in landing],
        )

    defaults: dict[str, Any] = {
        "name": f"{key.to_python_identifier()}_sensor",
        "description": f"Starts a run when files are waiting in {declared.stream.source}.",
        "metadata": {name: value for name, value in rule.to_dict().items() if value is not None},
    }
    needed = {declared.resource_key, *options.get("required_resource_keys", ())}
    options["required_resource_keys"] = needed - {None}
    if options.keys().isdisjoint(("job", "job_name", "target")):
        defaults["asset_selection"] = dg.AssetSelection.assets(key)
    return dg.sensor(**defaults | options)(evaluate)


def build_cloudfiles_schedule(
    asset: dg.AssetsDefinition, cron_schedule: str, **options: Any
) -> dg.ScheduleDefinition:
    """Start a run at those times, unless one is in flight.

    Args:
        asset: From `build_cloudfiles_asset` or `@cloudfiles_assets`.
        cron_schedule: When.
        options: Those of `dg.schedule`. A `job` or `target` must include the asset.
    """
    source, key = declaration_of(asset).stream.source, asset.key

    def evaluate(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        run = last_run(context.instance, key)
        if run and run.state == "in flight":
            return dg.SkipReason(f"Run {run.id} is in flight.")
        return dg.RunRequest()

    defaults: dict[str, Any] = {
        "name": f"{key.to_python_identifier()}_schedule",
        "description": f"Loads the new files in {source}.",
    }
    if options.keys().isdisjoint(("job", "job_name")):
        defaults["target"] = dg.AssetSelection.assets(key)
    return dg.schedule(cron_schedule, **defaults | options)(evaluate)
