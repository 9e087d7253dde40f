"""Parquet. A range of a file stands for the row groups that begin in it."""

from collections.abc import Callable, Iterator
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ingest_core.errors import TooManyColumns
from ingest_core.formats.base import BLOCK_BYTES, Block
from ingest_core.formats.batches import BatchReader, block_of, random_access, reading
from ingest_core.formats.calendars import (
    ParquetRebaseSpecs,
    RebaseMode,
    get_parquet_rebase_specs,
)
from ingest_core.formats.nested_arrays import convert_arrays
from ingest_core.formats.parquet_annotations import (
    REJECTED_ANNOTATION,
    read_compatible_metadata,
    restore_annotated_types,
)
from ingest_core.formats.parquet_batch_size import get_batch_row_count, read_column_chunks
from ingest_core.formats.parquet_null_columns import select_filled_columns
from ingest_core.formats.parquet_schema import summarize_schema
from ingest_core.formats.rebasing import TEMPORAL_TYPE_IDS, rebase_array
from ingest_core.formats.source_file import SourceFile
from ingest_core.formats.wide_decimals import format_decimal256
from ingest_core.schema.precise_timestamps import create_precise_timestamps
from ingest_core.schema.types import MAX_COLUMNS, MAX_PRECISION

_DAY_MICROS = 86_400 * 10**6
_JULIAN_EPOCH_MICROS = -2_440_588 * _DAY_MICROS
# What Arrow adds by reading a negative INT96 day and time of day as unsigned.
_UNSIGNED_ERROR = (2**32 * _DAY_MICROS + 2**64 // 1000 + 2**63) % 2**64 - 2**63
_MAX_NARROW_COLUMNS = 100
_TOTAL_BUFFER_BYTES = 64 << 20
_ENCODED_TYPE_IDS = frozenset({pa.dictionary(pa.int32(), pa.string()).id, pa.decimal256(76).id})


class ParquetReader(BatchReader):
    is_table_file = False
    """Whether the file is being copied within the table, where no option or size limit applies."""
    skips_null_columns = False
    """Whether to leave out the columns that a wide file's statistics show to be all null."""

    def blocks(self, file: SourceFile) -> Iterator[Block[pa.RecordBatch]]:
        with reading("Parquet"):
            for batch in _read_batches(file, self):
                yield block_of(_decode_batch(batch))


def _read_batches(file: SourceFile, reader: ParquetReader) -> Iterator[pa.RecordBatch]:
    source = random_access(file)
    open_parquet = partial(
        pq.ParquetFile,
        source,
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
        pre_buffer=False,
    )
    parquet, has_replaced_annotations = _open_compatibly(file, open_parquet)
    metadata = parquet.metadata
    if metadata.num_columns > MAX_COLUMNS:
        raise TooManyColumns.of(MAX_COLUMNS)
    if not isinstance(source, pa.BufferReader):  # Arrow keeps a buffer for each column
        buffer_size = min(BLOCK_BYTES, _TOTAL_BUFFER_BYTES // max(metadata.num_columns, 1))
        open_parquet = partial(open_parquet, buffer_size=buffer_size)
        parquet = open_parquet(metadata=metadata)
    modes = reader.options.datetime_rebase_mode, reader.options.int96_rebase_mode
    if reader.is_table_file:
        modes = RebaseMode.CORRECTED, RebaseMode.CORRECTED
    specs = get_parquet_rebase_specs(metadata.metadata or {}, metadata.created_by or "", *modes)
    may_rebase = {specs.dates.mode, specs.timestamps.mode} != {RebaseMode.CORRECTED}
    summary = summarize_schema(metadata.schema)
    nanosecond_parquet = None
    if summary.has_int96:
        nanosecond_parquet = open_parquet(metadata=metadata, coerce_int96_timestamp_unit="ns")
    for index in _select_row_groups(file, parquet):
        selected = None
        if reader.skips_null_columns and metadata.num_columns > _MAX_NARROW_COLUMNS:
            selected = select_filled_columns(parquet, index)
        row_count = get_batch_row_count(
            file, parquet, index, open_parquet, selected, not reader.is_table_file
        )
        batches = parquet.reader.iter_batches(row_count, [index], selected, False)
        if nanosecond_parquet:
            temporal = [i for i in summary.temporal_indices if selected is None or i in selected]
            copies = nanosecond_parquet.reader.iter_batches(row_count, [index], temporal, False)
            batches = map(partial(_convert_temporal_arrays, specs), batches, copies, strict=True)
        elif may_rebase:
            batches = map(partial(_convert_temporal_arrays, specs), batches)
        if has_replaced_annotations:
            with reading("Parquet", ValueError):
                yield from map(restore_annotated_types, batches)
        else:
            yield from batches


def _open_compatibly(
    file: SourceFile, open_parquet: Callable[..., pq.ParquetFile]
) -> tuple[pq.ParquetFile, bool]:
    """Return the file, and whether its type annotations had to be replaced."""
    try:
        parquet = open_parquet()
    except (OSError, pa.ArrowInvalid) as error:
        if not REJECTED_ANNOTATION.search(str(error)):
            raise
    else:
        if not summarize_schema(parquet.metadata.schema).has_enum:
            return parquet, False
    try:
        metadata = read_compatible_metadata(file)
    except LookupError, ValueError, TypeError, AttributeError, RecursionError:
        raise OSError("its footer is damaged") from None
    return open_parquet(metadata=metadata), True


def _select_row_groups(file: SourceFile, parquet: pq.ParquetFile) -> Iterator[int]:
    start = 0
    for index in range(parquet.num_row_groups):
        group = parquet.metadata.row_group(index)
        if file.start <= min(start, file.info.size - 1) < file.end and group.num_rows:
            yield index
        if file.is_partial:
            start += sum(
                chunk.total_compressed_size for chunk in read_column_chunks(parquet, index)
            )


def _decode_batch(batch: pa.RecordBatch) -> pa.RecordBatch:
    return convert_arrays(batch, _ENCODED_TYPE_IDS, _decode_array)


def _decode_array(array: pa.Array, _: pa.Field) -> pa.Array:
    if pa.types.is_dictionary(array.type):
        return array.dictionary_decode()
    # BigQuery declares 76 digits for BIGNUMERIC, whose largest values have 77.
    return format_decimal256(array) if array.type.precision > MAX_PRECISION else array


def _convert_temporal_arrays(
    specs: ParquetRebaseSpecs, batch: pa.RecordBatch, nanosecond_copy: pa.RecordBatch | None = None
) -> pa.RecordBatch:
    """`nanosecond_copy` has the dates and timestamps of `batch`, with INT96 read as nanoseconds."""
    copies: list[pa.Array] = []

    def collect_array(array: pa.Array, _: pa.Field) -> pa.Array:
        copies.append(array)
        return array

    def convert_array(array: pa.Array, _: pa.Field) -> pa.Array:
        if copies and (copy := copies.pop(0)).type != array.type:
            micros, nanos = _decode_int96(array, copy)
            return create_precise_timestamps(rebase_array(micros, specs.int96), nanos, True)
        if pa.types.is_date32(array.type):
            return rebase_array(array, specs.dates)
        # Spark never rebases TIMESTAMP_NTZ, which is newer than its change of calendar.
        return rebase_array(array, specs.timestamps) if array.type.tz else array

    if nanosecond_copy is not None:
        convert_arrays(nanosecond_copy, TEMPORAL_TYPE_IDS, collect_array)
    return convert_arrays(batch, TEMPORAL_TYPE_IDS, convert_array)


def _decode_int96(as_micros: pa.Array, as_nanos: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Return microseconds in UTC, as Spark and Hive write them, and the remaining nanoseconds."""
    micros = as_micros.view(pa.int64())
    # Both operands wrap around outside the years 1678 to 2261, so their difference is exact.
    nanos = pc.subtract(as_nanos.view(pa.int64()), pc.multiply(micros, 1000))
    # Spark's last few millennia overflow as it writes them, and overflow back as it reads.
    has_overflowed = pc.less(micros, _JULIAN_EPOCH_MICROS)
    if has_overflowed.true_count:
        micros = pc.if_else(has_overflowed, pc.subtract(micros, _UNSIGNED_ERROR), micros)
        nanos = pc.if_else(has_overflowed, 0, nanos)
    return micros.view(pa.timestamp("us", "UTC")), nanos
