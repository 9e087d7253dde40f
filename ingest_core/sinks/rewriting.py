"""What it takes to replace all of a table's files and its schema in one commit."""

import json
import re

import deltalake
from deltalake import CommitProperties, DeltaTable, TableFeatures
from deltalake.transaction import AddAction, RemoveAction

from ingest_core.errors import TableError
from ingest_core.schema.changes import Changes
from ingest_core.schema.merge import can_widen
from ingest_core.schema.types import Struct, parts, to_json
from ingest_core.sinks import rules
from ingest_core.sinks.delta_log import SCHEMA_REWRITE_KEY
from ingest_core.sinks.layout import Layout


def obstacles(table: DeltaTable, changes_rows: bool) -> list[str]:
    """The settings that keep data files from being copied and removed."""
    settings = {name: value.lower() for name, value in table.metadata().configuration.items()}
    found = {
        "is append-only": changes_rows and settings.get("delta.appendOnly") == "true",
        "maps columns by id": settings.get("delta.columnMapping.mode") == "id",
    }
    return list(filter(found.get, found))


def refuse_obstacles(
    table: DeltaTable, general: list[str], layout: Layout, new: Struct, url: str
) -> None:
    metadata = table.metadata()
    changes = Changes.between(layout.schema, new)
    narrowed = [path for path, was, now in changes.retyped if not can_widen(was, now)]
    dropped = {path[-1].lower() for path in (*narrowed, *(path for path, _ in changes.removed))}
    conditions = " ".join(sql for _, sql in rules.checks(metadata.configuration, new)).lower()
    more = {
        "has column mapping": layout.mapped,
        "is partitioned by such a column": not all(map(new.get, metadata.partition_columns)),
        "has a constraint on such a column": any(
            re.search(rf"(?<!\w){re.escape(name)}(?!\w)", conditions) for name in dropped
        ),
    }
    if found := [*general, *filter(more.get, more)]:
        raise TableError(
            "CF_SCHEMA_CHANGE_REFUSED",
            f"To change a column's type or drop it, {url} must be rewritten, but it "
            f"{' and '.join(found)}. Nothing has changed. Remove that from the table, or keep the "
            "column: under addNewColumns, values that need a wider type are rescued.",
        )


def overwrite(table: DeltaTable, actions: list[AddAction | RemoveAction], columns: Struct) -> bool:
    """False if the table first had to gain a feature. Raises `CommitFailedError` in a race."""
    # With retries, the commit could land on top of files that were never read.
    once = CommitProperties(max_commit_retries=0)
    has_feature = "timestampNtz" in (table.protocol().writer_features or ())
    if "timestamp_ntz" in parts(columns).values() and not has_feature:
        feature = TableFeatures.TimestampWithoutTimezone
        table.alter.add_feature(feature, True, commit_properties=once)
        return False
    schema = deltalake.Schema.from_json(json.dumps(to_json(columns)))
    partition_by = table.metadata().partition_columns
    marked = CommitProperties({SCHEMA_REWRITE_KEY: True}, max_commit_retries=0)
    table.create_write_transaction(
        actions, "overwrite", schema, partition_by, commit_properties=marked
    )
    return True
