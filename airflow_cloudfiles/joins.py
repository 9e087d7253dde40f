"""Find the downstream tasks that a skip would wrongly skip."""

from typing import Any

from airflow.sdk import BaseOperator, TriggerRule

_SKIPPED_BY_ANY_UPSTREAM = (TriggerRule.ALL_SUCCESS, TriggerRule.NONE_SKIPPED)


def find_join(task: BaseOperator, is_mapped: bool) -> str | None:
    """Return the id of a task that skipping `task` would skip, though it has other input."""
    branch = {task.task_id, *task.get_flat_relative_ids(upstream=True)}
    branch |= task.get_flat_relative_ids(upstream=False)
    for downstream in task.get_flat_relatives(upstream=False):
        if _is_skipped_by_any_upstream(downstream) and downstream.upstream_task_ids - branch:
            return downstream.task_id
    return _find_join_of_instances(task) if is_mapped else None


def _find_join_of_instances(task: BaseOperator) -> str | None:
    """A task in the same mapped task group depends on one instance. Any other depends on all."""
    group = task.get_closest_mapped_task_group()
    # A mapped operator inside a group is not supported by Airflow, so the group is what is mapped.
    members = {member.task_id for member in group.iter_tasks()} if group else set()
    sources = {task.task_id} | (members & task.get_flat_relative_ids(upstream=False))
    for downstream in task.get_flat_relatives(upstream=False):
        is_join = downstream.task_id not in members and downstream.upstream_task_ids & sources
        if is_join and _is_skipped_by_any_upstream(downstream):
            return downstream.task_id
    return None


def _is_skipped_by_any_upstream(task: Any) -> bool:
    return task.trigger_rule in _SKIPPED_BY_ANY_UPSTREAM
