"""Widen a schema until it holds a block of rows.

Types only ever widen, so applying this block after block, in any order, comes to rest.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow.compute as pc

from ingest_core.errors import TooManyColumns
from ingest_core.schema.arrow import Mask, valid
from ingest_core.schema.causes import ADVICE, Cause
from ingest_core.schema.columns import Members, RawColumn
from ingest_core.schema.ddl import path_text
from ingest_core.schema.merge import OnConflict, Path, lowered, overlay_type
from ingest_core.schema.setting import Converted, matches
from ingest_core.schema.types import (
    INTEGER_DIGITS,
    MAX_COLUMNS,
    MAX_DEPTH,
    MAX_PRECISION,
    VOID,
    Array,
    Field,
    Map,
    Origin,
    Struct,
    Type,
    decimal,
    is_number,
    precision_and_scale,
    widest_object,
)
from ingest_core.schema.widening import widened


@dataclass
class Inference:
    infer_types: bool
    merge: OnConflict
    """What two guesses at one column have in common."""
    reserved: Collection[str] = ()
    """The names, in lower case, under which no top-level column is added."""
    fixed: Collection[Path] = ((),)
    """The paths, in lower case, under which a settled type never widens."""
    kept_as_text: dict[str, str] = field(default_factory=dict)
    """Gains each column that is a string though it nearly has a type, with the reason."""
    typed: Collection[Path] = ()
    """The paths, in lower case, of the columns that are inferred whatever `infer_types` says."""
    _paths: list[Path] = field(default_factory=list, init=False)

    def widen(self, schema: Struct, members: Members, path: Path = ()) -> Struct:
        """Add the columns that the schema lacks, as guesses, and widen what is too narrow."""
        if not path:
            self._paths = []
        self._paths += ((*path, name) for name, _ in members)
        if len(self._paths) > MAX_COLUMNS:
            raise TooManyColumns.of(MAX_COLUMNS, path_text(widest_object(self._paths)))
        fields = {f.name.lower(): f for f in schema.fields}
        for name, column in members:
            key = name.lower()
            if (key in self.reserved and not path) or "\0" in key:  # Arrow cuts a name at a NUL
                continue
            f = fields.setdefault(key, Field(name, VOID, origin=Origin.GUESSED))
            wider = self._widen(f.type, column, f.origin, (*path, f.name))
            if wider != f.type:
                fields[key] = replace(f, type=wider)
        return Struct(tuple(fields.values()))

    def _widen(self, type_: Type, column: RawColumn, origin: Origin, path: Path) -> Type:
        if not (column.has_types or column.present.any()):
            return type_
        infers = self.infer_types or lowered(path) in self.typed
        if column.is_from_path and not infers:  # it takes the type that files give it
            return type_
        guessed = origin is Origin.GUESSED
        if guessed and (type_ != "string" or column.has_types or column.is_markup):
            seen = column.first_guess() if column.has_types or infers else "string"
            if len(path) > MAX_DEPTH and not isinstance(seen, str):
                seen = "string"
            type_ = overlay_type(type_, seen, self.merge, path)
        if not isinstance(type_, str):
            return self._widen_inside(type_, column, origin, path)
        if type_ in (VOID, "string", "binary"):
            return type_
        if guessed:
            return self._first_to_fit(type_, column, path)
        lower = lowered(path)
        if any(lower[: len(prefix)] == prefix for prefix in self.fixed):
            return type_
        return widened(type_, column, origin is Origin.DECLARED)

    def _widen_inside(self, type_: Type, column: RawColumn, origin: Origin, path: Path) -> Type:
        def inner(step: str, inner_type: Type, values: RawColumn) -> Type:
            return self._widen(inner_type, values, origin, (*path, step))

        if isinstance(type_, Struct):
            try:
                objects = column.objects
            except TooManyColumns:
                raise TooManyColumns.of(MAX_COLUMNS, path_text(path)) from None
            return self.widen(type_, objects.members, path) if objects else type_
        if isinstance(type_, Array) and column.lists:
            return replace(type_, element=inner("element", type_.element, column.lists.elements))
        if isinstance(type_, Map) and (entries := column.entries):
            key = inner("key", type_.key, entries.keys)
            return replace(type_, key=key, value=inner("value", type_.value, entries.values))
        return type_

    def _first_to_fit(self, type_: str, column: RawColumn, path: Path) -> str:
        absent = len(column) - int(column.filled.sum())
        tried = []
        for wider in _ladder(type_, column):
            tried.append(column.converted(wider, False))
            if tried[-1].values.null_count == absent + _find_conflicts(tried[-1]).sum():
                return wider
        if column.has_types:  # the few values that no type holds with the rest are rescued
            return type_
        if reason := _near_miss(column, min(tried, key=lambda t: t.values.null_count)):
            self.kept_as_text[path_text(path)] = reason
        return "string"


def _find_conflicts(converted: Converted) -> Mask:
    """These rows are rescued and do not affect the type, as if their file came in a later run."""
    for cause, rows in converted.doubts:
        if cause in (Cause.CONFLICTING_NUMBER, Cause.CONFLICTING_DATE):
            return rows
    return np.zeros(len(converted.values), np.bool_)


def _near_miss(column: RawColumn, best: Converted) -> str | None:
    misfits: Mask = column.filled & ~valid(best.values) & ~_find_conflicts(best)
    for cause, rows in best.doubts:
        if not (misfits & ~rows).any():
            return ADVICE[cause]
    odd = column.text.filter(misfits).drop_null()
    if not len(odd) or matches(odd, r"[0+]\d+").any():  # codes are meant to be text
        return None
    example = repr(odd[0].as_py()[:40])
    if 2 * len(odd) <= column.filled.sum():
        return f"Most values have a type, but {example} does not. A hint would rescue such values."
    if matches(odd, r"-?(?:\p{Sc} ?-?[\d.,]+|[\d.,]+ ?[%\p{Sc}])").all():
        return f"Its numbers have a unit, as in {example}."
    return None


def _ladder(type_: str, column: RawColumn) -> Iterator[str]:
    """This type, then each wider one short of STRING."""
    yield type_
    if type_ == "date":
        yield "timestamp"
    if not is_number(type_):
        return
    digits, text = precision_and_scale(type_), column.numbers(False).values
    point = pc.find_substring(text, ".")
    places = pc.subtract(pc.subtract(pc.binary_length(text), point), 1)
    scale = pc.max(places.filter(pc.greater_equal(point, 0))).as_py() or 0
    if type_ in INTEGER_DIGITS and not scale:
        yield decimal(MAX_PRECISION, 0)
    if not digits:
        yield "double"
    scale = max(scale, digits[1] if digits else 0)
    if scale <= MAX_PRECISION:
        yield decimal(MAX_PRECISION, scale)
