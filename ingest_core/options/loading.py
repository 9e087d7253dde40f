"""The options that say what is loaded where, and how files become rows."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from ingest_core.options import values
from ingest_core.options.option import option

_FORMATS = ("json", "csv", "xml", "parquet", "avro", "orc", "excel", "text", "binaryFile")
ADDING_MODES = ("addNewColumns", "addNewColumnsWithTypeWidening")


@dataclass(frozen=True)
class LoadingOptions:
    source: str | os.PathLike[str] = field(
        metadata=option(values.location, None, "The folder, URL, glob or single file to load from.")
    )
    table: str | os.PathLike[str] = field(
        metadata=option(
            values.state_location, None, "The Delta table, by path or name. A run creates it."
        )
    )
    _: KW_ONLY
    warehouse: str | os.PathLike[str] | None = field(
        default=None,
        metadata=option(
            values.state_location,
            None,
            "The folder under which catalog.schema.table is catalog/schema/table. Unless set, "
            "INGEST_WAREHOUSE.",
        ),
    )
    format: str | None = field(
        default=None,
        metadata=option(
            values.choice(*_FORMATS),
            "cloudFiles.format",
            f"One of {', '.join(_FORMATS)}. Unless set, it is taken from the first files' names.",
            reading=True,
        ),
    )
    name: str = field(
        default="default",
        metadata=option(
            values.stream_name, "queryName", "Tells apart the streams that feed one table."
        ),
    )
    checkpoint: str | os.PathLike[str] | None = field(
        default=None,
        metadata=option(
            values.state_location,
            "checkpointLocation",
            "Where the stream keeps its state. Unless set, TABLE/_checkpoints/NAME.",
        ),
    )
    include_existing_files: bool = field(
        default=True,
        metadata=option(
            values.flag,
            "cloudFiles.includeExistingFiles",
            "If false, the files found by the stream's very first run are never loaded.",
        ),
    )
    allow_reload: bool = field(
        default=False,
        metadata=option(
            values.flag,
            None,
            "Let a stream with no history load files whose rows are already in its table.",
        ),
    )
    max_files_per_trigger: int = field(
        default=1000,
        metadata=option(
            values.count(1), "cloudFiles.maxFilesPerTrigger", "The most files in one batch."
        ),
    )
    max_bytes_per_trigger: int | str | None = field(
        default=None,
        metadata=option(
            values.byte_size,
            "cloudFiles.maxBytesPerTrigger",
            "A batch ends with the file that takes it to this size, such as 10g. Unless set, "
            "128m with a function, and 1g with merge_keys. Those also limit its decoded size.",
        ),
    )
    schema: Any = field(
        default=None,
        metadata=option(
            values.schema,
            None,
            "The columns, as DDL text, a pyarrow.Schema or a StructType, in place of inference.",
            reading=True,
        ),
    )
    schema_hints: str | None = field(
        default=None,
        metadata=option(
            values.hints,
            "cloudFiles.schemaHints",
            "Types for some columns, such as 'id BIGINT, ship.lat DOUBLE'. The rest is inferred.",
            reading=True,
        ),
    )
    infer_column_types: bool = field(
        default=False,
        metadata=option(
            values.flag,
            "cloudFiles.inferColumnTypes",
            "Infer the types of new JSON, CSV, XML and Excel columns, otherwise strings.",
            reading=True,
        ),
    )
    schema_evolution_mode: str | None = field(
        default=None,
        metadata=option(
            values.choice(*ADDING_MODES, "rescue", "failOnNewColumns", "none"),
            "cloudFiles.schemaEvolutionMode",
            "What a new column does: addNewColumns, addNewColumnsWithTypeWidening, rescue, "
            "failOnNewColumns or none. Unless set, addNewColumns, or rescue with a schema.",
            reading=True,
        ),
    )
    schema_location: str | os.PathLike[str] | None = field(
        default=None,
        metadata=option(
            values.state_location,
            "cloudFiles.schemaLocation",
            "Where _schemas/ is kept. Unless set, in the checkpoint.",
        ),
    )
    rescued_data_column: str | None = field(
        default=None,
        metadata=option(
            values.text,
            "rescuedDataColumn",
            "The column for what fits no other. Unless set, _rescued_data; mode none has none.",
        ),
    )
    reader_case_sensitive: bool = field(
        default=False,
        metadata=option(
            values.flag,
            "readerCaseSensitive",
            "Rescue a value whose name differs from its column's only in letter case.",
        ),
    )
    lineage_columns: bool = field(
        default=True,
        metadata=option(values.flag, None, "Add _source_file and _ingested_at to each row."),
    )
    partition_by: Sequence[str] = field(
        default=(),
        metadata=option(
            values.columns, "partitionBy", "The columns by which a new table is partitioned."
        ),
    )
    partition_columns: Sequence[str] | None = field(
        default=None,
        metadata=option(
            values.columns,
            "cloudFiles.partitionColumns",
            "The name=value folders that become columns. Unless set, all; empty for none.",
            reading=True,
        ),
    )
    metadata_column: bool = field(
        default=False,
        metadata=option(
            values.flag,
            None,
            "Add _metadata, with the file's path, name, size, time and archive member.",
        ),
    )
    ignore_corrupt_files: bool = field(
        default=False,
        metadata=option(
            values.flag,
            "ignoreCorruptFiles",
            "Do not fail the run that sets an unreadable file aside.",
        ),
    )
    ignore_missing_files: bool = field(
        default=False,
        metadata=option(
            values.flag,
            "ignoreMissingFiles",
            "Do not fail the run that finds a listed file deleted.",
        ),
    )
