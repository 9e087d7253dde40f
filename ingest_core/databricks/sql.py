"""Run one statement of Databricks SQL."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from ingest_core.errors import ConfigError, needs_extra
from ingest_core.operable import Cluster
from ingest_core.options import by_own_names
from ingest_core.results import Event, Preview, RunResult
from ingest_core.stream import Stream

if TYPE_CHECKING:
    import pyarrow as pa


def sql(
    statement: str,
    options: Mapping[str, Any] | None = None,
    *,
    dry_run: bool = False,
    workers: int | None = None,
    executor: Cluster | None = None,
    on_event: Callable[[Event], None] | None = None,
) -> RunResult | Preview | pa.Table:
    """Run CREATE STREAMING TABLE, COPY INTO, or a SELECT from `cloud_files_state`.

    `options`, such as `warehouse` and `storage_options`, are laid over the statement's. A dry run
    and VALIDATE give a `Preview`, and SELECT a table.
    """
    with needs_extra("sql"):
        from ingest_core.databricks import state, statements

    tree, own = statements.read(statement), by_own_names((options or {}).items())
    if (load := statements.load_of(tree, own)) is None:
        return state.select(tree, own)
    if dry_run or load.validated_rows is not None:
        if load.files is not None:
            raise ConfigError("CF_UNSUPPORTED_SQL", "FILES has no dry run. Give a PATTERN.")
        rows = 10 if load.validated_rows is None else load.validated_rows
        return load.stream.dry_run(rows=rows, workers=workers, executor=executor)
    if load.only_if_new and (version := load.stream.status().table_version) is not None:
        return RunResult(table=str(load.stream.table), table_version=version)
    return load.stream.run(workers=workers, executor=executor, on_event=on_event, files=load.files)


def stream_of(statement: str, options: Mapping[str, Any] | None = None) -> Stream:
    """The stream that a statement would run, as for an orchestrator or to `take_over`."""
    with needs_extra("sql"):
        from ingest_core.databricks import statements

    load = statements.load_of(statements.read(statement), by_own_names((options or {}).items()))
    if load is None or load.files is not None or load.validated_rows is not None:
        raise ConfigError(
            "CF_UNSUPPORTED_SQL", "A stream has no SELECT, FILES or VALIDATE. Run that with `sql`."
        )
    return load.stream
