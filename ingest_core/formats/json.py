"""JSON: one record a line, arrays of records, or pretty-printed records, told apart by file."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec

from ingest_core.errors import unreadable
from ingest_core.formats.base import Block, RawRows, Reader, block_of_each_row
from ingest_core.formats.json_boundaries import find_concatenation_end, split_by_depth
from ingest_core.formats.json_columns import columns_of
from ingest_core.formats.json_objects import ObjectParser, Records, split
from ingest_core.formats.markup import reject_markup
from ingest_core.formats.source_file import SourceFile
from ingest_core.formats.text import HEAD_BYTES, Text, last_line_end
from ingest_core.options import Options

_FIRST_LINE = re.compile(rb"\s*([^\n]*)\s*")
_COMMENTS = re.compile(rb"(?:\s*(?://|#)[^\r\n]*[\r\n])+")
_OPENS_A_RECORD = re.compile(rb"(?:^|[\r\n])\s*[{\[]")
_RECORD_ON_ITS_OWN_LINE = re.compile(rb'[\r\n]\{ ?"[^\n]*\}[ \t\r]*(?:\n|$)(?!\s*[\]},])')
_INDENTED_RECORD = re.compile(rb'\n\{\r?\n[ \t]+"')
_VALUES = msgspec.json.Decoder(msgspec.Raw)
_ARRAY = msgspec.json.Decoder(list[msgspec.Raw])
_MIN_CONCATENATION_BYTES = 4 << 20


class JsonReader(Reader[Records]):
    blocks_together = 4

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._parser = ObjectParser(options.looks_for_columns)

    def blocks(self, file: SourceFile) -> Iterator[Block[Records]]:
        text = Text.of(file, self.options.encoding)
        if not text.head.startswith(b"{"):
            reject_markup(text.head, "JSON")
        if text.head.strip() and not _OPENS_A_RECORD.search(text.head):
            raise unreadable(
                "It is not JSON: no line starts with { or [",
                "Check the format option, or move the file out of the source.",
            )
        if title := _COMMENTS.match(text.head):
            for line in filter(bytes.strip, title[0].splitlines()):
                file.record_skipped(line.decode(errors="backslashreplace"))
            text.skip(title.end())
        multi_line = self.options.multi_line
        if multi_line is None:
            multi_line = _spans_lines(text.head)
        if multi_line:
            text.require_whole_file()
        for records in text.blocks(_cut_documents if multi_line else _cut_lines):
            yield Block(records, len(records.text))

    def parse(self, blocks: Sequence[Block[Records]]) -> Iterator[RawRows]:
        keyed, row_counts, corrupt = self._parser.parse([b.content for b in blocks])
        yield RawRows(columns_of(keyed, self._parser), block_of_each_row(row_counts), corrupt)

    def halves(self, block: Block[Records]) -> list[Block[Records]]:
        each = split(block.content)
        halves = _records(each[: len(each) // 2]), _records(each[len(each) // 2 :])
        return [Block(half, len(half.text)) for half in halves if half.text]


def _records(each: Sequence[bytes | msgspec.Raw]) -> Records:
    return Records(b"\n".join(each), lambda: list(map(bytes, each)))


def _spans_lines(head: bytes) -> bool:
    opening = _OPENS_A_RECORD.search(head)
    match = _FIRST_LINE.match(head, opening.start() if opening else 0)
    assert match is not None
    first = match[1].rstrip()
    if first.startswith(b"{") and (first.endswith(b"}") or match.end() == len(head)):
        return _INDENTED_RECORD.search(head, match.end(1), 4 << 10) is not None
    # A file of lines may well begin with a broken one.
    later = _RECORD_ON_ITS_OWN_LINE.search(head, match.end(1))
    whole_records = later is not None and (later.end() < len(head) or len(head) < HEAD_BYTES // 2)
    return first.startswith((b"{", b"[")) and (first == b"[" or not whole_records)


def _cut_lines(text: bytes, last: bool) -> tuple[Records, bytes]:
    end = len(text) if last else last_line_end(text)
    if not end and len(text) > _MIN_CONCATENATION_BYTES:  # as Firehose writes a whole file
        end = find_concatenation_end(text)
    lines = text[:end]
    return Records(lines, lines.splitlines), text[end:]


def _cut_documents(text: bytes, last: bool) -> tuple[Records, bytes]:
    records, rest = (_split_sound(text) if last else None) or split_by_depth(text)
    if last and (b"{" in rest or b"[" in rest):
        raise unreadable("The JSON ends in the middle of a record or an array")
    if last and rest.strip():
        records = [*records, rest.strip()]
    return _records(records), rest


def _split_sound(text: bytes) -> tuple[Sequence[bytes | msgspec.Raw], bytes] | None:
    records = []
    with suppress(msgspec.DecodeError, RecursionError):
        if text.lstrip().startswith(b"["):
            return _ARRAY.decode(text), b""
        records = _VALUES.decode_lines(text)
    is_sound = records and all(memoryview(record)[0] == ord("{") for record in records)
    return (records, b"") if is_sound else None
