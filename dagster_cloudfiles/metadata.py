"""A run's result as Dagster shows it."""

from contextlib import suppress
from typing import Any

import dagster as dg

from ingest_core import IngestError, RunResult, Status, Stream

_PROBE_SECONDS = 2
_MEANINGS: dict[str | None, str] = {
    "_source_file": "The file that the row came from.",
    "_ingested_at": "When it was loaded.",
}


def materialization(
    key: dg.AssetKey, stream: Stream, result: RunResult, status: Status, tags: dict[str, str]
) -> dg.MaterializeResult[None]:
    meanings = _MEANINGS | {stream.rescue_column: "What fitted no column, as JSON."}
    columns = [
        dg.TableColumn(c.name, c.type, meanings.get(c.name), dg.TableColumnConstraints(c.nullable))
        for c in status.columns
    ]
    metadata: dict[str, Any] = {
        "dagster/uri": status.table,
        "dagster/column_schema": dg.TableSchema(columns) if columns else None,
        "dagster/row_count": status.table_rows,
        "table_version": status.table_version,
        "files_added": result.files,
        "bytes_added": result.bytes,
        "rows_added": result.rows_written,
        "rows_removed": result.rows_removed,
        "rescued_rows": result.rescued_rows,
        "files_set_aside": result.set_aside,
        "batches": result.batches,
        "restarts": result.restarts,
        "columns_added": len(result.new_columns),
        "new_columns": ", ".join(result.new_columns) or None,
        "widened_columns": ", ".join(result.widened_columns) or None,
        "rescues": "\n".join(map(str, result.rescues)) or None,
        "dropped_rows": result.dropped_rows,
        "backlog_left": _backlog_left(stream, result),
        "discovery": result.discovery,
        "discovery_reason": result.discovery_reason,
        "no_match_reason": result.no_match_reason,
        "total_rows": status.rows,
        "total_rescued_rows": status.rescued_rows,
        **{f"seconds_{phase}": float(seconds) for phase, seconds in result.seconds.items()},
    }
    version = "no table" if status.table_version is None else str(status.table_version)
    return dg.MaterializeResult(
        asset_key=key,
        metadata={name: value for name, value in metadata.items() if value is not None},
        data_version=dg.DataVersion(version),
        tags=tags,
    )


def _backlog_left(stream: Stream, result: RunResult) -> int | None:
    with suppress(IngestError):  # a figure is not worth failing for
        return max(stream.backlog(timeout=_PROBE_SECONDS).files, result.waiting)
    return None
