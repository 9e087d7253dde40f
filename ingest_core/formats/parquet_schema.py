"""The properties of a Parquet schema that decide how a file is read."""

from typing import NamedTuple

import pyarrow.parquet as pq


class SchemaSummary(NamedTuple):
    schema: pq.ParquetSchema
    columns: list[pq.ColumnSchema]
    is_flat: bool
    has_enum: bool
    has_int96: bool
    temporal_indices: list[int]
    """The columns that Arrow reads as dates or timestamps."""


_last_summary: SchemaSummary | None = None


def summarize_schema(schema: pq.ParquetSchema) -> SchemaSummary:
    """Consecutive files usually have one schema, which is quicker to compare than to inspect."""
    global _last_summary
    summary = _last_summary
    if summary is None or not summary.schema.equals(schema):
        columns = list(schema)
        summary = _last_summary = SchemaSummary(
            schema,
            columns,
            is_flat=not any(column.max_repetition_level for column in columns),
            has_enum=any(column.converted_type == "ENUM" for column in columns),
            has_int96=any(column.physical_type == "INT96" for column in columns),
            temporal_indices=[i for i, column in enumerate(columns) if _is_temporal(column)],
        )
    return summary


def _is_temporal(column: pq.ColumnSchema) -> bool:
    return column.physical_type == "INT96" or column.logical_type.type in ("DATE", "TIMESTAMP")
