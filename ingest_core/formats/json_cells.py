"""Many JSON values in one buffer, and the ways from there to Arrow and back."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Raw

from ingest_core.schema.arrow import Integers, Mask

# The Python objects of this much text stay in the processor's cache, and reuse one another's room.
_PART_BYTES = 32 << 10
_BETWEEN_VALUES = re.compile(rb'[}\]"][ \t\r]*\n\s*(?=[{\["])')
_STAND_INS = b"\0{}\0[]\0"
ABSENT, EMPTY_OBJECT, EMPTY_ARRAY, FIRST = range(4)
"""The places of the values with which every buffer begins, and of the first of its own."""


def parts_of(text: bytes) -> Iterator[bytes]:
    """Short runs of whole values. If the text is not JSON, one of them is not."""
    start = 0
    # `find` passes a long line far faster than the pattern, which may start 2 bytes before its end.
    while (line_end := text.find(b"\n", start + _PART_BYTES)) > 0 and (
        cut := _BETWEEN_VALUES.search(text, max(line_end - 2, start))
    ):
        yield text[start : cut.end()]
        start = cut.end()
    yield text[start:]


def joined(values: Iterable[Raw]) -> bytes:
    """No JSON holds the NUL that ends each."""
    return b"\0".join([*values, b""])


class Packed:
    """Seen as an Arrow array, the buffer holds the values at even places and gaps at odd ones."""

    def __init__(self, parts: Iterable[bytes]) -> None:
        """Each part has been `joined`."""
        self.buffer = b"".join([_STAND_INS, *parts])
        self._bytes = np.frombuffer(self.buffer, np.uint8)
        self._ends = np.flatnonzero(self._bytes == 0)
        self._starts = np.concatenate([[0], self._ends[:-1] + 1])
        self.first_bytes = self._bytes.take(self._starts)

    def __len__(self) -> int:
        return len(self._ends)

    @property
    def colons(self) -> int:
        return count_colons(self.buffer)

    @property
    def is_utf8(self) -> bool:
        try:
            self._array(np.array([0, len(self.buffer)], np.int32)).validate(full=True)
        except pa.ArrowInvalid:
            return False
        return True

    @cached_property
    def has_backslash(self) -> Mask | None:
        if b"\\" not in self.buffer:
            return None
        found: Mask = np.logical_or.reduceat(self._bytes == ord("\\"), self._starts)
        return found

    @cached_property
    def whole(self) -> pa.Array:
        return self._view(self._starts, self._ends)

    @cached_property
    def unquoted(self) -> pa.Array:
        is_quoted = self.first_bytes == ord('"')
        return self._view(self._starts + is_quoted, self._ends - is_quoted)

    def lines(self, places: Integers) -> bytes:
        """Those values as one text."""
        values = self._ended.take(places)
        end = np.frombuffer(values.buffers()[1], np.int32)[len(places)]
        return bytes(values.buffers()[2][:end]).replace(b"\0", b"\n")

    def each(self, places: Integers) -> list[bytes]:
        values: list[bytes] = self.whole.take(2 * places).view(pa.binary()).to_pylist()
        return values

    @cached_property
    def _ended(self) -> pa.Array:
        return self._array(np.append(self._starts, len(self.buffer)).astype(np.int32))

    def _view(self, starts: Integers, ends: Integers) -> pa.Array:
        offsets = np.empty(2 * len(self), np.int32)
        offsets[0::2], offsets[1::2] = starts, ends
        return self._array(offsets)

    def _array(self, offsets: Integers) -> pa.Array:
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self.buffer)]
        return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


class Cells(NamedTuple):
    packed: Packed
    places: Integers
    """That of each row's value."""


def taken(view: pa.Array, places: Integers, rows: Mask) -> pa.Array:
    """From `whole` or `unquoted`, the values of those rows, and null for the others."""
    if rows.all():
        return pc.take(view, 2 * places, boundscheck=False)
    # Arrow would spend almost as long on each null as on a value.
    chosen = np.flatnonzero(rows)
    _, offsets, content = pc.take(view, 2 * places[chosen], boundscheck=False).buffers()
    runs = np.diff(np.concatenate([[-1], chosen, [len(rows)]]))
    spread = np.repeat(np.frombuffer(offsets, np.int32, len(runs)), runs)
    buffers = [pa.py_buffer(np.packbits(rows, bitorder="little")), pa.py_buffer(spread), content]
    return pa.Array.from_buffers(pa.string(), len(rows), buffers, len(rows) - len(chosen))


def cells_of(parts: Iterable[bytes]) -> Cells:
    packed = Packed(parts)
    return Cells(packed, np.arange(FIRST, len(packed), dtype=np.int32))


def pack_list(values: Sequence[Raw]) -> Cells:
    return cells_of([joined(values)])


def count_colons(text: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord(":")))
