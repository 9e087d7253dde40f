"""Find the columns of a Parquet row group that hold only nulls, and so need not be decoded."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from ingest_core.formats.parquet_batch_size import read_column_chunks


def select_filled_columns(parquet: pq.ParquetFile, group_index: int) -> list[int]:
    """Return the indices of the leaf columns without which a value would be lost."""
    chunks = read_column_chunks(parquet, group_index)
    flags = _iter_optional_flags(parquet.schema_arrow)
    return [
        index
        for index, (chunk, is_optional) in enumerate(zip(chunks, flags, strict=True))
        if not (is_optional and _is_all_null(chunk))
    ]


def _iter_optional_flags(fields: Iterable[pa.Field], is_in_map: bool = False) -> Iterator[bool]:
    """For each leaf. A first field is required, since it shows where its parent is null."""
    for index, field in enumerate(fields):
        if arrow_field_count := field.type.num_fields:
            children = map(field.type.field, range(arrow_field_count))
            yield from _iter_optional_flags(children, is_in_map or pa.types.is_map(field.type))
        else:
            yield index > 0 and not is_in_map


def _is_all_null(chunk: pq.ColumnChunkMetaData) -> bool:
    statistics = chunk.statistics
    return bool(
        statistics and not statistics.has_min_max and statistics.null_count == chunk.num_values
    )
