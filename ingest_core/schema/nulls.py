"""All-null arrays that share one buffer, so that a column which a file lacks takes no memory."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ingest_core.schema.arrow import Integers, offsets_of


@cache
def _allocate_zeros(size_bits: int) -> pa.Buffer:
    return pa.py_buffer(bytes(1 << size_bits))


def create_nulls(row_count: int, arrow: pa.DataType) -> pa.Array:
    """Like `pa.nulls`, for the types that `to_arrow` returns."""
    if pa.types.is_dictionary(arrow) or pa.types.is_null(arrow):
        return pa.nulls(row_count, arrow)
    children = None
    if pa.types.is_struct(arrow):
        children = [create_nulls(row_count, f.type) for f in arrow]
    elif arrow.num_fields:
        children = [pa.nulls(0, arrow.field(0).type)]
    sizes = [row_count // 8 + 1, get_slot_bytes(arrow) * (row_count + 1), 0]
    zeros = _allocate_zeros(max(sizes).bit_length())
    buffers = [zeros.slice(0, size) for size in sizes[: arrow.num_buffers]]
    return pa.Array.from_buffers(arrow, row_count, buffers, row_count, children=children)


def get_slot_bytes(arrow: pa.DataType) -> int:
    """Return the bytes of a fixed-width value, or else of an offset, which a null takes too."""
    is_fixed_width = arrow.num_buffers == 2 and not arrow.num_fields
    return int(arrow.bit_width + 7) // 8 if is_fixed_width else 4


def is_all_null(values: pa.Array | pa.ChunkedArray) -> bool:
    return bool(values.null_count == len(values))


def take_rows(table: pa.Table, indices: Integers) -> pa.Table:
    """Like `table.take`, which would allocate every all-null column."""
    columns = [take_values(column, indices) for column in table.columns]
    return pa.Table.from_arrays(columns, schema=table.schema)


def take_values(values: pa.Array | pa.ChunkedArray, indices: Integers) -> pa.Array:
    arrow = values.type
    if is_all_null(values):
        return create_nulls(len(indices), arrow)
    if not arrow.num_fields:
        taken = values.take(indices)
        return taken.combine_chunks() if isinstance(taken, pa.ChunkedArray) else taken
    validity = take_values(values.is_valid(), indices).buffers()[1] if values.null_count else None
    if pa.types.is_struct(arrow):
        children = [take_values(field, indices) for field in iter_struct_fields(values)]
        return pa.Array.from_buffers(arrow, len(indices), [validity], children=children)
    lists = view_as_lists(values)
    lengths = np.asarray(pc.list_value_length(lists).fill_null(0))
    offsets = offsets_of(lengths[indices])
    shifts = np.repeat(offsets_of(lengths)[indices] - offsets[:-1], lengths[indices])
    elements = take_values(pc.list_flatten(lists), shifts + np.arange(len(shifts), dtype=np.int32))
    buffers = [validity, pa.py_buffer(offsets)]
    return pa.Array.from_buffers(arrow, len(indices), buffers, children=[elements])


def iter_struct_fields(values: pa.Array | pa.ChunkedArray) -> Iterator[Any]:
    """Like `values.flatten`, which would allocate a bitmap for every all-null field at once."""
    if isinstance(values, pa.ChunkedArray):
        chunks = values.chunks or [pa.nulls(0, values.type)]
        yield from map(pa.chunked_array, zip(*map(iter_struct_fields, chunks), strict=True))
        return
    mask = values.is_null() if values.null_count else None
    for field in map(values.field, range(values.type.num_fields)):
        if mask is None or is_all_null(field):
            yield field
        else:  # `pc.struct_field` does the same in time proportional to the number of fields
            yield pa.StructArray.from_arrays([field], ["field"], mask=mask).flatten()[0]


def view_as_lists(values: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Return maps as lists of key-value structs, and lists unchanged."""
    if not pa.types.is_map(values.type):
        return values
    pairs = pa.list_(values.type.field(0))
    chunks = values.chunks if isinstance(values, pa.ChunkedArray) else [values]
    return pa.chunked_array([chunk.view(pairs) for chunk in chunks], pairs)
