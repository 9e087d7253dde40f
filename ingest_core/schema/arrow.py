"""Between Delta types and Arrow types."""

from functools import lru_cache
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from ingest_core.schema.types import (
    MAX_PRECISION,
    VOID,
    Array,
    Field,
    Map,
    Struct,
    Type,
    decimal,
    precision_and_scale,
)

Mask = npt.NDArray[np.bool_]
Integers = npt.NDArray[np.integer[Any]]

_ARROW = {
    "string": pa.string(),
    "binary": pa.binary(),
    "boolean": pa.bool_(),
    "byte": pa.int8(),
    "short": pa.int16(),
    "integer": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
    "timestamp_ntz": pa.timestamp("us"),
    VOID: pa.null(),
}
_DELTA = {arrow: name for name, arrow in _ARROW.items()} | {
    pa.uint8(): "short",
    pa.uint16(): "integer",
    pa.uint32(): "long",
    pa.uint64(): decimal(20, 0),
    pa.float16(): "float",
    pa.date64(): "date",
    pa.large_binary(): "binary",
    pa.binary_view(): "binary",
}


@lru_cache(maxsize=1024)
def to_arrow(type_: Type) -> pa.DataType:
    """The Arrow type that holds a column, with every part of it nullable."""
    match type_:
        case Struct(fields):
            return pa.struct([(f.name, to_arrow(f.type)) for f in fields])
        case Array(element):
            return pa.list_(to_arrow(element))
        case Map(key, value):
            return pa.map_(to_arrow(key), to_arrow(value))
    digits = precision_and_scale(type_)
    return pa.decimal128(*digits) if digits else _ARROW[type_]


def from_arrow(arrow: pa.DataType) -> Type:
    """The Delta type that holds an Arrow type's values. Durations count seconds."""
    if pa.types.is_dictionary(arrow):
        return from_arrow(arrow.value_type)
    if pa.types.is_struct(arrow):
        return struct_from_arrow(arrow)
    if pa.types.is_map(arrow):
        return Map(from_arrow(arrow.key_type), from_arrow(arrow.item_type))
    if is_list(arrow):
        return Array(from_arrow(arrow.value_type))
    if pa.types.is_timestamp(arrow):
        return "timestamp" if arrow.tz else "timestamp_ntz"
    if pa.types.is_decimal(arrow) and 0 <= arrow.scale <= arrow.precision <= MAX_PRECISION:
        return decimal(arrow.precision, arrow.scale)
    if pa.types.is_duration(arrow):
        return decimal(28, 9)
    if pa.types.is_fixed_size_binary(arrow):
        return "binary"
    return _DELTA.get(arrow, "string")


def struct_from_arrow(fields: pa.Schema | pa.StructType) -> Struct:
    return Struct(tuple(Field(f.name, from_arrow(f.type), f.nullable) for f in fields))


def is_list(arrow: pa.DataType) -> bool:
    lists = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
    return isinstance(arrow, (*lists, pa.ListViewType, pa.LargeListViewType))


def decoded(values: pa.ChunkedArray) -> pa.ChunkedArray:
    return values.cast(values.type.value_type) if pa.types.is_dictionary(values.type) else values


def as_mask(flags: pa.Array) -> Mask:
    """An Arrow boolean array for numpy, with null as false."""
    filled = flags.fill_null(False) if flags.null_count else flags
    mask: Mask = filled.to_numpy(zero_copy_only=False)
    return mask


def valid(array: pa.Array) -> Mask:
    return as_mask(array.is_valid()) if array.null_count else np.ones(len(array), np.bool_)


def content_of(text: pa.Array) -> bytes:
    """The bytes of every value, run together, and possibly others."""
    return bytes(text.buffers()[2] or b"")


def offsets_of(lengths: Integers) -> Integers:
    offsets = np.zeros(len(lengths) + 1, np.int32)
    np.cumsum(lengths, out=offsets[1:])
    return offsets
