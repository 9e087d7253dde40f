"""Convert the arrays of certain types in a batch, at any depth."""

from collections.abc import Callable

import pyarrow as pa

from ingest_core.schema.arrow import is_list

Converter = Callable[[pa.Array, pa.Field], pa.Array]
"""Returns an array of the same length, or its argument if there is nothing to convert."""

_recent_matches: dict[frozenset[int], tuple[tuple[pa.Schema, list[int]], ...]] = {}


def convert_arrays(
    batch: pa.RecordBatch, type_ids: frozenset[int], convert: Converter
) -> pa.RecordBatch:
    """Apply `convert` to each array whose type is in `type_ids`, in schema order, parents first."""
    schema = batch.schema
    for index in _find_columns(schema, type_ids):
        column, field = batch.column(index), schema.field(index)
        converted = _convert_array(column, field, type_ids, convert)
        if converted is not column:
            batch = batch.set_column(index, _retype(field, converted), converted)
    return batch


def _find_columns(schema: pa.Schema, type_ids: frozenset[int]) -> list[int]:
    """Consecutive batches usually have one schema, which is quicker to compare than to inspect."""
    recent = _recent_matches.get(type_ids, ())
    for recent_schema, indices in recent:
        if schema.equals(recent_schema):
            return indices
    indices = [
        i for i, arrow_type in enumerate(schema.types) if contains_type(arrow_type, type_ids)
    ]
    _recent_matches[type_ids] = ((schema, indices), *recent[:1])
    return indices


def contains_type(arrow_type: pa.DataType, type_ids: frozenset[int]) -> bool:
    if arrow_type.id in type_ids:
        return True
    field_count = arrow_type.num_fields
    return bool(field_count) and any(
        contains_type(arrow_type.field(index).type, type_ids) for index in range(field_count)
    )


def _convert_array(
    array: pa.Array, field: pa.Field, type_ids: frozenset[int], convert: Converter
) -> pa.Array:
    if array.type.id in type_ids:
        array = convert(array, field)
    arrow_type = array.type
    if pa.types.is_struct(arrow_type):
        children = array.flatten()
    elif is_list(arrow_type) or pa.types.is_map(arrow_type):
        children = [array.values]
    else:
        return array
    fields = [arrow_type.field(index) for index in range(len(children))]
    converted = [
        _convert_array(child, child_field, type_ids, convert)
        for child, child_field in zip(children, fields, strict=True)
    ]
    if all(new is old for new, old in zip(converted, children, strict=True)):
        return array
    fields = list(map(_retype, fields, converted, strict=True))
    if pa.types.is_struct(arrow_type):
        return pa.StructArray.from_arrays(converted, fields=fields, mask=array.is_null())
    return replace_list_values(array, create_list_type(arrow_type, fields[0]), converted[0])


def replace_list_values(array: pa.Array, list_type: pa.DataType, values: pa.Array) -> pa.Array:
    buffers = array.buffers()[: array.type.num_buffers]
    return pa.Array.from_buffers(list_type, len(array), buffers, -1, array.offset, [values])


def create_list_type(template: pa.DataType, element: pa.Field) -> pa.DataType:
    """Return a list or map type with the layout of `template`."""
    if pa.types.is_map(template):
        return pa.map_(*element.type)
    if pa.types.is_fixed_size_list(template):
        return pa.list_(element, template.list_size)
    factories = {
        pa.ListType: pa.list_,
        pa.LargeListType: pa.large_list,
        pa.ListViewType: pa.list_view,
        pa.LargeListViewType: pa.large_list_view,
    }
    return factories[type(template)](element)


def _retype(field: pa.Field, array: pa.Array) -> pa.Field:
    return field.with_type(array.type)
