"""What Dagster has on record of an asset's runs."""

import time

import dagster as dg

from ingest_core import LastRun

SILENT_SECONDS = 3_600
"""After this a started run is taken for dead. Dagster leaves one whose host died as it was."""

_NOT_BEGUN = [dg.DagsterRunStatus.QUEUED]
_BEGUN = [
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]


def last_run(instance: dg.DagsterInstance, key: dg.AssetKey) -> LastRun | None:
    """Of all the runs that include the asset, however they were started."""
    for record in instance.get_run_records(dg.RunsFilter(statuses=_NOT_BEGUN + _BEGUN)):
        run = record.dagster_run
        if _includes(instance, run, key) and (
            run.status in _NOT_BEGUN or time.time() - _last_heard(instance, record) < SILENT_SECONDS
        ):
            return LastRun("in flight", run.run_id[:8])
    planned = instance.get_latest_planned_materialization_info(key)
    if not (planned and (latest := instance.get_run_record_by_id(planned.run_id))):
        return None
    ended_at = latest.end_time or _last_heard(instance, latest)
    is_success = latest.dagster_run.is_success or _step_succeeded(instance, planned.run_id, key)
    return LastRun("succeeded" if is_success else "failed", planned.run_id[:8], ended_at)


def _includes(instance: dg.DagsterInstance, run: dg.DagsterRun, key: dg.AssetKey) -> bool:
    if run.asset_selection is not None:
        return key in run.asset_selection
    return bool(_planned_steps(instance, run.run_id, key))


def _planned_steps(instance: dg.DagsterInstance, run_id: str, key: dg.AssetKey) -> set[str | None]:
    kind = dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED
    plans = instance.get_records_for_run(run_id, of_type=kind).records
    return {plan.event_log_entry.step_key for plan in plans if plan.asset_key == key}


def _step_succeeded(instance: dg.DagsterInstance, run_id: str, key: dg.AssetKey) -> bool:
    ends = instance.get_records_for_run(run_id, of_type=dg.DagsterEventType.STEP_SUCCESS).records
    steps = _planned_steps(instance, run_id, key)
    return any(end.event_log_entry.step_key in steps for end in ends)


def _last_heard(instance: dg.DagsterInstance, record: dg.RunRecord) -> float:
    last = instance.get_records_for_run(record.dagster_run.run_id, limit=1, ascending=False).records
    return last[0].timestamp if last else record.create_timestamp.timestamp()
