"""A raw column from a format that states its types, such as Parquet."""

import base64
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ingest_core.schema import json_text
from ingest_core.schema.arrow import Mask, from_arrow, offsets_of, to_arrow, valid
from ingest_core.schema.causes import Cause
from ingest_core.schema.columns import Entries, Lists, Objects, RawColumn
from ingest_core.schema.merge import can_widen
from ingest_core.schema.parse import cast_or_null, keep, parse
from ingest_core.schema.precise_timestamps import (
    format_precise_timestamps,
    is_int96,
    is_precise_timestamp,
    split_precise_timestamps,
)
from ingest_core.schema.setting import Converted, Setting
from ingest_core.schema.types import FLOATS, TIMESTAMPS, VOID, Array, Map, Struct, Type

_PLACES = {"s": 0, "ms": 3, "us": 6, "ns": 9}


class TypedColumn(RawColumn):
    """A value goes into a narrower type only by way of its text, so no cast can lose digits."""

    has_types = True

    def __init__(self, array: pa.Array) -> None:
        self._nanos: pa.Array | None = None
        self._is_int96 = False
        if is_precise_timestamp(array.type):
            self._is_int96 = is_int96(array.type)
            array, self._nanos = split_precise_timestamps(array)
        self._array = _plain(array)
        self._type = from_arrow(self._array.type)
        super().__init__(valid(self._array))

    def first_guess(self) -> Type:
        match self._type:
            case Struct():
                return Struct()
            case Array():
                return Array(VOID)
            case Map():
                return Map(VOID, VOID)
        return self._type

    @cached_property
    def text(self) -> pa.Array:
        if not isinstance(self._type, str):
            return self.json(self.present)
        if self._nanos is not None:
            return format_precise_timestamps(self._array, self._nanos)
        return cast_or_null(self._array, pa.string())

    def json(self, rows: Mask) -> pa.Array:
        rows = rows & self.present
        if objects := self.objects:
            members = [(name, column.json(rows)) for name, column in objects.members]
            text = json_text.objects([(name, v.fill_null("null")) for name, v in members])
            return keep(text, pa.array(rows))
        if lists := self.lists:
            inside = np.repeat(rows, np.diff(lists.offsets))
            return json_text.arrays(lists.offsets, lists.elements.json(inside), rows)
        if entries := self.entries:
            keys = pc.coalesce(entries.keys.text, entries.keys.json(entries.keys.present))
            values = entries.values.json(np.repeat(rows, np.diff(entries.offsets)))
            return json_text.maps(entries.offsets, keys, values, rows)
        if self._type == VOID:
            return pa.nulls(len(self), pa.string())
        if self._nanos is not None:
            micros = keep(self._array, pa.array(rows))
            return json_text.strings(format_precise_timestamps(micros, self._nanos))
        return _scalar_json(keep(self._array, pa.array(rows)))

    def _convert(self, type_: str, lenient: bool) -> Converted:
        arrow, array = to_arrow(type_), self._array
        if type_ in TIMESTAMPS and (self._type in (type_, "timestamp_ntz") or self._is_int96):
            if self._nanos is not None:
                has_nanos = self._nanos.fill_null(0).to_numpy() != 0
                return Converted(array.view(arrow), [(Cause.TOO_PRECISE, has_nanos)])
            if array.type.unit != "ns":
                return Converted(cast_or_null(array, arrow))
            # Rounded down, as text is: Arrow's cast would round times before 1970 up.
            whole, finer = np.divmod(array.view(pa.int64()).fill_null(0).to_numpy(), 1000)
            values = pa.array(whole, arrow, mask=~self.present)
            return Converted(values, [(Cause.TOO_PRECISE, finer != 0)])
        if type_ == self._type or (can_widen(self._type, type_) and type_ in (*FLOATS, "long")):
            return Converted(cast_or_null(array, arrow))
        if self._type == "string" and type_ != "binary" and not lenient:
            return Converted(pa.nulls(len(self), arrow))
        if self._type == "string" or (self._type, type_) == ("timestamp_ntz", "date"):
            return super()._convert(type_, lenient or type_ == "date")
        return Converted(parse(self.text, type_, lenient=True))

    def _respell(self, lenient: bool) -> Converted:
        return super()._respell(lenient) if self._type == "string" else Converted(self.text)

    @cached_property
    def objects(self) -> Objects | None:
        if not isinstance(self._type, Struct):
            return None
        children = zip(self._array.type, self._array.flatten(), strict=True)
        members = [
            (f.name, TypedColumn(child).within(self.setting.for_field(f.name)))
            for f, child in children
        ]
        return Objects(self.present, members)

    @cached_property
    def lists(self) -> Lists | None:
        return _lists(self._array, self.setting) if isinstance(self._type, Array) else None

    @cached_property
    def entries(self) -> Entries | None:
        if not isinstance(self._type, Map):
            return None
        pair = pa.struct([self._array.type.key_field, self._array.type.item_field])
        rows, offsets, pairs = _lists(self._array.view(pa.list_(pair)), self.setting)
        assert pairs.objects is not None
        (_, keys), (_, values) = pairs.objects.members
        return Entries(rows, offsets, keys, values)


def _lists(array: pa.Array, setting: Setting) -> Lists:
    offsets = offsets_of(pc.list_value_length(array).fill_null(0).to_numpy())
    elements = TypedColumn(array.flatten()).within(setting.inside(offsets))
    return Lists(valid(array), offsets, elements)


def _plain(array: pa.Array) -> pa.Array:
    """The same values in a layout that every compute function takes."""
    arrow = array.type
    if isinstance(arrow, pa.UuidType):
        return pa.array([value and str(value) for value in array.to_pylist()], pa.string())
    if isinstance(arrow, pa.BaseExtensionType):
        return _plain(array.storage)
    if pa.types.is_dictionary(arrow):
        return _plain(array.dictionary).take(array.indices)
    if pa.types.is_timestamp(arrow) and arrow.tz:
        return array.view(pa.timestamp(arrow.unit, "UTC"))
    if pa.types.is_duration(arrow):
        ticks = array.view(pa.int64()).cast(pa.decimal128(19, 0))
        return ticks.view(pa.decimal128(19, _PLACES[arrow.unit])).cast(to_arrow(from_arrow(arrow)))
    if pa.types.is_float16(arrow):
        return array.cast(pa.float32())
    if pa.types.is_string_view(arrow) or pa.types.is_binary_view(arrow):
        return array.cast(to_arrow(from_arrow(arrow)))
    return array


def _scalar_json(array: pa.Array) -> pa.Array:
    if from_arrow(array.type) == "binary":
        encoded = [None if v is None else base64.b64encode(v) for v in array.to_pylist()]
        return json_text.strings(pa.array(encoded, pa.string()))
    text = array.cast(pa.string())
    if pa.types.is_floating(array.type):
        return pc.if_else(pc.is_finite(array), text, json_text.strings(text))
    if pa.types.is_timestamp(array.type) and array.type.unit in ("s", "ms"):
        # Past the range of microseconds, Arrow prints nonsense.
        is_printable = cast_or_null(array, pa.timestamp("us", array.type.tz)).is_valid()
        ticks = array.view(pa.int64()).cast(pa.string())
        return pc.if_else(is_printable, json_text.strings(text), ticks)
    bare = (pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean)
    return text if any(test(array.type) for test in bare) else json_text.strings(text)
