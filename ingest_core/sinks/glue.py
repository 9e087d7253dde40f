"""A table's entry in the AWS Glue catalog, in the form that Athena, Trino and Spark read."""

import re
from collections.abc import Sequence
from typing import Any

from ingest_core.errors import StorageError, TableError
from ingest_core.options import Options
from ingest_core.schema.ddl import type_text
from ingest_core.schema.types import Field, Struct, Type
from ingest_core.storage import StateStore, aws, canonical
from ingest_core.storage.credentials import StorageOptions, environment, one_line
from ingest_core.storage.internal_errors import raise_if_internal

_MARKS = {"EXTERNAL": "TRUE", "table_type": "delta", "spark.sql.sources.provider": "delta"}
_STALE = "spark.sql.sources.schema"
"""Athena and Spark keep a second copy of the columns under this, and Delta's log overrules it."""
_FORMATS = {
    "InputFormat": "org.apache.hadoop.mapred.SequenceFileInputFormat",
    "OutputFormat": "org.apache.hadoop.hive.ql.io.HiveSequenceFileOutputFormat",
}
"""Spark's Hive client requires these and a SerDe, and writes these placeholders itself. Parquet's
classes would let an engine that ignores the Delta log read removed and uncommitted files."""
_SERDE_LIBRARY = "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe"
_RACES = ("AlreadyExistsException", "ConcurrentModificationException")
_ATTEMPTS = 5


def register(
    options: Options, store: StateStore, schema: Struct, partition_by: Sequence[str]
) -> None:
    """What others have added to the entry, such as comments, is kept."""
    access = StorageOptions(options.storage_options).for_cloud("s3", {"s3"})
    emulator = getattr(store, "endpoint", "") or access.get("endpoint", "")
    endpoint = environment("AWS_ENDPOINT_URL_GLUE") or ("" if aws.is_amazon(emulator) else emulator)
    for tries_left in reversed(range(_ATTEMPTS)):
        try:
            glue = aws.open_client(aws.open_session(access), "glue", endpoint)
            _register(glue, str(options.glue_table), store.root, schema, partition_by)
            return
        except TableError:
            raise
        except Exception as error:
            raise_if_internal(error, access)
            if not (tries_left and aws.error_code(error) in _RACES):
                raise StorageError(
                    "CF_CATALOG_ERROR",
                    f"The rows are loaded, but {options.glue_table} could not be brought up to "
                    f"date in Glue: {one_line(error, access)}. Check the region and the "
                    "permissions. The next run tries again.",
                ) from None


def _register(glue: Any, name: str, root: str, schema: Struct, partition_by: Sequence[str]) -> None:
    database, table = name.split(".")
    try:
        old = glue.get_table(DatabaseName=database, Name=table)["Table"]
    except glue.exceptions.EntityNotFoundException:
        entry = _entry({"Name": table}, root, schema, partition_by)
        try:
            glue.create_table(DatabaseName=database, TableInput=entry)
        except glue.exceptions.EntityNotFoundException:
            glue.create_database(DatabaseInput={"Name": database})
            glue.create_table(DatabaseName=database, TableInput=entry)
        return
    storage = old.get("StorageDescriptor", {})
    # Spark puts a placeholder in Location, and the table's own place beside the SerDe.
    place = storage.get("SerdeInfo", {}).get("Parameters", {}).get("path", storage.get("Location"))
    if not place or canonical(place) != root:
        raise TableError(
            "CF_CATALOG_ERROR",
            f"The rows are loaded, but in Glue {name} is {place or 'a view'}, not {root}. "
            "It is left alone. Give another glue_table, or drop that entry.",
        )
    writable = glue.meta.service_model.shape_for("TableInput").members
    before = {key: value for key, value in old.items() if key in writable}
    if (entry := _entry(before, root, schema, partition_by)) != before:
        version = {"VersionId": old["VersionId"]} if "VersionId" in old else {}
        glue.update_table(DatabaseName=database, TableInput=entry, **version)


def _entry(
    old: dict[str, Any], root: str, schema: Struct, partition_by: Sequence[str]
) -> dict[str, Any]:
    storage = old.get("StorageDescriptor", {})
    known = {c["Name"]: c for c in (*storage.get("Columns", ()), *old.get("PartitionKeys", ()))}

    def column(f: Field) -> dict[str, Any]:
        return {**known.get(f.name.lower(), {}), "Name": f.name.lower(), "Type": _type(f.type)}

    storage = _fill_missing(storage, _FORMATS)
    serde = _fill_missing(storage.get("SerdeInfo", {}), {"SerializationLibrary": _SERDE_LIBRARY})
    serde["Parameters"] = _fill_missing(serde.get("Parameters", {}), {"path": root})
    columns = [column(f) for f in schema.fields if f.name not in partition_by]
    parameters = {k: v for k, v in old.get("Parameters", {}).items() if not k.startswith(_STALE)}
    return old | {
        "TableType": "EXTERNAL_TABLE",
        "Parameters": _MARKS | parameters,
        "PartitionKeys": [column(f) for f in map(schema.get, partition_by) if f],
        "StorageDescriptor": storage | {"Columns": columns, "Location": root, "SerdeInfo": serde},
    }


def _fill_missing(fields: dict[str, Any], defaults: dict[str, str]) -> dict[str, Any]:
    return fields | {name: value for name, value in defaults.items() if not fields.get(name)}


def _type(type_: Type) -> str:
    """Hive's spelling has no spaces outside a name, and one kind of timestamp."""
    return re.sub(r"(`[^`]*`)| NOT NULL| |(?<=\bTIMESTAMP)_NTZ", r"\1", type_text(type_)).lower()
