"""Find where records end in JSON text that has no line break between them."""

import re
from collections.abc import Iterator
from contextlib import suppress

import msgspec
import numpy as np

from ingest_core.errors import unreadable
from ingest_core.formats.base import BLOCK_BYTES
from ingest_core.schema.arrow import Integers

_VALUES = msgspec.json.Decoder(msgspec.Raw)
_IS_MARK = bytes(byte in b'"{}[],' for byte in range(256))
_DEPTH_STEP = np.zeros(256, np.int8)
_DEPTH_STEP[list(b"{[")], _DEPTH_STEP[list(b"}]")] = 1, -1
_ADJACENT_OBJECTS = re.compile(rb'\}[ \t]*\{\s*"')


def find_concatenation_end(line: bytes) -> int:
    """Return the end of the last whole object in an unfinished line of objects, or else 0."""
    matches = _ADJACENT_OBJECTS.finditer(line, max(len(line) - BLOCK_BYTES, 0))
    for end in [match.start() + 1 for match in matches][-1:]:
        with suppress(msgspec.DecodeError, RecursionError):
            _VALUES.decode_lines(memoryview(line)[:end])
            return end
    return 0


def split_by_depth(text: bytes) -> tuple[list[bytes], bytes]:
    """Return the whole records so far, and the remaining text.

    Records are top-level objects and elements of top-level arrays.
    """
    windows = list(_iter_outer_marks(text))
    positions, marks, depths = (np.concatenate(arrays) for arrays in zip(*windows, strict=True))
    outermost = depths - (_DEPTH_STEP[marks] > 0) == 0
    opener = marks[np.maximum.accumulate(np.where(outermost, np.arange(len(marks)), 0))]
    in_array = (opener == ord("[")) & (depths == 1)
    closes_object = outermost & (marks == ord("}"))
    cuts = np.flatnonzero((outermost & (marks != ord("{"))) | (in_array & (marks == ord(","))))
    starts = [0, *(positions[cuts] + 1).tolist()]
    ends = (positions[cuts] + closes_object[cuts]).tolist()
    records = [text[start:end].strip() for start, end in zip(starts, ends, strict=False)]
    reopen = b"[" if len(cuts) and in_array[cuts[-1]] else b""
    return [record for record in records if record], reopen + text[starts[-1] :]


def _iter_outer_marks(text: bytes) -> Iterator[tuple[Integers, Integers, Integers]]:
    """Yield the position, byte and following depth of brackets and commas up to depth 1.

    The arrays take tens of bytes for each mark, so the text is scanned a window at a time.
    """
    if b"\\" in text:
        text = text.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    is_in_string, depth = False, 0
    for start in range(0, len(text) or 1, BLOCK_BYTES):
        window = text[start : start + BLOCK_BYTES]
        positions = np.flatnonzero(np.frombuffer(window.translate(_IS_MARK), np.bool_))
        marks = np.frombuffer(window, np.uint8)[positions]
        quotes = marks == ord('"')
        is_outside = ~(quotes | (np.logical_xor.accumulate(quotes) ^ is_in_string))
        positions, marks = positions[is_outside], marks[is_outside]
        steps = _DEPTH_STEP[marks]
        depths = np.cumsum(steps, dtype=np.int32) + depth
        if (depths < 0).any():
            raise unreadable("The JSON closes a bracket that it never opened")
        is_in_string ^= bool(np.count_nonzero(quotes) % 2)
        depth = int(depths[-1]) if len(depths) else depth
        is_outer = depths <= 1
        yield positions[is_outer] + start, marks[is_outer], depths[is_outer]
