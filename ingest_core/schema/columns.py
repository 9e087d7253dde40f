"""Raw columns: values as a file holds them, before any schema is applied."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ingest_core.schema import json_text
from ingest_core.schema.arrow import Integers, Mask, as_mask, valid
from ingest_core.schema.numbers import respell
from ingest_core.schema.parse import keep, parse
from ingest_core.schema.setting import Converted, Setting
from ingest_core.schema.times import read_times
from ingest_core.schema.types import TIMESTAMPS, VOID, Type, is_number

Members = Sequence[tuple[str, "RawColumn"]]
"""Named columns of one length, in the file's order. A name may come more than once."""


class Objects(NamedTuple):
    rows: Mask
    members: Members


class Lists(NamedTuple):
    rows: Mask
    offsets: Integers
    elements: RawColumn


class Entries(NamedTuple):
    rows: Mask
    offsets: Integers
    keys: RawColumn
    values: RawColumn


class RawColumn(ABC):
    """One column of a block of rows. Each view of it is worked out once, when first asked for.

    In a nested view, `rows` marks the rows of that shape. The view is None if there are none.
    """

    has_types = False
    """Whether the file states this column's type, so that nothing has to be inferred."""

    is_markup = False
    """Whether one value may be seen as text, as an object and as a list alike."""

    is_from_path = False

    setting = Setting()

    _is_parsed = False
    """Whether every value is known to be a plain number."""

    def __init__(self, present: Mask) -> None:
        self.present = present
        self._converted: dict[tuple[str, bool], Converted] = {}
        self._numbers: dict[bool, Converted] = {}

    def within(self, setting: Setting) -> Self:
        self.setting = setting
        return self

    def __len__(self) -> int:
        return len(self.present)

    @cached_property
    def filled(self) -> Mask:
        """The rows that need a value in a column of any type but STRING."""
        return self.present

    @abstractmethod
    def first_guess(self) -> Type:
        """The narrowest type worth trying, with any nested types left empty."""

    @cached_property
    @abstractmethod
    def text(self) -> pa.Array:
        """The values as a STRING column holds them."""

    @abstractmethod
    def json(self, rows: Mask) -> pa.Array:
        """The exact values of those rows as JSON text, and null elsewhere."""

    def scalars(self, type_: str, lenient: bool) -> pa.Array:
        """The values that are of this type, and null for the rest."""
        return self.converted(type_, lenient).values

    def converted(self, type_: str, lenient: bool) -> Converted:
        if (type_, lenient) not in self._converted:
            self._converted[type_, lenient] = self._convert(type_, lenient)
        return self._converted[type_, lenient]

    def _convert(self, type_: str, lenient: bool) -> Converted:
        text = self.text
        if type_ == "date" or type_ in TIMESTAMPS:
            return read_times(text, type_, lenient, self.setting)
        values = parse(text, type_, lenient)
        if not is_number(type_):
            return Converted(values)
        self._is_parsed |= values.null_count == text.null_count
        numbers, doubts = self.numbers(lenient)
        return Converted(values if numbers is text else parse(numbers, type_, lenient), doubts)

    def numbers(self, lenient: bool) -> Converted:
        """The text, with its numbers spelled the plain way."""
        if lenient not in self._numbers:
            self._numbers[lenient] = self._respell(lenient)
        return self._numbers[lenient]

    def _respell(self, lenient: bool) -> Converted:
        return respell(self.text, self.setting, lenient, self._is_parsed)

    @cached_property
    def objects(self) -> Objects | None:
        return None

    @cached_property
    def lists(self) -> Lists | None:
        return None

    @cached_property
    def entries(self) -> Entries | None:
        return None


class TextColumn(RawColumn):
    """Plain text, as in a CSV cell."""

    def __init__(self, text: pa.Array) -> None:
        super().__init__(valid(text))
        self._text = text

    @cached_property
    def text(self) -> pa.Array:
        return self._text

    @cached_property
    def filled(self) -> Mask:
        # Some exports quote every cell, the empty ones too.
        return as_mask(pc.greater(pc.binary_length(self._text), 0))

    def first_guess(self) -> Type:
        if not self.filled.any():
            return VOID
        filled, notation = np.flatnonzero(self.filled), self.setting.notation
        one = self._text.slice(filled[len(filled) // 2], 1)  # units and totals are at the ends
        if notation.has_patterns and self._are_all_times(one):
            return "date"  # though yyyyMMdd would also be a number
        for type_, guess in (("double", "long"), ("boolean", "boolean")):
            if not parse(one, type_, lenient=False).null_count:
                return guess
        times = read_times(one, "timestamp", False, Setting(notation))
        if not times.values.null_count or any(rows.any() for _, rows in times.doubts):
            return "date"
        # It may yet be a number that is grouped, or too long for a double.
        return "long" if re.match(r"\W*\d", one[0].as_py()) else "string"

    def _are_all_times(self, one: pa.Array) -> bool:
        """One value is tried first, which spares most columns the rest."""
        tried = read_times(one, "timestamp", False, Setting(self.setting.notation)).values
        return not tried.null_count and bool(
            valid(self.scalars("timestamp", False))[self.filled].all()
        )

    def json(self, rows: Mask) -> pa.Array:
        return json_text.strings(keep(self._text, pa.array(rows)))


class KeyColumn(TextColumn):
    """A map's keys. Each value has one spelling, so that no two keys become one."""

    def _convert(self, type_: str, lenient: bool) -> Converted:
        return Converted(parse(self.text, type_, lenient))
