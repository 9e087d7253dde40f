"""Fit raw columns to a schema. Whatever does not fit is rescued as JSON text."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ingest_core.schema import json_text
from ingest_core.schema.arrow import Integers, Mask, as_mask, to_arrow, valid
from ingest_core.schema.causes import Cause, Counts
from ingest_core.schema.columns import Entries, Members, RawColumn
from ingest_core.schema.ddl import path_text
from ingest_core.schema.merge import Path
from ingest_core.schema.nulls import create_nulls, take_values
from ingest_core.schema.parse import keep
from ingest_core.schema.types import VOID, Array, Field, Map, Origin, Struct, Type, storable

Rescued = list[tuple[str, pa.Array]]
"""For each name with anything to rescue: JSON text, null in the rows that have nothing."""


class _Fitted(NamedTuple):
    values: pa.Array
    rescued: pa.Array | None


@dataclass
class Conformer:
    case_sensitive: bool = False
    counts: Counts = field(default_factory=Counter)
    """Of all that it has rescued."""

    def conform(
        self,
        members: Members,
        rows: int,
        schema: Struct,
        never_empty: Collection[str] = (),
        path: Path = (),
    ) -> tuple[list[pa.Array], Rescued]:
        """One array for each of the schema's fields, and everything else.

        An empty string is rescued from the fields named in `never_empty`.
        """
        sources: dict[str, list[tuple[str, RawColumn]]] = {f.name: [] for f in schema.fields}
        rescued: Rescued = []
        for name, column in members:
            f = schema.get(name)
            if f and (f.name == name or not self.case_sensitive or column.is_from_path):
                sources[f.name].append((name, column))
            elif column.present.any():
                cause = Cause.LETTER_CASE if f else Cause.UNKNOWN_COLUMN
                self.count((*path, name), cause, column.present)
                rescued.append((name, column.json(column.present)))
        arrays = [
            self._fill(f, sources[f.name], rows, f.name in never_empty, rescued, (*path, f.name))
            for f in schema.fields
        ]
        return arrays, rescued

    def count(self, path: Path, cause: Cause, rows: Mask) -> None:
        if number := int(np.count_nonzero(rows)):
            self.counts[path_text(path), cause] += number

    def _fill(
        self, f: Field, sources: Members, rows: int, never_empty: bool, rescued: Rescued, path: Path
    ) -> pa.Array:
        """Where a row has the name twice, the first fills the column and the rest is rescued."""
        if not sources:
            return _nulls(rows, f.type)
        values = from_path = None
        taken = np.zeros(rows, np.bool_)
        for name, column in sorted(sources, key=lambda s: (not s[1].is_from_path, s[0] != f.name)):
            fitted = self._fit(column, f.type, f.origin is Origin.DECLARED, path)
            unused = refused = taken & column.present
            if from_path is not None:  # a file may well repeat what its folder says
                refused = unused & ~as_mask(pc.equal(fitted.values, from_path))
            self.count(path, Cause.REPEATED_NAME, refused)
            if never_empty and f.type == "string":
                empty = as_mask(pc.equal(fitted.values, ""))
                self.count(path, Cause.EMPTY_PARTITION, empty & ~unused)
                refused = refused | empty
            if refused.any():
                fitted = _Fitted(
                    keep(fitted.values, pa.array(~refused)),
                    _rescue(column, refused, fitted.rescued),
                )
            if fitted.rescued is not None:
                rescued.append((name, fitted.rescued))
            values = fitted.values if values is None else pc.coalesce(values, fitted.values)
            from_path = values if column.is_from_path else from_path
            taken |= column.present
        return values

    def _fit(self, column: RawColumn, type_: Type, lenient: bool, path: Path) -> _Fitted:
        if not column.present.any():
            return _Fitted(_nulls(len(column), type_), None)
        if type_ in (VOID, Struct()):
            type_ = "string"
        inside = None
        if isinstance(type_, str):
            values, doubts = column.converted(type_, lenient)
        else:
            (values, inside), doubts = self._fit_nested(column, type_, lenient, path), ()
        wanted = column.present if type_ == "string" else column.filled
        misfits = np.zeros(len(column), np.bool_)
        for cause, rows in (*doubts, (Cause.WRONG_TYPE, wanted & ~valid(values))):
            self.count(path, cause, rows & ~misfits)
            misfits |= rows
        return _Fitted(values, _rescue(column, misfits, inside))

    def _fit_nested(self, column: RawColumn, type_: Type, lenient: bool, path: Path) -> _Fitted:
        if isinstance(type_, Struct) and (objects := column.objects):
            arrays, rescued = self.conform(objects.members, len(column), type_, path=path)
            names = [f.name for f in type_.fields]
            values = pa.StructArray.from_arrays(arrays, names, mask=pa.array(~objects.rows))
            return _Fitted(values, json_text.objects(rescued) if rescued else None)
        if isinstance(type_, Array) and (lists := column.lists):
            elements, inside = self._fit(lists.elements, type_.element, lenient, (*path, "element"))
            values = pa.ListArray.from_arrays(lists.offsets, elements, mask=pa.array(~lists.rows))
            if inside is not None:
                inside = json_text.arrays(lists.offsets, inside, _any(lists.offsets, valid(inside)))
            return _Fitted(values, inside)
        if isinstance(type_, Map) and (entries := column.entries):
            return self._fit_map(entries, type_, lenient, path)
        return _Fitted(_nulls(len(column), type_), None)

    def _fit_map(self, entries: Entries, type_: Map, lenient: bool, path: Path) -> _Fitted:
        # Keys are read strictly, or else 1 and 01 would collide. The map is counted, not they.
        keys, bad_keys = Conformer()._fit(entries.keys, type_.key, False, path)
        items, inside = self._fit(entries.values, type_.value, lenient, (*path, "value"))
        # A map cannot hold a null key, so one bad key rescues the row's whole map.
        unfit = ~valid(keys) if bad_keys is None else ~valid(keys) | valid(bad_keys)
        rows = entries.rows & ~_any(entries.offsets, unfit)
        kept = np.repeat(rows, np.diff(entries.offsets))
        values = pa.MapArray.from_arrays(
            _offsets_within(entries.offsets, kept),
            keys.filter(kept),
            take_values(items, np.flatnonzero(kept)),
            mask=pa.array(~rows),
        )
        if inside is None:
            return _Fitted(values, None)
        misfits = valid(inside)
        offsets = _offsets_within(entries.offsets, misfits)
        names = entries.keys.text.filter(misfits)
        rescued = json_text.maps(offsets, names, inside.filter(misfits), np.diff(offsets) > 0)
        return _Fitted(values, rescued)


def _rescue(column: RawColumn, whole: Mask, parts: pa.Array | None = None) -> pa.Array | None:
    """The whole value in the marked rows, and elsewhere what was rescued from inside it."""
    if not whole.any():
        return parts
    return column.json(whole) if parts is None else pc.coalesce(column.json(whole), parts)


def _nulls(rows: int, type_: Type) -> pa.Array:
    return create_nulls(rows, to_arrow(storable(type_)))


def _offsets_within(offsets: Integers, kept: Mask) -> Integers:
    before: Integers = np.cumulative_sum(kept, dtype=np.int32, include_initial=True)
    return before[offsets]


def _any(offsets: Integers, marked: Mask) -> Mask:
    """For each list, whether any of its elements is marked."""
    return np.diff(_offsets_within(offsets, marked)) > 0
