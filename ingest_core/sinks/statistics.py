"""The per-file statistics by which Delta readers skip files, taken from the Parquet footer.

A bound may be loose or absent, but never too tight: a reader would skip rows that match.
"""

import math
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from ingest_core.schema.nulls import iter_struct_fields, view_as_lists

_EPOCH = date(1970, 1, 1)
_PREFIX = 32
_LAST_CHARACTER = "\U0010ffff"


class Leaf(NamedTuple):
    """A column as Parquet sees it."""

    path: tuple[str, ...]
    values: pa.ChunkedArray
    repeated: bool


def leaves(table: pa.Table) -> Iterator[Leaf]:
    for name, column in zip(table.column_names, table.columns, strict=True):
        yield from _leaves(Leaf((name,), column, False))


def _leaves(column: Leaf) -> Iterator[Leaf]:
    path, values, repeated = column
    arrow = values.type
    if pa.types.is_struct(arrow):
        for name, child in zip(arrow.names, iter_struct_fields(values), strict=True):
            yield from _leaves(Leaf((*path, name), child, repeated))
    elif pa.types.is_map(arrow):
        entries = pc.list_flatten(view_as_lists(values))
        yield from _leaves(Leaf((*path, "key_value"), entries, True))
    elif pa.types.is_list(arrow):
        yield from _leaves(Leaf((*path, "list", "element"), pc.list_flatten(values), True))
    else:
        yield column


def statistics(table: pa.Table, row_group: Any, indexed: int, always: set[str]) -> str:
    """For the first `indexed` columns (all, if negative), and in full for those in `always`."""
    document: dict[str, Any] = {"numRecords": table.num_rows}
    document |= {"minValues": {}, "maxValues": {}, "nullCount": {}}
    for position, (path, values, repeated) in enumerate(leaves(table)):
        if repeated or not (indexed or path[0] in always):
            continue
        indexed -= bool(indexed)
        found = row_group.column(position).statistics
        bounds = found and found.has_min_max and _bounds(found, values, path[0] in always)
        entries = {"nullCount": values.null_count}
        if bounds:
            entries["minValues"], entries["maxValues"] = bounds
        for kind, value in entries.items():
            level = document[kind]
            for name in path[:-1]:
                level = level.setdefault(name, {})
            level[path[-1]] = value
    return msgspec.json.encode(document).decode()


def _bounds(found: Any, values: pa.ChunkedArray, in_full: bool) -> tuple[Any, Any] | None:
    arrow = values.type
    try:
        if pa.types.is_timestamp(arrow):  # Delta keeps milliseconds
            ends = (found.min_raw // 1000, -(-found.max_raw // 1000))
            low, high = (datetime(1970, 1, 1) + timedelta(milliseconds=end) for end in ends)
            zone = "Z" if arrow.tz else ""
            return low.isoformat("T", "milliseconds") + zone, high.isoformat(
                "T", "milliseconds"
            ) + zone
        if pa.types.is_date(arrow):
            return _EPOCH + timedelta(found.min_raw), _EPOCH + timedelta(found.max_raw)
    except OverflowError:
        return None
    if pa.types.is_binary(arrow):
        return None
    low, high = found.min, found.max
    if pa.types.is_string(arrow) and not in_full:
        if len(high) > _PREFIX and high[_PREFIX] != _LAST_CHARACTER:
            high = high[:_PREFIX] + _LAST_CHARACTER
        return low[:_PREFIX], high
    if pa.types.is_floating(arrow):
        # Parquet leaves NaN out of its bounds, but to SQL it is the greatest value.
        if not (math.isfinite(low) and math.isfinite(high)) or pc.any(pc.is_nan(values)).as_py():
            return None
    elif pa.types.is_decimal(arrow):
        # Some readers take a bound by way of a double.
        if any(len(f"{end:f}".strip("-0.")) > 15 or abs(end) > 1e15 for end in (low, high)):
            return None
        return msgspec.Raw(f"{low:f}"), msgspec.Raw(f"{high:f}")
    return low, high
