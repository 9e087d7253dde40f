"""A table's data files, as its log describes them."""

import bisect
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any
from urllib.parse import quote, unquote

from deltalake import DeltaTable

from ingest_core.schema.types import INTEGER_DIGITS, TIMESTAMPS, Field
from ingest_core.sinks.layout import Layout, LiveFile

_ABSOLUTE = re.compile(r"/|\w+:/")
_ORDERED = ("string", "date", *TIMESTAMPS, *INTEGER_DIGITS)
"""The types whose bounds every writer gives exactly, or loosely in a known way."""


class Inventory:
    """Of one version."""

    def __init__(self, table: DeltaTable) -> None:
        self.version = table.version()
        self.actions = table.get_add_actions()

    @cached_property
    def _paths(self) -> list[str]:
        return list(self.actions.column("path").to_pylist())

    @cached_property
    def keys(self) -> frozenset[str]:
        return frozenset(map(unquote, self._paths))

    @cached_property
    def obstacles(self) -> list[str]:
        """What it is about these files that keeps them from being copied and removed."""
        actions, paths = self.actions, self._paths
        deleted = "deletion_vector" in actions.column_names and actions.column("deletion_vector")
        found = {
            "has deletion vectors": deleted is not False and deleted.null_count < len(deleted),
            "has files outside its folder": any(map(_ABSOLUTE.match, paths)),
            "has paths that another writer escaped in its own way": not all(
                map(_is_removable, paths)
            ),
        }
        return list(filter(found.get, found))


def _is_removable(path: str) -> bool:
    """deltalake escapes a path anew to remove it. If that differs, the file stays, in silence."""
    return quote(unquote(path), safe="!$&'()+,:;=@/") == path


def live_files(added: Any, layout: Layout, bounded: Sequence[str]) -> dict[str, LiveFile]:
    import pyarrow as pa

    from ingest_core.sinks.partitions import partition_text

    actions = pa.table(added)
    partitions = {
        layout.stored_name(f): list(map(partition_text, _member(actions, "partition", f.name)))
        for f in map(layout.schema.get, layout.partition_by)
        if f
    }
    bounds = {
        name: _bounds(actions, layout, f)
        for name in bounded
        if (f := layout.schema.get(name)) and f.type in _ORDERED
    }
    facts = ("path", "size_bytes", "num_records", "modification_time")
    files = (
        LiveFile(
            unquote(path),
            size,
            {name: values[place] for name, values in partitions.items()},
            rows,
            modified,
            {name: ends[place] for name, ends in bounds.items() if None not in ends[place]},
        )
        for place, (path, size, rows, modified) in enumerate(
            zip(*(actions[fact].to_pylist() for fact in facts), strict=True)
        )
    )
    return {file.key: file for file in sorted(files, key=lambda file: (file.modified, file.key))}


def _member(actions: Any, group: str, name: str) -> Any:
    import pyarrow as pa

    if group in actions.column_names and name in actions[group].type.names:
        return actions[group].flatten()[actions[group].type.get_field_index(name)]
    return pa.nulls(len(actions))


def _bounds(actions: Any, layout: Layout, f: Field) -> list[tuple[Any, Any]]:
    is_partition = f.name in layout.partition_by
    groups = ("partition", "partition") if is_partition else ("min", "max")
    name = f.name if is_partition else layout.stored_name(f)
    lows, highs = (comparable(_member(actions, group, name)) for group in groups)
    if f.type in TIMESTAMPS:  # Spark cuts them to milliseconds
        highs = [None if high is None else high + 1_000 for high in highs]
    return list(zip(lows, highs, strict=True))


def comparable(values: Any) -> list[Any]:
    """An Arrow column in the form that bounds have."""
    import pyarrow as pa

    if pa.types.is_temporal(values.type):
        values = values.cast(pa.int32() if pa.types.is_date32(values.type) else pa.int64())
    return list(values.to_pylist())


def may_hold(file: LiveFile, name: str, in_order: Sequence[Any]) -> bool:
    """Whether the file's bounds leave room for any of those values."""
    if name not in file.bounds:
        return True
    low, high = file.bounds[name]
    if (place := bisect.bisect_left(in_order, low)) == len(in_order):
        return False
    value = in_order[place]
    # Some writers cut a long string short and do not round it up.
    return bool((value[: len(high)] if isinstance(high, str) else value) <= high)
