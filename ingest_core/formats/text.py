"""A source file as UTF-8 text, cut into blocks of whole records."""

import codecs
import itertools
import re
from collections.abc import Iterator

from ingest_core.errors import BadFile, unreadable
from ingest_core.formats.base import BLOCK_BYTES
from ingest_core.formats.decoding import SET_ENCODING
from ingest_core.formats.record_buffer import Cut, RecordBuffer
from ingest_core.formats.source_file import CannotResume, IsArchive, NeedsWholeFile, SourceFile
from ingest_core.formats.text_content import read_text, read_text_range, require_splittable

HEAD_BYTES = 64 << 10
_LINE_BREAK = re.compile(rb"\r\n?|\n")


class Text:
    """`head` is the start of the file, whichever range of it is being read."""

    def __init__(
        self, chunks: Iterator[bytes], ranged: SourceFile | None = None, is_named: bool = True
    ) -> None:
        self._is_named = is_named
        self._ranged = ranged
        self._skipped = 0
        self._loaded_part: Text | None = None
        self.head, self._rest = next(chunks, b""), chunks
        if self.head.startswith(codecs.BOM_UTF8):
            self.skip(len(codecs.BOM_UTF8))

    @classmethod
    def of(
        cls,
        file: SourceFile,
        encoding: str | None,
        declaration: re.Pattern[bytes] | None = None,
        line_sep: str | None = None,
    ) -> Text:
        """`declaration` finds the name of an encoding at the start of a file."""
        if file.is_partial:
            require_splittable(head := file.between(0, HEAD_BYTES), file, encoding)
            is_named = encoding is not None or head.startswith(codecs.BOM_UTF8)
            return cls(iter([head]), file, is_named)
        text = cls(read_text(file, BLOCK_BYTES, encoding, declaration, line_sep))
        if file.loaded_size:
            try:
                text._loaded_part = cls.of(file.open_loaded_part(), encoding, None, line_sep)
            except BadFile, IsArchive:
                raise CannotResume from None
        return text

    def skip(self, size: int) -> None:
        """Drop the first bytes of the head."""
        self.head = self.head[size:]
        self._skipped += size

    def require_whole_file(self) -> None:
        if self._ranged:
            raise NeedsWholeFile

    def blocks[T](self, cut: Cut[T], growth_factor: float = 2) -> Iterator[T]:
        """See `RecordBuffer` for the parameters."""
        chunks: Iterator[bytes] = itertools.chain([self.head], self._rest)
        if file := self._ranged:
            start = _line_start(file, file.start) if file.start else self._skipped
            chunks = file.chunks(start, _line_start(file, file.end), BLOCK_BYTES)
            chunks = read_text_range(file, chunks, is_utf8=self._is_named)
        elif self._loaded_part:
            chunks = self._skip_loaded_part(self._loaded_part, chunks, cut)
        buffer = RecordBuffer(cut, growth_factor)
        yield from buffer.cut_chunks(chunks)
        yield buffer.cut_last()

    def _skip_loaded_part(
        self,
        loaded_part: Text,
        chunks: Iterator[bytes],
        cut: Cut[object],
    ) -> Iterator[bytes]:
        """Return the `chunks` that follow `loaded_part`. Raises `CannotResume`."""
        loaded_part.skip(self._skipped - loaded_part._skipped)
        if not loaded_part.head:
            raise CannotResume
        unread = b""

        def iter_matching_chunks() -> Iterator[bytes]:
            nonlocal unread
            for expected in itertools.chain([loaded_part.head], loaded_part._rest):
                while len(unread) < len(expected) + 2 and (chunk := next(chunks, b"")):
                    unread += chunk
                if not unread.startswith(expected):  # the longer file is decoded in another way
                    raise CannotResume
                unread = unread[len(expected) :]
                yield expected

        last_record = RecordBuffer(cut).skip_records(iter_matching_chunks())
        if last_record and (line_break := _LINE_BREAK.match(unread)):
            unread = unread[line_break.end() :]
            last_record = cut(last_record + line_break[0], False)[1]
        # Whitespace follows the last record of pretty-printed JSON.
        if last_record and not (last_record.isspace() and last_record.endswith(b"\n")):
            raise CannotResume
        return itertools.chain([unread], chunks)


def _line_start(file: SourceFile, position: int) -> int:
    """Where the first line that begins at or after `position` does."""
    for first in range(position - 1, file.info.size, HEAD_BYTES):
        if (found := file.peek(first, HEAD_BYTES).find(b"\n")) >= 0:
            return first + found + 1
        if first - position > BLOCK_BYTES * 8:
            raise NeedsWholeFile
    return file.info.size


def require_utf8(text: bytes) -> bytes:
    try:
        text.isascii() or text.decode()
    except UnicodeDecodeError as error:
        near = repr(text[max(0, error.start - 20) : error.end + 20])
        raise unreadable(f"The text is not UTF-8 at {near}", SET_ENCODING, near) from None
    return text


def last_line_end(text: bytes) -> int:
    return text.rfind(b"\n") + 1 or text.rfind(b"\r") + 1
