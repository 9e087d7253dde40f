"""Refuse `merge_keys` under which a merge would remove or duplicate a table's existing rows."""

from collections.abc import Mapping, Sequence
from typing import Any

from deltalake import QueryBuilder

from ingest_core.errors import ConfigError
from ingest_core.options import Options
from ingest_core.sinks.delta import DeltaSink


def validate_merge_keys(options: Options, recorded: Mapping[str, Any], sink: DeltaSink) -> None:
    """`recorded` holds the options of the stream's previous run."""
    old_keys, new_keys = recorded.get("merge_keys") or (), options.merge_keys
    if not (new_keys and sink.id) or {*map(str.lower, old_keys)} == {*map(str.lower, new_keys)}:
        return
    if old_keys and sink.live_keys():
        raise ConfigError(
            "CF_MERGE_KEYS_CHANGED",
            f"{sink.store.root} was merged with merge_keys={','.join(old_keys)}. With "
            f"merge_keys={','.join(new_keys)}, rows would be removed or duplicated. Nothing "
            "has changed. Pass the recorded merge_keys, or load into a new table.",
        )
    if _has_duplicate_keys(sink, new_keys):
        raise ConfigError(
            "CF_MERGE_KEYS_CHANGED",
            f"{sink.store.root} has several rows for one value of merge_keys="
            f"{','.join(new_keys)}, and a merge would remove all but one. Nothing has changed. "
            "Correct merge_keys, deduplicate the table, or load into a new table.",
        )


def _has_duplicate_keys(sink: DeltaSink, keys: Sequence[str]) -> bool:
    fields = [f for f in map(sink.schema.get, keys) if f and isinstance(f.type, str)]
    if len(fields) < len(keys):  # no existing row has a complete key
        return False
    columns = ['"' + f.name.replace('"', '""') + '"' for f in fields]
    has_key = " AND ".join(f"{column} IS NOT NULL" for column in columns)
    query = f"SELECT 1 FROM t WHERE {has_key} GROUP BY {', '.join(columns)} HAVING count(*) > 1"
    with sink.doing("read"):
        batches = QueryBuilder().register("t", sink.table).execute(f"{query} LIMIT 1")
        return any(batch.num_rows for batch in batches)
