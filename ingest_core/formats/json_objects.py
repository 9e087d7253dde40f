"""JSON objects to the cells of each key, which keep each value's exact text.

msgspec finds where each value lies without decoding it. The values are copied into one
buffer, and everything after that is done a column at a time.
"""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Raw
from msgspec.structs import astuple

from ingest_core.errors import TooManyColumns
from ingest_core.formats import json_exact
from ingest_core.formats.cell_budget import CellBudget, TooManyCells
from ingest_core.formats.json_cells import (
    ABSENT,
    FIRST,
    Cells,
    Packed,
    count_colons,
    joined,
    parts_of,
)
from ingest_core.schema.types import MAX_COLUMNS

NOT_JSON = (ValueError, RecursionError)
DICTS: msgspec.json.Decoder[Any] = msgspec.json.Decoder(dict[str, Raw])
_VALUES = msgspec.json.Decoder(Raw)
_BARRED_FROM_STRUCTS = re.compile(r'["\\\x00-\x1f]')
_ESCAPED_COLON = re.compile(rb"\\u003[aA]")
_MOST_IDS = 500
_RARE = 250
_MAX_CAREFUL_LINES = 200_000
_MAX_NARROW_KEYS = 100
_MAX_STRUCT_CELLS = 2_500_000
_flatten = itertools.chain.from_iterable

Keyed = list[tuple[str, Cells]]
Key = str | tuple[str, int]
"""A name, or a name that a record has already used, and how often."""


class Records(NamedTuple):
    text: bytes
    """JSON values, one after another."""
    split: Callable[[], list[bytes]]
    """The same text record by record. Called only if some of it is broken."""


