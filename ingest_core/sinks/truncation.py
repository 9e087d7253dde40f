"""Find values that deltalake would truncate when it casts rows to a table's types."""

from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa

_TIME_TYPES = (pa.types.is_timestamp, pa.types.is_date)
_NUMBER_TYPES = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
_LIST_TYPES = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)


def check_not_truncated(rows: pa.Table, schema: pa.Schema, table_url: str) -> None:
    """Raise `ValueError` if a number or time in `rows` does not fit its type in `schema`."""
    for batch in rows.to_batches():
        for path, values, type_ in _iter_leaves("", batch.to_struct_array(), pa.struct(schema)):
            if not _is_preserved(values, type_):
                raise ValueError(
                    f"Column {path[1:]} of {table_url} is {type_}, which cannot hold every "
                    f"{values.type} value of this batch. Widen that column, or cast the rows"
                )


def _iter_leaves(
    path: str, values: pa.Array, type_: pa.DataType
) -> Iterator[tuple[str, pa.Array, pa.DataType]]:
    """Yield the nested arrays whose type differs from their counterpart in `type_`."""
    if values.type == type_:
        return
    if pa.types.is_struct(values.type) and pa.types.is_struct(type_):
        types = {field.name.lower(): field.type for field in type_}
        for field, child in zip(values.type, values.flatten(), strict=True):
            if field.name.lower() in types:
                yield from _iter_leaves(f"{path}.{field.name}", child, types[field.name.lower()])
    elif pa.types.is_map(values.type) and pa.types.is_map(type_):
        yield from _iter_leaves(f"{path}.key", values.keys, type_.key_type)
        yield from _iter_leaves(f"{path}.value", values.items, type_.item_type)
    elif _are_both(_LIST_TYPES, values.type, type_):
        yield from _iter_leaves(f"{path}.element", values.flatten(), type_.value_type)
    else:
        yield path, values, type_


def _are_both(predicates: Iterable[Callable[[pa.DataType], bool]], *types: pa.DataType) -> bool:
    return all(any(test(type_) for test in predicates) for type_ in types)


def _is_preserved(values: pa.Array, type_: pa.DataType) -> bool:
    is_time = _are_both(_TIME_TYPES, values.type, type_)
    # A floating-point column is approximate by its nature.
    is_exact = _are_both(_NUMBER_TYPES, values.type, type_) and not pa.types.is_floating(type_)
    try:
        if is_time:
            return bool(values.cast(type_).cast(values.type).equals(values))
        if is_exact and not pa.types.is_integer(values.type):  # deltalake reports an overflow
            values.cast(type_)
    except pa.ArrowInvalid:
        return False
    return True
