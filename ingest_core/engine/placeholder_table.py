"""Create the table from files that have a header and no rows."""

from collections.abc import Iterable
from contextlib import suppress

from ingest_core.engine.evolution import Evolution
from ingest_core.engine.session import Session
from ingest_core.errors import ConfigError
from ingest_core.formats.header import Header
from ingest_core.formats.source_file import parse_directory_values
from ingest_core.schema.ddl import schema_text
from ingest_core.schema.types import Field, Struct


def create_placeholder_table(
    session: Session, evolution: Evolution, headers: Iterable[tuple[str, Header]]
) -> None:
    """`headers` pairs each file's key with its header. The first rows will decide the columns."""
    options, names = session.options, dict[str, str]()
    if options.transform or options.foreach_batch:
        return
    for key, header in headers:
        in_path = options.partition_columns
        if in_path is None:
            in_path = [name for name, _ in parse_directory_values(key).values()]
        for name in (*header.named_columns, *in_path):
            names.setdefault(name.lower(), name)
    if not names:
        return
    schema = evolution.schema
    if not evolution.is_known:
        schema = evolution.hinted(Struct(tuple(Field(name, "string") for name in names.values())))
        session.schema_versions.save_placeholder(schema_text(evolution.table_columns(schema)))
    # A column that the options name may be missing. The first rows will raise that error.
    with suppress(ConfigError):
        evolution.provide_table(schema)
