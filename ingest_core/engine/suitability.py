"""Refuse columns that the stream could not partition or merge by, before any is stored."""

from ingest_core.engine.session import Session
from ingest_core.errors import ConfigError, TableError
from ingest_core.options import SOURCE_FILE
from ingest_core.schema.ddl import quote, type_text
from ingest_core.schema.types import Struct


def refuse_unrewritable(session: Session) -> None:
    """Refuse a table from which rows cannot be removed."""
    for obstacle in session.sink.obstacles():
        raise TableError(
            "CF_UNSUPPORTED_TABLE_FEATURE",
            f"Rows must be removed from {session.sink.store.root}, but it {obstacle}. "
            "Nothing has changed. Remove that from the table, or load into a new table.",
        )


def refuse_unsuitable(session: Session, columns: Struct) -> None:
    options = session.options
    session.sink.refuse_unpartitionable(columns)
    if not options.merge_keys:
        return
    if session.sink.id:
        refuse_unrewritable(session)
    for name in options.merge_columns:
        if not ((f := columns.get(name)) and isinstance(f.type, str)):
            have = ", ".join(f"{f.name} {type_text(f.type)}" for f in columns.fields[:30])
            raise ConfigError(
                "CF_INVALID_MERGE_COLUMN",
                f"Cannot merge by {name}: it must be a column, and not a nested one. The rows have "
                f"{have}. Correct merge_keys or sequence_by, or add the column with a hint.",
            )
    hinted = {SOURCE_FILE, *(path[0].lower() for path, _ in options.hints)}
    for f in map(columns.get, options.sequence_columns):
        if f and f.type == "string" and not (options.schema or f.name.lower() in hinted):
            raise ConfigError(
                "CF_INVALID_MERGE_COLUMN",
                f"sequence_by {f.name} is text, in which 10 comes before 9. Give it a type, with "
                f"a hint such as `{quote(f.name)} TIMESTAMP` or BIGINT, or in the transform. If "
                "the order of text is meant, hint it as STRING.",
            )
