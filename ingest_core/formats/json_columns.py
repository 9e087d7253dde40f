"""A column of JSON values, which can be seen as text, as typed values, or as what they nest."""

import base64
import itertools
from collections.abc import Iterable, Sequence
from functools import cached_property

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Raw

from ingest_core.formats import json_exact
from ingest_core.formats.json_cells import (
    EMPTY_ARRAY,
    EMPTY_OBJECT,
    Cells,
    cells_of,
    joined,
    pack_list,
    parts_of,
    taken,
)
from ingest_core.formats.json_objects import (
    NOT_JSON,
    Keyed,
    ObjectParser,
    Records,
    attempt,
    members_of,
)
from ingest_core.schema.arrow import Integers, Mask, offsets_of, to_arrow
from ingest_core.schema.columns import Entries, KeyColumn, Lists, Members, Objects, RawColumn
from ingest_core.schema.numbers import respell
from ingest_core.schema.parse import keep, parse
from ingest_core.schema.setting import Converted
from ingest_core.schema.types import VOID, Array, Struct, Type, is_number

_LISTS = msgspec.json.Decoder(list[Raw])
_STRINGS = msgspec.json.Decoder(str)


def columns_of(keyed: Keyed, parser: ObjectParser) -> Members:
    return [(key, JsonColumn(cells, parser.children[key])) for key, cells in keyed]


class JsonColumn(RawColumn):
    """The first byte of each value tells its kind."""

    def __init__(self, cells: Cells, parser: ObjectParser) -> None:
        self._packed, self._places = cells
        self._parser = parser
        self._first = cells.packed.first_bytes.take(cells.places)
        self._quoted = self._first == ord('"')
        super().__init__((self._first > ord(" ")) & (self._first != ord("n")))

    def first_guess(self) -> Type:
        firsts = self._first[self.present].tobytes()
        for letters, type_ in _FIRST_LETTERS:
            if firsts[:1] in letters and not firsts.translate(None, letters):
                return type_
        return "string"

    def json(self, rows: Mask) -> pa.Array:
        return self._slices(rows & self.present)

    @cached_property
    def text(self) -> pa.Array:
        has_backslash, unquoted = self._packed.has_backslash, self._packed.unquoted
        escaped = None if has_backslash is None else has_backslash.take(self._places) & self._quoted
        if escaped is None or not escaped.any():
            return taken(unquoted, self._places, self.present)
        places = self._places[escaped]
        try:
            decoded: Sequence[str | None] = _STRINGS.decode_lines(self._packed.lines(places))
        except ValueError:
            decoded = [attempt(_STRINGS.decode, value) for value in self._packed.each(places)]
        strings = pa.array(decoded, pa.string())
        if escaped.all():
            return strings
        plain = taken(unquoted, self._places, self.present & ~escaped)
        return pc.replace_with_mask(plain, pa.array(escaped), strings)

    def _convert(self, type_: str, lenient: bool) -> Converted:
        if type_ == "binary":
            encoded = self._slices(self._quoted).to_pylist()
            decoded = [value and attempt(_from_base64, value) for value in encoded]
            return Converted(pa.array(decoded, to_arrow(type_)))
        if is_number(type_):
            text, doubts = self.numbers(lenient)
            is_json = not (lenient and self._quoted.any())
            return Converted(parse(text, type_, lenient, is_json), doubts)
        if type_ == "boolean" and not (lenient and self._quoted.any()):
            is_true = self._first == ord("t")
            return Converted(pa.array(is_true, mask=~is_true & (self._first != ord("f"))))
        return super()._convert(type_, lenient)

    def _respell(self, lenient: bool) -> Converted:
        if lenient:
            self.setting.count_native_values(self.present & ~self._quoted)
        if not self._quoted.any():
            return Converted(self._bare())
        strings = keep(self.text, pa.array(self._quoted))
        if lenient:
            text, doubts = respell(strings, self.setting, lenient)
            return Converted(pc.coalesce(self._bare(), text), doubts)
        # "42" is a string, and would have made the column one. JSON has no other way to say NaN.
        special = pc.is_in(strings, pa.array(["NaN", "Infinity", "-Infinity"]))
        return Converted(pc.if_else(special, strings, self._bare()))

    def _bare(self) -> pa.Array:
        return taken(self._packed.unquoted, self._places, self.present & ~self._quoted)

    @cached_property
    def objects(self) -> Objects | None:
        rows = self._first == ord("{")
        if not rows.any():
            return None
        places = np.where(rows, self._places, EMPTY_OBJECT)
        records = Records(self._packed.lines(places), lambda: self._packed.each(places))
        keyed, _, broken = self._parser.parse([records])
        members = columns_of(keyed, self._parser)
        if broken is not None:
            rows &= np.asarray(broken.is_null())
        members = [(name, c.within(self.setting.for_field(name))) for name, c in members]
        return Objects(rows, members)

    @cached_property
    def lists(self) -> Lists | None:
        rows = self._first == ord("[")
        if not rows.any():
            return None
        places = np.where(rows, self._places, EMPTY_ARRAY)
        self._parser.budget.check_values(text := self._packed.lines(places))
        try:
            offsets, cells = _elements(map(_LISTS.decode_lines, parts_of(text)))
        except NOT_JSON:
            lists = [list(map(Raw, json_exact.elements(v))) for v in self._packed.each(places)]
            offsets, cells = _elements([lists])
        elements = JsonColumn(cells, self._parser).within(self.setting.inside(offsets))
        return Lists(rows, offsets, elements)

    @cached_property
    def entries(self) -> Entries | None:
        rows = self._first == ord("{")
        if not rows.any():
            return None
        places = np.where(rows, self._places, EMPTY_OBJECT)
        self._parser.budget.check_values(self._packed.lines(places))
        maps = [_entries(value) for value in self._packed.each(places)]
        rows &= np.array([pairs is not None for pairs in maps])
        offsets = offsets_of(np.array([len(pairs or ()) for pairs in maps]))
        keys = pa.array([key for pairs in maps for key in pairs or ()], pa.string())
        values = pack_list([value for pairs in maps if pairs for value in pairs.values()])
        items = JsonColumn(values, self._parser).within(self.setting.inside(offsets))
        return Entries(rows, offsets, KeyColumn(keys), items)

    def _slices(self, rows: Mask) -> pa.Array:
        return taken(self._packed.whole, self._places, rows)


_FIRST_LETTERS: tuple[tuple[bytes, Type], ...] = (
    (b"{", Struct()),
    (b"[", Array(VOID)),
    (b"tf", "boolean"),
    (b"-0123456789NI", "long"),
)


def _elements(parts: Iterable[Sequence[Sequence[Raw]]]) -> tuple[Integers, Cells]:
    lengths, values = list[int](), []
    for lists in parts:
        lengths += map(len, lists)
        values.append(joined(itertools.chain.from_iterable(lists)))
    return offsets_of(np.array(lengths, np.int32)), cells_of(values)


def _entries(value: bytes) -> dict[str, Raw] | None:
    """An object as a map, or None if a map cannot hold it."""
    members: dict[str, Raw] | None = attempt(members_of, value)
    return members if all(isinstance(key, str) for key in members or ()) else None


def _from_base64(quoted: str) -> bytes:
    return base64.b64decode(_STRINGS.decode(quoted), validate=True)
