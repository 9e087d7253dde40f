"""How many rows of a Parquet row group to decode at a time.

The footer gives only encoded sizes. A dictionary entry, a shared prefix or a run of nulls can
decode to any multiple of that, and large values may be concentrated in a few rows.
"""

from collections.abc import Callable, Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ingest_core.formats import thrift
from ingest_core.formats.batches import (
    MAX_DECODE_BYTES,
    PROBE_ROWS,
    create_size_fault,
    get_batch_rows,
)
from ingest_core.formats.parquet_schema import summarize_schema
from ingest_core.formats.record_buffer import MAX_RECORD_BYTES
from ingest_core.formats.source_file import SourceFile
from ingest_core.schema.arrow import from_arrow

_SMALL_GROUP_BYTES = 32 << 20
_MAX_SKEW_BYTES = 96 << 20
_SKEWED_BATCH_ROWS = 1_024
"""The batch size if more than `_MAX_SKEW_BYTES` could be concentrated in adjacent rows."""
_VALUE_BYTES = 8
_SHORT_VALUE_BYTES = 128
_SKEW_ALLOWANCE = 4
"""A batch that holds nothing but the longest values is this many times the target size."""
_PAGE_HEADER_BYTES = 16 << 10


def get_batch_row_count(
    file: SourceFile,
    parquet: pq.ParquetFile,
    group_index: int,
    open_parquet: Callable[..., pq.ParquetFile],
    selected: list[int] | None,
    enforces_limits: bool,
) -> int:
    """`open_parquet` opens the file again with the given arguments of `ParquetFile`.

    `selected` has the indices of the columns to decode, unless all are.
    """
    group = parquet.metadata.row_group(group_index)
    row_count = group.num_rows
    summary = summarize_schema(parquet.metadata.schema)
    columns = summary.columns
    if summary.is_flat and row_count * group.total_byte_size <= _SMALL_GROUP_BYTES:
        return get_batch_rows(0, len(columns))
    chunks = read_column_chunks(parquet, group_index)
    upper_bound = sum(chunk.num_values * chunk.total_uncompressed_size for chunk in chunks)
    if upper_bound <= _SMALL_GROUP_BYTES:
        return get_batch_rows(0, len(chunks))
    dictionary_indices = [index for index, chunk in enumerate(chunks) if _has_dictionary(chunk)]
    probe = open_parquet(metadata=parquet.metadata, read_dictionary=dictionary_indices)
    row_bytes = skewable_bytes = 0
    for index in (indices := selected or range(len(chunks))):
        column, chunk = columns[index], chunks[index]
        encoded_bytes = chunk.total_uncompressed_size
        pages = list(_read_page_sizes(file, chunk)) if _is_highly_compressed(chunk) else []
        if enforces_limits and any(size > MAX_DECODE_BYTES for size, _ in pages):
            raise create_size_fault("A page")
        min_bytes = max(encoded_bytes, _VALUE_BYTES * chunk.num_values)
        if enforces_limits and min_bytes > MAX_RECORD_BYTES * row_count:
            raise create_size_fault("A row", MAX_RECORD_BYTES)
        page_averages = (size // max(value_count, 1) for size, value_count in pages)
        value_bytes = max(_VALUE_BYTES, column.length, *page_averages)
        has_prefixes = "DELTA_BYTE_ARRAY" in chunk.encodings
        if (has_prefixes or _has_dictionary(chunk)) and encoded_bytes > _SHORT_VALUE_BYTES:
            longest = _find_longest_value(probe, group_index, index)
            value_bytes = max(value_bytes, longest // _SKEW_ALLOWANCE)
        decoded_bytes = max(encoded_bytes, value_bytes * chunk.num_values)
        row_bytes += decoded_bytes // row_count
        if has_prefixes:
            skewable_bytes += encoded_bytes * chunk.num_values
        elif column.max_repetition_level:
            skewable_bytes += decoded_bytes
        elif chunk.physical_type == "BYTE_ARRAY":
            skewable_bytes += encoded_bytes
    batch_rows = get_batch_rows(row_bytes, len(indices))
    return min(batch_rows, _SKEWED_BATCH_ROWS) if skewable_bytes > _MAX_SKEW_BYTES else batch_rows


def read_column_chunks(parquet: pq.ParquetFile, group_index: int) -> list[pq.ColumnChunkMetaData]:
    # `RowGroupMetaData.column` aborts the process on an encrypted or damaged chunk. An empty
    # batch raises an exception for those, and reads no page.
    next(parquet.reader.iter_batches(0, [group_index], None, False), None)
    group = parquet.metadata.row_group(group_index)
    return [group.column(index) for index in range(parquet.metadata.num_columns)]


def _has_dictionary(chunk: pq.ColumnChunkMetaData) -> bool:
    """Whether the chunk has strings that Arrow can read as a dictionary."""
    encodings = " ".join(chunk.encodings)
    is_dictionary = "DICTIONARY" in encodings and "DELTA" not in encodings
    return is_dictionary and chunk.physical_type == "BYTE_ARRAY"


def _find_longest_value(probe: pq.ParquetFile, group_index: int, column_index: int) -> int:
    """Return the longest entry of the column's dictionary, or else of its first values."""
    for batch in probe.reader.iter_batches(PROBE_ROWS, [group_index], [column_index], False):
        values = _get_leaf_values(batch.column(0))
        if from_arrow(values.type) not in ("string", "binary") or pa.types.is_decimal(values.type):
            break
        if values.null_count < len(values):
            return int(pc.max(pc.binary_length(values.cast(pa.large_binary()))).as_py())
    return 0


def _get_leaf_values(array: pa.Array) -> pa.Array:
    if isinstance(array, pa.ExtensionArray):
        return _get_leaf_values(array.storage)
    if isinstance(array, pa.DictionaryArray):
        return array.dictionary
    if isinstance(array, pa.StructArray):
        return _get_leaf_values(array.field(0))
    return _get_leaf_values(array.values) if array.type.num_fields else array


def _is_highly_compressed(chunk: pq.ColumnChunkMetaData) -> bool:
    """Only a large and highly compressed chunk is worth reading twice for its page headers."""
    threshold = max(MAX_DECODE_BYTES, 4 * chunk.total_compressed_size)
    return bool(chunk.total_uncompressed_size > threshold)


def _read_page_sizes(file: SourceFile, chunk: pq.ColumnChunkMetaData) -> Iterator[tuple[int, int]]:
    """Yield each page's uncompressed size and value count. Arrow reports a damaged header."""
    position = chunk.dictionary_page_offset or chunk.data_page_offset
    end = position + chunk.total_compressed_size
    while 0 < position < end:
        reader = thrift.ByteReader(file.between(position, position + _PAGE_HEADER_BYTES))
        try:
            # PageHeader has two sizes, then a struct for its kind of page that starts with a count.
            header = thrift.read_struct(reader)
            details = header.get(5) or header.get(7) or header[8]
            sizes = int(header[2].content), int(details.content[1].content)
            position += reader.position + max(header[3].content, 0)
        except LookupError, ValueError, TypeError, AttributeError, RecursionError:
            return
        yield sizes
