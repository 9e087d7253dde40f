"""Keep a new stream off what Databricks or Spark has begun."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ingest_core.errors import CheckpointError
from ingest_core.sinks.delta import DeltaSink

if TYPE_CHECKING:
    from ingest_core.engine.session import Session

_LOADS = {"STREAMING UPDATE", "COPY INTO"}


def refuse_foreign(session: Session) -> None:
    """Their checkpoint or schemas, or a table that cannot be written."""
    options, store = session.options, session.checkpoint.store
    if store.names("offsets") or (store.get("metadata") or b"").startswith(b'{"id"'):
        raise _theirs(store.root, "checkpoint")
    schemas = options.open_state(options.schema_location or store.root)
    for name in schemas.names("_schemas"):
        if name.isdecimal():
            if (schemas.get(f"_schemas/{name}") or b"").startswith(b"v1"):
                raise _theirs(schemas.root, "schema location")
            break
    if session.sink.id:
        session.sink.own_layout()


def refuse_second_load(session: Session) -> None:
    if session.is_fresh:
        table = open_named_table(session)
        check_not_loaded_by_spark(session, table.store.root, table.commits())


def open_named_table(session: Session) -> DeltaSink:
    """Return the table at `options.table`, to which a `foreach_batch` function may write."""
    options = session.options
    return open_target(session, options.table) if options.foreach_batch else session.sink


def open_target(session: Session, url: str | os.PathLike[str]) -> DeltaSink:
    table = DeltaSink(session.options.open_state(url), session.options.name, ())
    table.refresh()
    return table


def check_not_loaded_by_spark(
    session: Session, table_url: str, commits: Iterable[Mapping[str, Any]]
) -> None:
    for operation in (c["operation"] for c in commits if c.get("operation") in _LOADS):
        raise CheckpointError(
            "CF_TAKEOVER_NEEDED",
            f"Databricks or Spark has been loading {table_url} ({operation}), and this "
            f"stream does not know which files. Nothing was written. {_how(session)} If none of "
            "this source's files is in the table, give --before 1970-01-01.",
        )


def _how(session: Session) -> str:
    options = session.options
    where = f" --checkpoint {options.checkpoint}" if options.checkpoint else ""
    return (
        f"Stop that job, and run `ingest takeover {session.source.root} {options.table} "
        f"--name {options.name}{where}` with --state EXPORT or --before TIME."
    )


def _theirs(root: str, what: str) -> CheckpointError:
    return CheckpointError(
        "CF_DATABRICKS_CHECKPOINT",
        f"{root} is a {what} of Databricks or Spark, which cannot be read here. Nothing was "
        f"written. Give an empty folder as the {what}, and so that no file is loaded twice, "
        "begin with `ingest takeover`.",
    )
