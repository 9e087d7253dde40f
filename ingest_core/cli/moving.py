"""What the commands that move a pipeline over from Databricks do and print."""

from __future__ import annotations

import sys
from argparse import Namespace
from typing import TYPE_CHECKING

import msgspec

from ingest_core.cli.invocation import options_of, print_table, show
from ingest_core.cli.progress import progress
from ingest_core.results import RunResult
from ingest_core.stream import Stream

if TYPE_CHECKING:
    import pyarrow as pa


def sql(arguments: Namespace) -> None:
    from ingest_core import databricks

    statement = sys.stdin.read() if arguments.statement == "-" else arguments.statement
    with progress() as on_event:
        result = databricks.sql(
            statement,
            options_of(arguments),
            dry_run=arguments.dry_run,
            workers=arguments.workers,
            executor=arguments.scheduler,
            on_event=on_event,
        )
    if isinstance(result, RunResult):
        show(arguments, result)
    else:
        _show_rows(arguments, result)


def _show_rows(arguments: Namespace, rows: pa.Table) -> None:
    if arguments.json:
        print(msgspec.json.encode({"rows": rows.to_pylist()}).decode())
        return
    columns = (["NULL" if v is None else str(v) for v in c.to_pylist()] for c in rows.columns)
    print_table([rows.column_names, *zip(*columns, strict=True)], str.ljust)


def takeover(arguments: Namespace) -> None:
    result = Stream(**options_of(arguments)).take_over(
        state=arguments.state,
        before=arguments.before,
        moved_from=arguments.moved_from,
        dry_run=arguments.dry_run,
    )
    show(arguments, result)