@lru_cache(maxsize=256)
def _row_decoder(keys: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    names = {f"f{position}": key for position, key in enumerate(keys)}
    fields = [(name, Raw, Raw()) for name in names]
    row = msgspec.defstruct("Row", fields, rename=names, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(row)


class ObjectParser:
    """Parses the objects found at one place in the records, in the quickest way that they allow.

    That is as structs while they have the same keys, else as dicts, and one by one if some are
    broken or repeat a key.
    """

    def __init__(self, adds_fields: bool, parent_budget: CellBudget | None = None) -> None:
        self._keys: tuple[str, ...] | None = None
        """Those of the struct. Empty if a struct will not do."""
        self._seen: set[Key] = set()
        self.budget = budget = parent_budget or CellBudget()
        self._is_nested = parent_budget is not None
        self._refuses_ids = adds_fields and self._is_nested
        self.children: defaultdict[str, ObjectParser] = defaultdict(
            lambda: ObjectParser(adds_fields, budget)
        )

    def parse(self, texts: Sequence[Records]) -> tuple[Keyed, list[int], pa.Array | None]:
        """The columns, the number of rows from each text, and the records that are broken."""
        if not self._is_nested:
            self.budget.reset()
        keyed, counts, corrupt = self._parse(texts)
        if not self._is_nested:
            self.budget.is_single_record = sum(counts) == 1
        if keyed:
            cell_count = np.count_nonzero(keyed[0][1].packed.first_bytes[FIRST:])
            self.budget.add_cells(sum(counts) * len(keyed) - int(cell_count))
        return keyed, counts, corrupt

    def _parse(self, texts: Sequence[Records]) -> tuple[Keyed, list[int], pa.Array | None]:
        if self._keys is None:
            with suppress(*NOT_JSON, TooManyColumns, TooManyCells):
                self._gather([DICTS.decode_lines(next(parts_of(texts[0].text)))])
        for way in (self._as_structs, self._as_dicts) if self._keys else (self._as_dicts,):
            with suppress(*NOT_JSON):
                counts = [0] * len(texts)
                if _holds_all(keyed := way(texts, counts), texts):
                    return keyed, counts, None
        if len(texts) > 1 and sum(text.count(b"\n") for text, _ in texts) > _MAX_CAREFUL_LINES:
            raise TooManyCells  # each line becomes several Python objects
        rows, broken = zip(*map(_with_care, texts), strict=True)
        lines = list(_flatten(broken))
        corrupt = pa.array(lines, pa.string()) if lines.count(None) < len(lines) else None
        return self._gather(rows), list(map(len, rows)), corrupt

    def _as_structs(self, texts: Sequence[Records], counts: list[int]) -> Keyed:
        keys, values, count = self._keys or (), [], 0
        if len(keys) > _MAX_NARROW_KEYS and any(
            text.count(b"}\n") * len(keys) > len(text) for text, _ in texts
        ):
            raise ValueError("the records have more cells than bytes")
        for rows in _decoded(_row_decoder(keys), texts, counts):
            count += len(rows)
            if count * len(keys) > _MAX_STRUCT_CELLS:
                raise ValueError("so many cells must be mostly empty")
            values.append(joined(_flatten(map(astuple, rows))))
        packed = Packed(values)
        self._remember([], int(np.count_nonzero(packed.first_bytes)), count)
        return [
            (key, Cells(packed, np.arange(place, len(packed), len(keys), dtype=np.int32)))
            for place, key in enumerate(keys, FIRST)
            if packed.first_bytes[place :: len(keys)].any()
        ]

    def _as_dicts(self, texts: Sequence[Records], counts: list[int]) -> Keyed:
        return self._gather(_decoded(DICTS, texts, counts))

    def _gather(self, parts: Iterable[Sequence[Mapping[Key, Raw]]]) -> Keyed:
        numbers: defaultdict[Key, int] = defaultdict(itertools.count().__next__)
        sizes, columns, values = list[int](), list[int](), []
        for rows in parts:
            sizes += map(len, rows)
            columns += map(numbers.__getitem__, _flatten(rows))
            values.append(joined(_flatten(row.values() for row in rows)))
            if len(numbers) > MAX_COLUMNS:
                raise TooManyColumns.of(MAX_COLUMNS)
            if not self._is_nested:
                self.budget.check_cells(len(sizes) * len(numbers) - len(columns))
        room = (len(sizes) - sizes.count(0)) * len(numbers)
        # As fields, these would take time and memory by rows times keys, and never stop growing.
        if self._refuses_ids and not self._seen.issuperset(numbers):
            if len(numbers) > _MOST_IDS and _RARE * len(columns) < room:
                raise TooManyColumns.of(MAX_COLUMNS)
            self._seen.update(numbers)
        self.budget.check_cells(len(sizes) * len(numbers) - len(columns))
        self._remember([key for key in numbers if isinstance(key, str)], len(columns), len(sizes))
        packed, places = Packed(values), np.full((len(numbers), len(sizes)), ABSENT, np.int32)
        rows_of_cells = np.repeat(np.arange(len(sizes)), sizes)
        places[np.array(columns, np.intp), rows_of_cells] = np.arange(FIRST, len(packed))
        keys = sorted(numbers, key=lambda key: 0 if isinstance(key, str) else key[1])
        return [
            (k if isinstance(k, str) else k[0], Cells(packed, places[numbers[k]])) for k in keys
        ]

    def _remember(self, seen: list[str], cells: int, rows: int) -> None:
        """A struct costs as much for a key that is absent as for one that is there."""
        keys = tuple(dict.fromkeys([*(self._keys or ()), *seen]))
        is_fit = rows * len(keys) <= 2 * cells and not any(map(_BARRED_FROM_STRUCTS.search, keys))
        self._keys = keys if is_fit else ()


def _decoded(
    decoder: msgspec.json.Decoder[Any], texts: Sequence[Records], counts: list[int]
) -> Iterator[list[Any]]:
    for place, records in enumerate(texts):
        for rows in map(decoder.decode_lines, parts_of(records.text)):
            counts[place] += len(rows)
            yield rows


def _holds_all(keyed: Keyed, texts: Sequence[Records]) -> bool:
    """msgspec keeps the last of a repeated key. The lost one shows as a colon too many."""
    if not keyed:
        return True
    packed, text = keyed[0][1].packed, b"".join(records.text for records in texts)
    colons = packed.colons + np.count_nonzero(packed.first_bytes[FIRST:])
    for key, cells in keyed:
        if ":" in key:
            if _ESCAPED_COLON.search(text):
                return False
            colons += key.count(":") * np.count_nonzero(packed.first_bytes[cells.places])
    return bool(count_colons(text) == colons) and packed.is_utf8


def _with_care(records: Records) -> tuple[list[Mapping[Key, Raw]], list[str | None]]:
    """Each record's members, and its text if it is broken."""
    if (sound := _quickly(DICTS.decode_lines, records.text)) is not None:
        return sound, [None] * len(sound)
    each = split(records)
    rows = [attempt(members_of, record) for record in each]
    pairs = zip(each, rows, strict=True)
    broken = [
        text.decode(errors="backslashreplace") if row is None else None for text, row in pairs
    ]
    return [row or {} for row in rows], broken


def _quickly(decode: Callable[[bytes], Any], text: bytes) -> Any:
    """None unless msgspec takes the text, and keeps all of it."""
    with suppress(*NOT_JSON):
        text.decode()
        colons = msgspec.json.encode(decoded := decode(text)).count(b":")
        keys = _flatten(decoded) if isinstance(decoded, list) else decoded
        is_miscounted = _ESCAPED_COLON.search(text) and ":" in "".join(keys)
        if colons == text.count(b":") and not is_miscounted:
            return decoded
    return None


def members_of(record: bytes) -> Mapping[Key, Raw]:
    """Raises one of `NOT_JSON`."""
    quick: Mapping[Key, Raw] | None = _quickly(DICTS.decode, record)
    if quick is not None:
        return quick
    members, times = dict[Key, Raw](), Counter[str]()
    for name, value in json_exact.members(record):
        members[(name, times[name]) if times[name] else name] = Raw(value)
        times[name] += 1
    return members


def split(records: Records) -> list[bytes]:
    def values(text: bytes) -> list[bytes] | None:
        found = attempt(_VALUES.decode_lines, text)
        return None if found is None else list(map(bytes, found))

    if (sound := values(records.text)) is not None:
        return sound
    # Objects may follow one another on a line, but `1 2` is one broken line and not two.
    lines = (line for line in records.split() if line.strip())
    return [r for line in lines for r in (b"}{" in line and values(line)) or [line]]


def attempt(function: Callable[[Any], Any], value: Any) -> Any:
    try:
        return function(value)
    except NOT_JSON:
        return None
