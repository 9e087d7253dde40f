"""A SELECT from `cloud_files_state`, over the ledger."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from sqlglot import exp

from ingest_core.databricks.naming import streams_in
from ingest_core.databricks.statements import table_at, text_of
from ingest_core.engine.probes import recorded_identity
from ingest_core.queries.allowlist import validate_translatable
from ingest_core.queries.parsing import QueryFailed, invalid
from ingest_core.stream import Stream

if TYPE_CHECKING:
    import pyarrow as pa

_FUNCTION = "cloud_files_state"


def select(query: exp.Expr, options: Mapping[str, Any]) -> pa.Table:
    import pyarrow as pa

    from ingest_core.queries.relational import execute_select

    calls: dict[str, exp.Anonymous] = {}
    own = {"", *(cte.alias.lower() for cte in query.find_all(exp.CTE))}
    for table in list(query.find_all(exp.Table)):
        call = table.this
        if isinstance(call, exp.Anonymous) and call.name.lower() == _FUNCTION:
            calls[name := f"{_FUNCTION}_{len(calls)}"] = call
            table.set("this", exp.to_identifier(name))
        elif table.name.lower() not in own:
            calls.clear()
            break
    if not calls or any(len(call.expressions) != 1 for call in calls.values()):
        raise invalid(
            f"A SELECT reads only {_FUNCTION}('checkpoint') or {_FUNCTION}(TABLE(name)). "
            "Query the table itself with DuckDB, Polars or deltalake."
        )
    validate_translatable(query)
    tables = {
        name: pa.concat_tables(stream.files() for stream in _streams(call.expressions[0], options))
        for name, call in calls.items()
    }
    try:
        return execute_select(query, tables)
    except QueryFailed as error:
        raise invalid(f"The query failed: {error}. Correct it.") from None


def _streams(argument: exp.Expr, options: Mapping[str, Any]) -> list[Stream]:
    def opened(table: object, name: str, checkpoint: Any) -> Stream:
        access = options.get("storage_options")
        stream = Stream.from_table(
            str(table), name=name, checkpoint=checkpoint, storage_options=access
        )
        return stream.with_options(options)

    if isinstance(argument, exp.Anonymous) and argument.name.upper() == "TABLE":
        where = Stream(
            "-", table_at(next(iter(argument.expressions), argument), options), **options
        )
        is_one = options.keys() & {"name", "checkpoint"}
        names = [] if is_one else [identity.name for identity in streams_in(where)]
        return [opened(where.table, name, where.checkpoint) for name in names or [where.name]]
    checkpoint = text_of(argument, "The checkpoint").rstrip("/").removesuffix("/sources/0")
    identity = recorded_identity(Stream("-", "-", **{**options, "checkpoint": checkpoint}))
    table = checkpoint.removesuffix(f"/_checkpoints/{identity.name}")
    is_inside = table != checkpoint and "checkpoint" not in identity.options
    return [opened(table if is_inside else identity.options["table"], identity.name, checkpoint)]
