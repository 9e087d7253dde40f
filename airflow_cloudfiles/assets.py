"""The table as an Airflow asset, and what its events have told."""

from typing import Any
from urllib.parse import quote

from airflow.sdk import Asset, AssetAlias, BaseOperator, Context
from airflow.sdk.definitions.asset import AssetRef
from airflow.sdk.execution_time.context import InletEventsAccessors

from ingest_core import RunResult, Status, Stream

type Outlet = Asset | AssetRef | AssetAlias

_LOOK_BACK = 100
_COUNTS = ("files", "rows", "rescued_rows", "bytes", "set_aside", "batches")


def table_asset(table: Stream | str) -> Asset:
    """The outlet that a task loading this stream or table has by default."""
    location = str(table.table if isinstance(table, Stream) else table).rstrip("/")
    uri = quote(location, safe="/:@=$")  # Airflow drops a DAG that has any other in silence
    return Asset(f"file://{uri}" if uri.startswith("/") else uri)


class Outlets:
    """A task's outlets. Events are stored in one step with its success, so none is in doubt."""

    def __init__(self, task: BaseOperator, stream: Stream, status: Status, context: Context):
        self._task = task
        self._outlets = [o for o in task.outlets if isinstance(o, Asset | AssetRef | AssetAlias)]
        self._table = table_asset(stream)
        self._status = status
        self._context = context
        self._whose = {"table": status.table, "stream": status.name}
        self._totals = {name: getattr(status, name) for name in _COUNTS}
        if not stream.rescue_column:
            self._totals["rescued_rows"] = 0

    def is_owed(self) -> bool:
        """Whether the table has rows that something downstream has not heard of."""
        if self._status.revision is None:
            return False
        if not self._outlets:
            return self._context["ti"].try_number > 1
        return not all(map(self._was_told, self._outlets))

    def _fetch_events(self, outlet: Outlet) -> list[Any]:
        """Return the outlet's recent events for this stream, newest first."""
        asset = self._table if isinstance(outlet, AssetAlias) else outlet
        # The context offers only the events of inlets, and the table is none.
        latest = InletEventsAccessors([asset])[asset].ascending(False).limit(_LOOK_BACK)
        return [e for e in latest if (e.extra or {}).items() >= self._whose.items()]

    def _was_told(self, outlet: Outlet) -> bool:
        events, task = self._fetch_events(outlet), self._task
        own = [
            e for e in events if (e.source_dag_id, e.source_task_id) == (task.dag_id, task.task_id)
        ]
        if any(event.source_run_id == self._context["run_id"] for event in own):
            return False  # it was cleared, which is meant to run the tasks after it again
        heard = own if task.downstream_task_ids else events
        return any(event.extra.get("revision") == self._status.revision for event in heard)

    def describe(self, result: RunResult) -> None:
        for outlet in self._outlets:
            extra: dict[str, Any] = {
                **self._count_since_last_event(outlet, result),
                "restarts": result.restarts,
                "new_columns": result.new_columns[:100],
                "seconds": result.seconds["total"],
                "table_version": self._status.table_version,
                "table_rows": self._status.table_rows,
                "revision": self._status.revision,
                "totals": self._totals,
                **self._whose,
            }
            event = self._context["outlet_events"][outlet]
            if isinstance(outlet, AssetAlias):
                event.add(self._table, extra)
            else:
                event.extra.update(extra)

    def _count_since_last_event(self, outlet: Outlet, result: RunResult) -> dict[str, int]:
        """Include what failed runs, and runs outside Airflow, have committed."""
        events = self._fetch_events(outlet)
        table_id = _parse_revision(self._status.revision)[0]
        previous = dict.fromkeys(_COUNTS, 0)
        if events:
            previous_table_id, row_count = _parse_revision(events[0].extra.get("revision"))
            if previous_table_id in (table_id, ""):
                # Events before version 0.8 have no totals, except the row count in the revision.
                previous = events[0].extra.get("totals") or self._totals | {"rows": row_count}
        # A replay replaces rows, so the totals grow by less than it loads.
        return {
            name: max(getattr(result, name), total - previous[name])
            for name, total in self._totals.items()
        }


def _parse_revision(revision: str | None) -> tuple[str, int]:
    """Return the table's id and the stream's row count."""
    table_id, row_count, *_ = (revision or "-0").split("-")
    return table_id, int(row_count)
