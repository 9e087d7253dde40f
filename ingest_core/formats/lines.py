"""The `text` format: a row for each line, or for each file."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ingest_core.formats.base import Block, RawRows, Reader, block_of_each_row
from ingest_core.formats.source_file import SourceFile
from ingest_core.formats.text import Text, last_line_end, require_utf8
from ingest_core.schema.typed_column import TypedColumn


class LineReader(Reader[bytes]):
    """A block is one or more rows, with separators between them and none at the end."""

    def blocks(self, file: SourceFile) -> Iterator[Block[bytes]]:
        text = Text.of(file, self.options.encoding, line_sep=self.options.line_sep)
        if self.options.whole_text or self.options.line_sep not in (None, "\n"):
            text.require_whole_file()
        for rows in text.blocks(self._cut):
            if rows is not None:
                yield Block(require_utf8(rows), len(rows))

    def _cut(self, text: bytes, last: bool) -> tuple[bytes | None, bytes]:
        if self.options.whole_text:
            return (text, b"") if last else (None, text)
        if given := self.options.line_sep:
            sep = given.encode()
            *lines, rest = text.split(sep)
            lines += [rest] * bool(last and rest)
            return sep.join(lines) if lines else None, rest
        end = len(text) if last else last_line_end(text.removesuffix(b"\r"))  # LF may follow
        rows = text[:end].replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        return rows.removesuffix(b"\n") if rows else None, text[end:]

    def parse(self, blocks: Sequence[Block[bytes]]) -> Iterator[RawRows]:
        values = pa.array([block.content for block in blocks], pa.binary()).view(pa.string())
        counts = [1] * len(blocks)
        if not self.options.whole_text:
            lines = pc.split_pattern(values, self.options.line_sep or "\n")
            values, counts = lines.flatten(), lines.value_lengths().to_pylist()
        yield RawRows([("value", TypedColumn(values))], block_of_each_row(counts))
