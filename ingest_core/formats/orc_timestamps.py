"""Read an ORC stripe that has timestamps outside the years 1678 to 2261, which Arrow rejects.

pyorc reads the columns that contain timestamps, a value at a time, and Arrow reads the others.
This module runs in the process of `orc_decoder.py`.
"""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.orc
import pyorc

from ingest_core.formats.nested_arrays import contains_type, convert_arrays, create_list_type
from ingest_core.schema.precise_timestamps import create_precise_timestamps

_TIMESTAMP_IDS = frozenset({pa.timestamp("ns").id})
_UNION_IDS = frozenset({pa.sparse_union([]).id})
_STRUCT_IDS = frozenset({pa.struct([]).id})
_ZONE_KEY = b"cloudfiles-ingest.time_zone"


class _TimestampConverter:
    @staticmethod
    def from_orc(seconds: int, nanos: int, _: object) -> tuple[int, int]:
        return seconds, nanos

    to_orc = None


class _DateConverter:
    from_orc = int
    to_orc = None


def read_writer_time_zone(source: Any, stripe_index: int) -> str:
    return pyorc.Reader(source).read_stripe(stripe_index).writer_timezone or "UTC"


def read_stripe_batches(
    source: Any, orc: pyarrow.orc.ORCFile, stripe_index: int, row_count: int
) -> Iterator[pa.RecordBatch]:
    """`source` is the file object that `orc` reads."""
    schema = orc.schema
    # pyorc does not tell which member of a union a value belongs to.
    pyorc_indices = [
        index
        for index, arrow_type in enumerate(schema.types)
        if contains_type(arrow_type, _TIMESTAMP_IDS) and not contains_type(arrow_type, _UNION_IDS)
    ]
    arrow_names = [name for index, name in enumerate(schema.names) if index not in pyorc_indices]
    converters: Any = {
        pyorc.TypeKind.TIMESTAMP: _TimestampConverter,
        pyorc.TypeKind.DATE: _DateConverter,
    }
    reader = pyorc.Reader(source, min(row_count, 1024), pyorc_indices, converters=converters)
    stripe = reader.read_stripe(stripe_index)
    row_type = pa.struct([_replace_timestamp_fields(schema.field(i)) for i in pyorc_indices])
    for batch in orc.iter_batches(row_count, [stripe_index], arrow_names):
        rows = pa.RecordBatch.from_struct_array(pa.array(stripe.read(len(batch)), row_type))
        rows = convert_arrays(rows, _STRUCT_IDS, _convert_pairs)
        for index, field, column in zip(pyorc_indices, rows.schema, rows.columns, strict=True):
            batch = batch.add_column(index, field, column)
        yield batch


def _replace_timestamp_fields(field: pa.Field) -> pa.Field:
    """Make each timestamp a pair of seconds and nanoseconds, marked by the field's metadata."""
    arrow_type = field.type
    if pa.types.is_timestamp(arrow_type):
        pair = pa.struct([("seconds", pa.int64()), ("nanos", pa.int64())])
        return field.with_type(pair).with_metadata({_ZONE_KEY: arrow_type.tz or ""})
    if pa.types.is_struct(arrow_type):
        return field.with_type(pa.struct(map(_replace_timestamp_fields, arrow_type)))
    if arrow_type.num_fields:
        element = _replace_timestamp_fields(arrow_type.field(0))
        return field.with_type(create_list_type(arrow_type, element))
    return field


def _convert_pairs(array: pa.Array, field: pa.Field) -> pa.Array:
    if (zone := (field.metadata or {}).get(_ZONE_KEY)) is None:
        return array
    seconds, nanos = array.flatten()
    fraction = pc.divide(nanos, 1000)
    micros = pc.add_checked(pc.multiply_checked(seconds, 10**6), fraction)
    remainder = pc.subtract(nanos, pc.multiply(fraction, 1000))
    # Arrow's writer stores a negative fraction for a time before 1970.
    is_negative = pc.less(remainder, 0).cast(pa.int64())
    micros = pc.subtract(micros, is_negative).view(pa.timestamp("us", zone.decode() or None))
    return create_precise_timestamps(micros, pc.add(remainder, pc.multiply(is_negative, 1000)))
